"""Answers that a model was not trained on, from its frozen answerers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmft_hf.modeling.overlap import word_stems
from mmft_hf.modeling.priors import has_answerer, text_key
from mmft_hf.modeling.processing import Inputs
from mmft_hf.priors.wording import vocabulary_of
from mmft_hf.tasks import task_of

_LEAST_KNOWN_WORDS, _LEAST_MASS = 0.5, 1e-3


@dataclass
class Proposals:
    """One question's.

    Attributes:
        log_odds: of each answer against the model's whole vocabulary. If they `stand_alone`, their log-probabilities.
        is_familiar: the question is like those of training. Otherwise the network has no say.
    """

    prior: str
    log_odds: dict[str, float]
    is_familiar: bool = False
    stand_alone: bool = False


def opening(question: str) -> str:
    return text_key(question.split()[0])


def takes_proposals(processor: Any, row: Inputs) -> bool:
    """An open question does, unless training asked it of video after video; so do choices that were never learnt."""
    task = task_of(processor)
    if not (task.has_probabilities and has_answerer(processor.priors)):
        return False
    if row["choices"]:
        return not task.has_choices and not {it.casefold() for it in row["choices"]} <= {
            it.casefold() for it in task.answers
        }
    return not task.answers or (
        processor.open_vocabulary and text_key(row["question"]) not in processor.fixed_questions
    )


def propose(processor: Any, prior: str, row: Inputs, answers: dict[str, float]) -> Proposals:
    question, known = row["question"], task_of(processor).answers
    learnt = {answer.casefold() for answer in known}
    if not known or (row["choices"] and learnt.isdisjoint(map(str.casefold, answers))):
        return Proposals(prior, answers, stand_alone=True)
    if row["choices"]:
        level = float(np.logaddexp.reduce([score for text, score in answers.items() if text.casefold() in learnt]))
        return Proposals(
            prior, {text: it - level for text, it in answers.items() if text.casefold() not in learnt}, True
        )
    words, common = word_stems(question), set(processor.common_words)
    is_familiar = opening(question) in processor.openings and len(words & common) >= _LEAST_KNOWN_WORDS * len(words)
    new = {text: score for text, score in answers.items() if not vocabulary_of(tuple(known)).covers(text)}
    new_mass, all_mass = (sum(map(math.exp, scored.values())) for scored in (new, answers))
    known_mass = (1 if is_familiar else all_mass) - new_mass
    log_odds = {text: score - math.log(max(known_mass, 0) + _LEAST_MASS) for text, score in new.items()}
    return Proposals(prior, log_odds, is_familiar)


def widen(
    config: Any, logits: np.ndarray, parts: dict[str, np.ndarray], proposals: Proposals
) -> tuple[np.ndarray, dict[str, float]]:
    """The vocabulary's logits, and the further answers' on the same scale."""
    if not proposals.is_familiar:
        logits = parts[proposals.prior]
    level = float(np.logaddexp.reduce(logits)) + (config.open_bias if proposals.is_familiar else 0)
    return logits, {text: level + odds for text, odds in proposals.log_odds.items()}


def fixed_questions(texts: Sequence[str]) -> list[str]:
    """The keys of those that make up a twentieth of a table or more."""
    keys, counts = np.unique([text_key(text) for text in texts], return_counts=True)
    return keys[(counts >= 0.05 * len(texts)) & (counts > 3)].tolist()
