"""A Hub text encoder that gives the [CLS] state of every packed segment."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PretrainedConfig
from transformers.activations import get_activation
from transformers.modeling_layers import GradientCheckpointingLayer

from .formats import Layout
from .layers import dropout, use_quick_linears
from .packing import Groups, Packing, pack, runs_of
from .precision import compute_dtype
from .relative import RelativePacking, is_deberta_v3

_CACHED_TOKENS = 1024  # a CPU is quickest on as many as its cache holds through all the layers


class Anatomy(NamedTuple):
    """Where a post-norm encoder of BERT's family keeps its parts, and what its config calls its settings."""

    layers: str = "encoder.layer"
    query: str = "attention.self.query"
    key: str = "attention.self.key"
    value: str = "attention.self.value"
    attention_output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expand: str = "intermediate.dense"
    contract: str = "output.dense"
    output_norm: str = "output.LayerNorm"
    activation: str = "hidden_act"
    attention_dropout: str = "attention_probs_dropout_prob"
    hidden_dropout: str = "hidden_dropout_prob"
    positions_follow_padding: bool = False
    relative_positions: bool = False


_ROBERTA = Anatomy(positions_follow_padding=True)
_DISTILBERT = Anatomy(
    layers="transformer.layer",
    query="attention.q_lin",
    key="attention.k_lin",
    value="attention.v_lin",
    attention_output="attention.out_lin",
    attention_norm="sa_layer_norm",
    expand="ffn.lin1",
    contract="ffn.lin2",
    output_norm="output_layer_norm",
    activation="activation",
    attention_dropout="attention_dropout",
    hidden_dropout="dropout",
)
_DEBERTA = Anatomy(
    query="attention.self.query_proj",
    key="attention.self.key_proj",
    value="attention.self.value_proj",
    relative_positions=True,
)
BERT_FAMILY = {
    "bert": Anatomy(),
    "electra": Anatomy(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "distilbert": _DISTILBERT,
    "deberta-v2": _DEBERTA,
}


def anatomy_of(config: PretrainedConfig) -> Anatomy | None:
    """None for an encoder that cannot run packed."""
    anatomy = BERT_FAMILY.get(config.model_type)
    return None if anatomy is _DEBERTA and not is_deberta_v3(config) else anatomy


def load_encoder_config(name: str, layer: int = -1) -> PretrainedConfig:
    """The config of the encoder `name`, ending at `layer`: counted from 1, or from the end if negative."""
    config = AutoConfig.from_pretrained(name)
    if config.is_encoder_decoder:
        raise ValueError(f"{name} is an encoder-decoder. Use a text encoder, such as BERT or ModernBERT.")
    depth = config.num_hidden_layers
    if not 1 <= abs(layer) <= depth:
        raise ValueError(f"encoder_layer is {layer}, but {name} has layers 1 to {depth}.")
    config.num_hidden_layers = layer if layer > 0 else depth + 1 + layer
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    config.dtype = torch.float32
    config.name_or_path = ""  # it may be a local path, and the config gets published
    return config


def as_encoder_config(config: PretrainedConfig | dict[str, Any]) -> PretrainedConfig:
    return AutoConfig.for_model(**config) if isinstance(config, dict) else config


class PackedLayer(GradientCheckpointingLayer):
    """Runs a stock layer's weights over packed tokens. It holds no weights of its own."""

    def __init__(self, config: PretrainedConfig, anatomy: Anatomy):
        super().__init__()
        self.anatomy, self.heads = anatomy, config.num_attention_heads
        activation = getattr(config, anatomy.activation)
        self.gelu = activation == "gelu"  # which the layer before it applies
        self.activation = nn.Identity() if self.gelu else get_activation(activation)
        self.attention_dropout = getattr(config, anatomy.attention_dropout)
        self.hidden_dropout = getattr(config, anatomy.hidden_dropout)

    def forward(self, states: Tensor, layer: nn.Module, packing: Packing, cls_only: bool) -> Tensor:
        part, names = layer.get_submodule, self.anatomy
        key, value = (part(name)(states).unflatten(1, (self.heads, -1)) for name in (names.key, names.value))
        if cls_only:
            states = states.index_select(0, packing.cls_tokens)
        query = part(names.query)(states).unflatten(1, (self.heads, -1))
        attention_dropout = self.attention_dropout * self.training
        if isinstance(packing, RelativePacking):
            projections, distance_dropout = [part(names.query), part(names.key)], self.hidden_dropout * self.training
            attended = packing.attend_by_distance(query, key, value, projections, attention_dropout, distance_dropout)
        else:
            attended = packing.attend(query, key, value, attention_dropout)
        states = self._add(part(names.attention_output)(attended.flatten(1)), states, part(names.attention_norm))
        expanded = self.activation(part(names.expand)(states, self.gelu))
        return self._add(part(names.contract)(expanded), states, part(names.output_norm))

    def _add(self, update: Tensor, states: Tensor, norm: nn.Module) -> Tensor:
        return norm(dropout(update, self.hidden_dropout, self.training) + states)


class TextEncoder(nn.Module):
    """BERT's family runs packed, with [CLS] alone in the last layer. Any other encoder runs padded, as it is."""

    def __init__(self, config: PretrainedConfig, layout: Layout = "shared"):
        super().__init__()
        self.layout = layout
        self.model = AutoModel.from_config(config)
        self.model.pooler = None
        use_quick_linears(self.model)
        self.anatomy = anatomy_of(config)
        self.packed_layer = PackedLayer(config, self.anatomy) if self.anatomy else None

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
        inputs = {"inputs_embeds": self.words(input_ids)}
        if added is not None:
            inputs["inputs_embeds"] = inputs["inputs_embeds"] + added
        if getattr(self.model.config, "type_vocab_size", 0) > 1 and token_type_ids is not None:
            inputs["token_type_ids"] = token_type_ids
        if not self.anatomy:
            return self._padded(inputs, groups)
        if not input_ids.is_cpu or torch.is_grad_enabled():
            return self._packed(inputs, groups)
        runs = [groups[run] for run in runs_of(list(map(sum, groups)), _CACHED_TOKENS)]
        sizes = [sum(map(sum, run)) for run in runs]
        parts = zip(runs, *(tensor.split(sizes) for tensor in inputs.values()), strict=True)
        return torch.cat([self._packed(dict(zip(inputs, part, strict=True)), run) for run, *part in parts])

    def _packed(self, inputs: dict[str, Tensor], groups: Groups) -> Tensor:
        assert self.anatomy and self.packed_layer
        words, embeddings = inputs["inputs_embeds"], self.model.embeddings
        tokens = groups, words.device, self.layout
        packing = RelativePacking(*tokens, self.model.encoder) if self.anatomy.relative_positions else pack(*tokens)
        first_position = self.model.config.pad_token_id + 1 if self.anatomy.positions_follow_padding else 0
        states = words
        if places := embeddings.position_embeddings:
            states = states + places(packing.positions + first_position)
        if types := getattr(embeddings, "token_type_embeddings", None):
            states = states + (types(inputs["token_type_ids"]) if "token_type_ids" in inputs else types.weight[0])
        states = embeddings.LayerNorm(states).to(compute_dtype(words))
        states = dropout(states, self.packed_layer.hidden_dropout, self.training)
        if project := getattr(self.model, "embeddings_project", None):  # a small ELECTRA's embeddings are narrow
            states = project(states)

        layers = self.model.get_submodule(self.anatomy.layers)
        for layer in layers:
            states = self.packed_layer(states, layer, packing, layer is layers[-1])
        return states

    def _padded(self, inputs: dict[str, Tensor], groups: Groups) -> Tensor:
        lengths = [length for _, length in groups]
        words = inputs["inputs_embeds"]
        inputs["attention_mask"] = torch.ones(len(words), dtype=torch.long, device=words.device)
        padded = {
            name: nn.utils.rnn.pad_sequence(list(packed.split(lengths)), batch_first=True)
            for name, packed in inputs.items()
        }
        return self.model(**padded).last_hidden_state[:, 0]
