"""Attention over texts that lie end to end, so that no padding enters a linear layer.

Tokens come in groups, each described by its lengths `[context, segment, segment, ...]`. A segment starts with [CLS],
continues from the context's last position, and attends to the context and to itself. The context attends only to
itself. An ordinary sequence is the group `[0, length]`. Two layouts differ in their positions alone. In "choice_first"
each segment's start from 0, and the context continues from the longest's. In "choice_last" each [CLS] has position 0,
then comes the context, and then the rest of each segment.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .formats import Layout
from .tensors import to_device, without_cudnn_attention

Groups = list[list[int]]
PositionBias = Callable[[Tensor, Tensor, Tensor], Tensor]  # (query, key, distances) -> what to add to the scores

MIN_BLOCK_TOKENS = 128  # short groups share a block of at least this size
_MAX_SEGMENT_TOKENS = 512  # hundreds of choices take several blocks, as they would cost their number squared in one


class Block(NamedTuple):
    """Tokens that one row of a dense attention serves, and all the tokens that any of them attends to."""

    queries: np.ndarray
    keys: np.ndarray


class PaddedBlocks(NamedTuple):
    """Blocks of one padded shape: an additive mask, and each query's position minus each key's."""

    mask: Tensor  # (blocks, 1, queries, keys)
    query_positions: Tensor  # (blocks, 1, queries, 1)
    key_positions: Tensor  # (blocks, 1, 1, keys)


class AttentionPlan(NamedTuple):
    """The rows to gather into padded batches, and where each query's output then lies."""

    batches: list[PaddedBlocks]
    query_rows: Tensor
    key_rows: Tensor
    output_rows: Tensor


