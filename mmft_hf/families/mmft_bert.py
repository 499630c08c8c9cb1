"""MMFT-BERT, as generic code knows it."""

import logging
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from torch import nn
from transformers import AutoModelForMultipleChoice

from mmft_hf.families.base import Evidence, ModelFamily, TrainingPlan, TrainingSample, register_family
from mmft_hf.modeling.configuration_mmft_bert import MMFTBertConfig
from mmft_hf.modeling.modeling_mmft_bert import MMFTBertForMultipleChoice
from mmft_hf.modeling.processing import Inputs
from mmft_hf.modeling.processing_mmft_bert import MMFTBertProcessor
from mmft_hf.modeling.streams import CONCEPTS, FRAMES, STREAMS
from mmft_hf.modeling.text_encoder import architecture_of

logger = logging.getLogger(__name__)


@register_family
class MMFTBertFamily(ModelFamily):
    name = "MMFT-BERT"
    config_class, model_class, processor_class = MMFTBertConfig, MMFTBertForMultipleChoice, MMFTBertProcessor
    tasks = (MMFTBertConfig.task,)
    settled_settings = ("streams",)
    has_unused_weights = takes_priors = portable = True
    citation = """\
```bibtex
@inproceedings{khan2020mmftbert,
  title = {{MMFT-BERT}: Multimodal Fusion Transformer with {BERT} Encodings for Visual Question Answering},
  author = {Aisha Urooj Khan and Amir Mazaheri and Niels da Vitoria Lobo and Mubarak Shah},
  booktitle = {Findings of EMNLP},
  year = {2020},
  eprint = {2010.14095},
  archivePrefix = {arXiv}
}
```"""

    def derive_settings(self, plan: TrainingPlan) -> dict[str, Any]:
        settings = plan.settings
        if "tokenizer" not in settings:
            raise ValueError("MMFT-BERT needs an `encoder`, such as google-bert/bert-base-uncased.")
        derived: dict[str, Any] = {"streams": self._streams(plan)}
        for_pairs = settings.get("layout") in ("choice_first", "choice_last") and "layout" not in plan.overridden
        if for_pairs and not architecture_of(settings["encoder_config"]):
            derived["layout"] = "paper"  # a shipped recipe's layout gives way to the user's encoder
        return derived

    def _streams(self, plan: TrainingPlan) -> list[str]:
        """The keys of those that the recipe names, or else of the streams of text that the table has."""
        usable = [it for it in STREAMS.values() if it.video_input in (None, *plan.available_inputs)]
        streams = [STREAMS[key] for key in plan.settings.get("streams", ())] or [it for it in usable if it != FRAMES]
        if lacking := [stream for stream in streams if stream not in usable]:
            raise ValueError(
                f"The stream {lacking[0].key!r} reads {lacking[0].video_input}, and {plan.source} has neither those "
                "nor video files to make them from. Add them, or pass "
                f"--streams {','.join(stream.key for stream in streams if stream in usable)}."
            )
        logger.info("Streams: %s.", ", ".join(f"{stream.key} ({stream.name})" for stream in streams))
        return [stream.key for stream in streams]

    def prior_inputs(self, prior: str, plan: TrainingPlan) -> Collection[str]:
        # Word overlap reads whatever words the streams do, and with none it still weighs the choices' lengths.
        return {*plan.available_inputs, "subtitles"} if prior == "overlap" else plan.available_inputs

    def check(self, config: Any, processor: Any, plan: TrainingPlan) -> None:
        if processor.max_length > (positions := getattr(config.encoder_config, "max_position_embeddings", math.inf)):
            raise ValueError(f"max_length is {processor.max_length}, and the encoder has {positions} positions.")

    def fit(self, model: Any, processor: Any, plan: TrainingPlan, sample: TrainingSample) -> None:
        # Saving records only the one Auto class.
        model.config.auto_map = {"AutoModelForMultipleChoice": "modeling_mmft_bert.MMFTBertForMultipleChoice"}

    def xavier_modules(self, model: Any) -> list[nn.Module]:
        return [model.classifier, model.stream_classifiers]  # the authors' fusion layer starts as torch's does

    def output_layers(self, model: Any) -> list[nn.Linear]:
        return [model.classifier.score]

    def evidence(
        self, config: Any, processor: Any, inputs: Inputs, outputs: Mapping[str, np.ndarray], chosen: int
    ) -> Evidence:
        passages = {stream.name: lines for stream, lines in reversed(processor.contexts_read(inputs).items())}
        names = {"FUSE": ""} | {source.key.upper(): source.name for source in config.sources}
        return Evidence(passages, outputs.get("attentions"), names)

    def choices_taken(self, config: Any) -> str:
        return "exactly five" if config.classifier == "concat" else super().choices_taken(config)

    def limits(self, config: Any, processor: Any) -> list[str]:
        if not processor.video_inputs:
            return []
        spec, sight = processor.feature_spec, "It reads the dialogue and does not see the picture."
        if FRAMES.key in config.streams:
            sight = f"It sees {spec.num_clips * spec.frames_per_clip} frames of a clip, however long that is."
        elif CONCEPTS.key in config.streams:
            sight = "It sees no pixels, only the names of detected things, so it knows little of actions."
        return [sight, f"It reads at most {processor.max_length} tokens in each stream."]


AutoModelForMultipleChoice.register(MMFTBertConfig, MMFTBertForMultipleChoice)
