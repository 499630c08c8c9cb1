"""Opening a file with PyAV, and the text track inside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmft_hf.media.frames import MAX_PIXELS, UnreadableVideo
from mmft_hf.media.subtitles import clean_text
from mmft_hf.modeling.formats import Cue

try:
    import av
    from av.container import InputContainer
    from av.stream import Disposition
except ImportError as error:
    raise OSError("Reading a video file needs PyAV: pip install av") from error

_PLAYLISTS = {"concat", "dash", "hls", "imf", "sdp", "vobsub"}


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    if not path.is_file():
        raise UnreadableVideo("there is no such file")
    try:
        with av.open(str(path.absolute())) as container:
            yield container
    except av.FFmpegError as error:
        raise UnreadableVideo(f"it cannot be decoded ({error.strerror})") from error


def check_self_contained(path: Path) -> None:
    """Refuse a stranger's file if it is a playlist, which would have FFmpeg open the files and addresses in it."""
    try:
        with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
            if _PLAYLISTS.isdisjoint(container.format.name.split(",")):
                return
    except av.FFmpegError as error:
        raise UnreadableVideo(f"it is not a video in one file that can be decoded ({error.strerror})") from error
    raise UnreadableVideo("it is a playlist, and not a video")


def origin(container: InputContainer) -> float:
    """The time stamp, in seconds, that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def video_stream(container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or container.format.name == "tty":  # FFmpeg would play a text file as a terminal's screen
        raise UnreadableVideo("it has no video stream")
    stream = streams[0]
    if stream.codec_context is None:
        raise UnreadableVideo("FFmpeg has no decoder for its video stream")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise UnreadableVideo(f"its frames have more than {MAX_PIXELS:,} pixels")
    return stream


def read_subtitle_track(path: Path) -> list[Cue]:
    """The cues of the best text track: whole rather than forced, then English, then the file's default."""
    with opened(path) as container:
        video_stream(container)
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
                start = float(packet.pts * packet.time_base) - origin(container)
                end = start + float((packet.duration or 0) * packet.time_base)
                if text := clean_text(" ".join(lines)):
                    cues.append(Cue(start=round(start, 3), end=round(end, 3), text=text))
        return cues
