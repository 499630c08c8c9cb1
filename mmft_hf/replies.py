"""From what was read for some questions to their replies. The pipeline and `evaluate` both come through here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mmft_hf.answer_kinds import answer_kind, kinds_of, question_kind
from mmft_hf.doubt import QUESTION, doubt_about, flatness
from mmft_hf.inference import Prediction, Predictor
from mmft_hf.media.index import STILL
from mmft_hf.modeling.processing import Inputs
from mmft_hf.moments.base import Moment
from mmft_hf.moments.finding import Search
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.encoding import encode_rows
from mmft_hf.rewording import known_wording
from mmft_hf.tasks import Answer, Task


class Reading(NamedTuple):
    """The processor's inputs for one part of a video, and the model's outputs for them."""

    inputs: Inputs
    prediction: Prediction


@dataclass
class Reply:
    """One question's.

    Attributes:
        prediction: that of all the `readings` together, of which the first is the likeliest moment's.
        missing: the inputs that the model reads, and that held nothing.
    """

    prediction: Prediction
    readings: list[Reading]
    moments: list[Moment]
    doubt: str | None = None
    missing: tuple[str, ...] = ()
    is_still: bool = False

    def answers(self, task: Task, top_k: int | None) -> list[Answer]:
        best, *others = self.prediction.rank(task, self.readings[0].inputs["choices"], top_k)
        return [best | {"moments": self.moments, "doubt": self.doubt}, *others]


def reply(
    predictor: Predictor, searches: Sequence[Search], rows: Sequence[Inputs], options: FrozenOptions, **predicting: Any
) -> list[Reply]:
    """`rows` has the inputs for each of each search's `spans`, end to end. `predicting` goes to `Predictor.predict`."""
    model, processor, task = predictor.model, predictor.processor, predictor.task
    if model.config.doubt_limits.get(QUESTION) == 0 and model.familiarity:  # it knows a fixed set of questions
        wordings = {text: known_wording(model.familiarity, text) for text in {row["question"] for row in rows}}
        rows = [row | {"question": wordings[row["question"]]} for row in rows]
    examples = encode_rows(processor, rows, replace(options, dtype=predictor.dtype, propose=True))
    results, replies = zip(rows, examples, predictor.predict(examples, **predicting), strict=True), []
    for search in searches:
        own = list(islice(results, len(search.spans)))
        readings = [Reading(row, _of_its_kind(predictor, row, prediction)) for row, _, prediction in own]
        row, missing = readings[0].inputs, own[0][1].empty_inputs
        prediction = _together(task, readings, search)
        how_flat = None
        if task.has_probabilities:
            scores = np.array([it["score"] for it in prediction.rank(task, row["choices"], top_k=2)])
            how_flat = flatness(scores, len(row["choices"]) or len(prediction.logits))
        doubt = doubt_about(model, processor, row, search, missing, how_flat)
        moments = search.moments(processor, row, by_dialogue=processor.uses_words(row))
        is_still = search.outline is not None and search.outline["text"] == STILL
        replies.append(Reply(prediction, readings, moments, doubt, missing, is_still))
    return replies


def _of_its_kind(predictor: Predictor, row: Inputs, prediction: Prediction) -> Prediction:
    kinds = predictor.processor.answer_kinds.get(question_kind(row["question"]))
    if not kinds or row["choices"] or not len(prediction.logits):
        return prediction
    if (fits := np.isin(kinds_of(tuple(predictor.task.answers)), kinds)).all() or not fits.any():
        return prediction
    others = {text: score for text, score in prediction.others.items() if answer_kind(text) in kinds}
    return replace(prediction, logits=np.where(fits, prediction.logits, -np.inf), others=others)


def _together(task: Task, readings: Sequence[Reading], search: Search) -> Prediction:
    """Each reading's answers, by the chance that its moment is the right one."""
    best, chances = readings[0].prediction, [it.probability for it in search.to_read]
    if not (chances and task.has_probabilities):
        return best
    weights, size = np.array(chances) / sum(chances), len(best.logits)
    known, others = np.zeros(size), Counter[str]()
    for weight, (_, prediction) in zip(weights, readings, strict=True):
        scores = weight * prediction.probabilities()
        known += scores[:size]
        others.update(dict(zip(prediction.others, scores[size:], strict=True)))
    if task.has_choices and size:
        known = known + search.chance_of_nothing * (1 / size - known)
    with np.errstate(divide="ignore"):
        return replace(best, logits=np.log(known), others={text: float(np.log(it)) for text, it in others.items()})
