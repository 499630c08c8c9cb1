"""Rows of raw files, each knowing its place so that a message can name it."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmft_hf.files import read_text

MAX_FILE_BYTES = 2**30  # TVQA's training questions take about 50 MB, but each of STAR's comes with scene graphs
MAX_TITLE_LINES = 30
_SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}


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


def some_of(items: Sequence[object], limit: int = 5) -> str:
    """The first few, for a message."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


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
        if (text := as_text(value)) in _SPREADSHEET_ERRORS:
            raise self.error(f"{key!r} is {text}, a formula's error. Mend the cell, or empty it.")
        return text or None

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
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):  # left to itself, `json` keeps the last
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            place = path if "\n" in text.strip() else f"{path}, line {first_line}"
            raise ValueError(f"{place}: an object has the key {key!r} twice. Keep one.")
        return fields

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"{path}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise ValueError(f"{place}: not valid JSON ({error.msg}).") from None


def read_json_records(path: Path, unwrap: bool = True) -> Iterator[Record]:
    """The objects of a JSON Lines file, of a JSON list, or with `unwrap` of the one list in a JSON object."""
    text = read_text(path, MAX_FILE_BYTES).rstrip("\x1a")
    if path.suffix.lower() != ".json" or re.match(r"\s*\{.*\} *\n\s*\{", text):  # JSON Lines, whatever its name
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield _record(f"{path}, line {number}", _parse_json(line, path, number))
        return
    items = _parse_json(text, path)
    if isinstance(items, dict) and not unwrap:
        yield Record(str(path), items)
        return
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        items = lists[0] if len(lists) == 1 else [items]
    for number, item in enumerate(items if isinstance(items, list) else [items], 1):
        yield _record(f"{path}, item {number}", item)


def check_header(header: Sequence[str], place: str) -> None:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise ValueError(f"{place}: two columns are named {repeated[0]!r}. Rename one.")


def read_csv_records(path: Path, is_header: Callable[[list[str]], bool], even: bool = True) -> Iterator[Record]:
    """The rows below the header of a delimited file. Its title lines and empty rows are passed over.

    With `even`, all rows must have as many cells, since a stray delimiter moves cells into the wrong columns.
    """
    lines = read_text(path, MAX_FILE_BYTES).rstrip("\x1a").split("\n")
    above, delimiter, header = _find_header(lines[:MAX_TITLE_LINES], is_header)
    check_header(header, f"{path}, line {above + 1}")
    width, quoting = len(header), f"Put a cell that holds {delimiter!r} in quotes"
    rows = {
        line: cells for line, cells in _rows(path, lines, above, delimiter) if any(cells) and cells[:width] != header
    }
    for line, cells in rows.items():
        if any(cells[width:]):
            raise ValueError(f"{path}, line {line}: more cells than columns. {quoting}.")
    if even and (problem := _unevenness(rows, width)):
        raise ValueError(f"{path}, {problem}. {quoting}, and give an empty cell its {delimiter!r} too.")
    for line, cells in rows.items():
        yield Record(f"{path}, line {line}", dict(itertools.zip_longest(header, cells[:width], fillvalue="")))


def _rows(path: Path, lines: list[str], above: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells."""
    text = (f"{line}\n" for line in lines[above:])
    reader, line = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True), above + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = above + reader.line_num + 1
    except csv.Error as error:
        advice = 'Put a cell that holds a " in quotes, and double that ".'
        raise ValueError(f"{path}, line {line}: {error}. {advice}") from None


def _unevenness(rows: Mapping[int, list[str]], width: int) -> str | None:
    """Empty cells past the last column do no harm if that column is always filled: no empty one was pushed out."""
    is_full = all(len(cells) >= width and cells[width - 1] for cells in rows.values())
    counts = Counter(map(len, rows.values()))
    if is_full or len(counts) < 2:
        return None
    sizes = sorted(counts, key=lambda size: (counts[size], -size))
    odd, usual = (next(line for line in rows if len(rows[line]) == size) for size in (sizes[0], sizes[-1]))
    return f"line {odd}: {sizes[0]} cells, where line {usual} has {sizes[-1]}"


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
