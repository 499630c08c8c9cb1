"""How a video is read."""

from dataclasses import dataclass, field, fields
from typing import Literal

from .formats import check_literal

EXPORTED_FOLDER = "frozen"
_MAX_SAMPLED_PIXELS = 2**28
_RANGES = {
    "num_clips": (1, 64),
    "frames_per_clip": (1, 64),
    "vqa_frames": (1, 64),
    "image_size": (8, 1024),
    "detector_size": (32, 1024),
    "concept_interval": (0.01, 3600.0),
    "max_concept_frames": (1, 1024),
    "folder_frame_rate": (0.001, 1000.0),
}


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """Everything that decides what a video turns into. A processor and a store each hold a copy.

    ```python
    spec = FeatureSpec(num_clips=4, appearance_backbone="microsoft/resnet-50")
    ```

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
        detector_size: the shorter side of the frames that the detector sees.
        concept_interval, max_concept_frames: the detector sees a frame every so many seconds, and at most so many.
        folder_frame_rate: frames a second of a folder of frames or of decoded frames, which carry no times.
        vqa_model, vqa_frames: the `vqa` prior's frozen image question answerer, and how many frames it sees.
        reader_model: the `reader` prior's frozen language model.
        search_model: the model with a text tower and a vision tower by which a long video's picture is searched.
        revisions: the commit or file hash of each model above, filled in when it is first used.
        imported: inputs that came with the data, which cannot be made again from a video.
        exported: the folder in which an exported run holds its copies of these models. It is not saved.
    """

    num_clips: int = 8
    frames_per_clip: int = 4
    sampling: Literal["uniform", "consecutive"] = "uniform"
    image_size: int = 224
    appearance_backbone: str = "facebook/dinov2-small"
    motion_backbone: str = "difference"
    speech_model: str = "openai/whisper-base"
    detector: str = "facebook/detr-resnet-50"
    detector_size: int = 480
    concept_interval: float = 1.0
    max_concept_frames: int = 60
    folder_frame_rate: float = 3.0
    vqa_model: str = "Salesforce/blip-vqa-base"
    vqa_frames: int = 4
    reader_model: str = "google/flan-t5-base"
    search_model: str = "google/siglip2-base-patch16-224"
    revisions: dict[str, str] = field(default_factory=dict)
    imported: list[str] = field(default_factory=list)
    exported: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for setting in fields(self):
            check_literal(setting.name, getattr(self, setting.name), setting.type)
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, (int, type(low))) or not low <= value <= high:
                kind = "a whole number" if isinstance(low, int) else "a number"
                raise ValueError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}.")
        if self.num_clips * self.frames_per_clip * self.image_size**2 > _MAX_SAMPLED_PIXELS:
            raise ValueError(f"The sampled frames may hold {_MAX_SAMPLED_PIXELS:,} pixels. Take fewer or smaller ones.")
