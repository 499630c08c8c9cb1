"""A first score for each choice from the words that it shares with the context. The encoders learn what it misses.

A few thousand questions do not teach an encoder to count shared words well, and it cannot count those that were cut
from a long context. A handful of weights, fitted before training, do both.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import regex
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .tensors import choice_logits
from .windows import Passage, with_neighbours

_STEM_LETTERS, _COMMON_WORDS, _LEAST_COUNT = 5, 1000, 5
_OWN_MEASURES, _MEASURES_PER_CONTEXT, _OPEN_MEASURES = 2, 6, 2
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # in these scripts each character counts as a word
_WORD = regex.compile(rf"\d+(?:[.,]\d+)+|[{_UNSPACED}]|[^\W{_UNSPACED}]+")


@lru_cache(maxsize=4096)
def word_stems(text: str) -> frozenset[str]:
    return frozenset(word if word[0].isdigit() else word[:_STEM_LETTERS] for word in _WORD.findall(text.casefold()))


def commonest_words(texts: Iterable[str]) -> list[str]:
    """The stems that most texts have, commonest first. They are saved with a model, so rare ones are left out."""
    counts = Counter(stem for text in texts for stem in word_stems(text))
    common = (stem for stem, count in counts.items() if count >= _LEAST_COUNT)
    return sorted(common, key=lambda stem: (-counts[stem], stem))[:_COMMON_WORDS]


@lru_cache(maxsize=4)
def rarities(common_words: tuple[str, ...]) -> dict[str, float]:
    """From 0 for the commonest word toward 1, which is any other word's. By Zipf's law, rank stands for frequency."""
    return {word: math.log1p(rank / 10) / math.log1p(_COMMON_WORDS / 10) for rank, word in enumerate(common_words)}


def measure_overlap(
    question: str, choices: Sequence[str], contexts: Iterable[Sequence[Passage]], rarity: Mapping[str, float]
) -> np.ndarray:
    """(choices, measures): a choice's length and the rarity of its own words. Then for each context, how much of that
    rarity occurs in it, in its time span and near the question's words, each as an amount and as a share."""
    asked, offered = word_stems(question), [word_stems(choice) for choice in choices]
    given = asked | frozenset.intersection(*offered)
    words = sorted(asked.union(*offered))
    weights = np.array([rarity.get(word, 1.0) for word in words])
    in_question = weights * [word in asked for word in words]
    own = weights * [[word in choice and word not in given for word in words] for choice in offered]  # (choices, words)
    total = own.sum(axis=1, keepdims=True)

    measures = [np.log1p([[len(choice)] for choice in choices]), np.log1p(total)]
    for passages in contexts:
        passages = passages or [Passage("", False)]
        occurs = _occurrences(words, passages)
        nearness = with_neighbours(occurs @ in_question)
        places = np.array(
            [[1] * len(passages), [passage.in_span for passage in passages], nearness / (nearness.max() or 1)]
        )
        found = own @ (places[:, :, None] ** 2 * occurs).max(axis=1).T  # (choices, places)
        measures += [np.log1p(found), found / (total + 0.2)]
    return np.concatenate(measures, axis=1, dtype=np.float32)


def _occurrences(words: list[str], passages: Sequence[Passage]) -> np.ndarray:
    """(passages, words), 1 where the passage has the word."""
    column = {word: index for index, word in enumerate(words)}
    occurs = np.zeros((len(passages), len(words)))
    for row, passage in zip(occurs, passages, strict=True):
        for word in word_stems(passage.text) & column.keys():
            row[column[word]] = 1
    return occurs


def overlap_size(num_contexts: int, has_choices: bool) -> int:
    """The number of measures."""
    return _OWN_MEASURES + _MEASURES_PER_CONTEXT * num_contexts if has_choices else _OPEN_MEASURES


@lru_cache(maxsize=4)
def _answers_by_stem(answers: tuple[str, ...]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, answer in enumerate(answers):
        for stem in word_stems(answer):
            places.setdefault(stem, []).append(place)
    return places


def measure_open_overlap(question: str, answers: tuple[str, ...], passages: Sequence[Passage]) -> np.ndarray:
    """(answers, 2): the share of each answer's words that is said, and that is said inside the time span."""
    measures = np.zeros((len(answers), _OPEN_MEASURES), np.float32)
    for column, lines in enumerate((passages, [passage for passage in passages if passage.in_span])):
        for stem in frozenset().union(*(word_stems(line.text) for line in lines)) - word_stems(question):
            for place in _answers_by_stem(answers).get(stem, ()):
                measures[place, column] += 1 / len(word_stems(answers[place]))
    return measures


def minimize(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """Where a smooth, convex loss is least."""
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        (value := loss(weights)).backward()
        return value

    optimizer.step(step)
    return weights.detach()


class OverlapScorer(nn.Module):
    """(questions, candidates, measures) -> (questions, candidates), by a logistic regression."""

    def __init__(self, num_measures: int):
        super().__init__()
        self.weights = nn.Buffer(torch.zeros(num_measures))

    def fit(self, measures: list[Tensor], labels: Tensor) -> None:
        joined, counts = torch.cat(measures), list(map(len, measures))

        def loss(weights: Tensor) -> Tensor:  # the penalty keeps a small table's weights small
            misses = F.cross_entropy(choice_logits(joined @ weights, counts), labels)
            return misses + weights.square().sum() / (2 * len(labels))

        self.weights.copy_(minimize(loss, torch.zeros_like(self.weights)))

    def forward(self, measures: Tensor, appearance: Tensor | None = None) -> Tensor:
        return (measures * self.weights).sum(dim=-1)
