"""Where the marks of a page's charts go. The template draws them as SVG."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mmft_hf.evaluation.wording import METRIC_NAMES

Points = list[tuple[float, float]]

_MOST_TICKS, _MOST_CONFUSED_ANSWERS = 5, 12


class Axis:
    """A range that holds `values` and ends on round numbers. Calling it gives a value's place, from 0 to 1."""

    def __init__(self, values: Iterable[float], label: Callable[[float], str] = "{:,g}".format, least_step: float = 0):
        low, high = min(values := list(values)), max(values)
        rough = max((high - low or abs(high) or 1) / _MOST_TICKS, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        first -= first == last and last > 0
        last += first == last
        self.low, self.high = first * step, last * step
        self.ticks = [(self(index * step), label(index * step)) for index in range(first, last + 1)]

    def __call__(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass
class LineChart:
    """Lines over the training steps, and named steps to mark."""

    title: str
    lines: dict[str, Points]
    marks: dict[str, int]
    x: Axis
    y: Axis


def metric_axis(values: Iterable[float], metric: str) -> Axis:
    return Axis(values, lambda share: f"{100 * share:g}%") if metric == "accuracy" else Axis(values)


def training_charts(training: Mapping[str, Any], metric: str, streams: Mapping[str, str]) -> list[LineChart]:
    """The loss, and the score of the model and of each stream on the questions that chose the checkpoint."""
    history: Sequence[dict[str, float]] = training.get("history", [])

    def line(key: str) -> Points:
        return [(entry["step"], entry[key]) for entry in history if key in entry]

    def scores(key: str) -> dict[str, Points]:
        parts = {label: line(f"{key}_{name}") for name, label in streams.items() if len(streams) > 1}
        return {"model": line(key)} | {label: points for label, points in parts.items() if points}

    steps = {"second stage": training.get("first_stage_steps"), "kept": training.get("best_step")}
    marks = {name: step for name, step in steps.items() if step}

    def chart(title: str, lines: dict[str, Points], unit: str) -> list[LineChart]:
        if not (values := [value for points in lines.values() for _, value in points]):
            return []
        x = Axis([0, *(entry["step"] for entry in history)], least_step=1)
        shown = {name: step for name, step in marks.items() if step <= x.high}
        return [LineChart(title, lines, shown, x, metric_axis(values, unit))]

    scored = f"{METRIC_NAMES[metric]} on {training.get('selected_on')}"
    subset = chart(f"{scored}, listed ids", scores(f"eval_subset_{metric}"), metric)
    return (
        chart(scored, scores(f"eval_{metric}"), metric)
        + subset
        + chart("Training loss", {"loss": line("loss")}, "loss")
    )


def confusion_matrix(predictions: Iterable[Mapping[str, Any]]) -> dict[Any, dict[Any, int]]:
    """For each true answer, how often each answer was given. It is empty where there are too many to take in."""
    pairs = Counter((row["answer"], row["prediction"]) for row in predictions if row["answer"] is not None)
    answers = sorted({answer for pair in pairs for answer in pair})
    if not 2 <= len(answers) <= _MOST_CONFUSED_ANSWERS:
        return {}
    return {true: {given: pairs[true, given] for given in answers} for true in sorted({true for true, _ in pairs})}
