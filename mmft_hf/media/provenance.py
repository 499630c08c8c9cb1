"""What a value came from: a video's state and content, and a model's revision."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mmft_hf.files import file_hash
from mmft_hf.media.frames import frame_files

DIFFERENCE, RESNEXT = "difference", "resnext101"

SHIPPED_REVISIONS = {  # of the models that run with no training to pin them
    "Salesforce/blip-vqa-base": "787b3d35d57e49572baabd22884b3d5a05acf072",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
}
_SAMPLES, _SAMPLE_BYTES = 8, 8192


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


def file_state(path: Path) -> tuple[Any, ...] | None:
    """For this machine's memory: it also changes with a file that was replaced by one of the same size and time."""
    if not (contents := fingerprint(path)):
        return None
    status = path.stat()
    return str(path.absolute()), status.st_ino, status.st_ctime_ns, contents


def content_id(path: Path | None) -> str | None:
    """Equal for a file or a folder of frames and its copies. It reads a few parts, so a large collection is quick."""
    if path is None:
        return None
    try:
        if not path.is_dir():
            return _sampled_hash(path, fingerprint(path))
        frames = frame_files(path)
        places = np.linspace(0, len(frames) - 1, min(len(frames), _SAMPLES), dtype=int)
        return digest([len(frames), *(content_id(frames[place]) for place in places)]) if frames else None
    except OSError:
        return None


@lru_cache(maxsize=2**18)
def _sampled_hash(path: Path, _fingerprint: str | None) -> str | None:
    size = path.stat().st_size
    content = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for offset in np.unique(np.linspace(0, max(size - _SAMPLE_BYTES, 0), _SAMPLES, dtype=int)):
            file.seek(offset)
            content.update(file.read(_SAMPLE_BYTES))
    return content.hexdigest()[:16] if size else None


@lru_cache(maxsize=256)
def _file_hash(path: Path, _fingerprint: str | None) -> str:
    return file_hash(path)


def _hashes(files: list[Path]) -> list[str]:
    return [_file_hash(file.absolute(), fingerprint(file)) for file in files]


def _model_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix in (".json", ".safetensors", ".bin"))


def local_revision(model: str, motion_weights: str | Path | None = None) -> str | None:
    """The hash of a model that the user keeps on disk, or None for any other."""
    if model == RESNEXT and motion_weights is not None:
        if not Path(motion_weights).is_file():
            raise FileNotFoundError(f"There is no file of motion weights at {motion_weights}.")
        return "sha256:" + digest(_hashes([Path(motion_weights)]))
    if model == RESNEXT or not Path(model).is_dir():
        return None
    hashes = _hashes(files := _model_files(Path(model)))
    declared = any(
        file.name.endswith("preprocessor_config.json") and b'"image_mean"' in file.read_bytes() for file in files
    )
    return "sha256:" + digest(hashes if declared else [*hashes, "normalised by its processor"])


def pins_imagenet_statistics(model: str, revision: str | None) -> bool:
    """Whether a stored run learnt from a folder whose normalisation was taken to be ImageNet's, as it still is."""
    if not (Path(model).is_dir() and str(revision).startswith("sha256:")) or revision == local_revision(model):
        return False
    return revision == "sha256:" + digest(_hashes(_model_files(Path(model))))


def revision_of(model: str, pinned: str | None = None, motion_weights: str | Path | None = None) -> str:
    """The revision of a model to load. A local one that differs from the pinned revision is refused."""
    if local := local_revision(model, motion_weights):
        if pinned not in (None, local) and not pins_imagenet_statistics(model, pinned):
            raise ValueError(
                f"{motion_weights if model == RESNEXT else model} is not the model that the features were made with: "
                f"its hash is {local}, not {pinned}."
            )
        return pinned or local
    if model == RESNEXT:
        raise ValueError(
            "The motion backbone resnext101 needs its authors' file resnext-101-kinetics.pth "
            "(github.com/kenshohara/video-classification-3d-cnn-pytorch). Name it with --motion-weights."
        )
    if pinned and pinned.startswith("sha256:"):
        raise FileNotFoundError(f"The features were made with the model in the folder {model}, which is not there.")
    return pinned or SHIPPED_REVISIONS.get(model) or _latest_commit(model)


@lru_cache
def _latest_commit(model: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json")).parent.name
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise OSError(f"{model} is neither a folder nor a model that can be had from the Hub: {cause}") from error
