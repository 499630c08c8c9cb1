"""Multiple choice, open-ended questions and counts: each one's labels, decoding and metric."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NotRequired, Self, TypedDict

import numpy as np

from mmft_hf.moments.base import Moment
from mmft_hf.questions import Question

logger = logging.getLogger(__name__)

Label = int | str  # a choice's index, an open answer's text, or a count
NO_LABEL = -100


class Answer(TypedDict):
    """`score` is the answer's probability. A count has none, and gives its unrounded value there.

    The best answer also has its `moments` and its `doubt`.
    """

    answer: str
    score: float
    moments: NotRequired[list[Moment]]
    doubt: NotRequired[str | None]


def probabilities(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


class Task:
    """What the tasks share, written for those that pick the likeliest of some answers."""

    name: ClassVar[str]
    metric: ClassVar[str] = "accuracy"
    greater_is_better: ClassVar[bool] = True
    has_choices: ClassVar[bool] = False
    has_probabilities: ClassVar[bool] = True
    settings: ClassVar[tuple[str, ...]] = ()  # those of a recipe that only this task uses
    example: ClassVar[str] = "What colour is the ball?"
    answers: Sequence[str] = ()  # the vocabulary, where there is one
    convention: str | None = None  # how a score is taken, where there is more than one way

    @classmethod
    def from_config(cls, config: Any) -> Self:
        """From a model's config, or from its processor."""
        return cls()

    def fit(self, questions: Sequence[Question], max_answers: int) -> dict[str, Any]:
        """The config's entries for a model that is to learn from these questions."""
        return {"id2label": {0: "score"}, "label2id": {"score": 0}}

    def joined(self, others: Sequence[Self]) -> Self:
        """The task of an ensemble."""
        return self

    def true_label(self, question: Question) -> Label:
        raise NotImplementedError

    def label_id(self, question: Question) -> int:
        """What the model's loss takes."""
        return int(self.true_label(question))

    def names(self, choices: Sequence[str]) -> Sequence[str]:
        """What each logit stands for."""
        return self.answers or choices

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """What an ensemble averages."""
        return probabilities(logits)

    def decode(self, scores: np.ndarray) -> Label:
        """The best answer, from one question's scores or logits. Of tied ones, the first."""
        return int(scores.argmax())

    def rank(self, logits: np.ndarray, choices: Sequence[str], top_k: int | None) -> list[Answer]:
        """The likeliest answers. Of tied ones the first leads."""
        return _ranked(self.names(choices), logits, top_k)

    def question_scores(self, predicted: Sequence[Label], true: Sequence[Label]) -> np.ndarray:
        """1 for each right answer and 0 for any other. The metric is their mean."""
        return np.array([_same(ours, theirs) for ours, theirs in zip(predicted, true, strict=True)], dtype=float)

    def worst_case(self, scores: np.ndarray, true: Sequence[Label]) -> float:
        """How high a question's score might be, on a video unlike those that were scored."""
        return 1.0

    def prediction_row(self, question: Question, label: Label, score: float) -> dict[str, Any]:
        """An answer as a file of predictions holds it."""
        correct = None if question.answer is None else _same(label, self.true_label(question))
        chosen = {"prediction": question.choices[int(label)], "label": label} if self.has_choices else {}
        return {"prediction": label} | chosen | {"score": score, "answer": question.answer, "correct": correct}


@dataclass
class MultipleChoice(Task):
    name = "multiple_choice"
    has_choices = True

    def true_label(self, question: Question) -> Label:
        return question.label or 0


