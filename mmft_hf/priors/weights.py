"""How much the network and each prior count, from their scores on questions that they did not learn from."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from mmft_hf.modeling.overlap import minimize
from mmft_hf.modeling.priors import NETWORK

_SPREAD = 0.5  # before any evidence, a weight is thought to lie about this many of its units from its start
_LEAST_SHARE = 0.01  # so that the network still breaks ties


def fit_weights(
    scores: Sequence[Mapping[str, np.ndarray]],
    labels: Sequence[int],
    start: Mapping[str, float],
    units: Mapping[str, float] = {},
    count_mean: float | None = None,
) -> dict[str, float]:
    """The likeliest weights that are not negative, for the names in `start`. Few questions leave them near it.

    Args:
        scores: for each question, the candidates' scores by name.
        units: the usual size of a weight, where that is not 1.
        count_mean: for counts, which are weighted by their distance from it.
    """
    names = list(start)
    rows = [torch.tensor(np.stack([row[name] for name in names], axis=-1), dtype=torch.float32) for row in scores]
    padded, targets = pad_sequence(rows, batch_first=True, padding_value=torch.nan), torch.tensor(labels)
    unit = torch.tensor([units.get(name, 1.0) for name in names])
    origin = torch.tensor(list(start.values())) / unit
    padding, scaled = padded[..., 0].isnan(), (padded.nan_to_num() - (count_mean or 0)) * unit
    free = torch.ones(len(names), dtype=torch.bool)

    def loss(weights: Tensor) -> Tensor:
        total = scaled @ (weights * free)
        if count_mean is None:
            misses = F.cross_entropy(total.masked_fill(padding, -torch.inf), targets, reduction="sum")
        else:
            misses = (total[:, 0] + count_mean - targets).square().sum() / (2 * targets.float().var(correction=0) + 1)
        return (misses + ((weights - origin) / _SPREAD).square().sum() / 2) / len(targets)

    while ((weights := minimize(loss, origin) * free) < 0).any():
        free[weights.argmin()] = False
    fitted = {name: round(weight, 4) + 0.0 for name, weight in zip(names, (weights * unit).tolist(), strict=True)}
    return {name: max(weight, _LEAST_SHARE) if name == NETWORK else weight for name, weight in fitted.items()}


def fit_open_bias(log_odds: Sequence[np.ndarray], right: Sequence[int | None]) -> float:
    """What to add to the log-odds of answers outside the vocabulary, given which of them, if any, was right."""
    rows = [F.pad(torch.tensor(odds, dtype=torch.float32), (1, 0)) for odds in log_odds]  # the vocabulary comes first
    padded = pad_sequence(rows, batch_first=True, padding_value=-torch.inf)
    targets, is_open = torch.tensor([0 if it is None else it + 1 for it in right]), torch.arange(padded.shape[1]) > 0

    def loss(bias: Tensor) -> Tensor:
        return (F.cross_entropy(padded + bias * is_open, targets, reduction="sum") + bias.square() / 50) / len(rows)

    return round(minimize(loss, torch.zeros(())).item(), 4)
