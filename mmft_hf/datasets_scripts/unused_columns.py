"""Columns that play no role are listed. Where one looks as if it should, the user is asked."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence

from mmft_hf.datasets_scripts.custom_cells import is_range, is_time
from mmft_hf.datasets_scripts.custom_columns import ColumnFinder, Columns, words_of
from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES
from mmft_hf.datasets_scripts.records import Record, as_text, some_of

logger = logging.getLogger(__name__)

_WRITTEN_BY_US = {"score", "moments", "doubt", "error", "prediction", "label", "unrounded"}  # beside a model's answers
_TIME_WORDS = {"start", "begin", "end", "stop", "from", "until", "onset", "timestamp", "timecode", "span", "segment"}
_LETTER = re.compile(r"\(?([A-Ha-h])[.)]?")
_WRONG_ANSWER = re.compile(r"distractor|wrong|incorrect|decoy|foil", re.IGNORECASE)
_NO_CHOICES = "Pass --column choices=NAME,NAME,... with all of them, or --task open_ended if there are none."


def unused_columns(records: Sequence[Record], columns: Columns) -> dict[str, list[str]]:
    """The cells of each that holds anything."""
    is_ours = "model_answer" in columns.roles
    names = [name for name in columns.unused if not (is_ours and name in _WRITTEN_BY_US)]
    cells = {name: [_text(record.cells.get(name)) for record in records] for name in names}
    if unused := {name: own for name, own in cells.items() if any(own)}:
        logger.info("Columns left unused: %s", some_of(list(unused), limit=20))
    return unused


def _text(cell: object) -> str:
    """Objects, which may be as large as STAR's scene graphs, are not spelt out."""
    is_object = isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(it, dict) for it in cell))
    return "{}" if is_object else as_text(cell)


def check_roles(
    records: Sequence[Record], columns: Columns, unused: Mapping[str, list[str]], finder: ColumnFinder, source: str
) -> None:
    """Refuse to pass over times, splits, or a role that some rows have under another name."""

    def where_all(test: Callable[[str], object]) -> list[str]:
        return [name for name, cells in unused.items() if all(map(test, filter(None, cells)))]

    for role in sorted(columns.roles.keys() & {"answer", "start", "end"}):
        for other in finder.find_all(role, unused):
            if odd := next((it for it in records if other in it.cells and columns.roles[role] not in it.cells), None):
                raise odd.error(f"the {role} is {other!r} here, and {columns.roles[role]!r} elsewhere. Use one name.")
    if not (columns.roles.keys() | finder.given.keys()) & {"start", "end", "span"}:
        timed = where_all(lambda cell: is_time(cell) or is_range(cell))
        named = [name for name in timed if _TIME_WORDS & set(words_of(name)) or words_of(name) == ["time"]]
        clocks = where_all(lambda cell: ":" in cell and is_time(cell))
        if suspects := named or (clocks if len(clocks) > 1 else []):
            raise ValueError(
                f"{source} may have times in {some_of(suspects)}. Pass --column start=NAME --column end=NAME if they "
                "are times (not frame numbers), --column span=NAME for one column like 1.5-4, or --column start= to "
                "read whole videos."
            )
    if "split" not in columns.roles.keys() | finder.given.keys():
        for name in where_all(lambda cell: cell.lower() in SPLIT_NAMES):
            if len(set(unused[name])) > 1:
                raise ValueError(
                    f"{source} may have splits in {name!r}. Pass --column split={name}, or --column split="
                )


def check_no_choices(answers: Sequence[str | None], unused: Mapping[str, list[str]], source: str) -> None:
    """Refuse to make an open-ended task of what looks like multiple choice."""
    given = {row: answer for row, answer in enumerate(answers) if answer}
    if not given:
        return
    if all(map(_LETTER.fullmatch, given.values())):
        among = f" Its unused columns are: {some_of(list(unused), limit=20)}." if unused else ""
        raise ValueError(f"All answers in {source} are letters, but no choices were found.{among} {_NO_CHOICES}")
    holders = [
        [name for name, cells in unused.items() if cells[row] == answer or repr(answer) in cells[row]]
        for row, answer in given.items()
    ]
    suspects = [name for name in unused if _WRONG_ANSWER.search(name)]
    if all(holders) and not suspects:
        holding = list(dict.fromkeys(name for names in holders for name in names))
        is_copy = any(all(unused[name][row] == answer for row, answer in given.items()) for name in holding)
        suspects = [] if is_copy else holding
    if suspects:
        raise ValueError(f"{source} may have choices in {some_of(suspects)}. {_NO_CHOICES}")
