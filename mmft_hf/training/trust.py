"""Fitting what lets a model say how sure it is: its temperature, its familiarity and its limits of doubt."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mmft_hf import doubt
from mmft_hf.data.examples import processor_inputs
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.inference import Prediction
from mmft_hf.media.index import STILL, Outline
from mmft_hf.modeling.familiarity import Familiarity
from mmft_hf.modeling.formats import Span
from mmft_hf.priors.probe import mean_features
from mmft_hf.priors.proposals import widen
from mmft_hf.questions import Question, in_hash_order
from mmft_hf.tasks import task_of
from mmft_hf.training.priors import HeldOut

logger = logging.getLogger(__name__)

_ORDINARY = 0.99  # each limit lets this share of held-out questions pass
# Held-out videos show the same people and places. A new person lies further out, at about a fifth of the features'
# length, and unrelated footage at their whole length.
_VIDEO_MARGIN, _LEAST_VIDEO_NOVELTY = 1.4, 0.5
_SAID = 0.975  # the same for words that are not said, a measure of few steps
_LEAST_FLATNESS = 0.7
_SAMPLE, _MOST_CALIBRATED = 1000, 4000
_TEMPERATURES = np.geomspace(1 / 4, 16, 49)


def _sample(items: Sequence[Any], size: int = _SAMPLE) -> Sequence[Any]:
    return items[:: -(-len(items) // size) or 1]


def _limit(measures: Any, passing: float = _ORDINARY) -> float:
    return round(float(np.quantile(measures, passing, method="higher")), 6)


def fit_familiarity(
    config: Any, processor: Any, questions: Sequence[Question], inputs: VideoInputs, parent: Any
) -> dict[str, torch.Tensor]:
    """The buffers of a model's `familiarity`. Limits from a held-out fifth of the videos go in `config`."""
    videos = in_hash_order(question.video_id for question in questions)
    held = set(videos[: len(videos) // 5 or len(videos) // 2])
    kept, held_out = ([it for it in questions if (it.video_id in held) == side] for side in (False, True))
    has_frames = "appearance" in processor.feature_shapes and bool(held)
    familiarity, limits = Familiarity(config.appearance_size if has_frames else 0), {}
    if parent and parent.familiarity:
        familiarity.phrases.copy_(parent.familiarity.phrases)
    familiarity.add_questions(it.question for it in kept)
    novelties = [familiarity.question_novelty(it.question) for it in _sample(held_out)]
    limits[doubt.QUESTION] = _limit(novelties or [1.0]) if not parent or parent.familiarity else 1.0
    familiarity.add_questions(it.question for it in held_out)
    if has_frames:
        known, unknown = (
            mean_features([inputs[it]["appearance"] for it in _sample(list({it.video_id: it for it in own}.values()))])
            for own in (kept, held_out)
        )
        familiarity.fit_videos(known)
        least = _LEAST_VIDEO_NOVELTY * float(known.norm(dim=1).mean())
        limits[doubt.VIDEO] = max(_VIDEO_MARGIN * _limit(familiarity.video_novelty(unknown)), least)
        familiarity.fit_videos(torch.cat([known, unknown]))
    rows = [processor_inputs(it, inputs) for it in _sample(sorted(questions, key=lambda it: it.video_id))]
    if processor.uses_words(rows[0]):
        limits[doubt.UNSAID] = max(_limit([doubt.unsaid(processor, row) for row in rows], _SAID), 0.5)
    config.doubt_limits, config.temperature = limits, 1.0
    return familiarity.state_dict()


def clip_seconds(questions: Sequence[Question], inputs: VideoInputs) -> float | None:
    """How long the parts are that nearly all these questions are about, where that is known."""
    whole = {it.video_id: it.about() for it in questions}
    outlines = (
        dict(zip(whole, inputs.values_of(Outline.name, list(whole.values())), strict=True)) if inputs.kinds else {}
    )
    if stills := sum(bool(outline) and outline[0]["text"] == STILL for outline in outlines.values()):
        logger.warning("%s of %s training videos are stills, of one frame.", f"{stills:,}", f"{len(whole):,}")
    lengths = []
    for question in questions:
        (start, end), outline = Span.of(question.start, question.end).bounds, outlines.get(question.video_id)
        lengths.append(min(end, outline[0]["end"] if outline else np.inf) - start)
    known = [length for length in lengths if 0 < length < np.inf]
    return round(float(np.quantile(known, 0.99)), 1) if 2 * len(known) > len(lengths) else None


def calibrate(config: Any, held_out: Sequence[HeldOut]) -> None:
    """Set the temperature at which the best answer's score is most nearly the chance that it is right."""
    if not (held_out := _sample(held_out, _MOST_CALIBRATED)) or not task_of(config).has_probabilities:
        return
    predictions, right = [], []
    for it in held_out:
        logits, others, proposals = it.logits(config, config.prior_weights), dict[str, float](), it.example.proposals
        if proposals and not proposals.is_familiar:  # no temperature applies
            continue
        if proposals:
            others = widen(config, logits, {}, proposals)[1]
        best = Prediction(logits, {}, {}, others=others).rank(it.task, it.question.choices, top_k=1)[0]["answer"]
        predictions.append((logits, np.array(list(others.values())) - np.logaddexp.reduce(logits), it))
        right.append(best.casefold() == str(it.question.answer).casefold())
    if not right:
        return

    def scores(temperature: float) -> list[np.ndarray]:
        odds = ((np.exp((logits - logits.max()) / temperature), np.exp(others)) for logits, others, _ in predictions)
        return [np.append(known / known.sum(), others) / (1 + others.sum()) for known, others in odds]

    # Platt's targets: a few right answers do not prove that a model is never wrong.
    hits, misses = sum(right), len(right) - sum(right)
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))

    def loss(temperature: float) -> float:
        best = np.array([own.max() for own in scores(temperature)]).clip(1e-9, 1 - 1e-9)
        return -(targets @ np.log(best) + (1 - targets) @ np.log1p(-best)) + np.log(temperature) ** 2 / 2

    config.temperature = round(float(min(_TEMPERATURES, key=loss)), 3)
    flat = [doubt.flatness(own, len(it[0])) for own, it in zip(scores(config.temperature), predictions, strict=True)]
    config.doubt_limits = config.doubt_limits | {doubt.FLATNESS: float(np.clip(_limit(flat), _LEAST_FLATNESS, 0.999))}
    logger.info(
        "Scores are calibrated on %s held-out questions, at a temperature of %.2f.", len(right), config.temperature
    )
