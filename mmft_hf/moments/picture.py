"""Searching the picture: each scene's likeness to the question, by a model with a text tower and a vision tower."""

import math
import re
from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from mmft_hf.media.index import Pictures
from mmft_hf.moments.base import MOST_MOMENTS, Candidate, moment
from mmft_hf.tasks import probabilities

# A frame that resembles any text at all would win every search, so half its likeness to these is taken off.
GENERIC_TEXTS = (
    "what is a man doing?",
    "what is a woman doing?",
    "who is doing something?",
    "what is it?",
    "a video",
    "a person",
)
_SAME_SCENE, _SAME_SIGHT = 0.8, 0.95  # least cosines: of neighbouring frames, and of each to another scene's nearest
_SHARPNESS = 40.0  # from a cosine to a logit; on MSVD-541's validation clips, answers gain from a soft choice
_TAIL = 0.5  # seconds after a scene's last indexed frame that are taken to belong to it
_ASKING = re.compile(r"^(what|where|when|why|how( many)?|which)( (is|are|does|do|did|was|were))? | doing$")


def as_caption(question: str) -> str:
    """Such models learnt from captions: "What is a dog chasing?" is searched as "a dog chasing"."""
    return _ASKING.sub("", re.sub(r"^who\b", "someone", question.strip().lower().rstrip("?")))


def _scenes(pictures: Pictures, longest: float) -> Iterator[np.ndarray]:
    """The frames of each. They do not depend on the question, so what is read of one serves the next."""
    cuts = np.flatnonzero((pictures.vectors[1:] * pictures.vectors[:-1]).sum(axis=1) < _SAME_SCENE) + 1
    for first, last in pairwise([0, *cuts, len(pictures.times)]):
        elapsed = pictures.times[first:last] - pictures.times[first]
        pieces = (elapsed * math.ceil((elapsed[-1] + _TAIL) / (longest - _TAIL)) / (elapsed[-1] + _TAIL)).astype(int)
        yield from np.split(np.arange(first, last), np.flatnonzero(np.diff(pieces)) + 1)


def search_pictures(
    pictures: Pictures, caption: np.ndarray, generic: np.ndarray, start: float, end: float, longest: float
) -> list[Candidate]:
    """The best scenes between two times. `caption` and the rows of `generic` are texts' unit vectors."""
    is_inside = (start <= pictures.times) & (pictures.times < end)
    if not is_inside.any():
        return []
    times, vectors = pictures = Pictures(pictures.times[is_inside], pictures.vectors[is_inside])
    likeness, scenes = vectors @ (caption - generic.mean(axis=0) / 2), list(_scenes(pictures, longest))
    shares = probabilities(_SHARPNESS * np.array([likeness[it].mean() + likeness[it].max() for it in scenes]) / 2)
    chosen: list[int] = []
    for at in np.argsort(-shares, kind="stable").tolist():  # a neighbour is mostly more of the same
        if len(chosen) < MOST_MOMENTS and all(abs(at - other) > 1 for other in chosen):
            chosen.append(at)
    for better, worse in combinations(chosen, 2):  # the same sight again is listed, and need not be read
        if shares[better] and (vectors[scenes[worse]] @ vectors[scenes[better]].T).max(axis=1).min() > _SAME_SIGHT:
            shares[better], shares[worse] = shares[better] + shares[worse], 0
    spans = ((times[scenes[at][0]], min(times[scenes[at][-1]] + _TAIL, end)) for at in chosen)
    return [Candidate(moment(*span), float(shares[at])) for span, at in zip(spans, chosen, strict=True)]
