"""How a video is read."""

from dataclasses import dataclass, field
from typing import Literal

from .formats import VideoInput


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """Everything that decides what a video turns into. A processor and a store each hold a copy.

    Args:
        num_clips, frames_per_clip: appearance has shape (clips, frames, width) and motion (clips, width).
        sampling: "uniform" spreads all frames evenly over the video. "consecutive" is the papers': runs of
            neighbouring frames around evenly spaced centres.
        image_size: frames are resized to a square of this side.
        appearance_backbone: a Hub image model.
        motion_backbone: "difference" (from the appearance features, with no second model), "resnext101" (the paper's;
            needs its weight file), or a Hub video model.
        speech_model: the Whisper model for a video that has no subtitles.
        detector: the Hub object detector that gives visual concepts.
        revisions: the commit or file hash of each model above, filled in when it is first used.
        imported: inputs that came with the data, which cannot be made again from a video.
    """

    num_clips: int = 8
    frames_per_clip: int = 4
    sampling: Literal["uniform", "consecutive"] = "uniform"
    image_size: int = 112
    appearance_backbone: str = "facebook/dinov2-small"
    motion_backbone: str = "difference"
    speech_model: str = "openai/whisper-base"
    detector: str = "facebook/detr-resnet-50"
    revisions: dict[str, str] = field(default_factory=dict)
    imported: list[VideoInput] = field(default_factory=list)
