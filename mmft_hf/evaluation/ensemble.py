"""One run or several, answering a table's questions as one."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from mmft_hf.datasets_scripts.table import Question
from mmft_hf.evaluation.scoring import Answer, predicted_answers
from mmft_hf.examples import encode_questions
from mmft_hf.inference import Predictor, answer_names, probabilities
from mmft_hf.media.inputs import VideoInputs
from mmft_hf.modeling.base import VideoQAConfig

_QUESTIONS_AT_ONCE = 8192  # the logits of a whole open-ended split can take gigabytes


@dataclass
class Answers:
    """An entry for each question.

    Attributes:
        scores: each answer's probability, or the count before it was rounded.
        streams: the answers of each of MMFT-BERT's streams, if it has several.
    """

    answers: list[Answer] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    streams: dict[str, list[Answer]] = field(default_factory=dict)


def count_range(config: VideoQAConfig) -> list[int] | None:
    return config.count_range if config.task == "count" else None


class Ensemble:
    """Averages its members' probabilities, or their unrounded counts. One member answers as it does alone.

    Attributes:
        config: the first member's, with the open-ended answers of all.
    """

    def __init__(self, members: Sequence[tuple[Predictor, VideoInputs]], progress: bool = True) -> None:
        self.members, self.progress = members, progress
        configs = [predictor.config for predictor, _ in members]
        self.config = deepcopy(configs[0])
        self._columns: list[list[int]] = []  # where each member's open-ended answers lie among all
        if self.config.task == "open_ended":
            places: dict[str, int] = {}
            self._columns = [[places.setdefault(name, len(places)) for name in answer_names(c, [])] for c in configs]
            self.config.id2label, self.config.label2id = dict(enumerate(places)), places
        scorers: list[list[str]] = [getattr(config, "scorers", []) for config in configs]
        shared = [name for name in scorers[0] if all(name in names for names in scorers)]
        self._streams = shared if max(map(len, scorers)) > 1 else []

    @property
    def reads_video(self) -> bool:
        return any(inputs.needs for _, inputs in self.members)

    def answer(
        self, questions: Sequence[Question], watching: Sequence[Question] | None = None, doing: str = "Answering"
    ) -> Answers:
        """Answer from each question's own video, or from that of `watching`. All running processes must call."""
        result = Answers(streams={name: [] for name in self._streams})
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            part = slice(first, first + _QUESTIONS_AT_ONCE)
            label = f"{doing} from question {first + 1:,}" if first else doing
            joint, *streams = self._mean_scores(questions[part], watching and watching[part], label)
            result.answers += predicted_answers(self.config, list(joint))
            result.scores += joint.max(axis=1).tolist()
            for answers, scores in zip(result.streams.values(), streams, strict=True):
                answers += predicted_answers(self.config, list(scores))
        return result

    def _mean_scores(
        self, questions: Sequence[Question], watching: Sequence[Question] | None, label: str
    ) -> np.ndarray:
        """(1 + streams, questions, answers), with zeros after a question's last choice."""
        width = self.config.num_labels if self._columns else max(len(question.choices) for question in questions)
        total = np.zeros((1 + len(self._streams), len(questions), width or 1))
        progress = label if self.progress else None
        for member, (predictor, inputs) in enumerate(self.members):
            examples = encode_questions(predictor.processor, questions, inputs, watching)
            columns = np.array(self._columns[member]) if self._columns else None
            for row, prediction in enumerate(predictor.predict(examples, progress=progress, shard=True)):
                logits = np.array([prediction.logits, *map(prediction.stream_logits.get, self._streams)], dtype=float)
                scores = logits if self.config.task == "count" else probabilities(logits)
                total[:, row, slice(scores.shape[1]) if columns is None else columns] += scores
        return total / len(self.members)