class Packing:
    """Which packed token is which. Built once per batch, on the host, for all layers."""

    length_multiple = 8

    def __init__(self, groups: Groups, device: torch.device, layout: Layout = "shared"):
        self.groups, self.device = groups, device
        # A part is a context or a segment. These have one entry per part ...
        lengths = np.array([length for group in groups for length in group])
        starts = np.cumsum(lengths) - lengths
        group_sizes = np.array([len(group) for group in groups])
        context_of_part = np.repeat(np.cumsum(group_sizes) - group_sizes, group_sizes)
        is_segment = context_of_part != np.arange(len(lengths))
        first_positions = lengths[context_of_part] * is_segment
        if layout == "choice_first":
            first_positions = np.repeat([max(group[1:]) for group in groups], group_sizes) * ~is_segment
        # ... and these one per token.
        self.part = np.repeat(np.arange(len(lengths)), lengths)
        self.context = context_of_part[self.part]
        self.is_cls = is_segment[self.part] & (np.arange(len(self.part)) == starts[self.part])
        positions = np.arange(len(self.part)) + (first_positions - starts)[self.part]
        if layout == "choice_last":
            positions = np.where(self.is_cls, 0, positions + ~is_segment[self.part])

        self.host_positions, self.positions = positions, self._tensor(positions)
        self.cls_tokens = self._tensor(np.flatnonzero(self.is_cls))
        self._plans: dict[bool, AttentionPlan] = {}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(array), self.device)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        cls_only: bool = False,
        dropout: float = 0.0,
        scale: float | None = None,
        position_bias: PositionBias | None = None,
    ) -> Tensor:
        """All are (tokens, heads, width). With `cls_only`, `query` and the result hold the [CLS] tokens alone."""
        if cls_only not in self._plans:
            self._plans[cls_only] = self._plan(cls_only, value.dtype)
        plan = self._plans[cls_only]
        query_shapes = [batch.query_positions[:, 0, :, 0].shape for batch in plan.batches]
        key_shapes = [batch.key_positions[:, 0, 0].shape for batch in plan.batches]
        queries = _gather(query, plan.query_rows, query_shapes)
        keys, values = _gather(key, plan.key_rows, key_shapes), _gather(value, plan.key_rows, key_shapes)
        outputs = []
        for batch, query, key, value in zip(plan.batches, queries, keys, values, strict=True):
            mask = batch.mask
            if position_bias:
                mask = mask + position_bias(query, key, batch.query_positions - batch.key_positions)
            outputs.append(self.attention(query, key, value, mask, dropout, scale).transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs).index_select(0, plan.output_rows)

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float | None
    ) -> Tensor:
        """Among (blocks, heads, tokens, width)."""
        with without_cudnn_attention():
            return F.scaled_dot_product_attention(query, key, value, mask, dropout, scale=scale)

    def block_tokens(self) -> int:
        """The size up to which groups share a block. All blocks are padded to the longest, so they may as well."""
        return max(MIN_BLOCK_TOKENS, *map(sum, self.groups))

    def batch_blocks(self, blocks: list[Block]) -> list[list[Block]]:
        """The blocks, in order, divided among calls of `attention`."""
        return [blocks]

    def blocks(self) -> Iterator[Block]:
        first = 0
        for run in runs_of(list(map(sum, self.groups)), self.block_tokens()):
            groups = self.groups[run]
            context_length, *others = (length for group in groups for length in group)
            context = np.arange(first, first + context_length)
            limit = _MAX_SEGMENT_TOKENS if len(groups) == 1 else sum(others)
            first += context_length
            for number, parts in enumerate(runs_of(others, limit)):
                own = np.arange(first, first + sum(others[parts]))
                keys = np.append(context, own)
                yield Block(queries=own if number else keys, keys=keys)
                first += len(own)

    def _plan(self, cls_only: bool, dtype: torch.dtype) -> AttentionPlan:
        blocks = list(self.blocks())
        if cls_only:
            blocks = [Block(block.queries[self.is_cls[block.queries]], block.keys) for block in blocks]
        batches, query_rows, key_rows, is_real = [], [], [], []
        for batch in self.batch_blocks(blocks):
            queries, real_queries = self._pad([block.queries for block in batch])
            keys, real_keys = self._pad([block.keys for block in batch])
            key_parts = self._tensor(np.where(real_keys, self.part[keys], -1))[:, None, None, :]
            own_part, context = (self._tensor(it[queries])[:, None, :, None] for it in (self.part, self.context))
            hidden = (key_parts != own_part) & (key_parts != context)
            mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            query_positions, key_positions = (self._tensor(self.host_positions[it]) for it in (queries, keys))
            batches.append(PaddedBlocks(mask, query_positions[:, None, :, None], key_positions[:, None, None, :]))
            query_rows.append((np.cumsum(self.is_cls) - 1)[queries] if cls_only else queries)
            key_rows.append(keys)
            is_real.append(real_queries)
        queries, keys, real = (np.concatenate(arrays, axis=None) for arrays in (query_rows, key_rows, is_real))
        return AttentionPlan(batches, self._tensor(queries), self._tensor(keys), self._tensor(np.flatnonzero(real)))

    def _pad(self, rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Rows of one length, and which entries are real. The last token repeats, so no query is left without keys."""
        lengths = np.array([len(row) for row in rows])[:, None]
        places = np.arange(lengths.max() + -lengths.max() % self.length_multiple)
        starts = np.cumsum(lengths)[:, None] - lengths
        return np.concatenate(rows)[starts + np.minimum(places, lengths - 1)], places < lengths


def _gather(states: Tensor, rows: Tensor, shapes: list[torch.Size]) -> list[Tensor]:
    """(tokens, heads, width) -> a (blocks, heads, tokens, width) for each (blocks, tokens) of `shapes`."""
    parts = states.index_select(0, rows).split([shape.numel() for shape in shapes])
    return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)]


def runs_of(sizes: list[int], limit: int) -> list[slice]:
    """Divide `sizes` into runs that each add up to at most `limit`, or hold a single one."""
    starts, total = [0], 0
    for index, size in enumerate(sizes):
        if total and total + size > limit:
            starts.append(index)
            total = 0
        total += size
    return list(starmap(slice, pairwise([*starts, len(sizes)])))
