"""One run or several, answering a table's questions as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmft_hf.data.examples import encode_questions
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.inference import Prediction, Predictor
from mmft_hf.questions import Question
from mmft_hf.tasks import Label

_QUESTIONS_AT_ONCE = 8192  # the logits of a whole open-ended split can take gigabytes


@dataclass
class Answers:
    """An entry for each question.

    Attributes:
        scores: each answer's probability, or the count before it was rounded.
        streams: the answers of each of the model's streams, if it has several.
        empty_inputs: by id, for the questions that have any, the inputs that a model reads and that held nothing.
    """

    answers: list[Label] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    streams: dict[str, list[Label]] = field(default_factory=dict)
    empty_inputs: dict[str, set[str]] = field(default_factory=dict)


class Ensemble:
    """Averages its members' probabilities, or their unrounded counts. One member answers as it does alone.

    Attributes:
        config: the first member's.
        task: with the open-ended answers of all.
    """

    def __init__(self, members: Sequence[tuple[Predictor, VideoInputs]], progress: bool = True) -> None:
        self.members, self.progress = members, progress
        first, *others = (predictor for predictor, _ in members)
        self.config, self.task = first.config, first.task.joined([other.task for other in others])
        streams = [predictor.config.stream_names for predictor, _ in members]
        shared = [name for name in streams[0] if all(name in names for names in streams)]
        self._streams = shared if max(map(len, streams)) > 1 else []

    @property
    def reads_video(self) -> bool:
        return any(inputs.kinds for _, inputs in self.members)

    def answer(
        self, questions: Sequence[Question], donors: Sequence[Question] | None = None, doing: str = "Answering"
    ) -> Answers:
        """Answer from each question's own video, or from that of its donor. All running processes must call."""
        result = Answers(streams={name: [] for name in self._streams})
        places = {answer: place for place, answer in enumerate(self.task.answers)}
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            part = slice(first, first + _QUESTIONS_AT_ONCE)
            label = f"{doing} from question {first + 1:,}" if first else doing
            width = len(places) or max(len(question.choices) for question in questions[part]) or 1
            total = np.zeros((1 + len(self._streams), len(questions[part]), width))  # zeros after the last choice
            for predictor, predictions in self._predict(questions[part], donors and donors[part], label, result):
                columns = np.array([places[answer] for answer in predictor.task.answers])
                for row, it in enumerate(predictions):
                    logits = np.array([it.logits, *map(it.stream_logits.get, self._streams)], dtype=float)
                    total[:, row, columns if places else slice(logits.shape[1])] += self.task.scores(logits)
            joint, *streams = total / len(self.members)
            result.answers += map(self.task.decode, joint)
            result.scores += joint.max(axis=1).tolist()
            for answers, scores in zip(result.streams.values(), streams, strict=True):
                answers += map(self.task.decode, scores)
        return result

    def _predict(
        self, questions: Sequence[Question], donors: Sequence[Question] | None, label: str, result: Answers
    ) -> Iterator[tuple[Predictor, list[Prediction]]]:
        for predictor, inputs in self.members:
            examples = encode_questions(predictor.processor, questions, inputs, donors)
            for question, example in zip(questions, examples, strict=True):
                if example.empty_inputs:
                    result.empty_inputs.setdefault(question.id, set()).update(example.empty_inputs)
            yield predictor, predictor.predict(examples, progress=label if self.progress else None, shard=True)
