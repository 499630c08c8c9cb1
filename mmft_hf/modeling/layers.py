"""Stock layers, sent to quicker kernels on a CPU. They compute the same functions and store the same weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .precision import compute_dtype

_FEW_ROWS = 96  # below this, setting up a oneDNN kernel costs more than it saves


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. Torch gives float32 products to a BLAS that reaches under half of an AMD CPU's rate, and
    convolutions to oneDNN, which reaches all of it. So a large product is taken as a 1 x 1 convolution."""
    rows = states.shape[:-1].numel()
    on_onednn = states.is_cpu and torch.backends.mkldnn.is_available()
    if not (on_onednn and compute_dtype(weight) == torch.float32 and rows >= _FEW_ROWS):
        return F.linear(states, weight, bias)
    image = states.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)  # channels last: no copy
    return F.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).reshape(*states.shape[:-1], -1)


class Linear(nn.Linear):
    """A layer that does a model's heavy work: it follows autocast, and serving may store it in a smaller format."""

    def forward(self, states: Tensor) -> Tensor:
        return linear(states, self.weight, self.bias)


def dropout(states: Tensor, probability: float, training: bool) -> Tensor:
    """`F.dropout`. A CPU draws random numbers slowly, so each draw of 64 bits decides four elements."""
    if not (training and probability and states.is_cpu):
        return F.dropout(states, probability, training)
    bits = torch.empty((states.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: states.numel()].view(states.shape)
    keep = draws.ge_(round(probability * 2**16) - 2**15).to(states.dtype)
    return states * keep.mul_(1 / (1 - probability))


def to_rows(scores: Tensor, num_choices: list[int]) -> Tensor:
    """(all choices,) -> (questions, most choices), with -inf where a question has fewer."""
    if len(set(num_choices)) == 1:
        return scores.view(len(num_choices), -1)
    return nn.utils.rnn.pad_sequence(list(scores.split(num_choices)), batch_first=True, padding_value=-torch.inf)


def owners(counts: list[int], device: torch.device) -> Tensor:
    """[2, 3] -> [0, 0, 1, 1, 1]. Made on the host, so that a GPU is not waited for."""
    return torch.repeat_interleave(torch.tensor(counts)).to(device, non_blocking=True)
