"""The one interface through which generic code knows a model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModel, AutoProcessor

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.families.words import word_tokenizer
from mmft_hf.modeling.base import VideoQAConfig, VideoQAModel
from mmft_hf.modeling.processing import Inputs, VideoQAProcessor
from mmft_hf.modeling.windows import Passage
from mmft_hf.questions import Question
from mmft_hf.tasks import TASKS


@dataclass
class TrainingPlan:
    """What is known of a run before any video is read.

    Attributes:
        settings: the recipe's, with the `feature_spec` and any `encoder_config` and `tokenizer`.
        overridden: those that the user named for this run.
        source, available_inputs: the table's name, and the inputs that it has or can make.
        parent, parent_processor: those of the run that is being fine-tuned.
        named_priors: the priors that the user asked for in this run.
    """

    settings: dict[str, Any]
    overridden: Collection[str]
    source: str
    available_inputs: Collection[str]
    questions: Sequence[Question]
    parent: Any = None
    parent_processor: Any = None
    named_priors: Collection[str] = ()

    @property
    def texts(self) -> Iterator[str]:
        return (text for row in self.questions for text in (row.question, *row.choices))


@dataclass
class TrainingSample:
    """Some of the training data, to fit on.

    Attributes:
        features: by input, those of up to 256 videos.
    """

    features: dict[str, torch.Tensor]


@dataclass
class Evidence:
    """What one answer rests on, for `explain` and the app. Each part is shown if it is there.

    ```python
    Evidence(passages={"subtitles": [Passage("Hello.", in_span=True)]})
    ```

    Attributes:
        passages: the words that the model read, under their titles.
        attention: for each choice, a square map among `attention_names`, which maps short labels to their meanings.
        clip_weights, frame_weights: the chosen answer's, (clips,) and (clips, frames).
    """

    passages: dict[str, list[Passage]] = field(default_factory=dict)
    attention: np.ndarray | None = None
    attention_names: dict[str, str] = field(default_factory=dict)
    clip_weights: np.ndarray | None = None
    frame_weights: np.ndarray | None = None


class ModelFamily:
    """A kind of model. Only the name and the three classes are required.

    ```python
    @mmft_hf.register_family
    class MyFamily(mmft_hf.ModelFamily):
        name = "My model"
        config_class, model_class, processor_class = MyConfig, MyModel, MyProcessor
    ```

    Each field of the config and the processor is then a setting of a recipe with this `model_type`. For each array
    input, the config gets its width as `<input>_size`.

    Attributes:
        tasks: those that it can learn.
        takes_priors: its `encode` ends with `with_priors`, and its `forward` with `add_priors`.
        derived_settings: fields that follow from the data, and that no recipe may name.
        settled_settings: those that the data decides unless a recipe names them. The run's `recipe.yaml` does.
        first_stage: the arguments of `forward` during `first_stage_epochs`, if the model has such a warm-up. A run that
            ends in it has them in its config.
        has_unused_weights: some settings leave a weight without a gradient, which distributed training must know.
        portable: its code is copied beside saved weights. It must then import only its siblings and `transformers`.
        citation: Markdown for the card.
    """

    name: ClassVar[str]
    config_class: ClassVar[type[VideoQAConfig]]
    model_class: ClassVar[type[VideoQAModel]]
    processor_class: ClassVar[type[VideoQAProcessor]]
    tasks: ClassVar[Collection[str]] = tuple(TASKS)
    takes_priors: ClassVar[bool] = False
    derived_settings: ClassVar[Collection[str]] = ()
    settled_settings: ClassVar[Collection[str]] = ()
    first_stage: ClassVar[Mapping[str, Any]] = {}
    has_unused_weights: ClassVar[bool] = False
    portable: ClassVar[bool] = False
    citation: ClassVar[str] = ""

    def derive_settings(self, plan: TrainingPlan) -> dict[str, Any]:
        """The settings that follow from the data. Without an encoder, the tokenizer is of the training words."""
        if plan.settings.get("encoder_config"):
            return {}
        known = plan.settings["tokenizer"].get_vocab() if "tokenizer" in plan.settings else None
        tokenizer = word_tokenizer(plan.texts, known)
        return {"tokenizer": tokenizer, "vocab_size": len(tokenizer)}

    def prior_inputs(self, prior: str, plan: TrainingPlan) -> Collection[str]:
        """The inputs that a prior can have."""
        return plan.available_inputs

    def check(self, config: Any, processor: Any, plan: TrainingPlan) -> None:
        """Refuse settings that cannot work, before any video is read."""

    def fit(self, model: Any, processor: Any, plan: TrainingPlan, sample: TrainingSample) -> None:
        """Fit what takes no gradient, once the pretrained or inherited weights are in place."""

    def xavier_modules(self, model: Any) -> list[nn.Module]:
        """Those whose linear and recurrent layers the setting `xavier` starts."""
        return [model]

    def output_layers(self, model: Any) -> list[nn.Linear]:
        """Those that start at zero beside a frozen answerer, so that training begins from its answers."""
        return []

    def for_table(self, model: Any, processor: Any, table: Table) -> tuple[Any, Any]:
        """The model and processor with which to answer a table's questions."""
        return model, processor

    def fresh_modules(self, model: Any, parent: Any) -> list[nn.Module]:
        """Those that do not take the parent's weights in fine-tuning."""
        return []

    def core_modules(self, model: Any) -> list[nn.Module]:
        """Those that must have the parent's weights in fine-tuning."""
        return list(model.text_encoders)

    def motion_modules(self, model: Any) -> list[nn.Module]:
        """Those to which `second_stage_motion_factor` applies."""
        return []

    def evidence(
        self, config: Any, processor: Any, inputs: Inputs, outputs: Mapping[str, np.ndarray], chosen: int
    ) -> Evidence:
        """From one question's inputs, its rows of the model's further outputs, and the index of the best logit."""
        return Evidence()

    def choices_taken(self, config: Any) -> str:
        return "two or more"

    def limits(self, config: Any, processor: Any) -> list[str]:
        """Sentences for the card."""
        return []


FAMILIES: dict[str, ModelFamily] = {}


def register_family[Family: type[ModelFamily]](family: Family) -> Family:
    """Make a model known to recipes, the commands and the Auto classes. Returns the class, as a decorator does.

    ```python
    mmft_hf.register_family(MyFamily)
    ```
    """
    config_class = family.config_class
    FAMILIES[config_class.model_type] = family()
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModel.register(config_class, family.model_class, exist_ok=True)
    AutoProcessor.register(config_class, family.processor_class, exist_ok=True)
    if family.portable:
        config_class.register_for_auto_class()
        family.model_class.register_for_auto_class("AutoModel")
        family.processor_class.register_for_auto_class()
    return family


def family_of(config: Any) -> ModelFamily:
    return FAMILIES[config.model_type]
