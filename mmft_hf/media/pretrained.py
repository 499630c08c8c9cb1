"""Loading a model that a user names. All of them come through here, so that none runs code or is fed by a guess."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np
import torch
import transformers
from huggingface_hub import constants, try_to_load_from_cache
from safetensors import safe_open
from torch import nn
from transformers.utils import cached_file, logging

from mmft_hf.files import read_json
from mmft_hf.media.provenance import RESNEXT, digest, pins_imagenet_statistics, revision_of
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.untrusted import stock_config

logger = logging.get_logger(__name__)

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json", "spiece.model")
_IMAGENET = {"do_normalize": True, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_PREPROCESSING = (  # each file in which a model may say what it takes, and the entry in that file
    ("preprocessor_config.json", None),
    ("video_preprocessor_config.json", None),
    ("processor_config.json", "image_processor"),
    ("processor_config.json", "video_processor"),
)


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


def exported_name(name: str, revision: str, with_text: bool) -> str:
    return f"{PureWindowsPath(name).name}-{digest(revision)[:8]}{'' if with_text else '-vision'}"


@dataclass(frozen=True)
class ModelSource:
    """A model on the Hub at one commit, or in a folder, or in the file `weights`."""

    name: str
    revision: str = "main"
    weights: Path | None = None

    @classmethod
    def pinned(
        cls, name: str, spec: FeatureSpec, motion_weights: str | Path | None = None, *, for_text: bool = False
    ) -> Self:
        """The model `name` at the spec's revision, or an exported run's copy of it, if that has what is needed."""
        revision = spec.revisions.get(name)
        for with_text in (True,) if for_text else (True, False):
            if (
                spec.exported
                and revision
                and (copy := Path(spec.exported, exported_name(name, revision, with_text))).exists()
            ):
                return cls(name, revision, copy) if name == RESNEXT else cls(str(copy), revision)
        weights = Path(motion_weights) if name == RESNEXT and motion_weights else None
        return cls(name, revision_of(name, revision, weights), weights)

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        """`transformers` does not say which model it could not get."""
        try:
            yield
        except OSError as error:
            if Path(self.name).is_dir() or error.errno:
                raise
            raise OSError(
                f"The model {self.name} is not wholly in the cache, and cannot be had from the Hub. Go online "
                f"once, or bring a run from `mmft-hf export`. The cause: {str(error).strip().splitlines()[0]}"
            ) from error

    @property
    def hub_arguments(self) -> dict[str, Any]:
        return {} if Path(self.name).is_dir() else {"revision": self.revision}

    def file(self, name: str) -> Path | None:
        file = cached_file(
            self.name,
            name,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **self.hub_arguments,
        )
        return Path(file) if file else None

    def announce_download(self) -> None:
        """Say so if the weights have yet to be fetched. The Hub's client shows the progress."""
        names = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
        if self.weights or Path(self.name).is_dir() or constants.HF_HUB_OFFLINE:
            return
        if not any(isinstance(try_to_load_from_cache(self.name, it, revision=self.revision), str) for it in names):
            logger.warning("Downloading %s from the Hugging Face Hub. This happens once.", self.name)

    def settings(self) -> dict[str, Any]:
        """The entries of its `config.json`."""
        with self._fetching():
            return read_json(Path(cached_file(self.name, "config.json", **self.hub_arguments)))

    def config(self) -> Any:
        with quietly():
            return stock_config(self.settings())

    def part(self, part_class: Any, **options: Any) -> Any:
        """Its model, tokenizer or processor, by the code of `transformers` or of this package."""
        if self.file("adapter_config.json"):  # it can name a module to import
            raise ValueError(f"{self.name} holds an adapter. Merge that into the model, and save it in a new folder.")
        with self._fetching():
            return part_class.from_pretrained(self.name, trust_remote_code=False, **self.hub_arguments, **options)

    def tokenizer(self, config: Any, **options: Any) -> Any:
        """Without its files, `transformers` would make one that knows no word."""
        with self._fetching():
            if not any(map(self.file, _TOKENIZER_FILES)):
                raise OSError(f"{self.name} has no tokenizer. Save that beside the model.")
        return self.part(transformers.AutoTokenizer, config=config, **options)

    def load(self, model_class: Any, config: Any, weights: Any = None, dtype: torch.dtype = torch.float32) -> Any:
        """No weight is left random: a pooler that the checkpoint lacks is removed."""
        options = {"config": config, "dtype": dtype, "output_loading_info": True, "attn_implementation": None}
        with quietly():
            if weights:
                model, report = model_class.from_pretrained(None, state_dict=weights, **options)
            else:
                model, report = self.part(model_class, **options)
        paths = {key: key.split(".") for key in report["missing_keys"]}
        missing = {key for key, path in paths.items() if path[-1] not in ("mask_token", "num_batches_tracked")}
        if any(paths[key][0] != "pooler" for key in missing):
            raise ValueError(f"{self.name} lacks {len(missing)} of its model's weights, such as {min(missing)}.")
        if missing:
            model.pooler = None
        return model

    def load_lean(self, model_class: Any, config: Any, dtype: torch.dtype) -> Any:
        """Convert the weights one at a time. The stock loader keeps the whole file mapped beside their copies."""
        if dtype == torch.float32 or not (file := self.file("model.safetensors")):
            return self.load(model_class, config, dtype=dtype)
        weights = {}
        for name in safe_open(file, "pt").keys():  # noqa: SIM118
            weight = safe_open(file, "pt").get_tensor(name)
            weights[name] = weight.to(dtype if weight.is_floating_point() else weight.dtype, copy=True)
        return self.load(model_class, config, weights, dtype)

    def image_processor(self) -> Any:
        """The library's processor with the model's settings. Where the library has none, they must be complete."""
        settings = self._preprocessing()
        kinds = ("image_processor_type", "feature_extractor_type", "video_processor_type")
        named = next((settings[kind] for kind in kinds if settings.get(kind)), "")
        stem = re.sub(r"(ImageProcessor|FeatureExtractor|VideoProcessor)(Fast|Pil)?$", "", named)
        for name in (f"{stem}ImageProcessorPil", f"{stem}ImageProcessor"):  # the first needs no torchvision
            with suppress(AttributeError, ImportError), quietly():
                return getattr(transformers, name)(**settings)
        if settings.get("do_normalize", True) and not (settings.get("image_mean") and settings.get("image_std")):
            raise ValueError(
                f"{self.name} does not say how its frames are normalised: no image_mean and image_std were found in a "
                "preprocessor_config.json. Save its image processor in its folder; for a Hub model, go online once."
            )
        return transformers.ViTImageProcessorPil(**settings)

    def _preprocessing(self) -> dict[str, Any]:
        if pins_imagenet_statistics(self.name, self.revision):
            return _IMAGENET | {"image_processor_type": type(self.config()).__name__.removesuffix("Config")}
        for name, entry in _PREPROCESSING:
            settings = read_json(file) if (file := self.file(name)) else {}
            if settings := settings.get(entry) if entry else settings:
                return settings
        return {}


class Normalizer:
    """Rescales and normalises frames of bytes as an image processor would, but on the model's device."""

    def __init__(self, processor: Any, model: nn.Module) -> None:
        weight = next(model.parameters())
        self.device, self.dtype = weight.device, weight.dtype
        scale = processor.rescale_factor if processor.do_rescale else 1.0
        mean, std = torch.zeros(3), torch.ones(3)
        if getattr(processor, "do_normalize", False):
            mean, std = torch.tensor(processor.image_mean), torch.tensor(processor.image_std)
        if getattr(processor, "offset", False):  # ViViT rescales to -1..1
            mean = mean + 1
        self.scale, self.shift = (scale / std).to(self.device), (-mean / std).to(self.device)

    def __call__(self, frames: np.ndarray) -> torch.Tensor:
        """(..., height, width, 3) to (..., 3, height, width). On a CPU the channels stay last in memory."""
        pixels = torch.from_numpy(frames).to(self.device).float().mul_(self.scale).add_(self.shift)
        pixels = pixels.to(self.dtype).movedim(-1, -3)
        return pixels if pixels.is_cpu else pixels.contiguous()
