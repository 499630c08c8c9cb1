"""From a recipe and a table to a processor and an untrained model."""

import dataclasses
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from mmft_hf.datasets_scripts.table import Question, Table
from mmft_hf.examples import encode_questions
from mmft_hf.inference import load_run
from mmft_hf.media.answer_vectors import embed_answers, text_tower_of
from mmft_hf.media.inputs import VideoInputs, available_inputs
from mmft_hf.media.pretrained import Checkpoint
from mmft_hf.media.provenance import FEATURES
from mmft_hf.modeling.base import MODEL_FORMAT_VERSION, VideoQAConfig, VideoQAModel
from mmft_hf.modeling.configuration_mmft_bert import MMFTBertConfig
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.gnnm_features import Standardizer
from mmft_hf.modeling.overlap import commonest_words
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.modeling.processing_mmft_bert import STREAM_INPUTS
from mmft_hf.modeling.text_encoder import TextEncoder, anatomy_of, load_encoder_config
from mmft_hf.training.recipe import MODELS, Recipe
from mmft_hf.training.settings import Sources
from mmft_hf.training.words import read_word_vectors, word_tokenizer

logger = logging.getLogger(__name__)

_SAMPLE_VIDEOS, _SAMPLE_QUESTIONS = 256, 4096


class Builder:
    """Makes the processor at once, so that a wrong setting stops a run before any video is read. The model comes
    later, when the features' widths are known."""

    def __init__(self, recipe: Recipe, table: Table, train: Sequence[Question]):
        self.recipe, self.table, self.sources = recipe, table, Sources(**recipe.of(Sources))
        self.config_class, processor_class = MODELS[recipe.model_type]
        self.parent: VideoQAModel | None = None
        if self.sources.init_from:
            self.parent, parent_processor = self._load_parent(self.sources.init_from)
            settings = {**_fields(parent_processor), **_fields(self.parent.config)}
            settings |= {"count_range": None, "format_version": MODEL_FORMAT_VERSION} | recipe.applied()
            settings["feature_spec"] = dataclasses.replace(settings["feature_spec"], imported=[])  # this table decides
        else:
            settings = self._fresh_settings()
        settings |= (
            self._mmft_settings(settings, train)
            if self.config_class is MMFTBertConfig
            else self._gnnm_settings(settings, train)
        )

        self.config: VideoQAConfig = self.config_class(**_only(settings, self.config_class))
        self.processor: VideoQAProcessor = processor_class(**_only(settings | _fields(self.config), processor_class))
        self._refuse_idle_overrides()
        self._check_positions()
        matches = getattr(self.config, "matches_answers", False)
        self.text_tower = text_tower_of(self.processor.feature_spec) if matches else None

    def _refuse_idle_overrides(self) -> None:
        has_encoder, task = self.config.encoder_config is not None, self.config.task
        needs = {
            "a model without an `encoder`": (not has_encoder, ["word_vectors", "word_size"]),
            "an `encoder`": (has_encoder, ["encoder_layer", "freeze_encoders"]),
            "open-ended questions": (task == "open_ended", ["max_answers", "answer_matching"]),
            "counts": (task == "count", ["count_range"]),
            "frame features": ("appearance" in self.processor.video_inputs, ["questions_per_video"]),
            "`halve_every`": (self.recipe.settings.get("halve_every"), ["second_stage_halve_every"]),
        }
        for need, (met, names) in needs.items():
            if not met and (idle := [it for it in names if it in self.recipe.overridden and self.recipe.settings[it]]):
                raise ValueError(f"{idle[0]} would do nothing here: it is for {need}.")

    def _check_positions(self) -> None:
        positions = getattr(self.config.encoder_config, "max_position_embeddings", math.inf)
        if getattr(self.processor, "max_length", 0) > positions:
            raise ValueError(f"max_length is {self.processor.max_length}, and the encoder has {positions} positions.")
        self.processor.tokenizer.model_max_length = min(self.processor.tokenizer.model_max_length, positions)

    def _load_parent(self, run: str) -> tuple[VideoQAModel, VideoQAProcessor]:
        model, processor = load_run(run)
        if model.config.model_type != self.recipe.model_type:
            raise ValueError(f"{run} is a {model.config.model_type} model. Fine-tune it with a recipe for that model.")
        spec = _fields(processor.feature_spec)
        shaping = {"encoder", "encoder_layer", "word_vectors"}
        shaping |= {name for name, value in self.recipe.of(FeatureSpec).items() if value != spec[name]}
        if fixed := sorted(shaping & self.recipe.overridden):
            raise ValueError(f"{fixed[0]} cannot change when fine-tuning: the weights of {run} depend on it.")
        return model, processor

    def _fresh_settings(self) -> dict[str, Any]:
        settings = self.recipe.settings | {"feature_spec": FeatureSpec(**self.recipe.of(FeatureSpec))}
        if encoder := self.sources.encoder:
            try:
                settings["encoder_config"] = load_encoder_config(encoder, self.sources.encoder_layer)
            except OSError as error:
                raise ValueError(
                    f"The encoder {encoder} is neither a folder nor a model that you can reach."
                ) from error
            settings["tokenizer"] = AutoTokenizer.from_pretrained(encoder)
        return settings

    def _mmft_settings(self, settings: dict[str, Any], train: Sequence[Question]) -> dict[str, Any]:
        table = self.table
        if table.task != "multiple_choice":
            raise ValueError(f"MMFT-BERT answers multiple choice, and {table.source} is {table.task}. Use GNNM-VQA.")
        if "tokenizer" not in settings:
            raise ValueError("MMFT-BERT needs an `encoder`, such as google-bert/bert-base-uncased.")
        available = {"q"} | {stream for stream, name in STREAM_INPUTS.items() if name in available_inputs(table)}
        streams = settings.get("streams") or [stream for stream in ("q", "v", "s") if stream in available]
        if lacking := [stream for stream in streams if stream not in available]:
            usable = ",".join(sorted(available & {*streams}))
            raise ValueError(
                f"The stream {lacking[0]!r} reads {STREAM_INPUTS[lacking[0]]}, and {table.source} has neither those "
                f"nor video files to make them from. Add them, or pass --streams {usable}."
            )
        logger.info("Streams: %s.", ", ".join(f"{name} ({STREAM_INPUTS.get(name, 'question')})" for name in streams))
        fits = self._fits_overlap(settings.get("word_overlap", False))
        derived: dict[str, Any] = {"streams": streams}
        for_pairs = settings.get("layout") in ("choice_first", "choice_last") and "layout" not in self.recipe.overridden
        if for_pairs and not anatomy_of(settings["encoder_config"]):
            derived["layout"] = "paper"  # a shipped recipe's layout gives way to the user's encoder
        return derived | ({"common_words": commonest_words(_texts(train))} if fits else {})

    def _fits_overlap(self, wanted: bool) -> bool:
        """An earlier run's network has learnt to add to its own overlap score, so fine-tuning keeps that."""
        return wanted and not (self.parent and self.parent.config.word_overlap)

    def _gnnm_settings(self, settings: dict[str, Any], train: Sequence[Question]) -> dict[str, Any]:
        task = self.recipe.settings.get("task", self.table.task)
        if task != self.table.task:
            raise ValueError(
                f"The recipe is for {task} questions, and those of {self.table.source} are {self.table.task}."
            )
        spec = settings["feature_spec"]
        derived = {"task": task, "num_clips": spec.num_clips, "frames_per_clip": spec.frames_per_clip}
        derived |= {"two_stage": self.recipe.settings.get("first_stage_epochs", 0) > 0, "use_question": True}
        derived["use_video"] = settings.get("hidden_size") != 0
        if not settings.get("encoder_config"):
            known = settings["tokenizer"].get_vocab() if "tokenizer" in settings else None
            tokenizer = word_tokenizer(_texts(train), known)
            derived |= {"tokenizer": tokenizer, "vocab_size": len(tokenizer)}
        return derived

    def build_model(self, train: Sequence[Question], inputs: VideoInputs) -> VideoQAModel:
        """The model for the answers in `train`, and for features like theirs in `inputs`."""
        config = self.config
        sample = _sample_features(train, inputs)
        for name, features in sample.items():
            setattr(config, f"{name}_size", features.shape[-1])
        counts = Counter(str(question.answer) for question in train)
        answers = sorted(counts, key=lambda answer: (-counts[answer], answer))[: self.sources.max_answers]
        config.id2label = dict(enumerate(answers)) if config.task == "open_ended" else {0: "score"}
        config.label2id = {answer: index for index, answer in config.id2label.items()}
        if config.task == "count":
            values = np.clip([float(answer) for answer in counts.elements()], *config.count_bounds)
            config.count_mean, config.count_std = float(values.mean()), float(values.std()) or 1.0
        if config.model_type == MMFTBertConfig.model_type:  # saving records only the one Auto class
            config.auto_map = {"AutoModelForMultipleChoice": "modeling_mmft_bert.MMFTBertForMultipleChoice"}

        model = AutoModel.from_config(config, trust_remote_code=False)
        with torch.no_grad():
            for name, module in model.named_modules():
                if isinstance(module, Standardizer):
                    module.fit(sample[name.rpartition(".")[2]])
            if self.parent:
                _inherit(model, self.parent)
            else:
                self._load_pretrained(model)
            if self.text_tower:
                model.matching.fit(sample["appearance"], embed_answers(self.text_tower, answers))
        if self._fits_overlap(getattr(config, "word_overlap", False)):
            rows = train[:: math.ceil(len(train) / _SAMPLE_QUESTIONS)]
            batch = self.processor.collate(encode_questions(self.processor, rows, inputs))
            model.overlap.fit(batch["overlap"], batch["num_choices"], torch.tensor([row.label for row in rows]))
        return model

    def _load_pretrained(self, model: VideoQAModel) -> None:
        if self.sources.encoder:
            source = Checkpoint(self.sources.encoder, "main").load(AutoModel, model.config.encoder_config)
            for module in model.modules():
                if isinstance(module, TextEncoder):
                    module.copy_weights(source)
        elif self.sources.word_vectors:
            words, vocabulary = model.get_input_embeddings().weight, self.processor.tokenizer.get_vocab()
            vectors = read_word_vectors(self.sources.word_vectors, vocabulary, words.shape[1])
            known = torch.from_numpy(np.stack(list(vectors.values())))
            words.mul_(known.std(correction=0))[list(vectors)] = known
            logger.info("Word vectors cover %d of %d words.", len(vectors), len(vocabulary))


