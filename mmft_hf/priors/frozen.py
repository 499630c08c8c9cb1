"""What the frozen question answerers have in common: what they are asked, and what they say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from mmft_hf.priors.wording import as_digits

MAX_SCORED_CHOICES = 26  # more candidates than this are scored by their first words alone
NUM_ANSWERS, MAX_ANSWER_TOKENS = 5, 16
_FIRST_TOKENS = 100


class Query(NamedTuple):
    """A question, with the frames' tokens or the lines of dialogue to answer it from.

    Args:
        generate: also ask for answers in the model's own words.
    """

    question: str
    choices: tuple[str, ...]
    context: np.ndarray | str
    generate: bool = False


@dataclass
class Response:
    """A frozen model's outputs for one query. All scores are log-probabilities.

    Attributes:
        states: its hidden state for each choice, or without choices for the question, as (rows, width).
        first_tokens: without choices, the likeliest first tokens of an answer, as text.
        answers: its own answers, the likeliest first, if they were asked for.
    """

    states: np.ndarray
    choice_scores: list[float] = field(default_factory=list)
    first_tokens: dict[str, float] = field(default_factory=dict)
    answers: dict[str, float] | None = None


class FrozenModel:
    """One kind of pretrained model. It is asked about one video at a time, so that it can share that video's work."""

    side: int  # of the frames that it takes, if it sees any

    def encode_frames(self, frames: np.ndarray) -> torch.Tensor:
        """(frames, side, side, 3) bytes -> (frames, tokens, width)."""
        raise NotImplementedError

    def respond(self, queries: Sequence[Query]) -> list[Response]:
        raise NotImplementedError


def likeliest_tokens(log_probabilities: torch.Tensor, tokenizer: Any) -> dict[str, float]:
    """By their text in lower case. Tokens that differ only in case or spacing are one."""
    scores, ids = log_probabilities.topk(min(_FIRST_TOKENS, len(log_probabilities)))
    texts = tokenizer.batch_decode(ids[:, None], skip_special_tokens=True)
    return merged(zip(texts, scores.tolist(), strict=True), lower=True)


def merged(scored: Iterable[tuple[str, float]], lower: bool = False) -> dict[str, float]:
    """Texts that differ only as "Two." and "2" do become the first of them, with the sum of their probabilities."""
    spelling: dict[str, str] = {}
    total: dict[str, float] = {}
    for text, score in scored:
        if text := text.strip().removesuffix(".").strip():
            text = spelling.setdefault(as_digits(text.casefold()), text.lower() if lower else text)
            total[text] = round(float(np.logaddexp(total.get(text, -np.inf), score)), 5)
    return dict(sorted(total.items(), key=lambda pair: -pair[1]))
