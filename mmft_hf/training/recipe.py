"""A recipe: one flat YAML mapping of settings, which the command line overrides."""

import dataclasses
import difflib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import yaml
from huggingface_hub.dataclasses import type_validator
from transformers import PretrainedConfig, TrainingArguments

from mmft_hf.families import FAMILIES, ModelFamily
from mmft_hf.media.kinds import INPUT_KINDS
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.priors import SWITCHES
from mmft_hf.names import RECIPES, shipped_recipes
from mmft_hf.tasks import TASKS
from mmft_hf.training.settings import TRAINER_SETTINGS, Selection, Sources, VideoQAArguments

_DERIVED = {  # these follow from the data or from other settings
    *("format_version", "encoder_config", "vocab_size", "count_mean", "count_std"),
    *("prior_weights", "open_bias", "probe_size", "prior_states_size"),
    *("temperature", "doubt_limits", "clip_seconds", "answer_kinds"),
    *("common_words", "openings", "fixed_questions", "probe_answers"),
    *("tokenizer", "feature_spec", "revisions", "imported", "exported"),
    *(field.name for field in dataclasses.fields(PretrainedConfig)),
}
_UNSUPPORTED = {field.name for field in dataclasses.fields(TrainingArguments)} - TRAINER_SETTINGS


def setting_types(family: ModelFamily) -> dict[str, Any]:
    """Every setting of one kind of model. A name that several classes have is one setting for them all."""
    owners = (VideoQAArguments, Selection, Sources, FeatureSpec, family.config_class, family.processor_class)
    others = {*_DERIVED, *_UNSUPPORTED, *family.derived_settings, *(f"{name}_size" for name in INPUT_KINDS)}
    fields = (field for owner in owners for field in dataclasses.fields(owner) if field.init)
    switches = dict.fromkeys(SWITCHES, bool | float)
    return {field.name: field.type for field in fields if field.name not in others} | switches


@dataclasses.dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        settings: those that the recipe or the user names.
        overridden: those of them that the user names for this run.
    """

    name: str
    model_type: str
    settings: dict[str, Any]
    overridden: frozenset[str]

    @classmethod
    def load(cls, source: str, overrides: Mapping[str, Any] = {}) -> Self:
        """Read a shipped recipe or a YAML file, and apply overrides, which may be text as on a command line."""
        written, overrides = _read(source, Path(), []), dict(overrides)
        model_type = written.pop("model_type", None)
        trainable = [name for name, family in FAMILIES.items() if family.tasks]
        if model_type not in trainable:
            raise ValueError(f"{source} needs a `base` recipe, or a `model_type` of {' or '.join(trainable)}.")
        settings = {name: _typed(model_type, name, value) for name, value in _over(written, overrides).items()}
        if "init_from" in written:  # such a recipe is about changes to that run, like a command line
            overrides |= _entries(Path(source))
        return cls(Path(source).stem, model_type, settings, frozenset(overrides.keys() & settings))

    @property
    def family(self) -> ModelFamily:
        return FAMILIES[self.model_type]

    def of(self, owner: type) -> dict[str, Any]:
        """The settings that are fields of the dataclass `owner`."""
        names = {field.name for field in dataclasses.fields(owner)}
        return {name: value for name, value in self.settings.items() if name in names}

    def applied(self) -> dict[str, Any]:
        """The settings that take effect. In fine-tuning the earlier run decides the model, but for overrides."""
        if not self.settings.get("init_from"):
            return self.settings
        owners = FeatureSpec, self.family.config_class, self.family.processor_class
        inherited = {"encoder", "encoder_layer", "word_vectors", *(name for owner in owners for name in self.of(owner))}
        inherited -= {"task", *(name for task in TASKS.values() for name in task.settings), *self.overridden}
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
    return _over(_read(str(base), path.parent, [*seen, path]) if base else {}, content)


def _over(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    replaced = {"total_batch_size"} if "per_device_train_batch_size" in changes else set()
    return {name: value for name, value in base.items() if name not in replaced} | changes


def _entries(path: Path) -> dict[str, Any]:
    try:
        content, root = yaml.safe_load(text := path.read_bytes()), yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from error
    if root is None or not isinstance(content, dict):
        raise ValueError(f"{path} must hold lines of the form `setting: value`.")
    lines: dict[str, int] = {}
    for key, _ in root.value:  # left to itself, PyYAML keeps the last of a repeated key
        name, line = _setting_name(key.value), key.start_mark.line + 1
        if name in lines:
            raise ValueError(f"{path}, line {line}: {name} is already set on line {lines[name]}. Keep one of them.")
        lines[name] = line
    return {_setting_name(key): value for key, value in content.items()}


def _setting_name(key: Any) -> str:
    return str(key).lower().replace("-", "_")


def _readings(value: Any) -> Iterator[Any]:
    """What a written value may mean, likeliest first."""
    if isinstance(value, os.PathLike | tuple):
        yield list(value) if isinstance(value, tuple) else os.fspath(value)
    if isinstance(value, str):
        with suppress(yaml.YAMLError):
            if not isinstance(parsed := yaml.safe_load(value), str):
                yield parsed
    else:
        yield value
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
    types = setting_types(FAMILIES[model_type])
    if name in _UNSUPPORTED:
        raise ValueError(f"{name} is a setting of the Trainer that would do nothing here, or not what it says.")
    if name not in types:
        close = difflib.get_close_matches(name, types, n=1)
        hint = f"Did you mean {close[0]}?" if close and name not in _DERIVED else ""
        raise ValueError(f"{name} is not a setting of {model_type}. {hint}".strip())
    for reading in _readings(value):
        with suppress(TypeError):
            type_validator(name, reading, types[name])
            if not isinstance(reading, bool) or "bool" in str(types[name]):  # to Python, True is an int
                return reading
    expected = getattr(types[name], "__name__", "") if isinstance(types[name], type) else str(types[name])
    raise ValueError(f"{name} cannot be {value!r}. It takes {expected.replace('typing.', '')}.")
