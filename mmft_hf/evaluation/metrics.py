"""The scores as `evaluate.Metric` classes, which need no network. Nothing else here imports `evaluate`: it is slow."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from mmft_hf.evaluation.intervals import mean_by_video
from mmft_hf.evaluation.scoring import Answer, metric_name, question_scores
from mmft_hf.inference import rounded_count
from mmft_hf.modeling.configuration_gnnm import GNNMConfig


class Accuracy(evaluate.Metric):
    """The share of answers that equal the reference: indices of choices, or texts.

    `compute(predictions=, references=)` returns `accuracy`, its 95% `interval` and `num_questions`. With `video_ids`,
    one for each question added, it resamples videos and not questions.
    """

    def _info(self) -> evaluate.MetricInfo:
        return _info(self, "string", "int64")

    def _compute(
        self, predictions: list[Answer], references: list[Answer], video_ids: Sequence[str] | None = None
    ) -> dict[str, Any]:
        return _score("open_ended", predictions, references, video_ids)


class CountError(evaluate.Metric):
    """The mean squared error of counts, once predictions are rounded.

    `compute(predictions=, references=)` returns `mse`, its 95% `interval` and `num_questions`. It takes `video_ids` as
    `Accuracy` does, and `count_range=(1, 10)` to clamp labels and predictions as published TGIF-QA scores do.
    """

    def _info(self) -> evaluate.MetricInfo:
        return _info(self, "float64")

    def _compute(
        self,
        predictions: list[float],
        references: list[float],
        video_ids: Sequence[str] | None = None,
        count_range: Sequence[int] | None = None,
    ) -> dict[str, Any]:
        convention = GNNMConfig(task="count", count_range=list(count_range) if count_range else None)
        ours, theirs = ([rounded_count(convention, it) for it in counts] for counts in (predictions, references))
        return _score("count", ours, theirs, video_ids)


def _info(metric: evaluate.Metric, *types: str) -> evaluate.MetricInfo:
    features = [datasets.Features(dict.fromkeys(["predictions", "references"], datasets.Value(it))) for it in types]
    description, _, inputs = str(type(metric).__doc__).partition("\n\n")
    return evaluate.MetricInfo(description=description, citation="", inputs_description=inputs, features=features)


def _score(
    task: str, predicted: Sequence[Answer], true: Sequence[Answer], video_ids: Sequence[str] | None
) -> dict[str, Any]:
    videos = range(len(true)) if video_ids is None else video_ids
    if len(videos) != len(true):
        raise ValueError(f"There are {len(true):,} questions and {len(videos):,} video_ids. Pass one for each.")
    marks = question_scores(task, predicted, true)
    return mean_by_video(marks, videos, share=task != "count").to_dict(metric_name(task))
