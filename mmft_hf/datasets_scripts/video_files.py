"""From the names that a table gives its videos to files, or folders of frames, under a root."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from mmft_hf.files import VIDEO_SUFFIXES
from mmft_hf.media.frames import IMAGE_SUFFIXES
from mmft_hf.media.subtitle_files import find_subtitles

SEARCH_DEPTH = 3  # TVQA's frames_hq/bbt_frames/<clip>, NExT-QA's NExTVideo/<folder>/<id>.mp4


def locate_videos(root: Path | None, names: Mapping[str, Sequence[str]]) -> dict[str, Path]:
    """The absolute path of each video that is there under one of its names.

    A name is a path relative to `root`, with or without its suffix. One without a folder is also sought in subfolders,
    and last of all with the `v_` that ActivityNet's files have before their ids.
    """
    if root is None or not root.is_dir():
        return {}
    found = _locate(root.resolve(), names)
    prefixed = {key: [f"v_{name}" for name in known if "/" not in name] for key, known in names.items()}
    return found | _locate(root.resolve(), {key: known for key, known in prefixed.items() if key not in found})


def find_subtitles_in(folder: Path | None, relative_path: str, video: Path) -> Path | None:
    """A video's subtitles in `folder`, which may have the videos' subfolders, or else beside it."""
    places = [(folder / relative_path).parent, folder] if folder else []
    return next(filter(None, (find_subtitles(video, place) for place in [*places, None])), None)


def _locate(root: Path, names: Mapping[str, Sequence[str]]) -> dict[str, Path]:
    found = {key: root / name for key, known in names.items() for name in known if _is_video(root / name)}
    sought = {name: key for key, known in names.items() if key not in found for name in known}
    by_folder: defaultdict[str, set[str]] = defaultdict(set)
    for name in sought:
        by_folder[name.rpartition("/")[0]].add(name.rpartition("/")[2])
    for folder, wanted in by_folder.items():
        for name, path in _search(root / folder, wanted, depth=1 if folder else SEARCH_DEPTH):
            key = sought[f"{folder}/{name}" if folder else name]
            if not found.setdefault(key, path).samefile(path):
                raise ValueError(
                    f"The video {key!r} could be {found[key]} or {path}. "
                    "Give its whole path in the table, or point --videos at the folder that you mean."
                )
    return found


def videos_in(folder: Path, deep: bool = True) -> list[Path]:
    """A folder's video files. With `deep`, also those in its subfolders, and subfolders of frames."""
    found = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() and deep and path.name != "__MACOSX":
            found += videos_in(path) or ([path] if _is_video(path) else [])
        elif path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir():
            found.append(path)
    return found


def _is_video(path: Path) -> bool:
    if not path.is_dir():
        return path.is_file()
    with os.scandir(path) as entries:
        return any(entry.name.lower().endswith(IMAGE_SUFFIXES) for entry in entries)


def _search(folder: Path, wanted: Collection[str], depth: int) -> Iterator[tuple[str, Path]]:
    if not (depth and folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        stem, dot, suffix = entry.name.rpartition(".")
        if entry.name in wanted and _is_video(folder / entry.name):
            yield entry.name, folder / entry.name
        elif stem in wanted and dot + suffix.lower() in VIDEO_SUFFIXES and entry.is_file():
            yield stem, folder / entry.name
        elif entry.is_dir() and not entry.name.startswith("."):
            yield from _search(folder / entry.name, wanted, depth - 1)
