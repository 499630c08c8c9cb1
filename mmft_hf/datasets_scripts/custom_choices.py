"""Choices, and answers that point at them, in the ways that people write them."""

import ast
import json
import re
import string
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mmft_hf.datasets_scripts.records import Record, as_integer, as_text
from mmft_hf.datasets_scripts.spellings import plain_spelling
from mmft_hf.modeling.formats import MAX_CHOICES

_LETTERED = re.compile(r"\(?([A-Za-z])[.):]\s+(.+)", re.DOTALL)
_ITEM_END = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\d.}])(\s+(?=[-\d'"{]))?""")
_TEXT_KEYS = ("text", "choice", "option", "content", "value", "answer", "label")
_ORDER_KEYS = ("choice_id", "option_id", "id", "index", "key", "letter", "label")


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
    if len(choices) > MAX_CHOICES:
        raise record.error(f"a question may have {MAX_CHOICES:,} choices, and has {len(choices):,}.")
    return _without_letters(choices) or choices


def _without_letters(choices: Sequence[str]) -> list[str] | None:
    """From "A. cat", "B. dog" and so on. None if they are not lettered like that."""
    lettered = [match for choice in choices if (match := _LETTERED.fullmatch(choice))]
    if len(lettered) == len(choices) and string.ascii_lowercase.startswith("".join(m[1] for m in lettered).lower()):
        return [match[2] for match in lettered]
    return None


def choices_in_question(question: str) -> tuple[str, list[str]] | None:
    """A prompt's question and the lettered lines below it. Any instruction after those is dropped."""
    lines = [line.strip() for line in question.split("\n")]
    lettered = [number for number, line in enumerate(lines) if number and _LETTERED.fullmatch(line)]
    if len(lettered) < 2 or not (choices := _without_letters(lines[lettered[0] : lettered[-1] + 1])):
        return None
    return re.sub(r"(?i)\s*(options|choices):$", "", "\n".join(lines[: lettered[0]]).strip()), choices


def _as_list(record: Record, column: str) -> list[Any]:
    value = record.cells.get(column)
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, _literal):
            with suppress(ValueError, SyntaxError, TypeError):
                value = parse(value.strip())
                break
    elif isinstance(value, str):
        value = value.split(next((mark for mark in "|\n;" if mark in value), "|"))
    if isinstance(value, dict):  # {"A": "cat", "B": "dog"}, or {"label": ["A", "B"], "text": ["cat", "dog"]}
        texts = _key_in(value, _TEXT_KEYS)
        value = value[texts] if texts else [value[key] for key in sorted(value, key=_natural_order)]
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = _texts_of(value)
    if not isinstance(value, list) or any(isinstance(item, list | dict) or item is ... for item in value):
        raise record.error(f'{column!r} should be a list like ["cat", "dog"] or cat|dog, and is {str(value)[:60]!r}.')
    return value


def _literal(text: str) -> Any:
    """As Python or NumPy prints a list. NumPy puts no commas, and Python would read ['cat' 'dog'] as ['catdog']."""
    return ast.literal_eval(_ITEM_END.sub(lambda item: f"{item[1]}," if item[2] else item[1], text))


def _key_in(fields: Mapping[str, Any], keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in fields), None)


def _natural_order(key: Any) -> tuple[int, str]:
    return len(str(key)), str(key)


def _texts_of(choices: list[dict[str, Any]]) -> list[Any]:
    """From objects like {"choice_id": 0, "choice": "cat"}, in the order of their ids."""
    if not (text := _key_in(choices[0], _TEXT_KEYS)):
        return choices
    if order := _key_in(choices[0], [key for key in _ORDER_KEYS if key != text]):
        choices = sorted(choices, key=lambda choice: _natural_order(choice.get(order)))
    return [choice.get(text) for choice in choices]


def marked_choice(choices: list[dict[str, Any]]) -> Any:
    """The text of the one object like {"text": "cat", "correct": true}, if there is one."""
    marked = [it for it in choices if as_text(it.get("correct", it.get("is_correct"))).lower() in ("true", "1")]
    return _texts_of(marked)[0] if len(marked) == 1 else None


def _by_text(answer: str, choices: list[str]) -> int | None:
    if answer in choices:
        return choices.index(answer)
    lettered = _LETTERED.fullmatch(answer)
    spellings = {plain_spelling(answer), plain_spelling(lettered[2]) if lettered else None}
    return next((index for index, choice in enumerate(choices) if plain_spelling(choice) in spellings), None)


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
