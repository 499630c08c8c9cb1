"""MMFT-BERT's ways to merge its streams. Each maps (choices, sources, hidden) to (choices, width) and any attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from .configuration_mmft_bert import MMFTBertConfig


class SelfAttention(nn.Module):
    """`nn.MultiheadAttention`'s weights and function. That class never calls its `out_proj`, so adapters miss it."""

    def __init__(self, width: int, num_heads: int, dropout: float):
        super().__init__()
        self.num_heads, self.dropout = num_heads, nn.Dropout(dropout)
        self.in_proj_weight = nn.Parameter(torch.empty(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.empty(3 * width))
        self.out_proj = nn.Linear(width, width)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        initialization.xavier_uniform_(self.in_proj_weight)
        initialization.zeros_(self.in_proj_bias)
        initialization.zeros_(self.out_proj.bias)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        projected = F.linear(states, self.in_proj_weight, self.in_proj_bias).unflatten(-1, (3, self.num_heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # each (batch, heads, tokens, width)
        attention = self.dropout((query @ key.mT * query.shape[-1] ** -0.5).softmax(dim=-1))
        return self.out_proj((attention @ value).transpose(1, 2).flatten(2)), attention.mean(dim=1)


class FusionLayer(nn.Module):
    """`nn.TransformerEncoderLayer` with GELU, which also returns its attention, averaged over heads."""

    def __init__(self, width: int, num_heads: int, intermediate_size: int, dropout: float):
        super().__init__()
        self.self_attn, self.dropout = SelfAttention(width, num_heads, dropout), nn.Dropout(dropout)
        self.linear1, self.linear2 = nn.Linear(width, intermediate_size), nn.Linear(intermediate_size, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        attended, attention = self.self_attn(states)
        states = self.norm1(states + self.dropout(attended))
        update = self.linear2(self.dropout(F.gelu(self.linear1(states))))
        return self.norm2(states + self.dropout(update)), attention


class TransformerFusion(nn.Module):
    """Eq. 8: a trained [FUSE] vector attends to the sources."""

    def __init__(self, config: MMFTBertConfig):
        super().__init__()
        self.width, self.skip = config.encoder_config.hidden_size, config.fusion_skip
        self.fuse_token = nn.Parameter(torch.zeros(self.width))
        sizes = self.width, config.fusion_heads, config.fusion_intermediate_size
        self.layers = nn.ModuleList(FusionLayer(*sizes, config.fusion_dropout) for _ in range(config.fusion_layers))

    def reset_parameters(self) -> None:
        initialization.zeros_(self.fuse_token)

    def forward(self, sources: Tensor) -> tuple[Tensor, list[Tensor]]:
        states = torch.cat([self.fuse_token.expand(len(sources), 1, -1).to(sources.dtype), sources], dim=1)
        attentions = []
        for depth, layer in enumerate(self.layers):
            output, attention = layer(states)
            states = output + states if self.skip and depth else output
            attentions.append(attention)
        return states[:, 0], attentions


class ProductFusion(nn.Module):
    """Eq. 7, the paper's "simple fusion". A single source passes through unchanged."""

    def __init__(self, config: MMFTBertConfig):
        super().__init__()
        self.width = config.encoder_config.hidden_size

    def forward(self, sources: Tensor) -> tuple[Tensor, list[Tensor]]:
        return _product(sources), []


class GatedFusion(nn.Module):
    """The appendix's forms. It gives no equation: here a source's gate is a sigmoid layer over all the others."""

    def __init__(self, config: MMFTBertConfig):
        super().__init__()
        hidden, count = config.encoder_config.hidden_size, len(config.sources)
        self.gates = nn.ModuleList(nn.Linear((count - 1) * hidden, hidden) for _ in range(count))
        self.merge = None if config.fusion == "gated_product" else nn.Linear(count * hidden, hidden)
        self.with_product = config.fusion == "gated_and_product"
        self.width = 2 * hidden if self.with_product else hidden

    def forward(self, sources: Tensor) -> tuple[Tensor, list[Tensor]]:
        gates = [
            gate(torch.cat([sources[:, :index], sources[:, index + 1 :]], dim=1).flatten(1))
            for index, gate in enumerate(self.gates)
        ]
        gated = sources * torch.stack(gates, dim=1).sigmoid()
        fused = self.merge(gated.flatten(1)) if self.merge else _product(gated)
        return torch.cat([fused, _product(sources)], dim=-1) if self.with_product else fused, []


def _product(sources: Tensor) -> Tensor:
    product, *others = sources.unbind(dim=1)
    for other in others:  # `prod` would look for zeros in its backward pass, which waits for a GPU
        product = product * other
    return product


def build_fusion(config: MMFTBertConfig) -> TransformerFusion | ProductFusion | GatedFusion:
    if config.fusion == "product" or len(config.sources) == 1:
        return ProductFusion(config)
    return TransformerFusion(config) if config.fusion == "transformer" else GatedFusion(config)
