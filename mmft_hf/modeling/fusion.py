"""MMFT-BERT's ways to merge its streams. Each maps (choices, sources, hidden) to (choices, width) and any attention."""

import torch
from torch import Tensor, nn

from .configuration_mmft_bert import MMFTBertConfig
from .layers import Linear


class FusionLayer(nn.TransformerEncoderLayer):
    """A standard post-norm layer that also returns its attention, averaged over heads."""

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        attended, attention = self.self_attn(states, states, states)
        states = self.norm1(states + self.dropout1(attended))
        return self.norm2(states + self._ff_block(states)), attention


class TransformerFusion(nn.Module):
    """Eq. 8: a trained [FUSE] vector attends to the sources."""

    def __init__(self, config: MMFTBertConfig):
        super().__init__()
        self.width, self.skip = config.encoder_config.hidden_size, config.fusion_skip
        self.fuse_token = nn.Parameter(torch.zeros(self.width))
        sizes = self.width, config.fusion_heads, config.fusion_intermediate_size
        self.layers = nn.ModuleList(
            FusionLayer(*sizes, config.fusion_dropout, "gelu", batch_first=True) for _ in range(config.fusion_layers)
        )

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.fuse_token)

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
        self.gates = nn.ModuleList(Linear((count - 1) * hidden, hidden) for _ in range(count))
        self.merge = None if config.fusion == "gated_product" else Linear(count * hidden, hidden)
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
