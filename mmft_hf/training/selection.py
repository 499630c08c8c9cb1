"""Which of a table's questions a run trains on, and which choose its checkpoint."""

import re
from collections.abc import Sequence

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.questions import Question, in_hash_order, labelled, together
from mmft_hf.training.settings import Selection


def split_for_training(table: Table, selection: Selection) -> tuple[list[Question], list[Question], str | None]:
    """The training questions, the selection questions, and a name for the latter. The test split is in neither."""

    def rows(split: str) -> list[Question]:
        return labelled(table.questions(split)) if split in table.splits else []

    train, validation = rows("train"), rows("validation")
    if not train:
        raise ValueError(f"{table.source} has no labelled train split. It has: {', '.join(table.splits)}.")
    name: str | None
    if validation and (selection.select_on == "validation" or (selection.select_on == "auto" and rows("test"))):
        name = "validation"
    else:
        validation, train = _divide(table, train, selection.holdout_fraction, selection.holdout_pattern)
        name = "held-out train" if validation else None
    if selection.train_fraction < 1:
        train = _divide(table, train, selection.train_fraction, selection.holdout_pattern)[0] or train
    return train, validation, name


def _divide(
    table: Table, questions: Sequence[Question], fraction: float, pattern: str
) -> tuple[list[Question], list[Question]]:
    """The questions on `fraction` of the videos, with their copies, and the rest. No seed moves them."""
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise ValueError(f"holdout_pattern is not a regular expression: {error}.") from error
    videos = {question.video_id for question in questions}
    unit_of = {video: match[0] if (match := search(video)) else video for video in videos}
    if len(set(unit_of.values())) == 1:  # a single episode can only be divided by video
        unit_of = {video: video for video in videos}
    unit_of = together(unit_of, {video: table.content_of(video) for video in videos})
    units = in_hash_order(unit_of.values())
    count = max(round(fraction * len(units)), 1) if fraction else 0
    taken = set(units[:-1][:count])
    return (
        [question for question in questions if unit_of[question.video_id] in taken],
        [question for question in questions if unit_of[question.video_id] not in taken],
    )
