"""Rows of raw files, each knowing its place so that a message can name it."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmft_hf.files import read_text

MAX_FILE_BYTES = 256 * 2**20  # TVQA's 122,039 training questions take about 50 MB
MAX_TITLE_LINES = 30


def as_text(value: Any) -> str:
    """A cell as trimmed text, "" if it is empty. The words "None", "null" and "NA" are text like any other."""
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).replace("\xa0", " ").replace("\0", "").strip()


def as_integer(text: str) -> int | None:
    """The number in "3", "3.0" or "3,00"; None for anything else, such as the ambiguous "3.000"."""
    match = re.fullmatch(r"([-+]?[0-9]{1,18})(?:[.,]00?)?", text)
    return int(match[1]) if match else None


@dataclass(frozen=True, slots=True)
class Record:
    """One row. `place` reads like "val.csv, line 7"."""

    place: str
    cells: Mapping[str, Any]

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.place}: {problem}")

    def optional(self, key: str | None) -> str | None:
        value = None if key is None else self.cells.get(key)
        if isinstance(value, list | dict | bytes):
            raise self.error(f"{key!r} should be text or a number, not a {type(value).__name__}.")
        return as_text(value) or None

    def text(self, key: str) -> str:
        if (text := self.optional(key)) is None:
            raise self.error(f"{key!r} is {'empty' if key in self.cells else 'missing'}.")
        return text

    def path(self, key: str) -> str:
        """Like `text`, but a no-break space, which a file's name may really hold, stays."""
        text, cell = self.text(key), self.cells[key]
        return cell.strip() if isinstance(cell, str) else text

    def choice(self, key: str) -> str:
        """Like `text`, but it may be empty: a benchmark's question is not lost over a blank choice."""
        return (self.optional(key) or "") if key in self.cells else self.text(key)

    def integer(self, key: str, below: int | None = None) -> int:
        """A whole number from 0."""
        number = as_integer(self.text(key))
        if number is None or number < 0 or (below is not None and number >= below):
            limit = "" if below is None else f" from 0 to {below - 1}"
            raise self.error(f"{key!r} is {self.cells[key]!r}, and should be a whole number{limit}.")
        return number


def _record(place: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise ValueError(f"{place}: expected an object with named fields, and found {str(value)[:40]!r}.")
    return Record(place, value)


def _parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise ValueError(f"{place}: not valid JSON ({error.msg}).") from None


def read_json_records(path: Path) -> Iterator[Record]:
    """The objects of a JSON Lines file, of a JSON list, or of the one list in a JSON object."""
    text = read_text(path, MAX_FILE_BYTES).rstrip("\x1a")
    if path.suffix.lower() != ".json" or re.match(r"\s*\{.*\} *\n\s*\{", text):  # JSON Lines, whatever its name
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield _record(f"{path}, line {number}", _parse_json(line, path, number))
        return
    items = _parse_json(text, path)
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        items = lists[0] if len(lists) == 1 else [items]
    for number, item in enumerate(items if isinstance(items, list) else [items], 1):
        yield _record(f"{path}, item {number}", item)


def read_csv_records(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Record]:
    """The rows below the header of a delimited file. Its title lines and empty rows are passed over."""
    lines = read_text(path, MAX_FILE_BYTES).rstrip("\x1a").split("\n")
    above, delimiter, header = _find_header(lines[:MAX_TITLE_LINES], is_header)
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise ValueError(f"{path}, line {above + 1}: two columns are named {repeated[0]!r}. Rename one.")
    reader = csv.reader(
        (f"{line}\n" for line in lines[above:]), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    while True:
        place = f"{path}, line {above + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise ValueError(f'{place}: {error}. Put a cell that holds a " in quotes, and double that ".') from None
        if any(cells[len(header) :]):
            raise ValueError(f"{place}: more cells than columns. Put a cell that holds {delimiter!r} in quotes.")
        if any(cells) and cells[: len(header)] != header:
            yield Record(place, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue="")))


def _find_header(lines: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]]:
    """The first line that passes as a header under some delimiter, or else the widest: index, delimiter and names."""
    readings = []
    for (index, line), delimiter in itertools.product(enumerate(lines), "\t,;|"):
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
        names = [cell.strip() for cell in cells]
        while names and not names[-1]:
            names.pop()
        readings.append((index, delimiter, names))
    widest = max(readings, key=lambda reading: len(reading[2]))
    return next((reading for reading in readings if is_header(reading[2])), widest)
