"""What a stored value came from: the video's state, the settings, and the model's revision."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..files import file_hash
from ..modeling.feature_spec import FeatureSpec
from ..modeling.formats import VideoInput
from .frames import frame_files
from .sampling import WHOLE, Span

DIFFERENCE, RESNEXT = "difference", "resnext101"
FEATURES: tuple[VideoInput, ...] = ("appearance", "motion")
"""The inputs that are arrays, and belong to a span. The others are cues of the whole video."""

_SAMPLING = ("num_clips", "frames_per_clip", "sampling", "image_size", "folder_frame_rate")
_SETTINGS: dict[VideoInput, tuple[str, ...]] = {
    "subtitles": ("speech_model",),
    "concepts": ("detector", "detector_size", "concept_interval", "max_concept_frames", "folder_frame_rate"),
    "appearance": ("appearance_backbone", *_SAMPLING),
    "motion": ("motion_backbone", *_SAMPLING),
}


def span_of(name: VideoInput, asked: Span, use_time_spans: bool) -> Span:
    """The part of a video that an input is made from, for a question about the part `asked`."""
    return asked if use_time_spans and name in FEATURES else WHOLE


def model_of(spec: FeatureSpec, name: VideoInput) -> str:
    """The model that makes an input."""
    if name == "motion" and spec.motion_backbone == DIFFERENCE:
        return spec.appearance_backbone
    return getattr(spec, _SETTINGS[name][0])


def settings_of(spec: FeatureSpec, name: VideoInput) -> dict[str, Any]:
    """The part of a spec that decides an input, its model's revision aside."""
    values = {key: getattr(spec, key) for key in _SETTINGS[name]}
    numbers = {key: int(value) for key, value in values.items() if isinstance(value, float) and value.is_integer()}
    return {"input": name, "model": model_of(spec, name), **values, **numbers}  # 3.0 and 3 must hash alike


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def fingerprint(path: Path | None) -> str | None:
    """A string that changes when a file or a folder's frames do, or None if there is nothing to read."""
    if path is None:
        return None
    try:
        if path.is_dir():
            return digest([(file.name, fingerprint(file)) for file in frame_files(path)])
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size}-{status.st_mtime_ns}"


@lru_cache(maxsize=256)
def _file_hash(path: Path, _fingerprint: str | None) -> str:
    return file_hash(path)


def local_revision(model: str, motion_weights: str | Path | None = None) -> str | None:
    """The hash of a model that the user keeps on disk, or None for any other."""
    if model == RESNEXT:
        if motion_weights is None:
            return None
        if not Path(motion_weights).is_file():
            raise FileNotFoundError(f"There is no file of motion weights at {motion_weights}.")
        files = [Path(motion_weights)]
    elif Path(model).is_dir():
        files = sorted(file for file in Path(model).iterdir() if file.suffix in (".json", ".safetensors", ".bin"))
    else:
        return None
    return "sha256:" + digest([_file_hash(file.absolute(), fingerprint(file)) for file in files])


def revision_of(model: str, pinned: str | None = None, motion_weights: str | Path | None = None) -> str:
    """The revision of a model to load. A local one that differs from the pinned revision is refused."""
    if local := local_revision(model, motion_weights):
        if pinned not in (None, local):
            raise ValueError(
                f"{motion_weights if model == RESNEXT else model} is not the model that the features were made with: "
                f"its hash is {local}, not {pinned}."
            )
        return local
    if model == RESNEXT:
        raise ValueError(
            "The motion backbone resnext101 needs its authors' file resnext-101-kinetics.pth "
            "(github.com/kenshohara/video-classification-3d-cnn-pytorch). Name it with --motion-weights."
        )
    if pinned and pinned.startswith("sha256:"):
        raise FileNotFoundError(f"The features were made with the model in the folder {model}, which is not there.")
    return pinned or _latest_commit(model)


@lru_cache
def _latest_commit(model: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json")).parent.name
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise OSError(f"{model} is neither a folder nor a model that can be had from the Hub: {cause}") from error
