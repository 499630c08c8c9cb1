"""The vocabulary that tables, stores and models share."""

import math
from typing import Any, Literal, NamedTuple, Self, TypedDict, get_args, get_origin

MAX_CHOICES = 1000
TaskName = Literal["multiple_choice", "open_ended", "count"]
Layout = Literal["shared", "choice_first", "choice_last", "paper"]


class Cue(TypedDict):
    """Words that hold from `start` to `end` seconds: a subtitle, or one frame's comma-separated concepts."""

    start: float
    end: float
    text: str


class Span(NamedTuple):
    """A part of a video, in seconds. None is the video's own start or end, so `Span()` is all of it."""

    start: float | None = None
    end: float | None = None

    @classmethod
    def of(cls, start: float | None, end: float | None) -> Self:
        """From a user's times, of which NaN counts as none."""
        span = cls(*(None if time is None or math.isnan(time) else float(time) for time in (start, end)))
        first, last = span.bounds
        if last < first:
            raise ValueError(f"A time span cannot end ({last:g} s) before it starts ({first:g} s).")
        return span

    @property
    def bounds(self) -> tuple[float, float]:
        return self.start or 0.0, math.inf if self.end is None else self.end


def check_format_version(what: str, found: int, supported: int) -> None:
    """Refuse something that a later release stored."""
    if found > supported:
        raise ValueError(
            f"{what} has format version {found}, and this release of mmft_hf reads up to {supported}. Upgrade mmft_hf."
        )


def check_at_least(least: int, settings: object, *names: str) -> None:
    for name in names:
        if (value := getattr(settings, name)) < least:
            raise ValueError(f"{name} must be at least {least}, not {value}.")


def check_literal(name: str, value: Any, annotation: Any) -> None:
    """Refuse a value that is not among those which a `Literal`, an optional one or a list of them spells out."""
    if get_origin(annotation) is Literal:
        if value not in get_args(annotation):
            raise ValueError(f"{name} must be one of {', '.join(map(repr, get_args(annotation)))}, not {value!r}.")
    elif value is not None and (inner := get_args(annotation)) and get_origin(inner[0]) is Literal:
        for item in value if get_origin(annotation) is list else [value]:
            check_literal(name, item, inner[0])
