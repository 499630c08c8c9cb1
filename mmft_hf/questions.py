"""A question about a video, as every table holds it."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Question:
    """One row of a split. `answer` is None if it is unlabelled, and `label` also if it has no choices."""

    id: str
    video_id: str
    group: str | None
    question: str
    question_type: str
    choices: list[str]
    answer: str | None
    label: int | None
    start: float | None
    end: float | None

    @property
    def key(self) -> tuple[Any, ...]:
        """Tells it from itself when it is asked about another video or part."""
        return self.id, self.question, self.video_id, self.start, self.end

    def about(self, start: float | None = None, end: float | None = None, video_id: str | None = None) -> Self:
        """The same question on another part, by default the whole, or on another video."""
        return replace(self, start=start, end=end, video_id=video_id or self.video_id)


def labelled(questions: Sequence[Question]) -> list[Question]:
    return [question for question in questions if question.answer is not None]


def in_hash_order(names: Iterable[str], key: Callable[[str], str] = str) -> list[str]:
    """Distinct names in a fixed order that parts neighbours, and that a few more names hardly change."""
    return sorted(set(names), key=lambda name: (hashlib.sha256(key(name).encode()).digest(), name))


def together(unit_of: Mapping[str, str], contents: Mapping[str, str | None]) -> dict[str, str]:
    """Each video's unit, once units that hold copies of one video have become one, under the first of their names."""
    merged = {unit: unit for unit in unit_of.values()}

    def root(unit: str) -> str:
        while merged[unit] != unit:
            unit = merged[unit]
        return unit

    first_with: dict[str, str] = {}
    for video_id, unit in unit_of.items():
        if content := contents.get(video_id):
            kept, joined = sorted((root(first_with.setdefault(content, unit)), root(unit)))
            merged[joined] = kept
    return {video_id: root(unit) for video_id, unit in unit_of.items()}


def asked(question: Question, has_spans: bool) -> dict[str, Any]:
    """A processor's keyword arguments but for the video's inputs."""
    # In a table with spans, a missing one is unknown. In one without, questions are about whole videos.
    start = math.nan if question.start is None and has_spans else question.start
    return {"question": question.question, "choices": question.choices, "start": start, "end": question.end}
