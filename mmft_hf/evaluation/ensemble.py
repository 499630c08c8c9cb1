"""One run or several, answering a table's questions as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mmft_hf.datasets_scripts.spellings import answer_key
from mmft_hf.datasets_scripts.table import CUSTOM
from mmft_hf.evaluation.member import Member
from mmft_hf.inference import Prediction
from mmft_hf.moments.base import Moment
from mmft_hf.questions import Question
from mmft_hf.tasks import Label, OpenEnded

_QUESTIONS_AT_ONCE = 4096  # the logits of a whole open-ended split can take gigabytes


@dataclass
class Answers:
    """An entry for each question.

    Attributes:
        scores: each answer's probability, or the count before it was rounded.
        streams, priors: the answers of each of the model's streams, if it has several, and of its network and each
            prior. None is no opinion.
        empty_inputs: by id, for the questions that have any, the inputs that a model reads and that held nothing.
        moments, doubts: the first member's moments, and any member's doubt. Cross-validation has neither.
        stills: the videos that have one frame.
    """

    answers: list[Label] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    streams: dict[str, list[Label | None]] = field(default_factory=dict)
    priors: dict[str, list[Label | None]] = field(default_factory=dict)
    empty_inputs: dict[str, set[str]] = field(default_factory=dict)
    moments: list[list[Moment]] = field(default_factory=list)
    doubts: list[str | None] = field(default_factory=list)
    stills: set[str] = field(default_factory=set)


class Ensemble:
    """Averages its members' probabilities, or their unrounded counts. One member answers as it does alone.

    Attributes:
        config: the first member's.
        task: with the open-ended answers of all.
    """

    def __init__(self, members: Sequence[Member], progress: bool = True) -> None:
        self.members, self.progress = members, progress
        first, *others = (member.predictor for member in members)
        self.config, self.task = first.config, first.task.joined([other.task for other in others])
        streams = [member.predictor.config.stream_names for member in members]
        shared = [name for name in streams[0] if all(name in names for names in streams)]
        self._streams = shared if max(map(len, streams)) > 1 else []
        self._priors = [name for name in self.config.prior_names if all(name in it.config.prior_names for it in others)]

    @property
    def reads_video(self) -> bool:
        return any(member.inputs.kinds for member in self.members)

    def answer(self, questions: Sequence[Question], doing: str = "Answering") -> Answers:
        """To questions that every member has gathered. All running processes must call."""
        result = Answers(streams={name: [] for name in self._streams}, priors={name: [] for name in self._priors})
        places = {answer: place for place, answer in enumerate(self.task.answers)}
        columns = [np.array([places[answer] for answer in it.predictor.task.answers]) for it in self.members]
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            part = questions[first : first + _QUESTIONS_AT_ONCE]
            label = f"{doing} from question {first + 1:,}" if first else doing
            by_member = [member.reply(part, progress=label if self.progress else None) for member in self.members]
            for question, *replies in zip(part, *by_member, strict=True):
                self._decide([reply.prediction for reply in replies], columns, places, result)
                result.moments.append(replies[0].moments)
                result.doubts.append(next((reply.doubt for reply in replies if reply.doubt), None))
                if missing := {name for reply in replies for name in reply.missing}:
                    result.empty_inputs[question.id] = missing
                if any(reply.is_still for reply in replies):
                    result.stills.add(question.video_id)
        if self.task.name == OpenEnded.name and self.members[0].inputs.table.name == CUSTOM:
            result.answers = _as_spelt_in(questions, result.answers)
        return result

    def _decide(
        self, predictions: Sequence[Prediction], columns: list[np.ndarray], places: dict[str, int], result: Answers
    ) -> None:
        """Add one question's answers. `columns` say where each member's open-ended answers lie among all `places`."""

        def mean(rows: Sequence[np.ndarray]) -> np.ndarray:
            total = np.zeros(len(places) or max(map(len, rows)))
            for scores, own in zip(rows, columns, strict=True):
                total[own[: len(scores)] if places else slice(len(scores))] += scores
            return total / len(rows)

        task, further = self.task, Counter[str]()
        joint = [it.probabilities() if task.has_probabilities else it.logits for it in predictions]
        known = mean([scores[: len(it.logits)] for scores, it in zip(joint, predictions, strict=True)])
        for scores, it in zip(joint, predictions, strict=True):
            for text, score in zip(it.others, scores[len(it.logits) :] / len(joint), strict=True):
                if text in places:
                    known[places[text]] += score
                else:
                    further[text] += score
        candidates = [(task.decode(known), known.max())] if len(known) else []
        answer, score = max([*candidates, *further.items()], key=lambda pair: pair[1], default=("", 0))
        result.answers.append(answer)
        result.scores.append(float(score))
        for kind, parts in {"stream_logits": result.streams, "prior_logits": result.priors}.items():
            for name, answers in parts.items():
                rows = [getattr(it, kind).get(name, np.empty(0)).astype(float) for it in predictions]
                has_opinion = all(map(len, rows)) and any(row.any() for row in rows)
                answers.append(task.decode(mean(list(map(task.scores, rows)))) if has_opinion else None)


def _as_spelt_in(questions: Sequence[Question], answers: Sequence[Label]) -> list[Label]:
    """A model's "two" is a table's "2", unless the table tells them apart."""
    own = sorted({question.answer for question in questions if question.answer})
    spelling: dict[Label, Label] = {answer: answer for answer in own}
    by_key = {answer_key(answer): answer for answer in own}
    return [spelling.get(it) or by_key.get(answer_key(str(it), "what"), it) for it in answers]
