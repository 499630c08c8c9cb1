"""A score with everything that it takes to judge it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.ensemble import Answers, Ensemble
from mmft_hf.evaluation.intervals import Score
from mmft_hf.evaluation.scoring import Baseline
from mmft_hf.families import family_of
from mmft_hf.modeling.base import VideoQAConfig
from mmft_hf.modeling.streams import OVERLAP_KEY
from mmft_hf.questions import Question, labelled
from mmft_hf.tasks import Task

CROSS_VALIDATION = "cross-validation"  # in place of a split


@dataclass(repr=False)
class Findings:
    """What `evaluate` found. A split without answers has no `score`, controls or breakdowns.

    Attributes:
        questions, predicted: every question that was answered, labelled or not, and the answers given.
        coverage: the share of the questions asked for that had their video.
        subset: only listed ids were asked for.
        chose_checkpoint: training picked its checkpoint on these questions, which flatters the score.
        seen_in_training: how many of the videos the runs learnt from or chose their checkpoints on. None if unknown.
        learnt_in_training, unseen: how many of those they learnt from, and the score on the videos that are left.
        breakdowns: scores by "type", "kind", "group", "stream" and "prior", where there is more than one of them.
        cross_validation: where few videos are scored, training's record of that on the same table.
        paper: on a whole official split, the paper's `value`, the `row` that it is from, and any `by_type`.
        calibration: the expected calibration `error` of the best answers' scores, and their `mean_score`.
        doubt: the `share` of answers that are doubted, the metric on those and on the rest, and the `reasons`.
        moments: with `spans_hidden`, how often the `first` moment overlaps the true span, and how often `any` does.
    """

    table: Table
    split: str
    ensemble: Ensemble
    questions: Sequence[Question]
    predicted: Answers
    coverage: float = 1.0
    runs: list[str] = field(default_factory=list)
    subset: bool = False
    chose_checkpoint: bool = False
    seen_in_training: int | None = None
    learnt_in_training: int = 0
    score: Score | None = None
    unseen: Score | None = None
    controls: dict[str, Baseline] = field(default_factory=dict)
    comparison: Baseline | None = None
    breakdowns: dict[str, dict[str, Score]] = field(default_factory=dict)
    cross_validation: dict[str, Any] | None = None
    paper: dict[str, Any] | None = None
    spans_hidden: bool = False
    calibration: dict[str, float] | None = None
    doubt: dict[str, Any] | None = None
    moments: dict[str, Any] | None = None

    @property
    def config(self) -> VideoQAConfig:
        return self.ensemble.config

    @property
    def task(self) -> Task:
        return self.ensemble.task

    @property
    def metric(self) -> str:
        return self.task.metric

    @property
    def counted(self) -> Sequence[Question]:
        """The questions that were scored; or all, if none has an answer."""
        return labelled(self.questions) or self.questions

    def predictions(self) -> list[dict[str, Any]]:
        """A row for each question, with the answer given and, if it is labelled, the true one as it is scored."""
        answered = zip(self.questions, self.predicted.answers, self.predicted.scores, strict=True)
        rows = [
            {"id": row.id, "video_id": row.video_id, "question": row.question}
            | self.task.prediction_row(row, answer, score)
            for row, answer, score in answered
        ]
        for own, moments, doubt in zip(rows, self.predicted.moments, self.predicted.doubts, strict=False):
            own.update(moments=moments, doubt=doubt)
        return rows

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        metric, counted = self.metric, self.counted
        videos = {question.video_id for question in counted}
        parts = {
            f"by_{kind}": {name: it.to_dict(metric) for name, it in self.breakdowns.get(kind, {}).items()}
            for kind in ("type", "kind", "group", "stream", "prior")
        }
        if "overlap" in parts["by_prior"] and self.config.stream_names:
            parts["by_stream"][OVERLAP_KEY] = parts["by_prior"]["overlap"]
        return {
            "runs": self.runs,
            "dataset": self.table.identity,
            "split": self.split,
            "metric": metric,
            **(self.score.to_dict(metric) if self.score else {metric: None, "interval": None}),
            "num_questions": len(counted),
            "num_videos": len(videos),
            "num_unlabelled": sum(question.answer is None for question in self.questions),
            "coverage": self.coverage,
            "without_input": dict(Counter(it for row in counted for it in self.predicted.empty_inputs.get(row.id, ()))),
            "only_stored": len({it for member in self.ensemble.members for it in member.inputs.only_stored} & videos),
            "subset": self.subset,
            "chose_checkpoint": self.chose_checkpoint,
            "seen_in_training": self.seen_in_training,
            "learnt_in_training": self.learnt_in_training,
            "unseen": self.unseen and self.unseen.to_dict(metric),
            "count_convention": self.task.convention,
            "controls": {name: control.score and control.score.value for name, control in self.controls.items()},
            "control_details": {name: control.to_dict(metric) for name, control in self.controls.items()},
            "comparison": self.comparison and self.comparison.to_dict(metric),
            "paper": self.paper,
            "calibration": self.calibration,
            "doubt": self.doubt,
            "spans_hidden": self.spans_hidden,
            "moments": self.moments,
            "stills": len(self.predicted.stills & videos),
            "cross_validation": self.cross_validation,
            "model_labelled": self.table.model_labelled(self.split),
            "candidates": len(self.task.answers) if not family_of(self.config).tasks else None,
            **parts,
        }
