"""When each frame of a file is shown, from its packets, since headers often lack the length or state it wrongly."""

from array import array
from itertools import pairwise

import av
import numpy as np
from av.container import InputContainer

from mmft_hf.media.container import origin, video_stream
from mmft_hf.media.frames import MAX_FRAMES, UnreadableVideo

_UNKNOWN = -(2**63)
LONGEST_GAP, LONGEST_STEP_BACK = 10.0, 0.1  # seconds; past either, FFmpeg takes a broadcast's clock to have been reset


def clock_may_jump(container: InputContainer) -> bool:
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


class Timeline:
    """Arrays have an entry for each packet, in the file's order, unless they say otherwise.

    Attributes:
        stamps: presentation time stamps, on a clock that does not jump.
        is_stamped: they are all known, and distinct.
        is_decodable: false before a recording's first key frame.
        packet_of, times: for each frame that is shown, its packet and its second.
        is_mended: the clock jumped, or a recording began between key frames.
    """

    def __init__(self, container: InputContainer) -> None:
        stream, packets = video_stream(container), array("q")
        for it in container.demux(stream):
            if it.size:
                stamps = (_UNKNOWN if stamp is None else stamp for stamp in (it.pts, it.dts))
                packets.extend((*stamps, it.duration or 0, it.is_keyframe, it.is_discard))
                if len(packets) > 5 * MAX_FRAMES:
                    raise UnreadableVideo(f"it has more than {MAX_FRAMES:,} frames")
        self.stamps, decoded_at, lengths, keys, discarded = np.array(packets).reshape(-1, 5).T.copy()
        if discarded.all():
            raise UnreadableVideo("its video stream is empty")
        self.key_packets, self.is_decodable = np.flatnonzero(keys), np.ones(len(keys), bool)
        tick, step = float(stream.time_base or 1), 1 / float(stream.guessed_rate or 25)
        has_times = self.stamps.min() != _UNKNOWN and (len(keys) == 1 or np.ptp(self.stamps) > 0)

        starts = self._restarts(decoded_at, tick, clock_may_jump(container)) if has_times else []
        is_shown = discarded == 0
        for first, last in pairwise([0, *starts, len(keys)]):
            if first:
                end = self.stamps[:first].max() + (lengths[first - 1] or round(step / tick))
                self.stamps[first:last] += end - self.stamps[first:last].min()
            if len(own := np.flatnonzero(keys[first:last])) and own[0]:
                self.is_decodable[first : first + own[0]] = False
                is_shown[first:last] &= self.stamps[first:last] >= self.stamps[first + own[0]]
        self.is_mended = bool(starts) or not self.is_decodable.all()

        order = np.argsort(self.stamps, kind="stable") if has_times else np.arange(len(keys))
        self.packet_of = order[(is_shown & self.is_decodable)[order]]
        self.is_stamped = has_times and bool(np.diff(self.stamps[order]).all())
        self.times = self.stamps[self.packet_of] * tick - origin(container) if has_times else self.packet_of * step
        if has_times:
            usual = np.median(np.diff(self.times)) if len(self.times) > 1 else step
            step = lengths[self.packet_of[-1]] * tick or usual
        self.duration = float(self.times[-1] + step)

    def _restarts(self, decoded_at: np.ndarray, tick: float, may_jump: bool) -> list[int]:
        """The packets that begin a further recording. Within one, no key frame is shown before an earlier frame."""
        keys = self.key_packets[self.key_packets > 0]
        starts = keys[(self.stamps[keys] - self.stamps[keys - 1]) * tick < -LONGEST_STEP_BACK]
        if may_jump:
            known = np.flatnonzero(decoded_at != _UNKNOWN)
            steps = np.diff(decoded_at[known]) * tick
            starts = np.union1d(starts, known[1:][(steps > LONGEST_GAP) | (steps < -LONGEST_STEP_BACK)])
        return starts.tolist()

    def packets_behind(self, frames: list[int]) -> np.ndarray:
        """Which packets must be decoded for these frames: those from the key frame shown before each, up to its own."""
        needed = np.zeros(len(self.stamps), bool)
        for last in self.packet_of[frames]:
            keys = self.key_packets[: np.searchsorted(self.key_packets, last, "right")][-2:]
            keys = keys[self.stamps[keys] <= self.stamps[last]]
            needed[keys[-1] if len(keys) else 0 : last + 1] = True
        return needed & self.is_decodable
