"""Answers that people type in several ways, as one."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from mmft_hf.datasets_scripts.records import as_integer, some_of

logger = logging.getLogger(__name__)

_UNITS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS = ["zero", *_UNITS, *_TEENS, *(f"{tens} {unit}".strip() for tens in _TENS for unit in ["", *_UNITS])]
_NUMBERS = {word: str(number) for number, word in enumerate(_WORDS)}
_INITIALS = {"y": "yes", "n": "no"}
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---", "\u200b\u200e\u200f\ufeff\xad")


def plain_spelling(text: str) -> str:
    """Without what case, spacing, Unicode forms and a closing full stop add."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())
    return text.rstrip(".!\u3002 ") or text


def answer_key(answer: str, question: str = "") -> str:
    """Equal for the spellings of one answer. Y and N are letters, not yes and no, after "What" or "Which"."""
    text = plain_spelling(answer)
    if text in _INITIALS and not re.search(r"\b(what|which|where)\b", question, re.IGNORECASE):
        return _INITIALS[text]
    if (number := as_integer(text)) is not None and not re.match(r"0\d", text):  # 007 is a name
        return str(number)
    return _NUMBERS.get(text.replace("-", " "), text)


def in_one_spelling(answers: Sequence[str | None], questions: Sequence[str], only_case: bool) -> list[str | None]:
    """Each answer as the plainest, and then the commonest, of its spellings. What was merged is logged."""
    pairs = list(zip(answers, questions, strict=True))
    keys = [answer and (answer.casefold() if only_case else answer_key(answer, asked)) for answer, asked in pairs]
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, answer in zip(keys, answers, strict=True):
        if key and answer:
            spellings[key][answer] += 1
    usual = {key: max(own, key=lambda it: (it.casefold() == key, own[it], it)) for key, own in spellings.items()}
    merged = [
        f"{' and '.join(repr(it) for it in own if it != usual[key])} as {usual[key]!r}"
        for key, own in sorted(spellings.items(), key=lambda item: -item[1].total())
        if len(own) > 1
    ]
    if merged:
        way_out = "" if only_case else " Pass --keep-spellings to merge only letter case."
        logger.info("Merged the spellings of an answer: %s.%s", some_of(merged), way_out)
    return [key and usual[key] for key in keys]
