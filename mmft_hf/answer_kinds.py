"""In a table that mixes yes/no, count and open questions, each gets an answer of its own kind."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from mmft_hf.priors.routing import is_yes_or_no
from mmft_hf.priors.wording import as_digits
from mmft_hf.questions import Question

YES_OR_NO, COUNT, OPEN = "yes/no", "count", "open"


def question_kind(question: str) -> str:
    if "how many" in question.casefold() or "how often" in question.casefold():
        return COUNT
    return YES_OR_NO if is_yes_or_no(question) else OPEN


def answer_kind(answer: str) -> str:
    answer = as_digits(answer.casefold().strip(" ."))
    return YES_OR_NO if answer in ("yes", "no") else COUNT if answer.isdecimal() else OPEN


def answer_kinds(questions: Sequence[Question], earlier: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each kind of question, the kinds of answer that it has had: here, or in an `earlier` training."""
    pairs = {(question_kind(it.question), answer_kind(str(it.answer))) for it in questions}
    pairs |= {(asked, kind) for asked, kinds in earlier.items() for kind in kinds}
    return {asked: sorted(kind for own, kind in pairs if own == asked) for asked, _ in sorted(pairs)}


@lru_cache(maxsize=4)
def kinds_of(answers: tuple[str, ...]) -> np.ndarray:
    return np.array([answer_kind(answer) for answer in answers])
