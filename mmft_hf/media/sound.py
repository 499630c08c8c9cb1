"""The sound of a file, streamed through PyAV as windows of mono samples at the times that a player gives them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from mmft_hf.media.container import opened, origin
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.timeline import LONGEST_GAP, LONGEST_STEP_BACK, clock_may_jump

SAMPLE_RATE = 16_000
_WINDOW = 30 * SAMPLE_RATE  # all that Whisper hears at once
_STEP = SAMPLE_RATE // 10
_SILENCE = 1e-3  # root mean square: 60 dB below full scale
_CANCELLING = 3  # channels are out of phase if their difference is this many times as loud as their sum
_ASIDES = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions | Disposition.dub


class Sound(NamedTuple):
    """Samples, as (time,) or (channels, time), and the second at which they start."""

    start: float
    samples: np.ndarray

    @property
    def seconds(self) -> float:
        return self.samples.shape[-1] / SAMPLE_RATE

    @property
    def end(self) -> float:
        return self.start + self.seconds

    def loudness(self) -> np.ndarray:
        """Of each tenth of a second, in the loudest channel."""
        channels = np.atleast_2d(self.samples)
        steps = channels.shape[1] // _STEP
        return channels[:, : steps * _STEP].reshape(len(channels), steps, _STEP).std(axis=2).max(axis=0)

    def part(self, first: int, last: int | None = None) -> Sound:
        return Sound(self.start + first / SAMPLE_RATE, self.samples[..., first:last])

    def split(self, earliest: int, latest: int) -> tuple[Sound, Sound]:
        """At the quietest moment between these samples."""
        cut = earliest + int(self.part(earliest, latest).loudness().argmin()) * _STEP + _STEP // 2
        return self.part(0, cut), self.part(cut)


def audible(sounds: Iterable[Sound]) -> Iterator[Sound]:
    """Those that are not silent, trimmed of the silence around them."""
    for sound in sounds:
        if len(loud := np.flatnonzero(sound.loudness() > _SILENCE)):
            yield sound.part(max(0, int(loud[0]) - 2) * _STEP, (int(loud[-1]) + 3) * _STEP)


def windows(runs: Iterable[Sound]) -> Iterator[Sound]:
    """Regroup short runs into windows of up to 30 s, cut at quiet moments and at gaps."""
    pending: list[Sound] = []
    seconds = 0.0
    for run in runs:
        if pending and abs(run.start - pending[0].start - seconds) > 1:
            yield _joined(pending)
            pending, seconds = [], 0.0
        pending.append(run)
        seconds += run.seconds
        while seconds * SAMPLE_RATE >= _WINDOW:
            window, rest = _joined(pending).split(_WINDOW - 5 * SAMPLE_RATE, _WINDOW)
            yield window
            pending, seconds = [rest], rest.seconds
    if pending:
        yield _joined(pending)


def _joined(runs: list[Sound]) -> Sound:
    return Sound(runs[0].start, np.concatenate([run.samples for run in runs], axis=-1))


class _Clock:
    """Closes the jumps of a joined recording as FFmpeg does: all streams of a piece move by the same offset."""

    def __init__(self, container: InputContainer) -> None:
        self.may_jump = clock_may_jump(container)
        self.continuous = {stream.index for stream in (*container.streams.video, *container.streams.audio)}
        self.picture = container.streams.video[0].index if container.streams.video else -1
        self.latest_offset = -origin(container)
        self.offsets: dict[int, float] = {}  # by stream, since they do not all reach a jump at once
        self.ends: dict[int, float] = {}
        self.jumped = False

    def offset(self, packet: av.Packet) -> float:
        """The seconds to add to this packet's time stamps. Every packet of the file must pass, in order."""
        stream = packet.stream_index
        offset = self.offsets.setdefault(stream, self.latest_offset)
        if packet.dts is None or packet.time_base is None:
            return offset
        stamp = float(packet.dts * packet.time_base)
        if self.may_jump and stream in self.ends and stream in self.continuous:
            # Sound that pauses while the picture goes on has not jumped.
            now = max(self.ends[stream], self.ends.get(self.picture, -np.inf))
            earliest, latest = self.ends[stream] - LONGEST_STEP_BACK, now + LONGEST_GAP
            if not earliest <= stamp + offset <= latest:
                if not earliest <= stamp + self.latest_offset <= latest:
                    self.latest_offset = now - stamp
                offset = self.offsets[stream] = self.latest_offset
                self.jumped = True
        self.ends[stream] = stamp + offset + float((packet.duration or 0) * packet.time_base)
        return offset


