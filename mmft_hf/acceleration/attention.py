"""Attention without a mask, in pieces that fit a CPU's caches."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

TILED_ATTENTION = "mmft_hf_tiled"
SCORES_PER_TILE = 2**20
_MOST_KEYS = 2048


def tiled_attention(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Among (sequences, tokens, width). In bfloat16, these plain products beat the fused kernel."""
    size = max(SCORES_PER_TILE // (query.shape[1] * key.shape[1]), 1)
    tiles = zip((query * scale).split(size), key.split(size), value.split(size), strict=True)
    return torch.cat([(query @ key.mT).softmax(dim=-1) @ value for query, key, value in tiles])


def _forward(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *masks: Any, **options: Any
) -> tuple[Tensor, None]:
    """Among (batch, heads, tokens, width). Long, masked or biased attention goes to the stock kernel."""
    is_causal = getattr(module, "is_causal", False) and query.shape[2] > 1
    is_plain = query.shape[:2] == key.shape[:2] and not any(map(torch.is_tensor, (*masks, *options.values())))
    if is_causal or not is_plain or key.shape[2] > _MOST_KEYS:
        return sdpa_attention_forward(module, query, key, value, *masks, **options)
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    attended = tiled_attention(query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), scale)
    return attended.unflatten(0, query.shape[:2]).transpose(1, 2).contiguous(), None


AttentionInterface.register(TILED_ATTENTION, _forward)


def use_tiled_attention(model: Any) -> None:
    """For a frozen `transformers` model in bfloat16 on a CPU. Any other stays as it is."""
    if model.device.type == "cpu" and model.dtype == torch.bfloat16:
        model.set_attn_implementation(TILED_ATTENTION)
