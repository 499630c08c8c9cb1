"""A Hub text encoder that gives the [CLS] state of every packed segment."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoModel, PretrainedConfig
from transformers.activations import get_activation
from transformers.modeling_layers import GradientCheckpointingLayer

from .formats import Layout
from .packing import Groups, Packing
from .relative import distance_embeddings, is_deberta_v3, position_bias
from .tensors import compute_dtype


class Architecture(NamedTuple):
    """Where a post-norm encoder of BERT's family keeps its modules, and what its config calls its settings."""

    layers: str = "encoder.layer"
    q_proj: str = "attention.self.query"
    k_proj: str = "attention.self.key"
    v_proj: str = "attention.self.value"
    o_proj: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up_proj: str = "intermediate.dense"
    down_proj: str = "output.dense"
    output_norm: str = "output.LayerNorm"
    activation: str = "hidden_act"
    attention_dropout: str = "attention_probs_dropout_prob"
    hidden_dropout: str = "hidden_dropout_prob"
    positions_follow_padding: bool = False
    relative_positions: bool = False


_ROBERTA = Architecture(positions_follow_padding=True)
_DISTILBERT = Architecture(
    layers="transformer.layer",
    q_proj="attention.q_lin",
    k_proj="attention.k_lin",
    v_proj="attention.v_lin",
    o_proj="attention.out_lin",
    attention_norm="sa_layer_norm",
    up_proj="ffn.lin1",
    down_proj="ffn.lin2",
    output_norm="output_layer_norm",
    activation="activation",
    attention_dropout="attention_dropout",
    hidden_dropout="dropout",
)
_DEBERTA = Architecture(
    q_proj="attention.self.query_proj",
    k_proj="attention.self.key_proj",
    v_proj="attention.self.value_proj",
    relative_positions=True,
)
BERT_FAMILY = {
    "bert": Architecture(),
    "electra": Architecture(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "distilbert": _DISTILBERT,
    "deberta-v2": _DEBERTA,
}


def architecture_of(config: PretrainedConfig) -> Architecture | None:
    """None for an encoder that cannot run packed."""
    architecture = BERT_FAMILY.get(config.model_type)
    return None if architecture is _DEBERTA and not is_deberta_v3(config) else architecture


class PackedLayer(GradientCheckpointingLayer):
    """Runs a stock layer's modules over packed tokens. It holds no weights of its own."""

    def __init__(self, config: PretrainedConfig, names: Architecture):
        super().__init__()
        self.names, self.num_heads = names, config.num_attention_heads
        self.activation = get_activation(getattr(config, names.activation))
        self.attention_dropout = getattr(config, names.attention_dropout)
        self.dropout = nn.Dropout(getattr(config, names.hidden_dropout))

    def forward(
        self, states: Tensor, distances: Tensor | None, layer: nn.Module, packing: Packing, cls_only: bool
    ) -> Tensor:
        """(tokens, hidden) -> the same, or with `cls_only` (segments, hidden). `distances` are DeBERTa's embeddings."""
        module, names = layer.get_submodule, self.names

        def heads(name: str, inputs: Tensor) -> Tensor:
            return module(name)(inputs).unflatten(1, (self.num_heads, -1))

        key, value = heads(names.k_proj, states), heads(names.v_proj, states)
        if cls_only:
            states = states.index_select(0, packing.cls_tokens)
        query = heads(names.q_proj, states)
        scale, bias = None, None
        if distances is not None:
            scale, distances = (3 * key.shape[-1]) ** -0.5, self.dropout(distances)
            bias = partial(position_bias, *(scale * heads(name, distances) for name in (names.q_proj, names.k_proj)))
        dropout = self.attention_dropout if self.training else 0.0
        attended = packing.attend(
            query, key, value, cls_only=cls_only, dropout=dropout, scale=scale, position_bias=bias
        )

        states = module(names.attention_norm)(self.dropout(module(names.o_proj)(attended.flatten(1))) + states)
        update = module(names.down_proj)(self.activation(module(names.up_proj)(states)))
        return module(names.output_norm)(self.dropout(update) + states)


class TextEncoder(nn.Module):
    """BERT's family runs packed, with [CLS] alone in the last layer. Any other encoder runs padded, as it is."""

    packing_class = Packing

    def __init__(self, config: PretrainedConfig, layout: Layout = "shared"):
        super().__init__()
        self.layout = layout
        self.model: Any = AutoModel.from_config(config, trust_remote_code=False)
        self.model.pooler = None
        names = architecture_of(config)
        self.packed_layer = PackedLayer(config, names) if names else None

    @property
    def words(self) -> nn.Embedding:
        return self.model.get_input_embeddings()

    def copy_weights(self, source: nn.Module) -> None:
        """Take the weights of a stock model, which may have more layers and a pooler."""
        weights = source.state_dict()
        self.model.load_state_dict({name: weights[name] for name in self.model.state_dict()})

    def forward(
        self, input_ids: Tensor, groups: Groups, token_type_ids: Tensor | None = None, added: Tensor | None = None
    ) -> Tensor:
        """(tokens,) -> (segments, hidden). `added`, of shape (tokens, width), is added to the word embeddings."""
        words = self.words(input_ids) if added is None else self.words(input_ids) + added
        if token_type_ids is None or getattr(self.model.config, "type_vocab_size", 0) < 2:
            token_type_ids = torch.zeros_like(input_ids)
        encode = self.encode_packed if self.packed_layer else self.encode_padded
        return encode(words, token_type_ids, groups)

    def encode_packed(self, words: Tensor, token_type_ids: Tensor, groups: Groups) -> Tensor:
        assert self.packed_layer
        names, embeddings = self.packed_layer.names, self.model.embeddings
        packing = self.packing_class(groups, words.device, self.layout)
        states = words
        if embeddings.position_embeddings:
            first_position = self.model.config.pad_token_id + 1 if names.positions_follow_padding else 0
            states = states + embeddings.position_embeddings(packing.positions + first_position)
        if getattr(embeddings, "token_type_embeddings", None):
            states = states + embeddings.token_type_embeddings(token_type_ids)
        states = self.packed_layer.dropout(embeddings.LayerNorm(states).to(compute_dtype(self)))
        if hasattr(self.model, "embeddings_project"):  # a small ELECTRA's embeddings are narrow
            states = self.model.embeddings_project(states)
        distances = None
        if names.relative_positions:
            distances = distance_embeddings(self.model.encoder, int(packing.host_positions.max()) + 1, words.device)

        layers = self.model.get_submodule(names.layers)
        for layer in layers:
            states = self.packed_layer(states, distances, layer, packing, layer is layers[-1])
        return states

    def encode_padded(self, words: Tensor, token_type_ids: Tensor, groups: Groups) -> Tensor:
        lengths = [length for _, length in groups]
        inputs = {"inputs_embeds": words, "attention_mask": torch.ones_like(token_type_ids)}
        if getattr(self.model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = token_type_ids
        padded = {
            name: nn.utils.rnn.pad_sequence(list(packed.split(lengths)), batch_first=True)
            for name, packed in inputs.items()
        }
        return self.model(**padded).last_hidden_state[:, 0]
