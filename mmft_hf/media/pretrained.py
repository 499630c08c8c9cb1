"""Loading frozen models, and feeding them frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights
from transformers import AutoConfig
from transformers.utils import cached_file, logging

from ..files import read_json
from ..modeling.layers import use_quick_linears
from ..modeling.precision import default_device, default_dtype


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `transformers`' reports of the heads and towers that are left out on purpose."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda make, args, kwargs: make(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@dataclass(frozen=True)
class Checkpoint:
    """A model on the Hub at one commit, or in a folder, or in the file `weights`."""

    name: str
    revision: str
    weights: Path | None = None

    @property
    def hub_arguments(self) -> dict[str, Any]:
        return {} if Path(self.name).is_dir() else {"revision": self.revision}

    def file(self, name: str) -> str | None:
        return cached_file(self.name, name, _raise_exceptions_for_missing_entries=False, **self.hub_arguments)

    def config(self) -> Any:
        with quietly():
            return AutoConfig.from_pretrained(self.name, trust_remote_code=False, **self.hub_arguments)

    def preprocessing(self) -> dict[str, Any]:
        file = self.file("preprocessor_config.json") or self.file("video_preprocessor_config.json")
        return read_json(Path(file)) if file else {}

    def load(self, model_class: Any, config: Any, weights: dict[str, torch.Tensor] | None = None) -> Any:
        """Load in float32. No weight is left random: a pooler that the checkpoint lacks is removed."""
        with quietly():
            model, report = model_class.from_pretrained(
                None if weights else self.name,
                config=config,
                state_dict=weights,
                dtype=torch.float32,
                output_loading_info=True,
                **self.hub_arguments,
            )
        missing = {key for key in report["missing_keys"] if not key.endswith(("mask_token", "num_batches_tracked"))}
        if any(not key.startswith("pooler.") for key in missing):
            raise ValueError(f"{self.name} lacks {len(missing)} of its model's weights, such as {min(missing)}.")
        if missing:
            model.pooler = None
        return model


def fold_norm(module: nn.Module, convolution: str, norm: str) -> None:
    """Fold a batch norm into the convolution before it, which saves a pass over the activations."""
    first, second = getattr(module, convolution, None), getattr(module, norm, None)
    if isinstance(first, nn.Conv2d | nn.Conv3d) and second is not None and hasattr(second, "running_var"):
        statistics = second.running_mean, second.running_var, getattr(second, "eps", 1e-5)
        first.weight, first.bias = fuse_conv_bn_weights(
            first.weight, first.bias, *statistics, second.weight, second.bias
        )
        setattr(module, norm, nn.Identity())


def for_inference(model: nn.Module) -> Any:
    """Freeze a model, on the default device and in the precision and layout that are fastest there."""
    model.eval().requires_grad_(False)
    for module in list(model.modules()):
        fold_norm(module, "convolution", "normalization")  # as `transformers` names the pair
        if type(module).__name__.startswith("ResNet") and isinstance(getattr(module, "activation", None), nn.ReLU):
            module.activation = nn.ReLU(inplace=True)
    device = default_device()
    model.to(device, default_dtype(device))
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(module, nn.Conv2d) else torch.channels_last_3d
            module.weight.data = module.weight.data.contiguous(memory_format=layout)
    for layer in use_quick_linears(model):
        layer.serve(default_dtype(device))
    return model


class Normalizer:
    """Turns frames of bytes into what a model takes, as its `preprocessor_config.json` says."""

    def __init__(self, settings: dict[str, Any], model: nn.Module) -> None:
        weight = next(model.parameters())
        self.device, self.dtype = weight.device, weight.dtype
        scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1.0
        mean, deviation = torch.zeros(3), torch.ones(3)
        if settings.get("do_normalize", True):
            mean = torch.tensor(settings.get("image_mean") or [0.485, 0.456, 0.406])
            deviation = torch.tensor(settings.get("image_std") or [0.229, 0.224, 0.225])
        mean = mean + bool(settings.get("offset"))  # ViViT rescales to -1..1
        self.scale, self.shift = (scale / deviation).to(self.device), (-mean / deviation).to(self.device)

    def __call__(self, frames: np.ndarray) -> torch.Tensor:
        """(..., height, width, 3) to (..., 3, height, width), with the channels still last in memory."""
        pixels = torch.from_numpy(frames).to(self.device).float().mul_(self.scale).add_(self.shift)
        return pixels.to(self.dtype).movedim(-1, -3)
