"""Appearance and motion features from frames."""

import inspect
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers

from mmft_hf.acceleration.attention import use_tiled_attention
from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media import resnext
from mmft_hf.media.frames import Pixels
from mmft_hf.media.pretrained import ModelSource, Normalizer, quietly

# On a CPU, batches whose activations stay in the cache are the fastest.
_PIXELS_PER_BATCH = {"cpu": 4 * 224 * 224, "other": 128 * 224 * 224}


class Backbone(ABC):
    """A frozen model that gives one vector for each run of `length` square frames."""

    length = 1
    side: int | None = None  # None takes any size

    def __init__(self, name: str, model: torch.nn.Module, image_processor: Any) -> None:
        self.name = name
        self.model = for_inference(model)
        self.normalize = Normalizer(image_processor, self.model)

    @abstractmethod
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """(batch, length, 3, side, side) to (batch, width)."""

    @torch.inference_mode()
    def encode(self, pixels: Pixels, runs: np.ndarray) -> np.ndarray:
        """Frame indices (..., length) to float16 features (..., width). Each distinct run is encoded once."""
        distinct, places = np.unique(runs.reshape(-1, self.length), axis=0, return_inverse=True)
        side = len(pixels[distinct[0, 0]])
        budget = _PIXELS_PER_BATCH.get(self.normalize.device.type, _PIXELS_PER_BATCH["other"])
        batch_size = max(1, budget // (self.length * side * side))
        batches = []
        for first in range(0, len(distinct), batch_size):
            frames = np.array([[pixels[index] for index in run] for run in distinct[first : first + batch_size]])
            try:
                batches.append(self.forward(self.normalize(frames)))
            except (RuntimeError, TypeError, ValueError) as error:
                raise ValueError(f"{self.name} cannot encode frames of {side} x {side} pixels: {error}") from error
        features = torch.cat(batches).half().cpu().numpy()
        if not np.isfinite(features).all():
            raise ValueError(f"{self.name} gives features that half precision cannot hold.")
        return features[places.reshape(runs.shape[:-1])]


class ImageBackbone(Backbone):
    """Any Hub image model, by its pooled output. Of a dual-tower model, the vision tower alone is loaded."""

    def __init__(self, source: ModelSource) -> None:
        config, model_class = source.config(), transformers.AutoModel
        if config.model_type == "clip":  # its projection lies outside the tower
            config.vision_config.projection_dim = config.projection_dim
            model_class = transformers.CLIPVisionModelWithProjection
        config = getattr(config, "vision_config", config)
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
        if hasattr(config, "num_frames") or not hasattr(config, "num_channels"):
            raise ValueError(f"The appearance backbone must be an image model, and {source.name} is not one.")
        super().__init__(source.name, source.load(model_class, config), source.image_processor())
        with quietly():  # a model that has no attention, or cannot change it, says so and stays as it is
            use_tiled_attention(self.model)
        resizable = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.model(pixel_values=pixels[:, 0], **self.options)
        for name in ("image_embeds", "pooler_output"):
            if output.get(name) is not None:
                return output[name].flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:  # (batch, width, rows, columns)
            return states.mean((2, 3))
        return states[:, 0] if hasattr(getattr(self.model, "embeddings", None), "cls_token") else states.mean(1)


class VideoBackbone(Backbone):
    """Any Hub video model, by the mean of its tokens, on clips of the length and size that it was trained on."""

    def __init__(self, source: ModelSource) -> None:
        config = source.config()
        self.length = getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", 0)
        if not self.length:
            raise ValueError(
                f"The motion backbone must be 'difference', 'resnext101' or a video model, not {source.name}."
            )
        self.side = getattr(config, "crop_size", None) or config.image_size
        super().__init__(source.name, source.load(transformers.AutoModel, config), source.image_processor())

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        if hasattr(self.model, "get_vision_features"):  # V-JEPA 2, without its predictor
            return self.model.get_vision_features(pixels.contiguous()).mean(1)
        return self.model(pixels.contiguous()).last_hidden_state.mean(1)


class ResNeXtBackbone(Backbone):
    """The paper's motion network, on raw pixel values as HCRN feeds it."""

    length, side = resnext.CLIP_LENGTH, resnext.FRAME_SIDE

    def __init__(self, source: ModelSource) -> None:
        assert source.weights is not None
        raw = SimpleNamespace(do_rescale=False, do_normalize=False)
        super().__init__(source.name, resnext.load_resnext(source.weights), raw)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels.transpose(1, 2))
