"""In a table that mixes yes/no, count and open questions, each gets an answer of its own kind."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mmft_hf.priors.routing import is_yes_or_no
from mmft_hf.priors.wording import as_digits
from mmft_hf.questions import Question

YES_OR_NO, COUNT, OPEN = "yes/no", "count", "open"
_LEAST_AGREEMENT = 0.95


def question_kind(question: str) -> str:
    if "how many" in question.casefold() or "how often" in question.casefold():
        return COUNT
    return YES_OR_NO if is_yes_or_no(question) else OPEN


def answer_kind(answer: str) -> str:
    answer = as_digits(answer.casefold().strip(" ."))
    return YES_OR_NO if answer in ("yes", "no") else COUNT if answer.isdecimal() else OPEN


def reliable_kinds(questions: Sequence[Question]) -> list[str]:
    """Those that a question's wording foretells, if the answers are of several."""
    pairs = Counter((question_kind(it.question), answer_kind(str(it.answer))) for it in questions)
    asked = Counter(question_kind(it.question) for it in questions)
    is_mixed = len({kind for _, kind in pairs}) > 1
    return sorted(kind for kind in asked if is_mixed and pairs[kind, kind] >= _LEAST_AGREEMENT * asked[kind])


@lru_cache(maxsize=4)
def kinds_of(answers: tuple[str, ...]) -> np.ndarray:
    return np.array([answer_kind(answer) for answer in answers])
