"""The rows of one file, sheet or split, and how those of several become one table."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmft_hf.datasets_scripts.custom_columns import ColumnFinder
from mmft_hf.datasets_scripts.records import Record, some_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """
    Attributes:
        name: how a message names it.
        split: the one that its name gives it.
        files: those that it was read from.
        video_folder: where under the video root its videos may lie.
        is_metadata: it is the `metadata` file of a `videofolder`.
        are_classes: its rows are clips in folders by class.
    """

    name: str
    records: list[Record]
    split: str | None = None
    files: tuple[Path, ...] = ()
    video_folder: str = ""
    is_metadata: bool = False
    are_classes: bool = False

    @property
    def header(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record.cells if name))


def holds_questions(part: Part, finder: ColumnFinder) -> bool:
    return bool(finder.find("question", part.header))


def with_answers(parts: Sequence[Part], finder: ColumnFinder) -> list[Part]:
    """The parts, once each that holds only answers is joined to the questions of its split and folder."""
    parts = list(parts)
    for part in [it for it in parts if not holds_questions(it, finder)]:
        asking = [it for it in parts if _place(it) == _place(part) and holds_questions(it, finder)]
        unanswered = [it for it in asking if not finder.find("answer", it.header)]
        if len(unanswered) == 1 and (answers := _as_answers(part, unanswered[0], finder)):
            joined = _joined(unanswered[0], answers, finder)
            parts = [joined if it is unanswered[0] else it for it in parts if it is not part]
    return parts


def _place(part: Part) -> tuple[str | None, str]:
    return part.split, part.video_folder


def _as_answers(part: Part, questions: Part, finder: ColumnFinder) -> Part | None:
    """Rows with an answer, or one object of answers by question id."""
    if finder.find("answer", part.header):
        return part
    column = finder.find("id", questions.header)
    if not column or len(part.records) != 1:
        return None
    [record] = part.records
    if record.cells.keys().isdisjoint(question_id(it, column) for it in questions.records):
        return None
    rows = [Record(f"{record.place}, {key}", {column: key, "answer": it}) for key, it in record.cells.items()]
    return replace(part, records=rows)


def question_id(record: Record, column: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", record.text(column))  # a spreadsheet's 7.0


def _key_columns(questions: Part, answers: Part, finder: ColumnFinder) -> tuple[list[str], list[str]]:
    """Each side's id, and its video if both have one. An answer's own `id` gives way to its `question_id`."""
    ids = [finder.find_all("id", part.header) for part in (questions, answers)]
    if not all(ids):
        raise ValueError(
            f"{questions.name} holds questions and {answers.name} answers, but no id joins them. "
            "Give both a column `id`, or pass --column id=NAME."
        )
    videos = [finder.find("video", part.header) for part in (questions, answers)]
    ours, theirs = (
        [own[-1], *([video] if video and all(videos) else [])] for own, video in zip(ids, videos, strict=True)
    )
    return ours, theirs


def _joined(questions: Part, answers: Part, finder: ColumnFinder) -> Part:
    ours, theirs = _key_columns(questions, answers, finder)
    by_key: dict[tuple[str, ...], Record] = {}
    for record in answers.records:
        if by_key.setdefault(tuple(question_id(record, name) for name in theirs), record) is not record:
            raise record.error(f"an earlier answer also has the id {record.text(theirs[0])!r}.")
    rows, unanswered = [], []
    for record in questions.records:
        if answer := by_key.pop(tuple(question_id(record, name) for name in ours), None):
            added = {name: it for name, it in answer.cells.items() if name not in (*theirs, "id")}
            rows.append(Record(record.place, {**added, **record.cells}))
        else:
            rows.append(record)
            unanswered.append(record.text(ours[0]))
    for record in by_key.values():
        raise record.error(f"no question in {questions.name} has the id {record.text(theirs[0])!r}.")
    if unanswered:
        logger.warning("%s has no answer for the ids %s.", answers.name, some_of(unanswered))
    return replace(questions, records=rows, files=questions.files + answers.files)
