"""The attention of BLIP's vision tower, which `transformers` does not let one choose."""

from typing import Any

from torch import Tensor
from transformers.models.blip.modeling_blip import BlipAttention

from mmft_hf.acceleration.attention import tiled_attention


class TiledBlipAttention(BlipAttention):
    def forward(self, hidden_states: Tensor, **_: Any) -> Any:
        heads = self.qkv(hidden_states).unflatten(-1, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.flatten(1, 2)  # each (images * heads, tokens, width)
        attended = tiled_attention(query, key, value, self.scale).unflatten(0, (-1, self.num_heads))
        return self.projection(attended.transpose(1, 2).flatten(2)), None