class Track:
    """One audio track. Reading it passes over what cannot be decoded, and notes what it met.

    Attributes:
        is_best: FFmpeg would choose it.
        is_aside: it is marked as a commentary, a description of the picture or a dub.
        duration: the file's, by its header, or 0.
        decoded: the seconds of sound that it gave.
        error: FFmpeg's, if a part of the file could not be read.
        incomplete: a part of the file is missing, with or without an error.
        jumped: its clock jumps or restarts.
        cancelled: its channels are somewhere out of phase.
    """

    def __init__(self, path: Path, stream: av.AudioStream, container: InputContainer) -> None:
        self.path, self.index = path, stream.index
        self.language = None if stream.language == "und" else stream.language
        self.is_best = stream is container.streams.best("audio")
        self.is_aside = bool(stream.disposition & _ASIDES)
        self.duration = (container.duration or 0) / av.time_base
        self.decoded = 0.0
        self.error: str | None = None
        self.incomplete = self.jumped = self.cancelled = False

    def belongs_with(self, main: Track) -> bool:
        """Whether, by their labels, both are parts of one recording and not versions to choose between."""
        translated = self.language and main.language and self.language != main.language
        return not (translated or self.is_aside)

    def windows(self) -> Iterator[Sound]:
        """Its audible parts, in mono."""
        return audible(map(self._mono, windows(self._runs())))

    def _mono(self, stereo: Sound) -> Sound:
        """FFmpeg's own downmix, but of the channels' difference in each second where their sum would cancel."""
        seconds = []
        for left, right in np.array_split(stereo.samples, max(1, int(stereo.seconds)), axis=1):
            total, difference = left + right, left - right
            cancels = difference.std() > max(_CANCELLING * total.std(), _SILENCE)
            self.cancelled |= bool(cancels)
            seconds.append(difference if cancels else total)
        return Sound(stereo.start, np.concatenate(seconds) * 0.5**0.5)

    def _runs(self) -> Iterator[Sound]:
        """Short runs of stereo samples."""
        time, setup, resampler = 0.0, None, None
        with opened(self.path) as container:
            for packet, offset in self._packets(container):
                try:
                    for frame in packet.decode():
                        assert isinstance(frame, av.AudioFrame)
                        if resampler is None or setup != (frame.format.name, frame.layout.name, frame.rate):
                            setup = frame.format.name, frame.layout.name, frame.rate  # broadcasts change these midway
                            resampler = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
                        time = time if frame.time is None else frame.time + offset
                        for resampled in resampler.resample(frame):
                            run = Sound(time, resampled.to_ndarray())
                            time, self.decoded = run.end, self.decoded + run.seconds
                            yield run
                except av.FFmpegError as error:
                    self.error, self.incomplete = error.strerror, True

    def _packets(self, container: InputContainer) -> Iterator[tuple[av.Packet, float]]:
        """Its packets, as far as the file can be read, each with the offset of its clock."""
        clock = _Clock(container)
        try:
            for packet in container.demux():
                offset = clock.offset(packet)
                if packet.stream and packet.stream.index == self.index:
                    self.incomplete |= packet.is_corrupt and not clock.may_jump  # there a clean join is marked too
                    self.jumped = clock.jumped
                    yield packet, offset
        except av.FFmpegError as error:
            self.error, self.incomplete = error.strerror, True
        if not clock.may_jump:
            self.incomplete |= max(clock.ends.values(), default=0) + origin(container) < self.duration - 1


def audio_tracks(path: Path) -> list[Track]:
    """Those that FFmpeg has a decoder for: its choice first, and asides last. None if the file has no sound."""
    with opened(path) as container:
        tracks = [Track(path, stream, container) for stream in container.streams.audio if stream.codec_context]
        if container.streams.audio and not tracks:
            raise UnreadableVideo("FFmpeg has no decoder for its sound")
    return sorted(tracks, key=lambda track: (track.is_aside, not track.is_best))
