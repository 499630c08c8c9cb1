"""From a recipe and a table to a processor and an untrained model."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, PretrainedConfig

from mmft_hf.answer_kinds import answer_kinds
from mmft_hf.data.inputs import VideoInputs, available_inputs
from mmft_hf.datasets_scripts.table import CUSTOM, Table
from mmft_hf.families.base import ModelFamily, TrainingPlan, TrainingSample
from mmft_hf.families.words import read_word_vectors
from mmft_hf.inference import load_run
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.media.provenance import SHIPPED_REVISIONS, revision_of
from mmft_hf.modeling.base import MODEL_FORMAT_VERSION, VideoQAModel
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.priors import apply_switches
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.priors.encoding import PRIORS
from mmft_hf.questions import Question
from mmft_hf.tasks import TASKS, OpenEnded, task_of
from mmft_hf.training.priors import PriorFit, prior_settings
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.settings import Sources
from mmft_hf.training.trust import clip_seconds, fit_familiarity

logger = logging.getLogger(__name__)

_SAMPLE_VIDEOS = 256


class Builder:
    """Makes the processor at once, so that a wrong setting stops a run before any video is read. The model comes
    later, when the features' widths are known."""

    def __init__(self, recipe: Recipe, table: Table, train: Sequence[Question]):
        self.recipe, self.sources = recipe, Sources(**recipe.of(Sources))
        self.family = family = recipe.family
        if (task := recipe.settings.get("task", table.task)) != table.task:
            raise ValueError(f"The recipe is for {task} questions, and those of {table.source} are {table.task}.")
        if task not in family.tasks:
            answered = " and ".join(family.tasks).replace("_", " ")
            raise ValueError(f"{family.name} answers {answered}, and {table.source} is {task}. Use another model.")
        parent, its_processor = load_run(self.sources.init_from) if self.sources.init_from else (None, None)
        settings = self._inherited(parent, its_processor) if parent else self._fresh()
        settings["task"], named = task, self._settle_priors(settings)
        available = available_inputs(table)
        self.plan = TrainingPlan(
            settings, recipe.overridden, table.source, available, train, parent, its_processor, named
        )
        settings |= (derived := family.derive_settings(self.plan))
        settings |= prior_settings(family, self.plan)
        self.settled = {name: derived[name] for name in family.settled_settings}  # for the recipe that repeats the run

        self.config = family.config_class(**_only(settings, family.config_class))
        own = _only(settings, family.processor_class)
        self.processor: VideoQAProcessor = family.processor_class.from_config(self.config, **own)
        positions = getattr(self.config.encoder_config, "max_position_embeddings", math.inf)
        self.processor.tokenizer.model_max_length = min(self.processor.tokenizer.model_max_length, positions)
        self._refuse_unused_overrides()
        family.check(self.config, self.processor, self.plan)
        for name in self.config.priors:
            PRIORS[name].check(self.processor)

    def copy(self) -> Self:
        """One that builds a model of its own."""
        other = copy(self)
        other.config, other.processor = deepcopy(self.config), copy(self.processor)
        return other

    def _settle_priors(self, settings: dict[str, Any]) -> list[str]:
        """Turn any switches in `settings` into its `priors`. Return those that the user named for this run."""
        overrides = {name: settings[name] for name in settings.keys() & self.recipe.overridden}
        settings["priors"] = apply_switches(settings, settings.get("priors", ()))
        named = apply_switches(overrides, overrides.get("priors", ()))
        if "priors" in overrides:  # the user's list wins over a recipe's switches
            settings["priors"] = named
        return named

    def _refuse_unused_overrides(self) -> None:
        has_encoder, settings = self.config.encoder_config is not None, self.recipe.settings
        needs = {
            "a model without an `encoder`": (not has_encoder, ("word_vectors", "word_size")),
            "an `encoder`": (has_encoder, ("encoder_layer", "freeze_encoders")),
            "the prior `vqa`": ("vqa" in self.config.priors, ("vqa_model", "vqa_frames")),
            "the prior `reader`": ("reader" in self.config.priors, ("reader_model",)),
            "frame features": (self.processor.feature_shapes, ("questions_per_video",)),
            "`halve_every`": (settings.get("halve_every"), ("second_stage_halve_every",)),
            **{f"{name} questions": (name == self.config.task, task.settings) for name, task in TASKS.items()},
        }
        for need, (met, names) in needs.items():
            if not met and (unused := [name for name in names if name in self.recipe.overridden and settings[name]]):
                raise ValueError(f"{unused[0]} would do nothing here: it is for {need}.")

    def _inherited(self, model: Any, processor: Any) -> dict[str, Any]:
        """An earlier run's settings, under the overrides."""
        run = self.sources.init_from
        if model.config.model_type != self.recipe.model_type:
            raise ValueError(f"{run} is a {model.config.model_type} model. Fine-tune it with a recipe for that model.")
        spec = processor.feature_spec
        shaping = {"encoder", "encoder_layer", "word_vectors"}
        shaping |= {name for name, value in self.recipe.of(FeatureSpec).items() if value != getattr(spec, name)}
        if fixed := sorted(shaping & self.recipe.overridden):
            raise ValueError(f"{fixed[0]} cannot change when fine-tuning: the weights of {run} depend on it.")
        settings = _fields(processor) | _fields(model.config) | {"format_version": MODEL_FORMAT_VERSION}
        for name in (name for task in TASKS.values() for name in task.settings):  # these are about the data
            settings.pop(name, None)
        return settings | self.recipe.applied() | {"feature_spec": dataclasses.replace(spec, imported=[])}

    def _fresh(self) -> dict[str, Any]:
        settings = self.recipe.settings | {"feature_spec": FeatureSpec(**self.recipe.of(FeatureSpec))}
        if encoder := self.sources.encoder:
            try:
                settings["encoder_config"] = config = load_encoder_config(encoder, self.sources.encoder_layer)
            except OSError as error:
                raise ValueError(
                    f"The encoder {encoder} is neither a folder nor a model that you can reach."
                ) from error
            settings["tokenizer"] = ModelSource(encoder).tokenizer(config)
        return settings

    def build_model(self, train: Sequence[Question], inputs: VideoInputs) -> VideoQAModel:
        """The model for the answers in `train`, and for features like theirs in `inputs`."""
        config, processor, parent = self.config, self.processor, self.plan.parent
        plan = dataclasses.replace(self.plan, questions=train)
        sample = TrainingSample(_sample_features(train, inputs, processor.feature_shapes))
        same_task = parent and parent.config.task == config.task
        config.id2label, config.label2id = (parent.config.id2label, parent.config.label2id) if same_task else ({}, {})
        config.update(task_of(config).fit(train, self.sources.max_answers))
        config.update({f"{name}_size": features.shape[-1] for name, features in sample.features.items()})
        frozen = filter(None, (PRIORS[name].frozen_model(processor) for name in config.priors))
        searching = {inputs.spec.search_model} - SHIPPED_REVISIONS.keys()
        pinned = {name: revision_of(name) for name in (*frozen, *searching) if name not in inputs.spec.revisions}
        processor.feature_spec = dataclasses.replace(inputs.spec, revisions=inputs.spec.revisions | pinned)
        processor.label2id = config.label2id
        priors = PriorFit(config, processor, plan, inputs)

        familiarity = fit_familiarity(config, processor, train, inputs, parent)
        processor.clip_seconds = clip_seconds(train, inputs)
        is_own_sheet = config.task == OpenEnded.name and inputs.table.name == CUSTOM
        knows_kinds = is_own_sheet and (not same_task or processor.answer_kinds)  # of any answers that it inherits, too
        processor.answer_kinds = answer_kinds(train, processor.answer_kinds) if knows_kinds else {}
        model = self.family.model_class(config)
        with torch.no_grad():
            if parent:
                _inherit(self.family, model, parent)
            else:
                self._load_pretrained(model)
            self.family.fit(model, processor, plan, sample)
        priors.apply(model, self.family)
        model.get_submodule("familiarity").load_state_dict(familiarity)
        return model

    def _load_pretrained(self, model: VideoQAModel) -> None:
        for module in self.family.xavier_modules(model) if self.sources.xavier else ():
            module.apply(_start_by_xavier)
        if self.sources.encoder:
            source = ModelSource(self.sources.encoder).load(AutoModel, model.config.encoder_config)
            for encoder in model.text_encoders:
                encoder.copy_weights(source)
        elif self.sources.word_vectors:
            words, vocabulary = model.get_input_embeddings().weight, self.processor.tokenizer.get_vocab()
            vectors = read_word_vectors(self.sources.word_vectors, vocabulary, words.shape[1])
            known = torch.from_numpy(np.stack(list(vectors.values())))
            words *= known.std(correction=0)  # so that the other words are of their size
            words[list(vectors)] = known
            logger.info("Word vectors cover %d of %d words.", len(vectors), len(vocabulary))


