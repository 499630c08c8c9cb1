"""`probe`: a logistic regression on the mean of the frames' features, for each question that recurs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmft_hf.modeling.overlap import minimize
from mmft_hf.modeling.priors import UNSEEN_ANSWER, text_key
from mmft_hf.priors.base import Prior, PriorData
from mmft_hf.priors.weights import fit_weights
from mmft_hf.questions import Question
from mmft_hf.tasks import MultipleChoice, OpenEnded, task_of

_LEAST_VIDEOS, _MOST_QUESTIONS, _MOST_ANSWERS, _FOLDS = 4, 64, 1000, 3


class Regression(NamedTuple):
    """One question's. `answers` are their `text_key`s."""

    answers: list[str]
    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, features: Tensor, answers: Sequence[str], among: list[str] | None = None) -> Self:
        """On standardised features and with a unit L2 penalty, as is usual for a linear probe."""
        among = among or sorted(set(answers))
        labels = torch.tensor([among.index(answer) for answer in answers])
        std, mean = torch.std_mean(features, dim=0, correction=0)
        std = std.clamp(min=0.1 * float(std.mean()) or 1.0)
        scaled = F.pad((features - mean) / std, (0, 1), value=1.0)

        def loss(weights: Tensor) -> Tensor:
            return F.cross_entropy(scaled @ weights.T, labels) + weights.square().sum() / (2 * len(labels))

        weights = minimize(loss, torch.zeros(len(among), scaled.shape[1]))
        weight = weights[:, :-1] / std
        return cls(among, weight, weights[:, -1] - weight @ mean)

    def scores(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)


def recurring(questions: Sequence[Question]) -> dict[str, list[int]]:
    """By `text_key`, the places of the commonest questions that several videos answer in more than one way."""
    places = defaultdict(list)
    for place, question in enumerate(questions):
        places[text_key(question.question)].append(place)

    def recurs(own: list[int]) -> bool:
        answers = {text_key(str(questions[place].answer)) for place in own}
        return len({questions[place].video_id for place in own}) >= _LEAST_VIDEOS and 1 < len(answers) <= _MOST_ANSWERS

    commonest = sorted(filter(lambda key: recurs(places[key]), places), key=lambda key: (-len(places[key]), key))
    return {key: places[key] for key in commonest[:_MOST_QUESTIONS]}


def mean_features(appearances: Sequence[Any]) -> Tensor:
    return torch.from_numpy(np.stack([np.mean(it, axis=(0, 1), dtype=np.float32) for it in appearances]))


class Probe(Prior):
    name, tasks = "probe", (MultipleChoice.name, OpenEnded.name)

    def fit(self, config: Any, processor: Any, data: PriorData) -> dict[str, Tensor]:
        regressions, held_out, labels = _inherited(data), list[list[float]](), list[int]()
        # A regression would rule out the inherited answers that this table lacks.
        lacks_answers = data.parent and {*task_of(data.parent.config).answers} - {it.answer for it in data.questions}
        for key, places in recurring(data.questions).items():
            answers = [text_key(str(data.questions[place].answer)) for place in places]
            if key in regressions and (known := set(regressions[key].answers)) - set(answers):
                if set(answers) - known:  # neither table has all the answers, and only the network knows both
                    del regressions[key]
                continue
            if key not in regressions and lacks_answers:
                continue
            features = mean_features([data.rows[place]["appearance"] for place in places])
            regressions[key] = whole = Regression.fit(features, answers)
            videos = np.unique([data.questions[place].video_id for place in places], return_inverse=True)[1]
            for is_held in (videos % _FOLDS == fold for fold in range(_FOLDS)):
                held = torch.from_numpy(is_held)
                rest = Regression.fit(features[~held], np.array(answers)[~is_held].tolist(), whole.answers)
                held_out += rest.scores(features[held]).numpy().tolist()
                labels += map(whole.answers.index, np.array(answers)[is_held])
        if labels:
            fitted = fit_weights([{self.name: np.array(it)} for it in held_out], labels, {self.name: 0.0})
            config.prior_weights = config.prior_weights | fitted

        regressions = dict(sorted(regressions.items()))  # as a saved processor has them
        processor.probe_answers = {key: regression.answers for key, regression in regressions.items()}
        blank = torch.zeros(UNSEEN_ANSWER + 1, config.appearance_size)
        weight = torch.cat([blank, *(regression.weight for regression in regressions.values())])
        config.probe_size = len(weight)
        return {"weight": weight, "bias": torch.cat([blank[:, 0], *(it.bias for it in regressions.values())])}


def _inherited(data: PriorData) -> dict[str, Regression]:
    if not (data.parent and Probe.name in data.parent.config.priors):
        return {}
    answers, probe = data.parent_processor.probe_answers, data.parent.probe
    sizes = [UNSEEN_ANSWER + 1, *map(len, answers.values())]
    parts = zip(answers.values(), probe.weight.split(sizes)[1:], probe.bias.split(sizes)[1:], strict=True)
    return {key: Regression(*part) for key, part in zip(answers, parts, strict=True)}
