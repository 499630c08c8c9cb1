"""`zero-shot`: a model that is its priors alone, and asks of a video only what a question needs."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import can_return_tuple

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.families.base import ModelFamily, register_family
from mmft_hf.families.words import word_tokenizer
from mmft_hf.media.provenance import revision_of
from mmft_hf.modeling.base import VideoQAConfig, VideoQAModel, VideoQAOutput
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import TaskName
from mmft_hf.modeling.priors import PRIOR_INPUTS, PriorName
from mmft_hf.modeling.processing import Example, Inputs, VideoQAProcessor
from mmft_hf.modeling.tensors import choice_logits
from mmft_hf.names import ZERO_SHOT
from mmft_hf.priors import routing
from mmft_hf.questions import labelled
from mmft_hf.tasks import MultipleChoice, OpenEnded

# Fitted together on the training questions of the TVQA slice, by `benchmarks/zero_shot.py fit`.
_OVERLAP_WEIGHTS = (0.61, 0.68, -0.64, 0.97, 0.78, 0.83, 1.48, 0.66)
_READER_WEIGHT = 0.4
_VOCABULARY_TEMPERATURE = 1.12  # for choosing among a table's answers; from MSVD-541's validation split
_DIALOGUE, _PICTURE = PRIOR_INPUTS["reader"], PRIOR_INPUTS["vqa"]


class ZeroShotConfig(VideoQAConfig):
    """Its task is that of whatever it is asked."""

    model_type = ZERO_SHOT

    task: TaskName = "multiple_choice"
    priors: list[PriorName] = field(default_factory=lambda: ["overlap", "vqa", "reader"])

    @property
    def prior_names(self) -> dict[str, str]:
        return {name: title for name, title in super().prior_names.items() if name in self.priors}


@dataclass(eq=False, repr=False)
class ZeroShotProcessor(VideoQAProcessor):
    """An input of None is one that the video cannot give."""

    reads_on_demand = True
    video_inputs = (_DIALOGUE, _PICTURE)

    task: TaskName = "multiple_choice"
    open_vocabulary: bool = False

    def _lines(self, inputs: Inputs) -> list[str]:
        return [line.text for line in self.dialogue(inputs) if line.text.strip()] if inputs.get(_DIALOGUE) else []

    def _wants(self, inputs: Inputs) -> tuple[bool, bool]:
        """Whether the question wants the dialogue and the picture, as far as `inputs` can tell."""
        question = inputs["question"]
        if _DIALOGUE not in inputs:
            return not routing.is_plainly_visual(question), routing.is_plainly_visual(question)
        if not routing.needs_dialogue(question, inputs["choices"], self._lines(inputs)):
            return False, True
        if routing.is_about_looks(question):  # and about somebody whom only the dialogue names
            return bool(inputs["choices"]), True
        return True, False

    def next_input(self, inputs: Inputs) -> str | None:
        dialogue, picture = self._wants(inputs)
        if picture and _PICTURE not in inputs:
            return _PICTURE
        return _DIALOGUE if _DIALOGUE not in inputs and (dialogue or inputs[_PICTURE] is None) else None

    def priors_for(self, inputs: Inputs) -> Sequence[str]:
        dialogue, picture = self._wants(inputs)
        sees = picture and inputs.get(_PICTURE) is not None
        names = ["vqa"] if sees else []
        if dialogue or not sees:
            names += ["reader", "overlap"] if inputs["choices"] else ["reader"]
        return [name for name in names if name in self.priors]

    def uses_words(self, inputs: Inputs) -> bool:
        return "reader" in self.priors_for(inputs)

    def uses_picture(self, inputs: Inputs) -> bool:
        return "vqa" in self.priors_for(inputs)

    def empty_inputs(self, inputs: Inputs) -> tuple[str, ...]:
        empty = ["frames"] if self._wants(inputs)[1] and inputs.get(_PICTURE) is None else []
        wants_words = routing.is_plainly_spoken(inputs["question"]) or empty
        return (*empty, _DIALOGUE) if wants_words and not self._lines(inputs) else tuple(empty)

    def lacking_inputs(self, inputs: Inputs) -> list[str]:
        return [] if any(inputs.get(name) is not None for name in self.video_inputs) else list(self.video_inputs)

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        rows = [self.checked(row) for row in questions]
        return self.with_priors([Example([], len(row["choices"]), {}) for row in rows], rows)

    def collate_tokens(self, examples: Sequence[Example]) -> dict[str, Any]:
        return {"num_choices": [example.num_choices for example in examples]}


class ZeroShotModel(VideoQAModel):
    config_class = ZeroShotConfig

    def __init__(self, config: ZeroShotConfig):
        super().__init__(config)
        self.bias = nn.Parameter(torch.zeros(()))  # the whole of its network
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        num_choices: list[int],
        output_attentions: bool | None = False,
        processor_settings: dict[str, Any] | None = None,
        **prior_inputs: Tensor,
    ) -> VideoQAOutput:
        self.check_batch(processor_settings)
        counts = [count or self.config.num_labels for count in num_choices]
        logits, prior_logits = self.add_priors(choice_logits(self.bias.expand(sum(counts)), counts), prior_inputs)
        return VideoQAOutput(logits=logits, prior_logits=prior_logits)


@register_family
class ZeroShotFamily(ModelFamily):
    name = "Zero-shot"
    config_class, model_class, processor_class = ZeroShotConfig, ZeroShotModel, ZeroShotProcessor
    tasks = ()

    def for_table(self, model: Any, processor: Any, table: Table) -> tuple[Any, Any]:
        """Open questions are answered from among the train split's answers, if there are any."""
        train = labelled(table.questions("train")) if "train" in table.splits else []
        config = deepcopy(model.config)
        config.task = task = table.task
        if task != MultipleChoice.name:
            config.priors = [name for name in config.priors if name != "overlap"]
            config.prior_weights = {}
        if task == OpenEnded.name:
            config.temperature = _VOCABULARY_TEMPERATURE
        config.update(OpenEnded().fit(train, len(train)) if task == OpenEnded.name else MultipleChoice().fit((), 0))
        adapted = ZeroShotModel(config).to(model.device)
        if adapted.overlap:
            adapted.overlap.load_state_dict(model.overlap.state_dict())
        settings = {name: getattr(processor, name) for name in ("feature_spec", "common_words", "window_margin")}
        return adapted, ZeroShotProcessor.from_config(config, processor.tokenizer, **settings)

    def limits(self, config: Any, processor: Any) -> list[str]:
        return [
            "It tells from a question's English wording, and from the words that are said, whether to look or to read.",
            f"It sees {processor.feature_spec.vqa_frames} frames of a clip, or of the moment that it finds.",
            "The weights of its reader and of word overlap were fitted on 2,037 TVQA questions.",
        ]


def zero_shot(settings: Mapping[str, Any] = {}) -> tuple[ZeroShotModel, ZeroShotProcessor]:
    """The shipped model. `settings` may name another `vqa_model` and `reader_model`."""
    config = ZeroShotConfig(prior_weights={"reader": _READER_WEIGHT}, doubt_limits={"unsaid": 0.5})
    config.update(MultipleChoice().fit((), 0))
    model, spec = ZeroShotModel(config).eval(), FeatureSpec(**settings)
    spec.revisions.update({name: revision_of(name) for name in (spec.vqa_model, spec.reader_model, *settings.values())})
    model.overlap.weights.copy_(torch.tensor(_OVERLAP_WEIGHTS))
    common_words = [word[:5] for word in routing.FUNCTION_WORDS]
    return model, ZeroShotProcessor.from_config(
        config, word_tokenizer([]), feature_spec=spec, common_words=common_words
    )
