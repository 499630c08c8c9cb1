"""Visual concepts, "colour object", from a Hub object detector."""

import re
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import (
    MODEL_FOR_OBJECT_DETECTION_MAPPING,
    AutoModelForObjectDetection,
    DetrConfig,
    DetrForObjectDetection,
    ResNetConfig,
)

from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.frames import Size
from mmft_hf.media.pretrained import ModelSource, Normalizer
from mmft_hf.modeling.untrusted import without_code

_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_SOFTMAX_THRESHOLD, _SIGMOID_THRESHOLD = 0.7, 0.4  # scores from a softmax run much higher
_COLOURS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "gray", "white")
_HUE_ENDS = np.array([14, 42, 70, 170, 258, 305, 345])  # degrees, of the first seven; then red again


def colour_of(pixels: np.ndarray) -> str:
    """The commonest of the eleven basic colours in a patch of RGB bytes."""
    patch = Image.fromarray(pixels).resize((16, 16), Image.Resampling.NEAREST).convert("HSV")
    hue, saturation, value = np.asarray(patch).reshape(-1, 3).T / 255
    by_hue = np.array(_COLOURS)[np.searchsorted(_HUE_ENDS, hue * 360) % len(_HUE_ENDS)]
    rules = [
        ("black", value < 0.2),
        ("white", (saturation < 0.18) & (value > 0.75)),
        ("gray", saturation < 0.18),
        ("brown", (by_hue == "orange") & ((value < 0.7) | (saturation < 0.45))),
        ("pink", (by_hue == "red") & (saturation < 0.45) & (value > 0.7)),
    ]
    names, counts = np.unique(
        np.select([test for _, test in rules], [name for name, _ in rules], by_hue), return_counts=True
    )
    return str(names[counts.argmax()])


def _resnet_name(name: str) -> str:
    """A weight's name in `transformers`' ResNet, from its name in timm's."""
    match = re.fullmatch(r"(.*\.conv_encoder\.model)\.(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)\.(\w+)", name)
    if match is None:
        return name
    root, stage, block, kind, number, leaf = match.groups()
    part = "convolution" if kind == "conv" or number == "0" else "normalization"
    if stage is None:
        return f"{root}.embedder.embedder.{part}.{leaf}"
    layer = "shortcut" if kind == "downsample." else f"layer.{int(number) - 1}"
    return f"{root}.encoder.stages.{int(stage) - 1}.layers.{block}.{layer}.{part}.{leaf}"


def _load_detector(source: ModelSource) -> Any:
    """DETR's own checkpoints ask for timm's ResNet. Theirs are loaded into the same network from `transformers`."""
    settings = without_code(source.settings())
    depths = _RESNET_DEPTHS.get(str(settings.get("backbone")))
    uses_timm = settings.get("model_type") == "detr" and not settings.get("backbone_config")
    if uses_timm and depths and not settings.get("dilation") and (file := source.file("model.safetensors")):
        backbone = ResNetConfig(depths=depths, out_features=["stage4"])
        config = DetrConfig.from_dict(settings | {"backbone": None, "backbone_config": backbone})
        weights = {_resnet_name(name): value for name, value in load_file(file).items()}
        return source.load(DetrForObjectDetection, config, weights)
    config = source.config()
    if type(config) not in MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise ValueError(f"The detector must be an object detection model, and {source.name} is not one.")
    return source.load(AutoModelForObjectDetection, config)


class Detector:
    """A detector of the DETR family (DETR, YOLOS, RT-DETR, D-FINE...), which gives boxes and scores for queries."""

    def __init__(self, source: ModelSource) -> None:
        self.model = for_inference(_load_detector(source))
        self.processor = source.image_processor()
        if not hasattr(self.processor, "post_process_object_detection"):
            raise ValueError(
                f"{source.name} does not name a detector's image processor in its preprocessor_config.json."
            )
        self.normalize = Normalizer(self.processor, self.model)

    def size(self, shorter_side: int) -> Size:
        """The frames to give it. A detector that was trained on squares of one size gets those."""
        height = self.processor.size.get("height")
        return Size(height) if height else Size(shorter_side, keep_shape=True)

    @torch.inference_mode()
    def describe(self, frame: np.ndarray) -> list[str]:
        """A frame's unique concepts, the surest first."""
        output, names = self.model(pixel_values=self.normalize(np.array([frame]))), self.model.config.id2label
        output.logits, output.pred_boxes = output.logits.float().cpu(), output.pred_boxes.float().cpu()
        has_no_object_class = output.logits.shape[-1] > len(names)
        threshold = _SOFTMAX_THRESHOLD if has_no_object_class else _SIGMOID_THRESHOLD
        [found] = self.processor.post_process_object_detection(output, threshold, target_sizes=[frame.shape[:2]])
        surest = found["scores"].argsort(descending=True, stable=True)
        concepts = [
            f"{colour_of(_middle(frame, box))} {names[label].lower().replace('_', ' ').replace(',', '')}"
            for label, box in zip(found["labels"][surest].tolist(), found["boxes"][surest].numpy(), strict=True)
            if names[label] != "N/A"
        ]
        return list(dict.fromkeys(concepts))


def _middle(frame: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The central half of a box (left, top, right, bottom), which holds little of the background."""
    corners, last_pixel = box.reshape(2, 2), np.array(frame.shape[1::-1]) - 1
    (left, top), (right, bottom) = ((corners + corners.mean(axis=0)) / 2).astype(int).clip(0, last_pixel)
    return frame[top : bottom + 1, left : right + 1]
