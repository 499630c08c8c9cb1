"""On a tiny table every question is learnt from, and models of its folds weigh the priors and give the score."""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from transformers import PrinterCallback, ProgressCallback, set_seed

from mmft_hf.data.examples import encode_questions
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.evaluation.ensemble import Answers
from mmft_hf.questions import Question
from mmft_hf.training.batches import EncodedQuestions
from mmft_hf.training.build import Builder
from mmft_hf.training.priors import HeldOut, weigh
from mmft_hf.training.settings import VideoQAArguments
from mmft_hf.training.trainer import VideoQATrainer

logger = logging.getLogger(__name__)


def predict_folds(
    builder: Builder,
    args: VideoQAArguments,
    folds: Sequence[Sequence[Question]],
    inputs: VideoInputs,
    make_trainer: Callable[..., VideoQATrainer],
) -> list[list[HeldOut]]:
    """Each fold's questions, as answered by a model that learnt from the other folds."""
    predicted = []
    for number, fold in enumerate(folds, 1):
        logger.info("Cross-validating: fold %d of %d.", number, len(folds))
        rest = [question for other in folds if other is not fold for question in other]
        own = builder.copy()
        set_seed(args.seed)
        model = own.build_model(rest, inputs)
        train = EncodedQuestions(own.processor, rest, encode_questions(own.processor, rest, inputs))
        quiet = copy(args)
        quiet.report_to = []
        trainer = make_trainer(model, quiet, train_dataset=train, callbacks=())
        trainer.keeps_checkpoints = False
        for callback in (PrinterCallback, ProgressCallback):
            trainer.pop_callback(callback)
        trainer.train()
        predicted.append(HeldOut.of(trainer.predictor(), fold, inputs))
    return predicted


def answers_of_folds(config: Any, folds: Sequence[Sequence[HeldOut]]) -> Answers:
    """Each fold's, from among its model's trained answers, with weights that were fitted on the others."""
    answers = Answers()
    for fold in folds:
        weights = weigh(config, [it for other in folds if other is not fold for it in other])
        for it in fold:
            scores = it.task.scores(it.logits(config, weights))
            answers.answers.append(it.task.decode(scores))
            answers.scores.append(float(scores.max()))
            answers.empty_inputs[it.question.id] = set(it.example.empty_inputs)
            for name in config.prior_names:
                own = it.prediction.prior_logits[name]
                answers.priors.setdefault(name, []).append(it.task.decode(own) if own.any() else None)
    return answers
