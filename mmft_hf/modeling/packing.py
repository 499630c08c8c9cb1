"""Attention over texts that lie end to end, without padding.

Tokens come in groups, each described by its lengths `[context, segment, segment, ...]`. A segment starts with [CLS],
continues from the context's last position, and attends to the context and to itself. The context attends only to
itself. An ordinary sequence is the group `[0, length]`.
"""

from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .layers import dropout
from .precision import full_precision

Groups = list[list[int]]

_BLOCK_TOKENS = 128  # short groups share one attention call up to this size, as a call costs more than their masks


class Packing:
    """Which packed token is which. Built once per batch, on the host, for all layers."""

    def __init__(self, groups: Groups, device: torch.device):
        self.groups, self.device = groups, device
        # A part is a context or a segment. These have one entry per part ...
        self.part_lengths = np.array([length for group in groups for length in group])
        self.part_starts = np.cumsum(self.part_lengths) - self.part_lengths
        group_sizes = np.array([len(group) for group in groups])
        self.context_of_part = np.repeat(np.cumsum(group_sizes) - group_sizes, group_sizes)
        self.is_segment = self.context_of_part != np.arange(len(self.part_lengths))
        # ... and these one per token.
        self.part = np.repeat(np.arange(len(self.part_lengths)), self.part_lengths)
        first_positions = self.part_lengths[self.context_of_part] * self.is_segment
        self.positions = self._tensor(np.arange(len(self.part)) + (first_positions - self.part_starts)[self.part])
        self.cls_tokens = self._tensor(self.part_starts[self.is_segment])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, dropout_probability: float) -> Tensor:
        """All are (tokens, heads, width). `query` holds either every token, or the [CLS] tokens alone."""
        raise NotImplementedError


class BlockPacking(Packing):
    """For a CPU: one dense attention for each short run of groups."""

    @cached_property
    def masks(self) -> tuple[list[Tensor], list[Tensor]]:
        """Each block's additive mask: for all its tokens as queries, and for its [CLS] tokens."""
        sizes: list[int] = []
        for size in map(sum, self.groups):
            if sizes and sizes[-1] + size <= _BLOCK_TOKENS:
                sizes[-1] += size
            else:
                sizes.append(size)
        masks, cls_masks = [], []
        for size, stop in zip(sizes, accumulate(sizes), strict=True):
            part = self.part[stop - size : stop]
            visible = (part == part[:, None]) | (part == self.context_of_part[part][:, None])
            mask = np.where(visible, np.float32(0), np.float32(-np.inf))
            is_cls = self.is_segment[part] & (self.part_starts[part] == np.arange(stop - size, stop))
            masks.append(self._tensor(mask))
            cls_masks.append(self._tensor(mask[is_cls]))
        return masks, cls_masks

    def attend(self, query: Tensor, key: Tensor, value: Tensor, dropout_probability: float) -> Tensor:
        masks = self.masks[len(query) < len(key)]
        query_sizes, key_sizes = zip(*(mask.shape for mask in masks), strict=True)
        blocks = zip(query.split(query_sizes), key.split(key_sizes), value.split(key_sizes), masks, strict=True)
        with full_precision(self.device):
            return torch.cat([self._attend_block(*block, dropout_probability) for block in blocks])

    @staticmethod
    def _attend_block(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout_probability: float) -> Tensor:
        # Plain products beat the fused CPU kernel at these lengths. In bfloat16 each new length compiles kernels,
        # which pays for the forward pass's two products and not for the backward pass's four more.
        dtype = torch.promote_types(value.dtype, torch.float32) if value.requires_grad else value.dtype
        queries, keys, values = (it.transpose(0, 1).to(dtype) for it in (query, key, value))  # (heads, tokens, width)
        scores = torch.baddbmm(mask.to(dtype), queries, keys.mT, alpha=query.shape[-1] ** -0.5)
        weights = dropout(scores.softmax(dim=-1), dropout_probability, training=True)
        return (weights @ values).to(value.dtype).transpose(0, 1)


class JaggedPacking(Packing):
    """For a GPU: one call of a variable-length kernel. It takes no mask, so each part gets a list of its keys."""

    @cached_property
    def plans(self) -> list[tuple[tuple[Tensor, int, int], tuple[Tensor, int, int], Tensor | None]]:
        """How queries divide, how keys divide, and which tokens the keys are: for all queries, and for [CLS]."""
        plans = []
        for parts, query_lengths in (
            (np.flatnonzero(self.part_lengths), self.part_lengths),
            (np.flatnonzero(self.is_segment), np.ones_like(self.part_lengths)),
        ):
            sources = np.stack([self.context_of_part[parts], parts], axis=1)  # (parts, 2)
            lengths = self.part_lengths[sources]
            lengths[:, 0] *= self.is_segment[parts]
            flat = lengths.ravel()
            keys = np.arange(flat.sum()) + np.repeat(self.part_starts[sources].ravel() - np.cumsum(flat) + flat, flat)
            gather = self._tensor(keys) if lengths[:, 0].any() else None
            plans.append((self._division(query_lengths[parts]), self._division(lengths.sum(axis=1)), gather))
        return plans

    def _division(self, lengths: np.ndarray) -> tuple[Tensor, int, int]:
        return self._tensor(np.append(0, np.cumsum(lengths))), int(lengths.min()), int(lengths.max())

    def attend(self, query: Tensor, key: Tensor, value: Tensor, dropout_probability: float) -> Tensor:
        def jagged(states: Tensor, offsets: Tensor, shortest: int, longest: int) -> Tensor:
            nested = torch.nested.nested_tensor_from_jagged(states, offsets, min_seqlen=shortest, max_seqlen=longest)
            return nested.transpose(1, 2)

        queries, keys, gather = self.plans[len(query) < len(key)]
        if gather is not None:
            key, value = key.index_select(0, gather), value.index_select(0, gather)
        output = F.scaled_dot_product_attention(
            jagged(query, *queries), jagged(key, *keys), jagged(value, *keys), dropout_p=dropout_probability
        )
        return output.transpose(1, 2).values()


def pack(groups: Groups, device: torch.device) -> Packing:
    return (JaggedPacking if device.type == "cuda" else BlockPacking)(groups, device)
