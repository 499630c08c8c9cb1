"""Attention over texts that lie end to end, without padding.

Tokens come in groups, each described by its lengths `[context, segment, segment, ...]`. A segment starts with [CLS],
continues from the context's last position, and attends to the context and to itself. The context attends only to
itself. An ordinary sequence is the group `[0, length]`. Two layouts differ in their positions alone. In "choice_first"
each segment's start from 0, and the context continues from the longest's. In "choice_last" each [CLS] has position 0,
then comes the context, and then the rest of each segment.
"""

from functools import cached_property
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .formats import Layout
from .layers import tiled_attention
from .precision import full_precision

Groups = list[list[int]]

_BLOCK_TOKENS = 128  # short groups share one attention call up to this size, as a call costs more than their masks
_SEGMENT_TOKENS = 512  # hundreds of choices take several calls, as they would cost the square of their number in one


class Packing:
    """Which packed token is which. Built once per batch, on the host, for all layers."""

    def __init__(self, groups: Groups, device: torch.device, layout: Layout = "shared"):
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
        if layout == "choice_first":
            first_positions = np.repeat([max(group[1:]) for group in groups], group_sizes) * ~self.is_segment
        self.host_positions = np.arange(len(self.part)) + (first_positions - self.part_starts)[self.part]
        if layout == "choice_last":
            self.host_positions += ~self.is_segment[self.part]
            self.host_positions[self.part_starts[self.is_segment]] = 0
        self.positions = self._tensor(self.host_positions)
        self.cls_tokens = self._tensor(self.part_starts[self.is_segment])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, dropout_probability: float) -> Tensor:
        """All are (tokens, heads, width). `query` holds either every token, or the [CLS] tokens alone."""
        raise NotImplementedError


class Block(NamedTuple):
    """A run of tokens that one dense attention serves."""

    size: int
    context: slice | None  # the tokens before it that it also attends to
    masks: tuple[Tensor, Tensor]  # additive: for all its tokens as queries, and for its [CLS] tokens


class BlockPacking(Packing):
    """For a CPU: one dense attention for each short run of groups, or for each run of a large group's segments."""

    @cached_property
    def blocks(self) -> list[Block]:
        blocks, first = [], 0
        for run in runs_of(list(map(sum, self.groups)), _BLOCK_TOKENS):
            context, *others = (length for group in self.groups[run] for length in group)
            for number, parts in enumerate(runs_of(others, _SEGMENT_TOKENS)):
                size = sum(others[parts]) + (0 if number else context)
                start = self.part_starts[self.context_of_part[self.part[first]]]
                blocks.append(self._block(first, size, slice(start, start + context) if number else None))
                first += size
        return blocks

    def _block(self, first: int, size: int, context: slice | None) -> Block:
        queries = self.part[first : first + size]
        keys = np.append(self.part[context], queries) if context else queries
        visible = (keys == queries[:, None]) | (keys == self.context_of_part[queries][:, None])
        mask = np.where(visible, np.float32(0), np.float32(-np.inf))
        is_cls = self.is_segment[queries] & (self.part_starts[queries] == np.arange(first, first + size))
        return Block(size, context, (self._tensor(mask), self._tensor(mask[is_cls])))

    def queries_by_block(self, states: Tensor) -> tuple[Tensor, ...]:
        return states.split([len(block.masks[len(states) < len(self.part)]) for block in self.blocks])

    def keys_by_block(self, states: Tensor) -> list[Tensor]:
        blocks = zip(self.blocks, states.split([block.size for block in self.blocks]), strict=True)
        return [torch.cat([states[block.context], own]) if block.context else own for block, own in blocks]

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, dropout_probability: float, added: list[Tensor] | None = None
    ) -> Tensor:
        """`added` holds what to add to each block's scores."""
        masks = [block.masks[len(query) < len(key)] for block in self.blocks]
        if added:
            masks = [mask + scores for mask, scores in zip(masks, added, strict=True)]
        keys, values = self.keys_by_block(key), self.keys_by_block(value)
        blocks = zip(self.queries_by_block(query), keys, values, masks, strict=True)
        with full_precision(self.device):
            return torch.cat([tiled_attention(*block, dropout_probability) for block in blocks])


def runs_of(sizes: list[int], limit: int) -> list[slice]:
    """Divide `sizes` into runs that each add up to at most `limit`, or hold a single one."""
    starts, total = [0], 0
    for index, size in enumerate(sizes):
        if total and total + size > limit:
            starts.append(index)
            total = 0
        total += size
    return list(starmap(slice, pairwise([*starts, len(sizes)])))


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


def pack(groups: Groups, device: torch.device, layout: Layout = "shared") -> Packing:
    return (JaggedPacking if device.type == "cuda" else BlockPacking)(groups, device, layout)
