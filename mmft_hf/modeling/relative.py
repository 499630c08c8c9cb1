"""DeBERTa-v3's attention over packed tokens: a pair's score also depends on how far apart the two are."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PretrainedConfig

from .formats import Layout
from .layers import dot_products, dropout
from .packing import BlockPacking, Groups


def is_deberta_v3(config: PretrainedConfig) -> bool:
    """Its model type is "deberta-v2", whose other forms have parts that the packed layers lack."""
    return (
        config.relative_attention
        and getattr(config, "share_att_key", False)
        and {*(config.pos_att_type or ())} == {"c2p", "p2c"}
        and not getattr(config, "conv_kernel_size", 0)
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )


class RelativePacking(BlockPacking):
    """Also for a GPU, whose variable-length kernels can add nothing to their scores."""

    def __init__(self, groups: Groups, device: torch.device, layout: Layout, encoder: Any):
        super().__init__(groups, device, layout)
        self.encoder = encoder

    @cached_property
    def _longest(self) -> int:
        return int(self.host_positions.max()) + 1

    @cached_property
    def _buckets(self) -> Tensor:
        """For each distance from 1 - longest to longest - 1, its row among the encoder's distance embeddings."""
        by_pair = self.encoder.get_rel_pos(torch.empty(self._longest, 0))[0]
        rows = self.encoder.rel_embeddings.num_embeddings
        buckets = torch.cat([by_pair[0, 1:].flip(0), by_pair[:, 0]]) + rows // 2
        return buckets.clamp(0, rows - 1).to(self.device, non_blocking=True)

    @cached_property
    def _distances(self) -> list[list[Tensor]]:
        """For all queries, and for [CLS]: each block's (queries, keys), as places in `_buckets`."""
        keys = self.keys_by_block(self.positions)
        return [
            [ours[:, None] - theirs + self._longest - 1 for ours, theirs in zip(blocks, keys, strict=True)]
            for blocks in map(self.queries_by_block, (self.positions, self.positions[self.cls_tokens]))
        ]

    def attend_by_distance(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        projections: list[nn.Module],
        attention_dropout: float,
        distance_dropout: float,
    ) -> Tensor:
        """A score sums three products: the query with the key, and each with the other's kind made from the distance.

        Args:
            projections: the layers that made `query` and `key`.
        """
        table = dropout(self.encoder.get_rel_embedding().index_select(0, self._buckets), distance_dropout, True)
        scale = (3 * key.shape[-1]) ** -0.5
        table_query, table_key = (scale * project(table).unflatten(1, key.shape[1:]) for project in projections)
        of_queries, of_keys = (  # (tokens, heads, distances)
            dot_products(ours.transpose(0, 1), theirs.transpose(0, 1)).transpose(0, 1)
            for ours, theirs in ((query, table_key), (key, table_query))
        )
        distances = self._distances[len(query) < len(key)]
        blocks = zip(self.queries_by_block(of_queries), self.keys_by_block(of_keys), distances, strict=True)
        added = [_pick(queries, pairs) + _pick(keys, pairs.T).mT for queries, keys, pairs in blocks]
        return self.attend(query * 3**-0.5, key, value, attention_dropout, added)


def _pick(scores: Tensor, pairs: Tensor) -> Tensor:
    """(tokens, heads, distances) at (tokens, others) -> (heads, tokens, others)."""
    return scores.transpose(0, 1).gather(2, pairs.expand(scores.shape[1], -1, -1))