@dataclass
class OpenEnded(Task):
    name = "open_ended"
    settings = ("max_answers",)

    answers: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.ids = {answer: index for index, answer in enumerate(self.answers)}

    @classmethod
    def from_config(cls, config: Any) -> Self:
        if names := getattr(config, "id2label", None):
            return cls([names[index] for index in sorted(names)])
        return cls(sorted(config.label2id or (), key=lambda answer: config.label2id[answer]))

    def fit(self, questions: Sequence[Question], max_answers: int) -> dict[str, Any]:
        """The answers that it has keep their places, and the commonest new ones follow."""
        counts = Counter(str(question.answer) for question in questions)
        commonest = sorted(counts, key=lambda answer: (-counts[answer], answer))[:max_answers]
        ids = self.joined([type(self)(commonest)]).ids
        return {"id2label": dict(enumerate(ids)), "label2id": ids}

    def joined(self, others: Sequence[Self]) -> Self:
        return type(self)(list(dict.fromkeys(answer for task in (self, *others) for answer in task.answers)))

    def true_label(self, question: Question) -> Label:
        return str(question.answer)

    def label_id(self, question: Question) -> int:
        return self.ids.get(str(question.answer), NO_LABEL)

    def decode(self, scores: np.ndarray) -> Label:
        return self.answers[int(scores.argmax())]

    def rank(self, logits: np.ndarray, choices: Sequence[str], top_k: int | None) -> list[Answer]:
        """Any `choices` narrow the answers, whatever their letter case. One that the model never learnt scores 0."""
        if not choices:
            return super().rank(logits, choices, min(top_k or len(logits), int(np.isfinite(logits).sum())))
        ids = {answer.casefold(): index for answer, index in reversed(self.ids.items())} | self.ids
        found = [ids.get(choice.strip(), ids.get(choice.strip().casefold())) for choice in choices]
        if unknown := [choice for choice, index in zip(choices, found, strict=True) if index is None]:
            problem = f"This model only gives answers that it was trained on, such as {self.answers[0]!r}, and never "
            problem += f"{', '.join(map(repr, unknown))}."
            if len(unknown) == len(choices):
                raise ValueError(problem)
            logger.warning(problem)
        return _ranked(choices, np.array([-np.inf if index is None else logits[index] for index in found]), top_k)


@dataclass
class Count(Task):
    name = "count"
    metric, greater_is_better, has_probabilities = "mse", False, False
    settings = ("count_range",)
    example = "How many times does it jump?"

    count_range: Sequence[int] | None = None

    def __post_init__(self) -> None:
        self.bounds = self.count_range or (0, math.inf)
        self.convention = "raw labels, rounded predictions"
        if self.count_range:
            self.convention = "labels and rounded predictions clamped to {}-{}".format(*self.bounds)

    @classmethod
    def from_config(cls, config: Any) -> Self:
        return cls(getattr(config, "count_range", None))

    def fit(self, questions: Sequence[Question], max_answers: int) -> dict[str, Any]:
        counts = np.array([self.true_label(question) for question in questions])
        spread = {"count_mean": float(counts.mean()), "count_std": float(counts.std()) or 1.0}
        return super().fit(questions, max_answers) | spread

    def rounded(self, count: float) -> int:
        """A count as it is scored: whole, and within the range, or else not negative."""
        return int(min(max(np.floor(count + 0.5), self.bounds[0]), self.bounds[1]))

    def true_label(self, question: Question) -> Label:
        return self.rounded(float(str(question.answer)))

    def scores(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def decode(self, scores: np.ndarray) -> Label:
        return self.rounded(scores[0])

    def rank(self, logits: np.ndarray, choices: Sequence[str], top_k: int | None) -> list[Answer]:
        return [Answer(answer=str(self.decode(logits)), score=float(logits[0]))]

    def question_scores(self, predicted: Sequence[Label], true: Sequence[Label]) -> np.ndarray:
        return (np.array(predicted, dtype=float) - np.array(true, dtype=float)) ** 2

    def worst_case(self, scores: np.ndarray, true: Sequence[Label]) -> float:
        """Errors have no limit. This is the largest seen, or that of the least true count given for the greatest."""
        return float(max(scores.max(), np.ptp(np.array(true, dtype=float)) ** 2, 1))

    def prediction_row(self, question: Question, label: Label, score: float) -> dict[str, Any]:
        truth = None if question.answer is None else self.true_label(question)
        error = None if truth is None else self.question_scores([label], [truth]).item()
        return {"prediction": label, "unrounded": score, "answer": truth, "squared_error": error}


TASKS: dict[str, type[Task]] = {task.name: task for task in (MultipleChoice, OpenEnded, Count)}


def task_of(config: Any) -> Task:
    """The task of a model's config, or of its processor."""
    return TASKS[config.task].from_config(config)


def _same(ours: Label, theirs: Label) -> bool:
    return ours.casefold() == theirs.casefold() if isinstance(ours, str) and isinstance(theirs, str) else ours == theirs


def _ranked(names: Sequence[str], logits: np.ndarray, top_k: int | None) -> list[Answer]:
    scores = probabilities(logits.astype(float))
    return [Answer(answer=names[at], score=float(scores[at])) for at in np.argsort(-logits, kind="stable")[:top_k]]
