"""What a search gives."""

from typing import NamedTuple, NotRequired, TypedDict

MOST_MOMENTS, LONGEST_MOMENT = 3, 30.0


class Moment(TypedDict):
    """A part of a video in seconds, with what is said in it if that was read."""

    start: float
    end: float
    text: NotRequired[str]


class Candidate(NamedTuple):
    """A moment, and the probability that it is the one asked about."""

    moment: Moment
    probability: float


def moment(start: float, end: float, text: str = "") -> Moment:
    found = Moment(start=round(float(start), 2), end=round(float(end), 2))
    if text:
        found["text"] = text
    return found


def as_clock(seconds: float) -> str:
    """As a player shows it, and as `--start` takes it: 0:07.5, 12:03 or 1:02:03."""
    minutes, seconds = divmod(round(seconds, 1), 60)
    hours, minutes = divmod(int(minutes), 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{seconds:04.1f}".removesuffix(".0")


def span_as_clock(start: float | None, end: float | None) -> str:
    """Empty for the whole video."""
    if start is None and end is None:
        return ""
    return f"{as_clock(start or 0)} to {'the end' if end is None else as_clock(end)}"
