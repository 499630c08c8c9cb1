"""A recipe: one flat YAML mapping of settings, which the command line overrides."""

import dataclasses
import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml
from huggingface_hub.dataclasses import type_validator
from transformers import PretrainedConfig

from mmft_hf.modeling.configuration_gnnm import GNNMConfig
from mmft_hf.modeling.configuration_mmft_bert import MMFTBertConfig
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.processing_gnnm import GNNMProcessor
from mmft_hf.modeling.processing_mmft_bert import MMFTBertProcessor
from mmft_hf.training.settings import Selection, Sources, VideoQAArguments

RECIPES = Path(__file__).parent.parent / "recipes"
MODELS = {"mmft-bert": (MMFTBertConfig, MMFTBertProcessor), "gnnm-vqa": (GNNMConfig, GNNMProcessor)}

_DERIVED = {  # these follow from the data or from other settings
    *("format_version", "encoder_config", "appearance_size", "motion_size", "vocab_size", "count_mean", "count_std"),
    *("two_stage", "use_question", "use_video", "tokenizer", "feature_spec", "revisions", "imported"),
    "common_words",
    *(field.name for field in dataclasses.fields(PretrainedConfig)),
}
_UNSUPPORTED = {  # the Trainer's settings for work that is done here in another way
    *("optim", "optim_args", "label_smoothing_factor", "auto_find_batch_size", "fsdp", "fsdp_config", "deepspeed"),
    *("load_best_model_at_end", "metric_for_best_model", "greater_is_better", "resume_from_checkpoint"),
    *("output_dir", "save_strategy", "save_total_limit", "save_only_model"),
    *("per_device_eval_batch_size", "eval_accumulation_steps", "prediction_loss_only"),
    *("bf16_full_eval", "fp16_full_eval", "torch_empty_cache_steps"),
    *("dataloader_drop_last", "dataloader_persistent_workers", "dataloader_in_order", "train_sampling_strategy"),
    *("push_to_hub", *(field.name for field in dataclasses.fields(VideoQAArguments) if field.name.startswith("hub_"))),
}


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


@cache
def setting_types(model_type: str) -> dict[str, Any]:
    """Every setting of one kind of model. A name that several classes have is one setting for them all."""
    owners = (VideoQAArguments, Selection, Sources, FeatureSpec, *MODELS[model_type])
    fields = (field for owner in owners for field in dataclasses.fields(owner) if field.init)
    return {field.name: field.type for field in fields if field.name not in _DERIVED | _UNSUPPORTED}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        settings: those that the recipe or the command line names.
        overridden: those of them that the command line names.
    """

    name: str
    model_type: str
    settings: dict[str, Any]
    overridden: frozenset[str]

    @classmethod
    def load(cls, source: str, arguments: Sequence[str] = ()) -> Self:
        """Read a shipped recipe or a YAML file, and apply arguments such as `--learning_rate 1e-4`."""
        written, overrides = _read(source, Path(), []), _parse(arguments)
        model_type = written.pop("model_type", None)
        if model_type not in MODELS:
            raise ValueError(f"{source} needs a `base` recipe, or a `model_type` of {' or '.join(MODELS)}.")
        settings = {name: _typed(model_type, name, value) for name, value in (written | overrides).items()}
        if "init_from" in written:  # such a recipe is about changes to that run, like a command line
            overrides |= _entries(Path(source))
        return cls(Path(source).stem, model_type, settings, frozenset(overrides.keys() & settings))

    def of(self, owner: type) -> dict[str, Any]:
        """The settings that are fields of the dataclass `owner`."""
        names = {field.name for field in dataclasses.fields(owner)}
        return {name: value for name, value in self.settings.items() if name in names}

    def applied(self) -> dict[str, Any]:
        """The settings that take effect. In fine-tuning the earlier run decides the model, but for overrides."""
        if not self.settings.get("init_from"):
            return self.settings
        owners = FeatureSpec, *MODELS[self.model_type]
        inherited = {"encoder", "encoder_layer", "word_vectors", *(name for owner in owners for name in self.of(owner))}
        inherited -= {"task", "count_range", *self.overridden}  # those two are about the data
        return {name: value for name, value in self.settings.items() if name not in inherited}


def _read(source: str, folder: Path, seen: list[Path]) -> dict[str, Any]:
    """A recipe's entries, over those of its `base`."""
    path = RECIPES / f"{source}.yaml" if source in shipped_recipes() else (folder / source).resolve()
    if not path.is_file():
        raise ValueError(f"{source} is neither a YAML file nor one of the recipes {', '.join(shipped_recipes())}.")
    if path in seen:
        raise ValueError(f"{source} is its own base.")
    content = _entries(path)
    base = content.pop("base", None)
    return (_read(str(base), path.parent, [*seen, path]) if base else {}) | content


def _entries(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold lines of the form `setting: value`.")
    return {str(name).lower().replace("-", "_"): value for name, value in content.items()}


def _parse(arguments: Sequence[str]) -> dict[str, str]:
    """`--a 1 --b=2 --c --d x y` -> {"a": "1", "b": "2", "c": "true", "d": "x,y"}."""
    values: dict[str, list[str]] = {}
    current = None
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            current = values[name.replace("-", "_")] = [value] if equals else []
        elif current is None:
            raise ValueError(f"Expected a setting such as --learning_rate, but found {argument!r}.")
        else:
            current.append(argument)
    return {name: ",".join(words) if words else "true" for name, words in values.items()}


def _readings(value: Any) -> Iterator[Any]:
    """What a written value may mean, likeliest first."""
    if isinstance(value, str):
        with suppress(yaml.YAMLError):
            if not isinstance(parsed := yaml.safe_load(value), str):
                yield parsed
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError):
            yield float(value)  # YAML reads 1e-4 as text, and 1 is no float
    yield value
    if isinstance(value, str):
        yield value.lower()
        with suppress(yaml.YAMLError):
            yield yaml.safe_load(f"[{value.lower().replace('+', ',')}]")
        if value.lower() == "none":
            yield None


def _typed(model_type: str, name: str, value: Any) -> Any:
    types = setting_types(model_type)
    if name not in types:
        close = difflib.get_close_matches(name, types, n=1)
        hint = f"Did you mean {close[0]}?" if close and name not in _DERIVED | _UNSUPPORTED else ""
        raise ValueError(f"{name} is not a setting of {model_type}. {hint}".strip())
    for reading in _readings(value):
        with suppress(TypeError):
            type_validator(name, reading, types[name])
            if not isinstance(reading, bool) or "bool" in str(types[name]):  # to Python, True is an int
                return reading
    expected = getattr(types[name], "__name__", "") if isinstance(types[name], type) else str(types[name])
    raise ValueError(f"{name} cannot be {value!r}. It takes {expected.replace('typing.', '')}.")
