"""The packed text encoder, in pieces that fit a CPU's caches."""

import torch
from torch import Tensor, nn

from mmft_hf.acceleration.dropout import dropout as packed_bits_dropout
from mmft_hf.acceleration.linear import PrepackedLinear
from mmft_hf.modeling.packing import MIN_BLOCK_TOKENS, Block, Groups, Packing, runs_of
from mmft_hf.modeling.tensors import full_precision
from mmft_hf.modeling.text_encoder import PackedLayer, TextEncoder

_CACHED_TOKENS = 1024  # inference is quickest on as many as the cache holds through all the layers


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float | None) -> Tensor:
    """Among (heads, tokens, width). Up to some hundreds of tokens, these plain products beat the fused kernel."""
    with full_precision(query.device):
        scores = torch.baddbmm(mask.to(value.dtype), query, key.mT, alpha=scale or query.shape[-1] ** -0.5)
        return packed_bits_dropout(scores.softmax(dim=-1), dropout) @ value


class TiledPacking(Packing):
    """One attention for each small block. In 16 bits each new length compiles kernels, so lengths are whole tiles."""

    length_multiple = 32

    def block_tokens(self) -> int:
        return MIN_BLOCK_TOKENS

    def batch_blocks(self, blocks: list[Block]) -> list[list[Block]]:
        return [[block] for block in blocks]

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float, scale: float | None
    ) -> Tensor:
        return attention(query.squeeze(0), key.squeeze(0), value.squeeze(0), mask.squeeze(0), dropout, scale)[None]


class TiledTextEncoder(TextEncoder):
    packing_class = TiledPacking

    def encode_packed(self, words: Tensor, token_type_ids: Tensor, groups: Groups) -> Tensor:
        encode = super().encode_packed
        if torch.is_grad_enabled():
            return encode(words, token_type_ids, groups)
        runs = [groups[run] for run in runs_of(list(map(sum, groups)), _CACHED_TOKENS)]
        sizes = [sum(map(sum, run)) for run in runs]
        return torch.cat(list(map(encode, words.split(sizes), token_type_ids.split(sizes), runs)))


class FusedGeluLayer(PackedLayer):
    def intermediate(self, up_proj: nn.Module, states: Tensor) -> Tensor:
        if self.activation_name == "gelu" and isinstance(up_proj, PrepackedLinear):  # and not an adapter around one
            return up_proj(states, gelu=True)
        return super().intermediate(up_proj, states)
