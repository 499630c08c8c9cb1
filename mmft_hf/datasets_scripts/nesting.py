"""One row for each question, from JSON that nests them under videos, in conversations or in parallel lists."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from mmft_hf.datasets_scripts.custom_choices import marked_choice
from mmft_hf.datasets_scripts.custom_columns import ColumnFinder
from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES
from mmft_hf.datasets_scripts.records import Record, as_text
from mmft_hf.files import VIDEO_SUFFIXES

_TURNS = ("conversations", "conversation", "messages")
_ASKERS, _ANSWERERS = ("human", "user"), ("gpt", "assistant", "model", "bot")
_PLACEHOLDER = re.compile(r"<(?:image|video)>")
_MAX_DEPTH = 6


@dataclass(frozen=True)
class _Row:
    """A question with the keys above it that may name its video, outermost first, and any key of its own."""

    place: str
    cells: Mapping[str, Any]
    keys: tuple[str, ...] = ()
    own_key: str | None = None

    def record(self, finder: ColumnFinder) -> Record:
        named = {}
        if self.keys and not finder.find("video", self.cells):
            named["video"] = next(filter(_is_video_name, self.keys), self.keys[0])
        if self.own_key and self.own_key != named.get("video") and not finder.find("id", self.cells):
            named["id"] = self.own_key
        choices = self.cells.get(finder.find("choices", self.cells) or "", [])
        if not finder.find("answer", self.cells) and _is_list_of_objects(choices) and marked_choice(choices):
            named["answer"] = marked_choice(choices)
        return Record(self.place, {**self.cells, **named})


def _is_video_name(key: str) -> bool:
    return PurePath(key).suffix.lower() in VIDEO_SUFFIXES


def unnest(record: Record, finder: ColumnFinder) -> list[Record]:
    """The questions in a record, each with the fields of all that it lies in. Without any, the record as it is."""
    if rows := list(_questions(record.place, record.cells, finder, _MAX_DEPTH)):
        return [row.record(finder) for row in rows]
    lists = [(name, it) for name, it in record.cells.items() if _is_list_of_objects(it)]
    if len(lists) != 1 or finder.find("question", record.cells):
        return [record]
    [(name, items)] = lists  # answers alone, or questions under names that the user has yet to give
    fields = _fields(record.cells)
    return [Record(f"{record.place}, {name} {number}", fields | item) for number, item in enumerate(items, 1)]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _questions(place: str, value: Any, finder: ColumnFinder, depth: int) -> Iterator[_Row]:
    if isinstance(value, list) and depth:
        items = [list(_questions(f"{place} {number}", it, finder, depth - 1)) for number, it in enumerate(value, 1)]
        for number, (item, rows) in enumerate(zip(value, items, strict=True), 1):
            if not rows and any(items) and isinstance(item, dict) and not _has_empty_list(item):
                rows = [_Row(f"{place} {number}", item)]  # it lacks its question, and is refused for that
            yield from rows
    elif isinstance(value, Mapping) and depth:
        column = finder.find("question", value)
        asked = value[column] if column else None
        if isinstance(asked, str):
            yield _Row(place, value)
        elif turns := next((name for name in _TURNS if _is_list_of_objects(value.get(name))), None):
            yield from _exchanges(Record(place, value), turns, finder)
        elif isinstance(asked, list | dict) and asked and all(isinstance(it, str) for it in _indexed(asked).values()):
            yield from _parallel(Record(place, value), _indexed(asked))
        else:
            yield from _nested(Record(place, value), finder, depth)


def _has_empty_list(cells: Mapping[str, Any]) -> bool:
    return [] in cells.values()


def _indexed(values: list[Any] | dict[Any, Any]) -> dict[Any, Any]:
    return values if isinstance(values, dict) else dict(enumerate(values))


def _parallel(record: Record, questions: dict[Any, str]) -> Iterator[_Row]:
    """From `{"question": [...], "answer": [...]}`, or the columns that `DataFrame.to_json` writes."""
    columns = {name: _indexed(it) for name, it in record.cells.items() if isinstance(it, list | dict)}
    columns = {name: column for name, column in columns.items() if column.keys() == questions.keys()}
    for number, key in enumerate(questions, 1):
        cells = {name: column[key] for name, column in columns.items()}
        yield _Row(f"{record.place}, question {number}", {**record.cells, **cells})


def _nested(parent: Record, finder: ColumnFinder, depth: int) -> Iterator[_Row]:
    """A key above questions is their split, their video or their id, unless it is a field's name such as "data"."""
    found = {key: list(_questions(f"{parent.place}, {key}", it, finder, depth - 1)) for key, it in parent.cells.items()}
    children = {key: rows for key, rows in found.items() if rows}
    shared = _fields({key: it for key, it in parent.cells.items() if key not in children}) if children else {}
    if "id" in shared:  # it is not a question's
        own_id = shared.pop("id")
        shared |= {} if finder.find("video", shared) else {"video_id": own_id}
    for key, rows in children.items():
        is_split = key.lower() in SPLIT_NAMES
        is_name = not is_split and (_is_video_name(key) or re.search(r"\d", key) or len(children) > 1)
        for row in rows:
            cells = {**shared, **({"split": key} if is_split else {}), **row.cells}
            own_key = key if is_name and row.cells is parent.cells[key] else row.own_key
            yield _Row(row.place, cells, (key, *row.keys) if is_name else row.keys, own_key)


def _fields(cells: Mapping[str, Any]) -> dict[str, Any]:
    """What a parent hands down: its plain values, and those of its objects under names like `metadata.split`."""
    inner = {f"{name}.{key}": it for name, own in cells.items() if isinstance(own, dict) for key, it in own.items()}
    return {name: it for name, it in {**cells, **inner}.items() if not isinstance(it, list | dict)}


def _exchanges(record: Record, column: str, finder: ColumnFinder) -> Iterator[_Row]:
    """A row for each thing that the user asks, with the reply to it."""
    shared = {name: it for name, it in record.cells.items() if name != column}
    turns = [_turn(record, turn, shared) for turn in record.cells[column]]
    for name in ("video", "videos"):
        if isinstance(videos := shared.get(name), list) and len(videos) == 1:
            del shared[name]
            shared["video"] = videos[0]
    pairs = itertools.pairwise([*turns, ("", "")])
    exchanges = [(text, reply if by in _ANSWERERS else None) for (who, text), (by, reply) in pairs if who in _ASKERS]
    if not exchanges:
        raise record.error(f"no turn of {column!r} is from {' or '.join(map(repr, _ASKERS))}.")
    id_column = finder.find("id", shared) if len(exchanges) > 1 else None
    for number, (question, answer) in enumerate(exchanges, 1):
        own_id = {id_column: f"{as_text(shared[id_column])}_{number}"} if id_column else {}
        cells = {"question": question} | ({} if answer is None else {"answer": answer})
        yield _Row(f"{record.place}, turn {number}", shared | own_id | cells)


def _turn(record: Record, turn: Mapping[str, Any], shared: dict[str, Any]) -> tuple[str, str]:
    """Who speaks, and what. A video among the turn's parts goes into `shared`."""
    content = turn.get("value", turn.get("content"))
    if isinstance(content, list):
        parts = [Record(record.place, part if isinstance(part, dict) else {"text": part}) for part in content]
        for part in parts:
            if part.optional("type") == "video" and (video := part.optional("video") or part.optional("path")):
                shared.setdefault("video", video)
        content = "\n".join(filter(None, (part.optional("text") for part in parts)))
    return as_text(turn.get("from", turn.get("role"))).lower(), _PLACEHOLDER.sub("", as_text(content)).strip()
