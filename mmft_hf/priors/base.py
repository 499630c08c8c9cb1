"""The one interface through which training and inference know a prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from mmft_hf.modeling.processing import Inputs
from mmft_hf.questions import Question
from mmft_hf.tasks import TASKS


@dataclass(frozen=True)
class FrozenOptions:
    """How frozen models are run.

    Attributes:
        dtype: by default the hardware's.
        store: the folder in which their responses are kept.
        group: Accelerate's state, if all its processes ask the same, and so can share the work.
        propose: also ask for answers outside the model's vocabulary.
    """

    dtype: torch.dtype | None = None
    store: Path | None = None
    group: Any = None
    propose: bool = False


@dataclass
class PriorData:
    """What a prior is fitted on: training questions, their processor inputs, and any model that is being fine-tuned."""

    questions: Sequence[Question]
    rows: Sequence[Inputs]
    options: FrozenOptions
    parent: Any = None
    parent_processor: Any = None


class Prior:
    """Its scoring module and its name are in `modeling/priors.py`. This is the rest, which need not travel.

    Attributes:
        tasks: those that it can score.
        usual_weight: the size of weight that its scores call for.
        licence_and_limits: of the default frozen model, by its Hub id, for the card.
    """

    name: ClassVar[str]
    tasks: ClassVar[Sequence[str]] = tuple(TASKS)
    usual_weight: ClassVar[float] = 1.0
    licence_and_limits: ClassVar[dict[str, str]] = {}

    def frozen_model(self, processor: Any) -> str | None:
        """The name of any that it runs."""
        return None

    def runs_to_answer(self, processor: Any) -> bool:
        """Whether that model is needed after training too."""
        return True

    def check(self, processor: Any) -> None:
        """Refuse settings that cannot work, before any video is read."""

    def values(self, processor: Any, rows: Sequence[Inputs], options: FrozenOptions) -> list[dict[str, np.ndarray]]:
        """For each question, those of its module's inputs that only a frozen model can give."""
        return [{} for _ in rows]

    def fit(self, config: Any, processor: Any, data: PriorData) -> dict[str, torch.Tensor]:
        """Its module's buffers. It may also set its sizes in `config`, and what `processor` must know."""
        return {}
