"""The packed text encoder's attention, in pieces that fit a CPU's caches."""

import torch
from torch import Tensor

from mmft_hf.acceleration.dropout import dropout as packed_bits_dropout
from mmft_hf.modeling.packing import MIN_BLOCK_TOKENS, Block, Packing
from mmft_hf.modeling.tensors import full_precision
from mmft_hf.modeling.text_encoder import TextEncoder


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
        """Up to some hundreds of tokens, these plain products beat the fused kernel."""
        query, key, value, mask = (it.squeeze(0) for it in (query, key, value, mask))
        with full_precision(query.device):
            scores = torch.baddbmm(mask.to(value.dtype), query, key.mT, alpha=scale or query.shape[-1] ** -0.5)
            return (packed_bits_dropout(scores.softmax(dim=-1), dropout) @ value)[None]


class TiledTextEncoder(TextEncoder):
    packing_class = TiledPacking
