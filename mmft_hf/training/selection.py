"""Which of a table's questions a run trains on, and which choose its checkpoint."""

import re
from collections.abc import Sequence

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.findings import CROSS_VALIDATION
from mmft_hf.questions import Question, in_hash_order, labelled, together
from mmft_hf.training.settings import Selection

_FEW_QUESTIONS, _FOLDS = 30, 4


def split_for_training(table: Table, selection: Selection) -> tuple[list[Question], list[Question], str | None]:
    """The training questions, the selection questions, and a name for the latter. The test split is in neither."""

    def rows(split: str) -> list[Question]:
        return labelled(table.questions(split)) if split in table.splits else []

    train, validation = rows("train"), rows("validation")
    if not train:
        raise ValueError(f"{table.source} has no labelled train split. It has: {', '.join(table.splits)}.")
    name: str | None
    is_spare = selection.select_on in ("auto", CROSS_VALIDATION) and rows("test")
    if validation and (selection.select_on == "validation" or is_spare):
        name = "validation"
    else:
        validation, train = _divide(table, train, selection.holdout_fraction, selection.holdout_pattern)
        name = "held-out train" if validation else None
    if selection.train_fraction < 1:
        train = _divide(table, train, selection.train_fraction, selection.holdout_pattern)[0] or train
    is_tiny = (
        selection.select_on == "auto" and 0 < len(validation) < _FEW_QUESTIONS and len(train) < 10 * _FEW_QUESTIONS
    )
    if (is_tiny or selection.select_on == CROSS_VALIDATION) and len(folds(table, train + validation, selection)) > 1:
        return train + validation, [], CROSS_VALIDATION
    return train, validation, name


def folds(table: Table, questions: Sequence[Question], selection: Selection) -> list[list[Question]]:
    """Videos are dealt out in the order of their first answers, so that each fold has about its share of each."""
    unit_of = _units(table, questions, selection.holdout_pattern)
    answer_of = {unit_of[question.video_id]: str(question.answer) for question in reversed(questions)}
    fold_of = {
        unit: place % _FOLDS for place, unit in enumerate(sorted(in_hash_order(answer_of), key=answer_of.__getitem__))
    }
    return [[it for it in questions if fold_of[unit_of[it.video_id]] == fold] for fold in sorted({*fold_of.values()})]


def _divide(
    table: Table, questions: Sequence[Question], fraction: float, pattern: str
) -> tuple[list[Question], list[Question]]:
    """The questions on `fraction` of the videos, with their copies, and the rest. No seed moves them."""
    unit_of = _units(table, questions, pattern)
    units = in_hash_order(unit_of.values())
    count = max(round(fraction * len(units)), 1) if fraction else 0
    taken = set(units[:-1][:count])
    return (
        [question for question in questions if unit_of[question.video_id] in taken],
        [question for question in questions if unit_of[question.video_id] not in taken],
    )


def _units(table: Table, questions: Sequence[Question], pattern: str) -> dict[str, str]:
    """For each video, a name that it shares with those that must stay with it."""
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise ValueError(f"holdout_pattern is not a regular expression: {error}.") from error
    videos = {question.video_id for question in questions}
    unit_of = {video: match[0] if (match := search(video)) else video for video in videos}
    if len(set(unit_of.values())) == 1:  # a single episode can only be divided by video
        unit_of = {video: video for video in videos}
    return together(unit_of, {video: table.content_of(video) for video in videos})