def load_encoder_config(name: str, layer: int = -1) -> PretrainedConfig:
    """The config of the encoder `name`, ending at `layer`: counted from 1, or from the end if negative."""
    config = ModelSource(name).config()
    if config.is_encoder_decoder:
        raise ValueError(f"{name} is an encoder-decoder. Use a text encoder, such as BERT or ModernBERT.")
    depth = config.num_hidden_layers
    if not 1 <= abs(layer) <= depth:
        raise ValueError(f"encoder_layer is {layer}, but {name} has layers 1 to {depth}.")
    config.num_hidden_layers = layer if layer > 0 else depth + 1 + layer
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    config.dtype = torch.float32
    config.name_or_path = ""  # it may be a local path, and the config gets published
    return config


def _start_by_xavier(layer: nn.Module) -> None:
    """As HCRN does. Pretrained weights are loaded over these."""
    if isinstance(layer, nn.Embedding):
        nn.init.uniform_(layer.weight, -1, 1)
    for weight in layer.parameters(recurse=False) if isinstance(layer, nn.Linear | nn.LSTM) else ():
        (nn.init.xavier_uniform_ if weight.ndim > 1 else nn.init.zeros_)(weight)


def _sample_features(
    questions: Sequence[Question], inputs: VideoInputs, names: Iterable[str]
) -> dict[str, torch.Tensor]:
    """The features of some of the questions' videos, spread over them all."""
    videos = list({question.video_id: question for question in questions}.values())
    rows = [inputs[question] for question in videos[:: math.ceil(len(videos) / _SAMPLE_VIDEOS)]]
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in names}


def _inherit(family: ModelFamily, model: VideoQAModel, parent: VideoQAModel) -> None:
    """Copy the parent's weights. The rows of new answers and words come after its own, and start afresh."""

    def weights_of(modules: Iterable[nn.Module]) -> set[int]:
        return {id(weight) for module in modules for weight in module.state_dict(keep_vars=True).values()}

    inherited = parent.state_dict()
    priors = map(model.get_submodule, [*model.config.priors, "familiarity"])  # these are fitted anew
    fresh, core = weights_of([*family.fresh_modules(model, parent), *priors]), weights_of(family.core_modules(model))
    for name, weight in model.state_dict(keep_vars=True).items():
        if name not in inherited and id(weight) in core:
            raise ValueError(f"With the new settings, {name} would start untrained. Fine-tune without them.")
        if name in inherited and id(weight) not in fresh:
            known = weight[: len(inherited[name])] if weight.ndim else weight
            if known.shape != inherited[name].shape:
                raise ValueError(f"The new settings change the shape of {name}, so the run cannot be fine-tuned.")
            known.copy_(inherited[name])


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _only(settings: dict[str, Any], owner: type) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in dataclasses.fields(owner) if field.name in settings}
