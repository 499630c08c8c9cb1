"""Whatever a user passes as a video, as frames."""

from functools import lru_cache
from pathlib import Path

from mmft_hf.media.frames import Frames, Stills, UnreadableVideo, VideoLike, as_path, frame_files
from mmft_hf.media.provenance import file_state


def open_frames(video: VideoLike, stills_rate: float) -> Frames:
    path = as_path(video)
    if path is None:
        return Stills(video, stills_rate)
    if not path.is_dir():
        return _video_file(path, file_state(path))
    if not (files := frame_files(path)):
        raise UnreadableVideo(
            "it is a folder with no images in it. Name one video, or ask about a folder of them with --questions"
        )
    return Stills(files, stills_rate)


@lru_cache(maxsize=4)
def _video_file(path: Path, _state: object) -> Frames:
    """A long file's packets take a second to list, and each further span would repeat that."""
    from mmft_hf.media.decoding import VideoFile  # nothing else here needs PyAV

    return VideoFile(path)
