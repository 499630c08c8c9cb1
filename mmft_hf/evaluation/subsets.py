"""Which questions are scored: a split, or those of it that a file lists."""

import csv
import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from mmft_hf.datasets_scripts.records import (
    MAX_FILE_BYTES,
    MAX_TITLE_LINES,
    Record,
    as_integer,
    as_text,
    read_csv_records,
    read_json_records,
)
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.files import read_text
from mmft_hf.questions import Question, labelled

_ID_COLUMN = re.compile(r"(q|question)?[ _-]?ids?", re.IGNORECASE)
_NAMED_IN_ERRORS = 5


def default_split(table: Table) -> str:
    """The test split, or the validation split where only that has answers."""
    if not (splits := [split for split in ("test", "validation") if split in table.splits]):
        raise ValueError(
            f"{table.source} has no test or validation split. A run's card gives its score on held-out train; "
            "to score this table's questions all the same, pass --split train."
        )
    return next((split for split in splits if labelled(table.questions(split))), splits[0])


def with_ids(questions: list[Question], ids: Collection[str] | None, split: str) -> list[Question]:
    """The questions with these ids, in the order of `ids`; or all, for None. Every id must name a question."""
    if ids is None:
        return questions
    by_id = {_composed(question.id): question for question in questions}

    def meant(given: str) -> list[str]:
        """A spreadsheet may have made 7 into 7.0, or kept the apostrophe that marks text; or a space parts two ids."""
        readings = [given], [given.removeprefix("'")], [str(as_integer(given))], given.split() or [given]
        return next((reading for reading in readings if all(it in by_id for it in reading)), [given])

    wanted = list(dict.fromkeys(it for given in ids for it in meant(_composed(str(given)))))
    if unknown := [given for given in wanted if given not in by_id]:
        named = ", ".join(repr(given[:60]) for given in unknown[:_NAMED_IN_ERRORS])
        raise ValueError(
            f"{len(unknown):,} of the {len(wanted):,} ids are not in the {split} split, whose ids look like "
            f"{questions[0].id!r}: {named}. Mend the list, or pass the --split that it is from."
        )
    return [by_id[given] for given in wanted]


def read_ids(path: Path) -> list[str]:
    """Question ids from a plain or JSON list, or from the id column of a CSV, JSON or JSON Lines file."""
    if not (ids := [text for text in map(as_text, _listed(path)) if text]):
        raise ValueError(f"{path} lists no question ids. Write one on each line.")
    return ids


def _composed(text: str) -> str:
    """Ids are often made from file names, whose accents macOS keeps apart from their letters."""
    return unicodedata.normalize("NFC", text)


def _listed(path: Path) -> Iterator[object]:
    text = read_text(path, MAX_FILE_BYTES).strip("\x1a \n")
    lines = text.split("\n")
    if text.startswith(("[", "{")):
        yield from _listed_in_json(path, text)
    elif any(_has_id_column(re.split(r'[\t,;|"]', line)) for line in lines[:MAX_TITLE_LINES]):
        yield from map(_id_of, read_csv_records(path, _has_id_column, even=False))
    else:
        for line in lines:
            if not line.lstrip().startswith("#"):
                delimiter = next((mark for mark in "\t;" if mark in line), ",")
                yield from next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _listed_in_json(path: Path, text: str) -> Iterator[object]:
    try:
        items = json.loads(text)
    except json.JSONDecodeError:
        items = None  # JSON Lines, or a fault that the reader of records will name
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        if len(lists) == 1:
            [items] = lists
        elif not lists and not _has_id_column(list(items)):  # predictions by id
            items = list(items)
    if isinstance(items, list) and not any(isinstance(item, dict) for item in items):
        return iter(items)
    return map(_id_of, read_json_records(path))


def _has_id_column(names: list[str]) -> bool:
    return any(_ID_COLUMN.fullmatch(name.strip()) for name in names)


def _id_of(record: Record) -> str:
    columns = [name for name in record.cells if _ID_COLUMN.fullmatch(name)]
    if not columns:
        raise record.error("there is no 'id', 'qid' or 'question_id'.")
    return record.text(min(columns, key=len))
