"""Means with 95% intervals. Questions on one video succeed and fail together, so it is videos that are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_RESAMPLES, _RESAMPLES_AT_ONCE = 2000, 100
_TAIL = 0.025


@dataclass(frozen=True, slots=True)
class Score:
    """A mean over questions. A single video gives no interval."""

    value: float
    interval: tuple[float, float] | None
    num_questions: int

    def to_dict(self, name: str) -> dict[str, Any]:
        interval = self.interval and list(self.interval)
        return {name: self.value, "interval": interval, "num_questions": self.num_questions}


def mean_by_video(values: np.ndarray, videos: Sequence[Any] | np.ndarray, limits: tuple[float, float]) -> Score:
    """The mean of one value a question, with Gaffke's interval, which the questions' order does not move.

    That is a Bayesian bootstrap with one more video, at the lower of the values' `limits` for the lower bound and at
    the upper for the upper. With one question a video it is the exact binomial interval; with many videos it is the
    ordinary bootstrap's.
    """
    video = np.unique(videos, return_inverse=True)[1]
    sums, sizes = np.bincount(video, values), np.bincount(video)
    mean, count = float(values.mean()), len(sizes)
    if count < 2:
        return Score(mean, None, len(values))
    if np.ptp(values) == 0:  # only the added video's weight matters, and its quantile is known
        low, high = (mean + (limit - mean) * (1 - _TAIL ** (1 / count)) for limit in limits)
        return Score(mean, (low, high), len(values))

    chance, means = np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        weights = chance.standard_exponential((_RESAMPLES_AT_ONCE, count + 1))
        own, added = weights[:, 1:], weights[:, 0] * sizes.mean()
        means.append((own @ sums + np.outer(limits, added)) / (own @ sizes + added))
    lows, highs = np.concatenate(means, axis=1)
    return Score(mean, (float(np.quantile(lows, _TAIL)), float(np.quantile(highs, 1 - _TAIL))), len(values))
