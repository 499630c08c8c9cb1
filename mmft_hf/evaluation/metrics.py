"""The scores as `evaluate.Metric` classes, which need no network. Nothing else here imports `evaluate`: it is slow."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from mmft_hf.evaluation.scoring import Scorer
from mmft_hf.tasks import Count, Label, OpenEnded, Task


class VideoQAMetric(evaluate.Metric):
    """What `evaluate.load` finds in this file. It gives the metric that is named.

    ```python
    error = evaluate.load(mmft_hf.evaluation.metrics.__file__, "mse")  # or "accuracy"
    ```
    """

    types: tuple[str, ...]  # those that predictions and references may have

    def __new__(cls, config_name: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if cls is not VideoQAMetric:
            return super().__new__(cls)
        metrics = {"accuracy": Accuracy, "mse": CountError, "count": CountError, "counterror": CountError}
        if not (metric := metrics.get(str(config_name).lower().replace("_", ""))):
            raise ValueError(f'Name the metric, "accuracy" or "mse", as the second argument. It is {config_name!r}.')
        return super().__new__(metric)

    def _info(self) -> evaluate.MetricInfo:
        columns = (dict.fromkeys(["predictions", "references"], datasets.Value(it)) for it in self.types)
        description, _, inputs = str(type(self).__doc__).partition("\n\n")
        features = list(map(datasets.Features, columns))
        return evaluate.MetricInfo(description=description, citation="", inputs_description=inputs, features=features)


class Accuracy(VideoQAMetric):
    """The share of answers that equal the reference: indices of choices, or texts.

    ```python
    Accuracy().compute(predictions=["red", "blue"], references=["red", "red"])
    ```

    That returns `accuracy`, its 95% `interval` and `num_questions`. With `video_ids`, one for each question added, it
    resamples videos and not questions.
    """

    types = ("string", "int64")

    def _compute(
        self, predictions: list[Label], references: list[Label], video_ids: Sequence[str] | None = None
    ) -> dict[str, Any]:
        return _score(OpenEnded(), predictions, references, video_ids)


class CountError(VideoQAMetric):
    """The mean squared error of counts, once predictions are rounded.

    ```python
    CountError().compute(predictions=[2.2, 12.0], references=[2, 9], count_range=(1, 10))
    ```

    That returns `mse`, its 95% `interval` and `num_questions`. It takes `video_ids` as `Accuracy` does. `count_range`
    clamps labels and predictions, as published TGIF-QA scores do.
    """

    types = ("float64",)

    def _compute(
        self,
        predictions: list[float],
        references: list[float],
        video_ids: Sequence[str] | None = None,
        count_range: Sequence[int] | None = None,
    ) -> dict[str, Any]:
        task = Count(count_range)
        return _score(task, list(map(task.rounded, predictions)), list(map(task.rounded, references)), video_ids)


def _score(
    task: Task, predicted: Sequence[Label], true: Sequence[Label], video_ids: Sequence[str] | None
) -> dict[str, Any]:
    videos = range(len(true)) if video_ids is None else video_ids
    if len(videos) != len(true):
        raise ValueError(f"There are {len(true):,} questions and {len(videos):,} video_ids. Pass one for each.")
    return Scorer(task, true, videos).score(predicted).to_dict(task.metric)
