"""Frames, sound and subtitle tracks of a video file, streamed through PyAV."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from mmft_hf.media.frames import MAX_FRAMES, MAX_PIXELS, Frames, Size, UnreadableVideo
from mmft_hf.media.subtitles import clean_text
from mmft_hf.modeling.formats import Cue

try:
    import av
    from av.container import InputContainer
    from av.stream import Disposition
    from av.video.reformatter import VideoReformatter
except ImportError as error:
    raise OSError("Reading a video file needs PyAV: pip install av") from error

# Here a time stamp identifies a frame, and decoding can begin at any key frame. AVI's stamps, for one, do neither.
_INDEXED_FORMATS = {"mp4", "matroska"}
_INDEXED_CODECS = {"h264", "hevc", "vp9", "av1"}
_UNKNOWN = -(2**63)


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    if not path.is_file():
        raise UnreadableVideo("there is no such file")
    try:
        with av.open(str(path.absolute())) as container:
            yield container
    except av.FFmpegError as error:
        raise UnreadableVideo(f"it cannot be decoded ({error.strerror})") from error


def _origin(container: InputContainer) -> float:
    """The time stamp, in seconds, that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def _video_stream(container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name == "tty":  # FFmpeg would play a text file as a terminal's screen
        raise UnreadableVideo("it has no video stream")
    stream = streams[0]
    if stream.codec_context is None:
        raise UnreadableVideo("FFmpeg has no decoder for its video stream")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise UnreadableVideo(f"its frames have more than {MAX_PIXELS:,} pixels")
    return stream


class VideoFile(Frames):
    """A file's frames, timed by its packets, since headers often lack the length or state it wrongly."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._scalers: dict[Size, VideoReformatter] = defaultdict(VideoReformatter)
        packets = array("q")
        with _opened(path) as container:
            stream = _video_stream(container)
            for packet in container.demux(stream):
                if packet.size:
                    stamp = _UNKNOWN if packet.pts is None else packet.pts
                    packets.extend((stamp, packet.duration or 0, packet.is_keyframe, packet.is_discard))
                    if len(packets) > 4 * MAX_FRAMES:
                        raise UnreadableVideo(f"it has more than {MAX_FRAMES:,} frames")
            tick, origin = float(stream.time_base or 0), _origin(container)
            step = 1 / float(stream.guessed_rate or 25)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            indexed = stream.codec_context.codec.canonical_name in _INDEXED_CODECS
            indexed &= not _INDEXED_FORMATS.isdisjoint(container.format.name.split(","))

        self._stamps, lengths, keys, hidden = np.frombuffer(packets, np.int64).reshape(-1, 4).T
        order = np.argsort(self._stamps, kind="stable")
        self._packet_of = order[hidden[order] == 0]  # each frame's place in the file
        if not len(self._packet_of):
            raise UnreadableVideo("its video stream is empty")
        stamps = self._stamps[self._packet_of]
        if stamps[0] == _UNKNOWN or (len(stamps) > 1 and stamps[0] == stamps[-1]):
            indexed, self.times = False, np.arange(len(stamps)) * step
        else:
            indexed &= bool(np.diff(stamps).all())
            self.times = stamps * tick - origin
            step = lengths[self._packet_of[-1]] * tick or (np.median(np.diff(self.times)) if len(stamps) > 1 else step)
        self.duration = float(self.times[-1] + step)
        self._key_packets = np.flatnonzero(keys) if indexed else None

    def _packets_behind(self, indices: list[int], key_packets: np.ndarray) -> np.ndarray:
        """Which packets must be decoded for these frames: those from the key frame shown before each, up to its own."""
        needed = np.zeros(len(self._stamps), bool)
        for last in self._packet_of[indices]:
            keys = key_packets[(key_packets <= last) & (self._stamps[key_packets] <= self._stamps[last])]
            needed[keys[-1] if len(keys) else 0 : last + 1] = True
        return needed

    def _decode(self, needed: np.ndarray | None = None) -> Iterator[av.VideoFrame]:
        """Decode in sequence, passing over the packets not needed. That is exact, where seeking is not."""
        with _opened(self.path) as container:
            stream = _video_stream(container)
            decoder = stream.codec_context
            decoder.thread_type = "AUTO"
            for place, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
                if needed is None or needed[place]:
                    yield from decoder.decode(packet)
                elif place and needed[place - 1]:
                    yield from decoder.decode(None)
                    decoder.flush_buffers()
            yield from decoder.decode(None)

    def _by_stamp(self, indices: list[int], key_packets: np.ndarray) -> Iterator[av.VideoFrame]:
        """The frames at these indices, ending early if one fails to come out."""
        stamps = self._stamps[self._packet_of[indices]].tolist()[::-1]
        for frame in self._decode(self._packets_behind(indices, key_packets)):
            if frame.pts is None or frame.pts > stamps[-1] or frame.is_corrupt:
                return
            if frame.pts == stamps[-1]:
                yield frame
                stamps.pop()
                if not stamps:
                    return

    def _by_count(self, indices: list[int]) -> Iterator[av.VideoFrame]:
        frames, count, frame = self._decode(), 0, None
        for index in indices:
            while count <= index and (following := next(frames, None)) is not None:
                count, frame = count + 1, following
            # A few packets may hold no picture, and the last frame then stands in. Many mean a damaged file.
            if frame is None or count <= min(index, 0.9 * len(self.times) - 4):
                raise UnreadableVideo(f"only {count} of its {len(self.times)} frames can be decoded")
            yield frame

    def _pictures(self, indices: list[int]) -> Iterator[Callable[[Size], np.ndarray]]:
        done = 0
        if indices and self._key_packets is not None:
            for frame in self._by_stamp(indices, self._key_packets):
                done += 1
                yield partial(self._render, frame)
        for frame in self._by_count(indices[done:]):
            yield partial(self._render, frame)

    def _render(self, frame: av.VideoFrame, size: Size) -> np.ndarray:
        width, height = size.of(frame.width * self._pixel_aspect, frame.height)
        scaled = self._scalers[size].reformat(frame, width, height, "rgb24", interpolation="BICUBIC", threads=1)
        return np.rot90(scaled.to_ndarray(), round(frame.rotation / 90)).copy()


def read_sound(path: Path, rate: int) -> Iterator[tuple[float, np.ndarray]]:
    """Short runs of mono samples, each with the second at which it starts. Nothing if the file has no sound."""
    with _opened(path) as container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            return
        origin, clock, setup, resampler = _origin(container), 0.0, None, None
        for frame in container.decode(stream):
            if resampler is None or setup != (frame.format.name, frame.layout.name, frame.rate):
                setup = frame.format.name, frame.layout.name, frame.rate  # broadcasts change these midway
                resampler = av.AudioResampler("flt", "mono", rate)
            for run in resampler.resample(frame):
                clock = clock if run.time is None else run.time - origin
                yield clock, run.to_ndarray()[0]
                clock += run.samples / rate


def read_subtitle_track(path: Path) -> list[Cue]:
    """The cues of the best text track: whole rather than forced, then English, then the file's default."""
    with _opened(path) as container:
        _video_stream(container)
        tracks = [s for s in container.streams.subtitles if s.codec_context and s.codec_context.codec.text_sub]
        if not tracks:
            return []
        track = max(
            tracks,
            key=lambda s: (
                not s.disposition & Disposition.forced,
                s.language in ("en", "eng"),
                s.disposition & Disposition.default,
            ),
        )
        cues = []
        for packet in container.demux(track):
            if packet.size and packet.pts is not None:
                lines = (line.dialogue.decode(errors="replace") for line in packet.decode() if line.type == b"ass")
                start = float(packet.pts * packet.time_base) - _origin(container)
                end = start + float((packet.duration or 0) * packet.time_base)
                if text := clean_text(" ".join(lines)):
                    cues.append(Cue(start=round(start, 3), end=round(end, 3), text=text))
        return cues
