"""The tables in a folder or a workbook: which of them hold the questions, and for which split."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mmft_hf.datasets_scripts.class_folders import read_class_folders
from mmft_hf.datasets_scripts.custom_columns import ColumnFinder
from mmft_hf.datasets_scripts.custom_files import SUFFIXES, read_file
from mmft_hf.datasets_scripts.custom_parts import Part, holds_questions, with_answers
from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES, split_in
from mmft_hf.datasets_scripts.records import some_of

logger = logging.getLogger(__name__)


def read_folder(raw: Path, finder: ColumnFinder, question: str | None) -> list[Part]:
    """Its own tables, or else those in its subfolders, or else its clips in folders by class."""
    if question and (classes := _classes(raw, question)):
        return classes
    files = _tables(raw, "[!.~]*")
    named = [path for path in files if split_in(path.stem)]
    if named:
        _leave_aside([path.name for path in files if path not in named], "their names do not say one split")
        return choose([part for path in named for part in read_file(path, finder)], finder, raw)
    own = [part for path in files for part in _read_if_table(path, finder)]
    if any(finder.is_header(part.header) for part in own):
        return choose(own, finder, raw)
    if inner := list(_in_subfolders(raw, finder)):
        return choose(inner, finder, raw)
    if classes := _classes(raw, question):
        return classes
    if len(files) == 1:
        return choose(read_file(files[0], finder), finder, raw)
    raise ValueError(
        f"{raw} has neither tables named by split, such as train.csv, nor videos in a folder for each of two "
        "or more classes. Give a table's own path."
    )


def choose(parts: Sequence[Part], finder: ColumnFinder, source: Path) -> list[Part]:
    """Of files or sheets, those of questions that are named by split, or the only one, each with its answers."""
    parts = with_answers(parts, finder)
    asking = [part for part in parts if holds_questions(part, finder)]
    if not asking:  # their columns are yet to be named, or --question gives the question
        return [part for part in parts if part.split or part.is_metadata] or parts[:1]
    if broken := [part for part in parts if part.split and part.split not in {it.split for it in asking}]:
        raise ValueError(f"{broken[0].name} holds no questions in a column named as in {asking[0].name}.")
    _leave_aside([part.name for part in parts if not holds_questions(part, finder)], "they hold no questions")
    if named := [part for part in asking if part.split]:
        _leave_aside([part.name for part in asking if not part.split], "their names do not say one split")
        return named
    if len(asking) > 1 and not all(part.is_metadata for part in asking):
        way_out = "Give one table's own path" if source.is_dir() else "Put the rows on one sheet, hide the others"
        raise ValueError(
            f"{source} has several tables of questions: {some_of([part.name for part in asking])}. "
            f"{way_out}, or name each by its split, such as train."
        )
    return asking


def _leave_aside(names: Sequence[str], reason: str) -> None:
    if names:
        logger.warning("Left aside, since %s: %s.", reason, some_of(names))


def _classes(raw: Path, question: str | None) -> list[Part]:
    records = read_class_folders(raw, SPLIT_NAMES, question)
    return [Part(str(raw), records, are_classes=True)] if records else []


def _tables(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if path.suffix.lower() in SUFFIXES and path.is_file())


def _read_if_table(path: Path, finder: ColumnFinder) -> list[Part]:
    """Beside tables and folders of classes there may be a read-me or a file of settings."""
    try:
        return read_file(path, finder)
    except ValueError:
        if path.suffix.lower() in (".txt", ".json") and path.stem != "metadata":
            _leave_aside([path.name], "it cannot be read as a table")
            return []
        raise


def _in_subfolders(raw: Path, finder: ColumnFinder) -> Iterator[Part]:
    """Such as `train/metadata.csv` or `data/test-00000-of-00001.parquet`."""
    by_folder: dict[str, list[Part]] = {}
    for path in _tables(raw, "[!._]*/[!.~]*") + _tables(raw, "[!._]*/[!.]*/metadata.*"):
        folder = path.parent.relative_to(raw)
        split = split_in(path.stem) or next(filter(None, (SPLIT_NAMES.get(it.lower()) for it in folder.parts)), None)
        if split or path.stem == "metadata":
            parts = by_folder.setdefault(folder.as_posix(), [])
            parts += [replace(it, split=split, video_folder=folder.as_posix()) for it in _read_if_table(path, finder)]
    folder_of: dict[str | None, str] = {}
    for name, parts in by_folder.items():
        if not any(holds_questions(part, finder) for part in parts):
            continue
        for part in parts:
            if not part.is_metadata and folder_of.setdefault(part.split, name) != name:
                raise ValueError(
                    f"{raw} has {part.split} tables in {folder_of[part.split]} and {name}. Give one folder."
                )
            yield part
