"""Choices, answers and times, in the ways that people write them. What could mean two things is asked about."""

import ast
import json
import re
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from mmft_hf.datasets_scripts.records import Record, as_integer, as_text

_LETTERED = re.compile(r"\(?([A-Za-z])[.):]\s+(.+)", re.DOTALL)
_TIME = re.compile(
    r"""(?: (?: (\d+): (?=[0-5]?\d:) )?         # hours, before minutes below 60
            (\d+): (?=[0-5]\d(?!\d)) )?         # minutes, before seconds below 60
        (\d+ (?:[.,]\d*)? (?:[eE][-+]?\d\d?)?)  # seconds
        \s* (?:s|sec)?""",
    re.VERBOSE,
)
_GROUPED = re.compile(r"\d{1,3}([,. ])\d{3}(?!\1)[.,]\d+")  # 1,250.5 or 1.250,5


def read_choices(record: Record, columns: Sequence[str]) -> list[str]:
    """A row's choices, from numbered columns or from one column of lists. Empty ones at the end do not count."""
    if len(columns) == 1:
        choices = [as_text(item) for item in _as_list(record, columns[0])]
    else:
        choices = [record.optional(column) or "" for column in columns]
    while choices and not choices[-1]:
        choices.pop()
    if len(choices) < 2 or not all(choices):
        raise record.error(f"a question needs two or more choices with no empty one between, and has {choices}.")
    lettered = [match for choice in choices if (match := _LETTERED.fullmatch(choice))]
    if len(lettered) == len(choices) and string.ascii_lowercase.startswith("".join(m[1] for m in lettered).lower()):
        return [match[2] for match in lettered]
    return choices


def _as_list(record: Record, column: str) -> list[Any]:
    value = record.cells.get(column)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError):
                value = parse(value.strip())
                break
    elif isinstance(value, str):
        value = value.split(next((mark for mark in "|\n;" if mark in value), "|"))
    if isinstance(value, dict):  # {"A": "cat", "B": "dog"}, or {"label": ["A", "B"], "text": ["cat", "dog"]}
        value = value.get("text") or [value[key] for key in sorted(value, key=lambda key: (len(str(key)), str(key)))]
    if not isinstance(value, list) or any(isinstance(item, list | dict) for item in value):
        raise record.error(f'{column!r} should be a list like ["cat", "dog"] or cat|dog, and is {str(value)[:60]!r}.')
    return value


def _by_text(answer: str, choices: list[str]) -> int | None:
    if answer in choices:
        return choices.index(answer)
    lettered = _LETTERED.fullmatch(answer)
    spellings = {answer.casefold(), lettered[2].casefold() if lettered else None}
    return next((index for index, choice in enumerate(choices) if choice.casefold() in spellings), None)


def _by_letter(answer: str, choices: list[str]) -> int | None:
    letter = re.fullmatch(r"\(?([a-z])[.)]?", answer.lower())
    return _by_index(str(string.ascii_lowercase.index(letter[1])), choices) if letter else None


def _by_index(answer: str, choices: list[str], first: int = 0) -> int | None:
    number = as_integer(answer)
    return number - first if number is not None and 0 <= number - first < len(choices) else None


ANSWER_FORMATS: dict[str, Callable[[str, list[str]], int | None]] = {
    "text": _by_text,
    "letter": _by_letter,
    "index0": _by_index,
    "index1": lambda answer, choices: _by_index(answer, choices, first=1),
}
_MEANINGS = {
    "text": "the text of a choice",
    "letter": "the letter of a choice",
    "index0": "a choice's number counted from 0",
    "index1": "a choice's number counted from 1",
}


def read_labels(
    records: Sequence[Record], answers: Sequence[str | None], choices: Sequence[list[str]], answer_format: str | None
) -> list[int | None]:
    """Each answer's index among its choices, by the one format that fits the whole column."""
    if answer_format not in (None, *ANSWER_FORMATS):
        raise ValueError(f"There is no answer format {answer_format!r}. Choose from: {', '.join(ANSWER_FORMATS)}.")
    readings = {
        name: [None if answer is None else read(answer, among) for answer, among in zip(answers, choices, strict=True)]
        for name, read in ANSWER_FORMATS.items()
        if answer_format in (None, name)
    }
    fitting = {name: labels for name, labels in readings.items() if labels.count(None) == answers.count(None)}
    if not fitting:
        name = min(readings, key=lambda name: readings[name].count(None))
        row = next(row for row, label in enumerate(readings[name]) if label is None and answers[row] is not None)
        raise records[row].error(f"the answer {answers[row]!r} is not {_MEANINGS[name]}: {choices[row]}.")
    for row, labels in enumerate(zip(*fitting.values(), strict=True)):
        if len(set(labels)) > 1:
            raise records[row].error(
                f"the answer {answers[row]!r} could be {' or '.join(_MEANINGS[name] for name in fitting)}, "
                f"and so could every other. Pass {' or '.join(f'--answer-format {name}' for name in fitting)}."
            )
    return next(iter(fitting.values()))


def read_span(record: Record, start_column: str | None, end_column: str | None) -> tuple[float | None, float | None]:
    """Seconds, from seconds, mm:ss or hh:mm:ss. A row without either time is about the whole video."""
    if not (start_column and end_column and (record.optional(start_column) or record.optional(end_column))):
        return None, None
    start, end = _seconds(record, start_column), _seconds(record, end_column)
    if end < start:
        raise record.error(f"the span ends at {end:g} s, before it starts at {start:g} s.")
    return start, end


def _seconds(record: Record, column: str) -> float:
    text = record.text(column)
    try:
        return parse_time(text)
    except ValueError as error:
        raise record.error(f"in {column!r}, {error}") from None


def parse_time(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        meanings = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise ValueError(f"the time {text!r} could be {meanings} seconds. Write it as one of those.")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(f"the time {text!r} should be seconds, mm:ss or hh:mm:ss.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return round(hours * 3600 + minutes * 60 + seconds, 6)


def check_clock_times(records: Sequence[Record], column: str) -> None:
    """A spreadsheet takes 01:30 for half past one, and saves it as 01:30:00."""
    timed = [record for record in records if record.optional(column)]
    if timed and all(re.fullmatch(r"\d+:\d\d:00", record.text(column)) for record in timed):
        raise timed[0].error(
            f"the time {timed[0].text(column)!r}, like all in {column!r}, ends in :00, as when a spreadsheet has taken "
            "mm:ss for hours and minutes. Write the times as seconds or mm:ss."
        )
