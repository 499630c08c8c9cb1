"""DeBERTa-v3's disentangled attention: content-to-content + content-to-position + position-to-content."""

from typing import Any

import torch
from torch import Tensor
from transformers import PretrainedConfig

from .tensors import to_device


def is_deberta_v3(config: PretrainedConfig) -> bool:
    """Its model type is "deberta-v2", whose other forms have parts that the packed layers lack."""
    return (
        config.relative_attention
        and getattr(config, "share_att_key", False)
        and {*(config.pos_att_type or ())} == {"c2p", "p2c"}
        and not getattr(config, "conv_kernel_size", 0)
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )


def distance_embeddings(encoder: Any, longest: int, device: torch.device) -> Tensor:
    """The encoder's embedding of each distance from 1 - longest to longest - 1."""
    by_pair = encoder.get_rel_pos(torch.empty(longest, 0))[0]
    rows = encoder.rel_embeddings.num_embeddings
    buckets = torch.cat([by_pair[0, 1:].flip(0), by_pair[:, 0]]) + rows // 2
    embeddings = encoder.rel_embeddings(to_device(buckets.clamp(0, rows - 1), device))
    return encoder.LayerNorm(embeddings) if "layer_norm" in encoder.norm_rel_ebd else embeddings


def position_bias(
    position_query: Tensor, position_key: Tensor, query: Tensor, key: Tensor, distances: Tensor
) -> Tensor:
    """The two terms with positions, as (blocks, heads, queries, keys).

    Args:
        position_query, position_key: the projected distance embeddings, (distances, heads, width).
        query, key: (blocks, heads, tokens, width).
        distances: (blocks, 1, queries, keys).
    """
    index = (distances + len(position_key) // 2).expand(-1, query.shape[1], -1, -1)
    content_to_position = (query @ position_key.permute(1, 2, 0)).gather(-1, index)
    position_to_content = (key @ position_query.permute(1, 2, 0)).gather(-1, index.mT).mT
    return content_to_position + position_to_content
