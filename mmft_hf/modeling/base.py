"""The base classes of every model here, and of any that you add."""

import difflib
import inspect
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor, nn
from transformers import AutoConfig, PretrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from .formats import check_format_version, check_literal
from .text_encoder import TextEncoder
from .untrusted import stock_config, without_code

MODEL_FORMAT_VERSION = 2  # it added settings that a reader of version 1 would pass over

_STOCK_KEYWORDS = {  # what any config takes besides its fields
    *("num_labels", "torch_dtype", "output_attentions", "attn_implementation", "experts_implementation"),
    *("name_or_path", "model_type", "auto_map"),
}
_ROW_COLUMNS = ("question", "choices", "answer", "start", "end", "video", "video_id", "subtitles", "concepts", "table")


class VideoQAConfig(PretrainedConfig):
    """Settings as typed fields. An unknown name, or a value that a `Literal` does not list, is refused.

    ```python
    class MyConfig(VideoQAConfig):
        model_type = "my-model"
        task: TaskName = "open_ended"
        pooling: Literal["mean", "max"] = "mean"
    ```
    """

    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012
    keys_to_ignore_at_inference = ["stream_logits"]  # noqa: RUF012

    format_version: int = MODEL_FORMAT_VERSION
    encoder_config: Any = None  # a config, or the dict that one was saved as

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version("This model", self.format_version, MODEL_FORMAT_VERSION)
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
        if field := self.__dataclass_fields__.get(name):
            check_literal(name, value, field.type)
        super().__setattr__(name, value)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Read a saved config, which keeps any entries that its owner added."""
        entries = without_code(config_dict)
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
        hidden_states: on request, the vectors that the logits are made from, each (questions, choices or 1, width).
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    stream_logits: dict[str, Tensor] | None = None
    hidden_states: tuple[Tensor, ...] | None = None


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

    def check_batch(self, processor_settings: dict[str, Any] | None) -> None:
        """Refuse a batch that was made for a model with other settings."""
        for name, value in (processor_settings or {}).items():
            if value != (own := getattr(self.config, name)):
                raise ValueError(
                    f"This batch was made for {name}={value!r}, and the model has {own!r}. Use the processor that was "
                    "saved with the model, or make one with `from_config(model.config, tokenizer)`."
                )
