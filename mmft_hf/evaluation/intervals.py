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


def mean_by_video(values: np.ndarray, videos: Sequence[Any] | np.ndarray, *, share: bool = False) -> Score:
    """The mean of one value a question, with a percentile bootstrap that the questions' order does not move.

    Args:
        share: the values are 0 or 1. If all are the same, so is every resample, and the interval is instead the exact
            binomial one for that many videos.
    """
    video = np.unique(videos, return_inverse=True)[1]
    sums, sizes = np.bincount(video, values), np.bincount(video)
    mean, count = float(values.mean()), len(sizes)
    if count < 2:
        return Score(mean, None, len(values))
    if share and mean in (0, 1):
        bound = _TAIL ** (1 / count)
        return Score(mean, (bound, 1.0) if mean else (0.0, 1 - bound), len(values))

    chance = np.random.default_rng(0)
    draws = (chance.integers(count, size=(_RESAMPLES_AT_ONCE, count)) for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE))
    means = np.concatenate([sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1) for drawn in draws])
    low, high = np.quantile(means, [_TAIL, 1 - _TAIL]).tolist()
    return Score(mean, (low, high), len(values))
