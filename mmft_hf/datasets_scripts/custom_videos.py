"""The videos that a user's rows name, and their subtitle files."""

import itertools
import logging
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmft_hf.datasets_scripts.custom_parts import Part
from mmft_hf.datasets_scripts.records import Record, some_of
from mmft_hf.datasets_scripts.video_files import find_subtitles_in, locate_videos
from mmft_hf.media.subtitle_files import subtitles_left_aside

logger = logging.getLogger(__name__)


def video_names(parts: Sequence[Part], column: str, videos: Path | None, beside: Path) -> tuple[Path, list[str]]:
    """The video root, and each row's path relative to it: a table that may be shared holds no absolute path."""
    root = (videos or beside).resolve()
    names = [name for part in parts for name in _names(part, column, root)]
    if any(map(_is_absolute, names)):
        return _made_relative(names, root, is_given=bool(videos))
    sibling = root.parent / "videos"
    if not videos and sibling.is_dir() and not _located(root, names) and _located(sibling, names):
        logger.info("The videos are not with the table, so those in %s are taken.", sibling)
        return sibling.resolve(), names
    return root, names


def _located(root: Path, names: Sequence[str]) -> dict[str, Path]:
    return locate_videos(root, {name: [name] for name in names})


def _is_absolute(name: str) -> bool:
    return bool(re.match("/|[A-Za-z]:/", name))


def _path(record: Record, column: str) -> str:
    name = record.path(column).replace("\\", "/")
    if "://" in name:
        raise record.error(f"{name} is an address. Download the files, and give their paths.")
    return posixpath.normpath(Path(name).expanduser().as_posix() if name.startswith("~/") else name)


def _names(part: Part, column: str, root: Path) -> list[str]:
    """A part in a subfolder may name its videos from there, and a `videofolder` always does."""
    names = [_path(record, column) for record in part.records]
    if not part.video_folder:
        return names
    folder = root / part.video_folder
    found = _located(folder, [name for name in names if not _is_absolute(name)])
    if not (found or (part.is_metadata and folder.is_dir())):
        return names
    inner = {name: path.relative_to(folder.resolve()).as_posix() for name, path in found.items()}
    return [posixpath.normpath(posixpath.join(part.video_folder, inner.get(name, name))) for name in names]


def _made_relative(names: Sequence[str], root: Path, is_given: bool) -> tuple[Path, list[str]]:
    absolute = set(filter(_is_absolute, names))
    levels = zip(*(name.split("/")[:-1] for name in absolute), strict=False)
    common = "".join(f"{level[0]}/" for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels))
    base = Path(common).resolve()
    if not (common and base.is_dir()) or (is_given and not base.is_relative_to(root)):
        base = root  # the videos have moved since the table was written
    elif not base.is_relative_to(root):
        if not absolute.issuperset(names):  # the way from one to the other would tell of this machine's folders
            raise ValueError(
                f"Some videos are named from {root}, and others by full paths outside it, such as {min(absolute)}. "
                "Give full paths for all of them, or put them under one folder."
            )
        root = base
    relative = {name: os.path.relpath(base / name.removeprefix(common).lstrip("/"), root) for name in absolute}
    return root, [Path(relative[name]).as_posix() if name in absolute else name for name in names]


def named_subtitles(
    records: Sequence[Record], column: str, video_ids: Sequence[str], folders: Sequence[Path]
) -> dict[str, Path]:
    """The file that a column gives each video: in the first of `folders` that has it, or else where it should be."""
    files: dict[str, Path] = {}
    for record, video_id in zip(records, video_ids, strict=True):
        if record.optional(column):
            places = [folder / _path(record, column) for folder in folders]
            file = next(filter(Path.is_file, places), places[0])
            if files.setdefault(video_id, file) != file:
                raise record.error(f"{video_id} has the subtitles {file} here, and {files[video_id]} in a row above.")
    return files


def find_all_subtitles(
    videos: Mapping[str, Path], named: Mapping[str, Path], folder: Path | None
) -> dict[str, Path | None]:
    """Each video's subtitle file: the one that is `named`, one in `folder`, or one beside it. Others are warned of."""
    files = {it: named.get(it) or find_subtitles_in(folder, it, path) for it, path in videos.items()}
    if folder and not any(file and file.is_relative_to(folder) for file in files.values()):
        raise ValueError(f"--subtitles {folder} holds no file named for a video, such as {Path(min(videos)).stem}.srt.")
    if aside := subtitles_left_aside(videos.values(), set(filter(None, files.values())), folder):
        logger.warning(
            "Subtitle files left aside: %s. A video takes one SRT, WebVTT or ASS file that is named after it, or that "
            "a column `subtitles` names.",
            some_of(aside),
        )
    return files