def _texts(questions: Sequence[Question]) -> Iterator[str]:
    return (text for row in questions for text in (row.question, *row.choices))


def _sample_features(questions: Sequence[Question], inputs: VideoInputs) -> dict[str, torch.Tensor]:
    """The features of some of the questions' videos, spread over them all."""
    videos = list({question.video_id: question for question in questions}.values())
    rows = [inputs[question] for question in videos[:: math.ceil(len(videos) / _SAMPLE_VIDEOS)]]
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in FEATURES if name in inputs.needs}


def _inherit(model: VideoQAModel, parent: VideoQAModel) -> None:
    """Copy the weights that keep their meaning. New answers and words, and another task's decoder, start afresh."""
    old, new = parent.config, model.config
    inherited = parent.state_dict()
    for name, weight in model.state_dict().items():
        if name not in inherited and (name.startswith("encoders.") or "_level." in name):
            raise ValueError(f"With the new settings, {name} would start untrained. Fine-tune without them.")
        if name not in inherited or name.startswith("matching.") or ("decoder." in name and old.task != new.task):
            continue
        if "decoder.output." in name:
            shared = [answer for answer in new.label2id if answer in old.label2id]
            weight[[new.label2id[answer] for answer in shared]] = inherited[name][[old.label2id[a] for a in shared]]
        elif name == "text.words.weight":
            weight[: len(inherited[name])] = inherited[name]
        elif weight.shape == inherited[name].shape:
            weight.copy_(inherited[name])
        else:
            raise ValueError(f"The new settings change the shape of {name}, so the run cannot be fine-tuned with them.")


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _only(settings: dict[str, Any], owner: type) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in dataclasses.fields(owner) if field.name in settings}
