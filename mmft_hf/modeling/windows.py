"""Which of a video's cues a question gets to read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .formats import Cue, Span

TVQA_UNKNOWN_SPAN = Span(10.0, 30.0)
_TVQA_FPS, _TVQA_MAX_FRAMES = 3, 300


class Passage(NamedTuple):
    """A subtitle, or a list of concepts."""

    text: str
    in_span: bool


def overlapping(cues: Sequence[Cue], span: Span, margin: float = 0.0) -> list[int]:
    """The cues that touch the span, once it is widened by `margin` seconds each way."""
    start, end = span.bounds
    return [index for index, cue in enumerate(cues) if cue["end"] >= start - margin and cue["start"] <= end + margin]


def passages_near(cues: Any, span: Span | None, margin: float) -> list[Passage]:
    """The cues within `margin` seconds of a span; or all of them, as of plain text."""
    if isinstance(cues, str):
        cues = cues.splitlines()
    if not len(cues) or isinstance(cues[0], str):
        return [Passage(text, True) for text in cues]
    if span is None:
        return [Passage(cue["text"], True) for cue in cues]
    inside = set(overlapping(cues, span))
    return [Passage(cues[index]["text"], index in inside) for index in overlapping(cues, span, margin)]


def tvqa_subtitles(cues: Sequence[Cue], span: Span) -> list[int]:
    """TVQA's rule: the cues that start inside the span, or else the three nearest its start; and the one before."""
    if not cues:
        return []
    start, end = span.bounds
    chosen = [index for index, cue in enumerate(cues) if start < cue["start"] < end]
    if not chosen:
        nearest = min(range(len(cues)), key=lambda index: abs(cues[index]["start"] - start))
        chosen = list(range(max(nearest - 1, 0), min(nearest + 2, len(cues))))
    return [chosen[0] - 1, *chosen] if chosen[0] else chosen


def is_tvqa_rate(cues: Sequence[Cue]) -> bool:
    """Whether there is one cue for each frame at TVQA's rate, as its rule assumes."""
    return round(cues[-1]["start"] * _TVQA_FPS) == len(cues) - 1


def tvqa_frames(cues: Sequence[Cue], span: Span) -> list[int]:
    """TVQA's rule, for one cue per frame. A span past the clip's end gets the last frame."""
    scale = _TVQA_FPS * _TVQA_MAX_FRAMES / max(len(cues), _TVQA_MAX_FRAMES)
    start, end = span.bounds
    first, last = (int(min(max(frame, 0), _TVQA_MAX_FRAMES)) for frame in (start * scale - 3, end * scale + 3))
    if first == last:
        first = max(first - 3, 0)
    return list(range(len(cues))[min(first, len(cues) - 1) : last + 1])


def unique_labels(texts: Sequence[str]) -> list[str]:
    """Frames' comma-separated concepts in lower case, each where it first appears."""
    labels = dict.fromkeys(",".join(texts).lower().split(","))
    return [label for label in dict.fromkeys(map(str.strip, labels)) if label]


def relevance(passages: Sequence[Sequence[Any]], query: Sequence[Any]) -> np.ndarray:
    """How well each passage, with its neighbours, matches the query. Tokens that few passages have count most."""
    wanted = set(query)
    matches = [wanted.intersection(passage) for passage in passages]
    counts = dict.fromkeys(wanted, 0)
    for match in matches:
        for token in match:
            counts[token] += 1
    return with_neighbours(np.array([sum(counts[token] ** -1.0 for token in sorted(match)) for match in matches]))


def with_neighbours(scores: np.ndarray) -> np.ndarray:
    """Nearby lines inherit from a match, since the answer is often the reply to the line that the question quotes."""
    return np.convolve(scores, [0.15, 0.3, 0.6, 1.0, 0.7, 0.4, 0.2])[3:-3]


def most_relevant(passages: Sequence[Sequence[Any]], query: Sequence[Any], budget: int) -> list[int]:
    """The best passages that hold `budget` tokens between them, in their own order."""
    chosen: list[int] = []
    for index in np.argsort(-relevance(passages, query), kind="stable").tolist():
        if len(passages[index]) <= budget or not chosen:
            chosen.append(index)
            budget -= len(passages[index])
    return sorted(chosen)
