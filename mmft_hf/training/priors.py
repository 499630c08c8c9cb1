"""Fitting a model's priors before its network trains, and weighing them against it afterwards."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from mmft_hf.data.examples import encode_questions, processor_inputs
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.families.base import ModelFamily, TrainingPlan
from mmft_hf.inference import Prediction, Predictor
from mmft_hf.modeling.overlap import commonest_words
from mmft_hf.modeling.priors import NETWORK, PRIOR_INPUTS, STATES, has_answerer
from mmft_hf.modeling.processing import Example, collate_priors
from mmft_hf.priors.base import FrozenOptions, PriorData
from mmft_hf.priors.encoding import PRIORS
from mmft_hf.priors.proposals import fixed_questions, opening
from mmft_hf.priors.weights import fit_open_bias, fit_weights
from mmft_hf.processes import process_group
from mmft_hf.questions import Question
from mmft_hf.tasks import NO_LABEL, Task, task_of

logger = logging.getLogger(__name__)

_SAMPLE_QUESTIONS, _AT_ONCE = 4096, 64
_UNITS = {name: prior.usual_weight for name, prior in PRIORS.items()}


def prior_settings(family: ModelFamily, plan: TrainingPlan) -> dict[str, Any]:
    """The priors that can serve, and what they know of the questions. One that the user named must serve."""
    settings, priors = plan.settings, []
    for name in settings.get("priors", ()):
        obstacle = None
        if not family.takes_priors:
            obstacle = f"{family.name} takes none"
        elif settings["task"] not in PRIORS[name].tasks:
            obstacle = f"it does not score {settings['task']} questions"
        elif PRIOR_INPUTS[name] not in family.prior_inputs(name, plan):
            obstacle = f"it reads {PRIOR_INPUTS[name]}, which this model cannot get from {plan.source}"
        if obstacle and name in plan.named_priors:
            raise ValueError(f"The prior `{name}` would do nothing here: {obstacle}.")
        if not obstacle:
            priors.append(name)
    derived: dict[str, Any] = {"priors": priors}
    if priors:
        logger.info("Priors: %s.", ", ".join(priors))
    if ("overlap" in priors or has_answerer(priors)) and not (plan.parent and "overlap" in plan.parent.config.priors):
        derived["common_words"] = commonest_words(plan.texts)
    if has_answerer(priors):
        questions = [row.question for row in plan.questions]
        derived["openings"] = sorted({*settings.get("openings", ()), *map(opening, questions)})
        derived["fixed_questions"] = sorted({*settings.get("fixed_questions", ()), *fixed_questions(questions)})
    return derived


class PriorFit:
    """Made before the model, whose sizes it decides. `apply` then fills that model."""

    def __init__(self, config: Any, processor: Any, plan: TrainingPlan, inputs: VideoInputs) -> None:
        config.prior_weights, config.prior_states_size, self.plan = {}, 0, plan
        self.buffers: dict[str, dict[str, torch.Tensor]] = {}
        if not config.priors:
            return
        task = task_of(config)
        questions = [row for row in plan.questions if task.label_id(row) != NO_LABEL]
        videos = list(dict.fromkeys(row.video_id for row in questions))
        kept = set(videos[:: math.ceil(len(questions) / _SAMPLE_QUESTIONS)])  # whole videos, whose work is shared
        self.questions = [row for row in questions if row.video_id in kept]
        rows = [processor_inputs(row, inputs) for row in self.questions]
        options = FrozenOptions(store=inputs.store.folder, group=process_group())
        data = PriorData(self.questions, rows, options, plan.parent, plan.parent_processor)
        self.buffers = {name: PRIORS[name].fit(config, processor, data) for name in config.priors}
        self.examples = encode_questions(processor, self.questions, inputs)
        if config.use_prior_states and STATES in self.examples[0].priors:
            config.prior_states_size = self.examples[0].priors[STATES].shape[-1]

    @torch.no_grad()
    def apply(self, model: Any, family: ModelFamily) -> None:
        config, parent = model.config, self.plan.parent
        for name, buffers in self.buffers.items():
            model.get_submodule(name).load_state_dict(buffers)
        if config.prior_states_size and not (parent and parent.config.prior_states_size):
            states = np.concatenate([example.priors[STATES] for example in self.examples])
            model.prior_states.standardizer.fit(torch.from_numpy(states))
        if has_answerer(config.priors) and not parent:
            for weight in (weight for layer in family.output_layers(model) for weight in layer.parameters()):
                weight.zero_()

        names = [name for name in config.priors if name != "probe"]  # that has its weight from its own folds
        if parent and parent.config.priors == config.priors and parent.config.task == config.task:
            config.prior_weights = parent.config.prior_weights | config.prior_weights | {NETWORK: 1.0}
        elif names:
            labels = list(map(task_of(config).label_id, self.questions))
            start = {name: _UNITS[name] * (1 if len(names) == 1 else 0.5) for name in names}
            scores = self._scores(model, names)
            config.prior_weights |= fit_weights(scores, labels, start, _UNITS, _count_mean(config))

    def _scores(self, model: Any, names: Sequence[str]) -> list[dict[str, np.ndarray]]:
        scores: list[dict[str, np.ndarray]] = []
        for first in range(0, len(self.examples), _AT_ONCE):
            examples = self.examples[first : first + _AT_ONCE]
            given, appearance = collate_priors(examples), None
            if "matching" in names:
                appearance = torch.from_numpy(np.stack([example.features["appearance"] for example in examples]))
            parts = {name: model.get_submodule(name)(given.get(name), appearance).numpy() for name in names}
            scores += [
                {it: parts[it][row, : own.num_choices or None] for it in names} for row, own in enumerate(examples)
            ]
        return scores


@dataclass
class HeldOut:
    """A model's outputs for a question that it did not learn from. `task` has that model's answers."""

    question: Question
    task: Task
    prediction: Prediction
    example: Example

    @classmethod
    def of(cls, predictor: Predictor, questions: Sequence[Question], inputs: VideoInputs) -> list[Self]:
        examples = encode_questions(predictor.processor, questions, inputs, propose=True)
        predictions = predictor.predict([replace(it, proposals=None) for it in examples], shard=True)
        answered = zip(questions, predictions, examples, strict=True)
        return [cls(row, predictor.task, prediction, example) for row, prediction, example in answered]

    @property
    def has_opinion(self) -> bool:
        return any(scores.any() for name, scores in self.prediction.prior_logits.items() if name != NETWORK)

    def logits(self, config: Any, weights: Mapping[str, float]) -> np.ndarray:
        """As they would be with these weights."""
        parts, origin = self.prediction.prior_logits, _count_mean(config) or 0.0
        if not self.has_opinion:
            return parts.get(NETWORK, self.prediction.logits)
        return origin + np.sum([weights.get(name, 1.0) * (scores - origin) for name, scores in parts.items()], axis=0)


def weigh(config: Any, held_out: Sequence[HeldOut]) -> dict[str, float]:
    """The network's share and the priors' weights. The share starts at zero, and earns the rest on these questions."""
    known = [it for it in held_out if it.has_opinion and it.task.label_id(it.question) != NO_LABEL]
    if not known:
        return config.prior_weights
    start = {NETWORK: 0.0} | {name: config.prior_weights.get(name, 1.0) for name in config.priors}
    scores, labels = [it.prediction.prior_logits for it in known], [it.task.label_id(it.question) for it in known]
    return fit_weights(scores, labels, start, _UNITS, _count_mean(config))


def weigh_proposals(held_out: Sequence[HeldOut]) -> float:
    """The config's `open_bias`."""
    log_odds, right = [], []
    for it in held_out:
        if (proposals := it.example.proposals) and proposals.is_familiar:
            truth, answers = str(it.question.answer).casefold(), [text.casefold() for text in proposals.log_odds]
            if truth in answers or it.task.label_id(it.question) != NO_LABEL:
                log_odds.append(np.array(list(proposals.log_odds.values())))
                right.append(answers.index(truth) if truth in answers else None)
    return fit_open_bias(log_odds, right) if log_odds else 0.0


def _count_mean(config: Any) -> float | None:
    return None if task_of(config).has_probabilities else config.count_mean
