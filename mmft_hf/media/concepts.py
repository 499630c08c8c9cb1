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

from .frames import Size
from .pretrained import Checkpoint, Normalizer, for_inference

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


def _load_detector(checkpoint: Checkpoint) -> Any:
    """DETR's own checkpoints ask for timm's ResNet. Theirs are loaded into the same network from `transformers`."""
    settings = DetrConfig.get_config_dict(checkpoint.name, **checkpoint.hub_arguments)[0]
    depths = _RESNET_DEPTHS.get(settings.get("backbone"))
    uses_timm = settings.get("model_type") == "detr" and not settings.get("backbone_config")
    if uses_timm and depths and not settings.get("dilation") and (file := checkpoint.file("model.safetensors")):
        backbone = ResNetConfig(depths=depths, out_features=["stage4"])
        config = DetrConfig.from_dict(settings | {"backbone": None, "backbone_config": backbone})
        weights = {_resnet_name(name): value for name, value in load_file(file).items()}
        return checkpoint.load(DetrForObjectDetection, config, weights)
    config = checkpoint.config()
    if type(config) not in MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise ValueError(f"The detector must be an object detection model, and {checkpoint.name} is not one.")
    return checkpoint.load(AutoModelForObjectDetection, config)


class Detector:
    """A detector of the DETR family (DETR, YOLOS, RT-DETR, D-FINE...), which gives boxes and scores for queries."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.model = for_inference(_load_detector(checkpoint))
        self.preprocessing = checkpoint.preprocessing()
        self.normalize = Normalizer(self.preprocessing, self.model)

    def size(self, shorter_side: int) -> Size:
        """The frames to give it. A detector that was trained on squares of one size gets those."""
        size = self.preprocessing.get("size")
        return Size(size["height"]) if isinstance(size, dict) and "height" in size else Size(shorter_side, True)

    @torch.inference_mode()
    def describe(self, frame: np.ndarray) -> list[str]:
        """A frame's unique concepts, the surest first."""
        output = self.model(pixel_values=self.normalize(np.array([frame])))
        logits, boxes, labels = output.logits[0].float(), output.pred_boxes[0].float(), self.model.config.id2label
        has_no_object_class = logits.shape[-1] > len(labels)
        scores, classes = (logits.softmax(-1)[:, :-1] if has_no_object_class else logits.sigmoid()).max(-1)
        sure = int((scores > (_SOFTMAX_THRESHOLD if has_no_object_class else _SIGMOID_THRESHOLD)).sum())
        concepts = [
            f"{colour_of(_middle(frame, boxes[query].tolist()))} {label.lower().replace('_', ' ').replace(',', '')}"
            for query in scores.topk(sure).indices
            if (label := labels[int(classes[query])]) != "N/A"
        ]
        return list(dict.fromkeys(concepts))


def _middle(frame: np.ndarray, box: list[float]) -> np.ndarray:
    """The central half of a box (centre and size, as shares of the frame), which holds little of the background."""
    centre, extent, shape = np.array(box[:2]), np.array(box[2:]), np.array(frame.shape[1::-1])
    (left, top), (right, bottom) = (
        (np.array([centre - extent / 4, centre + extent / 4]) * shape).astype(int).clip(0, shape - 1)
    )
    return frame[top : bottom + 1, left : right + 1]
