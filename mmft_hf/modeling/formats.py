"""The vocabulary that tables, stores and models share."""

from typing import Literal, TypedDict

Task = Literal["multiple_choice", "open_ended", "count"]
Layout = Literal["shared", "choice_first", "choice_last", "paper"]
VideoInput = Literal["subtitles", "concepts", "appearance", "motion"]

# A word's mark is a sum of these bits. A choice's [CLS] has one of the marks after those. See `MMFTBertProcessor`.
IN_QUESTION, IN_CONTEXT, IN_SPAN, NEAR_QUESTION = 1, 2, 4, 8
FIRST_CLS_MARK, NUM_WORD_MARKS = 16, 21

OVERLAP = "w"  # the name of the word-overlap score, beside those of the streams


class Cue(TypedDict):
    """Words that hold from `start` to `end` seconds: a subtitle, or one frame's comma-separated concepts."""

    start: float
    end: float
    text: str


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
