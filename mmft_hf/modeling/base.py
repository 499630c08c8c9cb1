"""The base classes of every model here, and of any that you add."""

import difflib
import inspect
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, PretrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from .familiarity import Familiarity
from .formats import check_format_version, check_literal
from .overlap import OverlapScorer, overlap_size
from .priors import (
    NETWORK,
    PRIOR_TITLES,
    STATES,
    SWITCHES,
    AnswerMatching,
    GivenScores,
    LinearProbe,
    PriorName,
    PriorStates,
    apply_switches,
)
from .tensors import full_precision, select_rows
from .text_encoder import TextEncoder
from .untrusted import stock_config, without_code

MODEL_FORMAT_VERSION = 3

_STOCK_KEYWORDS = {  # what any config takes besides its fields
    *("num_labels", "torch_dtype", "output_attentions", "attn_implementation", "experts_implementation"),
    *("name_or_path", "model_type", "auto_map"),
}
_ROW_COLUMNS = ("question", "choices", "answer", "start", "end", "video", "video_id", "subtitles", "concepts", "table")


def upgraded(settings: dict[str, Any]) -> dict[str, Any]:
    """A config's entries, with `priors` for the two switches that versions 1 and 2 had in their place."""
    settings = dict(settings)
    if settings.get("task", "open_ended") != "open_ended" or settings.get("hidden_size") == 0:
        settings.pop("answer_matching", None)  # it did nothing there
    if weight := settings.get("answer_matching"):
        settings["prior_weights"] = {"matching": weight} | settings.get("prior_weights", {})
    if settings.keys() & SWITCHES:
        settings["priors"] = apply_switches(settings, settings.get("priors", ()))
    return settings


