"""What the two models and their configs have in common."""

from typing import Any

from torch import nn
from transformers import AutoConfig, PretrainedConfig, PreTrainedModel

from .formats import check_format_version
from .text_encoder import as_encoder_config

MODEL_FORMAT_VERSION = 2  # it added settings that a reader of version 1 would pass over


class VideoQAConfig(PretrainedConfig):
    sub_configs = {"encoder_config": AutoConfig}  # noqa: RUF012

    format_version: int = MODEL_FORMAT_VERSION
    encoder_config: Any = None  # a config, or the dict that one was saved as

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version("This model", self.format_version, MODEL_FORMAT_VERSION)
        if self.encoder_config is not None:
            self.encoder_config = as_encoder_config(self.encoder_config)
        super().__post_init__(**kwargs)


class VideoQAModel(PreTrainedModel):
    accepts_loss_kwargs = False  # the loss is a mean, which the Trainer must scale when it accumulates
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def _init_weights(self, module: nn.Module) -> None:
        """New layers start as torch starts them, as in the papers' programs."""
        if reset := getattr(module, "reset_parameters", None) or getattr(module, "_reset_parameters", None):
            reset()
