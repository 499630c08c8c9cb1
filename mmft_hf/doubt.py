"""When an answer is a guess, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmft_hf.media.index import BLANK
from mmft_hf.modeling.processing import Inputs, VideoQAProcessor
from mmft_hf.moments.dialogue import content_words
from mmft_hf.moments.finding import Search
from mmft_hf.priors.probe import mean_features
from mmft_hf.priors.routing import without_saying

QUESTION, VIDEO, UNSAID, FLATNESS = "question", "video", "unsaid", "flatness"
REASONS = {  # for a measure above its limit in the config's `doubt_limits`
    QUESTION: "the question is unlike those that the model was trained on",
    VIDEO: "the video is unlike those that the model was trained on",
    UNSAID: "nothing in the video matches the question",
    FLATNESS: "no answer stands out",
}
USUAL_FLATNESS = 0.95
_ANY_VIDEO = content_words("video clip happen first last")
_TIE = 0.99  # the ratio of the two best probabilities


def flatness(probabilities: np.ndarray, among: int | None) -> float:
    """0 for a sure answer, and 1 for a tie or for one that is no likelier than chance `among` so many."""
    best, second = np.append(np.sort(probabilities)[::-1], [0, 0])[:2]
    if among == 1:
        return 0.0
    return 1.0 if second >= _TIE * best else float((1 - best) / (1 - 1 / (among or np.inf)))


def unsaid(processor: VideoQAProcessor, row: Inputs) -> float:
    """1 if the video's words have none of the telling words of a question and its choices, and less for each one."""
    if not (telling := content_words(" ".join([without_saying(row["question"]), *row["choices"]])) - _ANY_VIDEO):
        return 0.0
    contexts = processor.overlap_contexts(row | {"start": None, "end": None})  # subtitles may run early or late
    return 1 / (1 + len(telling & content_words(" ".join(it.text for passages in contexts for it in passages))))


def doubt_about(
    model: Any, processor: VideoQAProcessor, row: Inputs, search: Search, missing: Sequence[str], how_flat: float | None
) -> str | None:
    """The first reason not to trust an answer that was read from `row`."""
    limits: Mapping[str, float] = {FLATNESS: USUAL_FLATNESS} | model.config.doubt_limits
    if search.outline and search.outline["text"] == BLANK and processor.uses_picture(row):
        return "the video is blank"
    if QUESTION in limits and model.familiarity.question_novelty(row["question"]) > limits[QUESTION]:
        return REASONS[QUESTION]
    if missing:
        return f"the model found no {' and no '.join(missing)} to read"
    if VIDEO in limits and model.familiarity.video_novelty(mean_features([row["appearance"]])) > limits[VIDEO]:
        return REASONS[VIDEO]
    if search.is_fruitless or (
        UNSAID in limits and processor.uses_words(row) and unsaid(processor, row) > limits[UNSAID]
    ):
        return REASONS[UNSAID]
    return REASONS[FLATNESS] if how_flat is not None and how_flat > limits[FLATNESS] else None
