"""Which of a video's cues a question gets to read."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .formats import Cue, Span

TVQA_UNKNOWN_SPAN = Span(10.0, 30.0)
_TVQA_FPS, _TVQA_MAX_FRAMES = 3, 300
_EDGE = 0.1  # seconds: subtitles are timed no more finely
_LONGEST_LINE = 200  # characters
_SENTENCE = re.compile(
    rf"\S.{{0,{_LONGEST_LINE}}}?(?:[.!?](?=\s)|[\u3002\uff01\uff1f]|$)|\S.{{0,{_LONGEST_LINE}}}(?=\s)|\S{{1,{_LONGEST_LINE}}}"
)
_SPEAKER = re.compile(r"^[^:]{1,30}:")
_MARGIN_RELEVANCE = 0.5


class Passage(NamedTuple):
    """A subtitle, or a list of concepts.

    ```python
    Passage("Hello.", in_span=True, start=12.5)
    ```
    """

    text: str
    in_span: bool
    start: float | None = None


def overlapping(cues: Sequence[Cue], span: Span, margin: float = 0.0) -> list[int]:
    """The cues that share time with the span, widened by `margin` seconds each way. Touching is not enough."""
    start, end = span.bounds[0] - margin, span.bounds[1] + margin
    return [
        index
        for index, cue in enumerate(cues)
        if cue["end"] >= start
        and min(cue["end"], end) - max(cue["start"], start) >= min(_EDGE, cue["end"] - cue["start"], end - start)
    ]


def passages_near(cues: Any, span: Span | None, margin: float, choices: Sequence[str] | None = None) -> list[Passage]:
    """The cues of a span, and those within `margin` seconds that do not compete with them; or all, as of plain text."""
    if isinstance(cues, str):
        cues = cues.splitlines()
    if not len(cues) or isinstance(cues[0], str):
        return [
            Passage(it, True)
            for text in cues
            for it in (_SENTENCE.findall(text) if len(text) > _LONGEST_LINE else [text])
        ]
    if span is None:
        return [Passage(cue["text"], True, cue.get("start")) for cue in cues]
    near = [cues[index] for index in overlapping(cues, span, margin)]
    inside = set(overlapping(near, span))
    return _without_rivals([Passage(cue["text"], at in inside, cue["start"]) for at, cue in enumerate(near)], choices)


def _without_rivals(passages: list[Passage], choices: Sequence[str] | None) -> list[Passage]:
    """Where the span says a choice, drop the margin's lines that say another. Without choices, any line might."""
    if not any(it.in_span for it in passages) or all(it.in_span for it in passages):
        return passages
    if choices is None or not len(choices):
        return [it for it in passages if it.in_span]
    offered = [set(re.findall(r"\w+", str(choice).casefold())) - {"a", "an", "the"} for choice in choices]
    lines = (set(re.findall(r"\w+", _SPEAKER.sub("", it.text).casefold())) for it in passages)
    said = [{at for at, words in enumerate(offered) if words and words <= line} for line in lines]
    in_span = set().union(*(own for own, it in zip(said, passages, strict=True) if it.in_span))
    return [it for own, it in zip(said, passages, strict=True) if own <= in_span or not in_span]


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


def most_relevant(
    passages: Sequence[Sequence[Any]], query: Sequence[Any], budget: int, in_span: Sequence[bool] | bool = True
) -> list[int]:
    """The best passages that hold `budget` tokens between them, in their own order. Those `in_span` count more."""
    chosen: list[int] = []
    scores = (relevance(passages, query) + 1e-6) * np.where(in_span, 1, _MARGIN_RELEVANCE)
    for index in np.argsort(-scores, kind="stable").tolist():
        if len(passages[index]) <= budget or not chosen:
            chosen.append(index)
            budget -= len(passages[index])
    return sorted(chosen)
