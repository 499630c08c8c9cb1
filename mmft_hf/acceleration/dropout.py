"""Dropout from fewer random numbers, which a CPU draws slowly."""

import torch
from torch import Tensor, nn


def dropout(states: Tensor, probability: float) -> Tensor:
    """Each draw of 64 bits decides four elements."""
    if not probability:
        return states
    bits = torch.empty((states.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: states.numel()].view(states.shape)
    keep = draws.ge_(round(probability * 2**16) - 2**15).to(states.dtype)
    return states * keep.mul_(1 / (1 - probability))


class PackedBitsDropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        return dropout(states, self.p) if self.training else states
