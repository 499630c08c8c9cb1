"""`vqa`: a frozen image question answerer, over several frames."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from mmft_hf.acceleration.devices import default_device, default_dtype
from mmft_hf.media import sampling
from mmft_hf.media.frames import Frames, Size
from mmft_hf.media.kinds import DecodedVideo, InputKind, register_input
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.modeling.formats import Span
from mmft_hf.modeling.processing import Inputs
from mmft_hf.priors.answerer import Answerer
from mmft_hf.priors.responses import load_frozen


class VQA(Answerer):
    name = "vqa"
    licence_and_limits: ClassVar[dict[str, str]] = {
        "Salesforce/blip-vqa-base": "BSD-3-Clause. It learnt from English questions on photographs. It sees "
        "a few frames and not their order, reads little text, counts things and not events, and knows no names."
    }

    @staticmethod
    def model_class(source: ModelSource) -> Any:
        from mmft_hf.priors.blip import Blip
        from mmft_hf.priors.language_models import VisionLanguage

        classes = {"blip": Blip} | dict.fromkeys(VisionLanguage.model_types, VisionLanguage)
        if (model_type := source.config().model_type) not in classes:
            raise ValueError(
                f"vqa_model must be BLIP-VQA, SmolVLM or Idefics3, and {source.name} is a {model_type} model."
            )
        return classes[model_type]

    def frozen_model(self, processor: Any) -> str:
        return processor.feature_spec.vqa_model

    def context(self, processor: Any, row: Inputs) -> np.ndarray:
        return row[VQATokens.name]


@register_input
class VQATokens(InputKind):
    """(frames, tokens, width), from that model's vision tower."""

    name, description = "vqa_tokens", "the frames, as the frozen image answerer sees them"
    spec_fields, model_field = ("vqa_model", "vqa_frames", "folder_frame_rate"), "vqa_model"

    def load(self) -> None:
        self.answerer = load_frozen(VQA.model_class, self.source(), default_dtype(default_device()))
        self.frame_size = Size(self.answerer.side)

    def select(self, frames: Frames, span: Span) -> np.ndarray:
        return np.unique(sampling.spread(frames, span, self.spec.vqa_frames))

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Any]:
        assert self.frame_size
        pixels = video.pixels[self.frame_size]
        frames = (np.stack([pixels[index] for index in indices]) for indices in selections)
        return [self.answerer.encode_frames(it).half().cpu().numpy() for it in frames]
