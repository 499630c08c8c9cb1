"""What one answer is worth. Every reported score is a mean of these."""

from collections.abc import Sequence

import numpy as np

from mmft_hf.datasets_scripts.table import Question
from mmft_hf.inference import answer_names, rounded_count
from mmft_hf.modeling.base import VideoQAConfig

Answer = int | str  # a choice's index, an open answer's text, or a count


def metric_name(task: str) -> str:
    return "mse" if task == "count" else "accuracy"


def true_answers(config: VideoQAConfig, questions: Sequence[Question]) -> list[Answer]:
    """The answers to labelled questions."""
    if config.task == "count":
        return [rounded_count(config, float(str(question.answer))) for question in questions]
    if config.task == "multiple_choice":
        return [question.label or 0 for question in questions]
    return [str(question.answer) for question in questions]


def predicted_answers(config: VideoQAConfig, logits: Sequence[np.ndarray]) -> list[Answer]:
    """The best answer for each row of logits. Of tied ones, the first."""
    if config.task == "count":
        return [rounded_count(config, row[0]) for row in logits]
    best: list[Answer] = [int(row.argmax()) for row in logits]
    if config.task == "multiple_choice":
        return best
    names = answer_names(config, [])
    return [names[int(index)] for index in best]


def question_scores(task: str, predicted: Sequence[Answer], true: Sequence[Answer]) -> np.ndarray:
    """Each question's squared error, or 1 if it is right and 0 if not. An answer that a model never saw is wrong."""
    if task == "count":
        return (np.array(predicted, dtype=float) - np.array(true, dtype=float)) ** 2
    return np.array([ours == theirs for ours, theirs in zip(predicted, true, strict=True)], dtype=float)