class VideoQAConfig(PretrainedConfig):
    """Settings as typed fields. An unknown name, or a value that a `Literal` does not list, is refused.

    ```python
    class MyConfig(VideoQAConfig):
        model_type = "my-model"
        task: TaskName = "open_ended"
        pooling: Literal["mean", "max"] = "mean"
    ```

    Args:
        priors: those whose scores are added to the network's, of overlap, matching, probe, vqa and reader.
        use_prior_states, prior_dropout: also hand the network the hidden states of `vqa` and `reader`, and drop this
            share of them in training.
        prior_weights: by name, and for the "network". One that is not named is 1.
        open_bias: added to the log-odds of a frozen model's answers outside the vocabulary.
        temperature: divides the logits, outside training, so that an answer's score is the chance that it is right.
        doubt_limits: by measure, the value above which an answer is doubted. Both are fitted on held-out questions.
        probe_size, prior_states_size: the probe's rows, and the width of those states.
    """

    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["stream_logits", "prior_logits"]  # noqa: RUF012

    format_version: int = MODEL_FORMAT_VERSION
    encoder_config: Any = None  # a config, or the dict that one was saved as
    priors: list[PriorName] = field(default_factory=list)
    use_prior_states: bool = True
    prior_dropout: float = 0.3
    prior_weights: dict[str, float] = field(default_factory=dict)
    open_bias: float = 0.0
    temperature: float = 1.0
    doubt_limits: dict[str, float] = field(default_factory=dict)
    probe_size: int = 2
    prior_states_size: int = 0

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version("This model", self.format_version, MODEL_FORMAT_VERSION)
        if switches := {name: kwargs.pop(name) for name in SWITCHES if name in kwargs}:
            own = upgraded(vars(self) | switches)
            self.priors, self.prior_weights = own["priors"], own["prior_weights"]
        if len(set(self.priors)) < len(self.priors):
            raise ValueError(f"priors names one twice: {self.priors}.")
        if unknown := [name for name in kwargs if name not in _STOCK_KEYWORDS and not name.startswith("_")]:
            close = difflib.get_close_matches(unknown[0], self.__dataclass_fields__, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise ValueError(f"{unknown[0]} is not a setting of {type(self).__name__}.{hint}")
        if isinstance(self.encoder_config, dict):
            self.encoder_config = stock_config(self.encoder_config)
        elif not isinstance(self.encoder_config, PretrainedConfig | None):
            raise ValueError("encoder_config takes a config. To start from an encoder's name, use mmft_hf.from_recipe.")
        super().__post_init__(**kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if setting := self.__dataclass_fields__.get(name):
            check_literal(name, value, setting.type)
        super().__setattr__(name, value)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Read a saved config, which keeps any entries that its owner added."""
        entries = without_code(upgraded(config_dict))
        if "auto_map" in config_dict:  # these are the model's own files, which only `trust_remote_code` runs
            entries["auto_map"] = config_dict["auto_map"]
        added = {name: entries.pop(name) for name in entries.keys() - cls.__dataclass_fields__.keys() - _STOCK_KEYWORDS}
        loaded = super().from_dict(entries, **kwargs)
        config: Any = loaded[0] if isinstance(loaded, tuple) else loaded
        config.__dict__.update(added)
        return loaded

    @property
    def stream_names(self) -> dict[str, str]:
        """What each entry of the model's `stream_logits` stands for."""
        return {}

    @property
    def prior_names(self) -> dict[str, str]:
        """The same for its `prior_logits`."""
        return (
            {NETWORK: "the trained network"} | {name: PRIOR_TITLES[name] for name in self.priors} if self.priors else {}
        )

    @property
    def overlap_size(self) -> int:
        return overlap_size(num_contexts=1, has_choices=self.task == "multiple_choice")


@dataclass
class VideoQAOutput(ModelOutput):
    """What a model returns. A subclass may add fields with a row for each question, which become its evidence.

    ```python
    VideoQAOutput(loss=F.cross_entropy(logits, labels), logits=logits)
    ```

    Args:
        logits: (questions, choices), with -inf where a question has fewer; or (questions, answers); or the unrounded
            counts as (questions, 1).
        stream_logits: the same from each part of the model that scores by itself.
        prior_logits: the same from the network alone and from each prior, before they are weighted.
        hidden_states: on request, the vectors that the logits are made from, each (questions, choices or 1, width).
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    stream_logits: dict[str, Tensor] | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    prior_logits: dict[str, Tensor] | None = None


class VideoQAModel(PreTrainedModel):
    """A model whose `forward` takes its processor's batch, `labels` and `output_attentions`.

    ```python
    class MyModel(VideoQAModel):
        config_class = MyConfig

        def forward(self, ..., processor_settings=None, labels=None, output_attentions=False) -> VideoQAOutput:
            self.check_batch(processor_settings)
    ```
    """

    accepts_loss_kwargs = False  # the loss is a mean, which the Trainer must scale when it accumulates
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["TextEncoder"]  # noqa: RUF012

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A stock Trainer drops the columns that `forward` does not name, before the collator can read them."""
        super().__init_subclass__(**kwargs)
        if forward := vars(cls).get("forward"):
            signature = inspect.signature(forward)
            columns = [name for name in _ROW_COLUMNS if name not in signature.parameters]
            parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in columns]
            parameters = sorted([*signature.parameters.values(), *parameters], key=lambda parameter: parameter.kind)
            forward.__signature__ = signature.replace(parameters=parameters)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        """As in `transformers`, but `device_map="auto"` fills one GPU, where it would spread the model over all."""
        if kwargs.get("device_map") in ("auto", "balanced", "balanced_low_0"):
            kwargs["device_map"] = "sequential"
        loaded = super().from_pretrained(*args, **kwargs)
        (loaded[0] if isinstance(loaded, tuple) else loaded).apply_freezing()  # loading makes every weight trainable
        return loaded

    def post_init(self) -> None:
        config = self.config
        makers = {
            "overlap": lambda: OverlapScorer(config.overlap_size),
            "matching": lambda: AnswerMatching(config.num_labels, config.appearance_size),
            "probe": lambda: LinearProbe(config.probe_size, config.appearance_size),
        }
        for name in PRIOR_TITLES:
            setattr(self, name, makers.get(name, GivenScores)() if name in config.priors else None)
        width = config.appearance_size if "video" in config.doubt_limits else 0
        self.familiarity = Familiarity(width) if "question" in config.doubt_limits else None
        super().post_init()
        self.apply_freezing()

    def _init_weights(self, module: nn.Module) -> None:
        """New layers start as torch starts them, as in the papers' programs."""
        if reset := getattr(module, "reset_parameters", None):
            reset()

    @property
    def text_encoders(self) -> list[TextEncoder]:
        return [module for module in self.modules() if isinstance(module, TextEncoder)]

    def apply_freezing(self) -> Self:
        if getattr(self.config, "freeze_encoders", False):
            for encoder in self.text_encoders:
                encoder.requires_grad_(False)
        return self

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        """Resize the vocabulary of every text encoder, and return the first one's embeddings."""
        if not self.text_encoders:
            return super().resize_token_embeddings(*args, **kwargs)
        embeddings = [encoder.model.resize_token_embeddings(*args, **kwargs) for encoder in self.text_encoders]
        self.config.encoder_config.vocab_size = embeddings[0].num_embeddings
        return embeddings[0]

    def states_projection(self, width: int) -> PriorStates | None:
        size = self.config.prior_states_size
        return PriorStates(size, width, self.config.prior_dropout) if size else None

    def add_priors(
        self,
        logits: Tensor,
        inputs: dict[str, Tensor],
        appearance: Tensor | None = None,
        video_index: Tensor | None = None,
        origin: float = 0.0,
    ) -> tuple[Tensor, dict[str, Tensor] | None]:
        """The calibrated, weighted sum of the network's logits and the priors', and each. Counts start at `origin`."""
        config, temperature = self.config, 1.0 if self.training else self.config.temperature
        if unknown := inputs.keys() - {*config.priors, STATES}:
            raise TypeError(f"{min(unknown)} is not an argument of this model.")
        if not config.priors:
            return logits if temperature == 1 else logits.float() / temperature, None
        padding, appearance = logits.isneginf(), None if appearance is None else select_rows(appearance, video_index)
        parts, total = {NETWORK: logits}, torch.full_like(logits, origin)
        with full_precision(logits.device):
            for name in config.priors:
                if not (self.training and name == "probe"):  # it knows the training videos, and would leave no loss
                    parts[name] = self.get_submodule(name)(inputs.get(name), appearance).masked_fill(
                        padding, -torch.inf
                    )
        unpadded = {name: scores.masked_fill(padding, 0) for name, scores in parts.items()}
        for name, scores in unpadded.items():
            total = total + config.prior_weights.get(name, 1.0) * (scores - origin)
        # The network's share is its worth beside the priors. Where none has an opinion, it answers alone.
        has_opinion = torch.stack([*unpadded.values()])[1:].ne(0).any(dim=(0, 2))[:, None]
        return torch.where(has_opinion, total.masked_fill(padding, -torch.inf), logits) / temperature, parts

    def check_batch(self, processor_settings: dict[str, Any] | None) -> None:
        """Refuse a batch that was made for a model with other settings."""
        for name, value in (processor_settings or {}).items():
            if value != (own := getattr(self.config, name)):
                raise ValueError(
                    f"This batch was made for {name}={value!r}, and the model has {own!r}. Use the processor that was "
                    "saved with the model, or make one with `from_config(model.config, tokenizer)`."
                )
