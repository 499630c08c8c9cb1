"""Priors score answers with no gradient training. A model's score is a weighted sum of its network's and theirs.

Each module here maps what the processor gave for it, and each question's frames, to (questions, candidates).
"""

import hashlib
from collections.abc import MutableMapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .gnnm_features import Standardizer

PriorName = Literal["overlap", "matching", "probe", "vqa", "reader"]
NETWORK, STATES = "network", "prior_states"

PRIOR_TITLES = {
    "overlap": "word overlap",
    "matching": "likeness to the frames",
    "probe": "linear probe",
    "vqa": "frozen image answerer",
    "reader": "frozen reader",
}
PRIOR_INPUTS = {
    "overlap": "subtitles",
    "matching": "appearance",
    "probe": "appearance",
    "vqa": "vqa_tokens",
    "reader": "subtitles",
}
ANSWERERS = ("vqa", "reader")  # these answer in their own words too, and hand the network their states
SWITCHES = {"word_overlap": "overlap", "answer_matching": "matching"}  # settings that turn one prior on or off

NO_OPINION, UNSEEN_ANSWER = 0, 1  # the probe's first two rows
_UNSEEN_SCORE = -8.0


def has_answerer(priors: Sequence[str]) -> bool:
    return any(name in ANSWERERS for name in priors)


def apply_switches(settings: MutableMapping[str, Any], priors: Sequence[str]) -> list[Any]:
    """Take the `SWITCHES` out of `settings`, and return `priors` as they change it."""
    switched = {prior: settings.pop(name) for name, prior in SWITCHES.items() if name in settings}
    return [prior for prior in dict.fromkeys([*priors, *switched]) if switched.get(prior, True)]


@lru_cache(maxsize=2**14)
def text_key(text: str) -> str:
    """Stands for a question or an answer, whatever its case and last mark, in a model that may be published."""
    return hashlib.sha256(" ".join(text.casefold().split()).strip(" .?!").encode()).hexdigest()[:12]


class GivenScores(nn.Module):
    """A frozen model's, which ran before the batch was made."""

    def forward(self, scores: Tensor, appearance: Tensor | None) -> Tensor:
        return scores


class AnswerMatching(nn.Module):
    """How much more than the average training video a video resembles each answer's text, by a dual-tower backbone."""

    def __init__(self, num_answers: int, width: int):
        super().__init__()
        self.answers, self.mean = nn.Buffer(torch.zeros(num_answers, width)), nn.Buffer(torch.zeros(width))

    def pool(self, appearance: Tensor) -> Tensor:
        return F.normalize(appearance.flatten(1, 2).to(self.mean.dtype), dim=-1).mean(dim=1)

    def forward(self, choices: Tensor | None, appearance: Tensor) -> Tensor:
        """`choices` are their texts' vectors, (questions, choices, width). Open answers' are stored."""
        videos = self.pool(appearance) - self.mean
        return F.linear(videos, self.answers) if choices is None else (choices * videos[:, None]).sum(dim=-1)


class LinearProbe(nn.Module):
    """A row for each answer to each recurring question, over the mean of the frames' features."""

    def __init__(self, num_rows: int, width: int):
        super().__init__()
        self.weight, self.bias = nn.Buffer(torch.zeros(num_rows, width)), nn.Buffer(torch.zeros(num_rows))

    def forward(self, rows: Tensor, appearance: Tensor) -> Tensor:
        scores = F.linear(appearance.to(self.weight.dtype).mean(dim=(1, 2)), self.weight, self.bias)
        return scores.gather(1, rows).masked_fill(rows == UNSEEN_ANSWER, _UNSEEN_SCORE)


class PriorStates(nn.Module):
    """The frozen answerers' hidden states, at the network's width."""

    def __init__(self, size: int, width: int, dropout: float):
        super().__init__()
        self.standardizer, self.dropout, self.project = Standardizer(size), nn.Dropout(dropout), nn.Linear(size, width)

    def forward(self, states: Tensor) -> Tensor:
        return self.project(self.dropout(self.standardizer(states.to(self.standardizer.mean.dtype))))
