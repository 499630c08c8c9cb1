"""Labelled clips in folders by class, as rows of a table."""

from collections.abc import Iterator
from pathlib import Path

from mmft_hf.datasets_scripts.records import Record
from mmft_hf.datasets_scripts.video_files import videos_in

DEFAULT_QUESTION = "What is shown?"


def read_class_folders(root: Path, split_names: dict[str, str], question: str | None) -> list[Record]:
    """From `root/CLASS/clip` or `root/SPLIT/CLASS/clip`. None if `root` is not laid out like that."""
    folders = _folders(root)
    by_split = bool(folders) and all(folder.name.lower() in split_names for folder in folders)
    classes = [inner for folder in folders for inner in _folders(folder)] if by_split else folders
    records = [record for folder in classes for record in _rows(root, folder, by_split, question or DEFAULT_QUESTION)]
    if len({record.cells["answer"].casefold() for record in records}) < 2:
        return []
    if loose := [video for it in ([root, *folders] if by_split else [root]) for video in videos_in(it, deep=False)]:
        raise ValueError(
            f"{len(loose):,} videos lie in no class's folder, such as {loose[0]}. Move them into one, or away."
        )
    return records


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir() and path.name != "__MACOSX")


def _rows(root: Path, folder: Path, by_split: bool, question: str) -> Iterator[Record]:
    for video in videos_in(folder):
        cells = {"video": video.relative_to(root).as_posix(), "question": question, "answer": folder.name}
        yield Record(str(video), cells | ({"split": folder.parent.name} if by_split else {}))
