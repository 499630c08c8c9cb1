"""The frames of a video file, streamed through PyAV."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from mmft_hf.media.container import InputContainer, av, opened, video_stream
from mmft_hf.media.frames import Frames, Size, UnreadableVideo
from mmft_hf.media.rendering import Renderer
from mmft_hf.media.timeline import Timeline

# Here a time stamp identifies a frame, and decoding can begin at any key frame. AVI's stamps, for one, do neither.
_SEEKABLE_FORMATS = {"mp4", "matroska"}
_INDEXED_FORMATS = {*_SEEKABLE_FORMATS, "mpegts"}
_INDEXED_CODECS = {"h264", "hevc", "vp9", "av1", "mpeg2video"}
_SEEK_OVER = 300  # packets


class VideoFile(Frames):
    def __init__(self, path: Path) -> None:
        with opened(path) as container:
            self.path, self._timeline, stream = path, Timeline(container), video_stream(container)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._codec, formats = stream.codec_context.codec.canonical_name, {*container.format.name.split(",")}
        timeline = self._timeline
        self.times, self.duration = timeline.times, timeline.duration
        self.key_frames = np.flatnonzero(np.isin(timeline.packet_of, timeline.key_packets))
        self._indexed = timeline.is_stamped and self._codec in _INDEXED_CODECS and bool(formats & _INDEXED_FORMATS)
        self._seekable = self._indexed and not timeline.is_mended and bool(formats & _SEEKABLE_FORMATS)

    def is_plain(self) -> bool:
        frame = next(self._in_sequence([0]))
        return not self._timeline.is_mended and Renderer(frame, self._pixel_aspect).is_plain(frame)

    def _pictures(self, indices: list[int]) -> Iterator[Callable[[Size], np.ndarray]]:
        render = None
        for frame in self._frames(indices):
            render = render or Renderer(frame, self._pixel_aspect)
            yield partial(render, frame)

    def _frames(self, indices: list[int]) -> Iterator[av.VideoFrame]:
        done = 0
        for frame in self._by_stamp(indices) if indices and self._indexed else ():
            done += 1
            yield frame
        yield from self._in_sequence(indices[done:])

    def _by_stamp(self, indices: list[int]) -> Iterator[av.VideoFrame]:
        """The frames at these indices, ending early if one fails to come out."""
        stamps = self._timeline.stamps[self._timeline.packet_of[indices]].tolist()[::-1]
        for frame in self._decode(self._timeline.packets_behind(indices), set(stamps)):
            if frame.pts is None or frame.pts > stamps[-1] or frame.is_corrupt:
                return
            if frame.pts == stamps[-1]:
                yield frame
                stamps.pop()
                if not stamps:
                    return

    def _in_sequence(self, indices: list[int]) -> Iterator[av.VideoFrame]:
        """Decode everything. For a frame that does not come out, the next stands in, or at the end the last."""
        frames, stamps = self._decode(self._timeline.is_decodable), self._timeline.stamps[self._timeline.packet_of]
        count, frame = 0, None
        for index in indices:
            while count <= index and (following := next(frames, None)) is not None:
                count, frame = count + 1, following
                if self._indexed and frame.pts is not None:
                    count = int(np.searchsorted(stamps, frame.pts, "right"))
            if frame is None or count <= min(index, 0.9 * len(self.times) - 4):  # a few packets may hold no picture
                raise UnreadableVideo(f"only {count} of its {len(self.times)} frames can be decoded")
            yield frame

    def _decode(self, needed: np.ndarray, wanted: Collection[int] = ()) -> Iterator[av.VideoFrame]:
        """The frames of the packets needed. If some stamps are `wanted`, frames that these do not rest on may lack."""
        with opened(self.path) as container:
            decoder = video_stream(container).codec_context
            decoder.thread_type = "AUTO"
            for place, packet in self._packets(container, needed):
                if self._indexed:
                    packet.pts = int(self._timeline.stamps[place])
                if wanted and self._codec == "h264":
                    decoder.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
                yield from _decoded(decoder, packet)
                if not needed[place + 1 : place + 2].any():  # now, as a seek would discard what the decoder holds
                    yield from _decoded(decoder, None)
                    decoder.flush_buffers()

    def _packets(self, container: InputContainer, needed: np.ndarray) -> Iterator[tuple[int, av.Packet]]:
        """With their places. A seek may land anywhere, so the place is then found from the packet's stamp."""
        stream, stamps = video_stream(container), self._timeline.stamps
        packets, place = (it for it in container.demux(stream) if it.size), -1
        for target in np.flatnonzero(needed).tolist():
            if self._seekable and target - place > _SEEK_OVER:
                with suppress(av.FFmpegError):
                    container.seek(int(stamps[target]), stream=stream)
                packets = (it for it in container.demux(stream) if it.size)
                packet = next(packets, None)
                landed = np.flatnonzero(stamps == (packet.pts if packet else None))
                if not len(landed) or (place := int(landed[0])) > target:
                    self._seekable = False
                    return
            while place < target:
                place, packet = place + 1, next(packets, None)
            if packet is None:
                return
            yield place, packet


def _decoded(decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame]:
    """As a player does, go on past a damaged packet."""
    try:
        return decoder.decode(packet)
    except av.InvalidDataError:
        return []
