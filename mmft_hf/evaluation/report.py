"""A score with everything that it takes to judge it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmft_hf.datasets_scripts.table import Question, Table
from mmft_hf.evaluation.benchmarks import OTHERS, paper_figure, question_families
from mmft_hf.evaluation.controls import guess_without_video, swap_videos
from mmft_hf.evaluation.ensemble import Answers, Ensemble, count_range
from mmft_hf.evaluation.intervals import Score, mean_by_video
from mmft_hf.evaluation.records import chose_checkpoint_on
from mmft_hf.evaluation.scoring import Answer, metric_name, question_scores, true_answers
from mmft_hf.evaluation.subsets import default_split, labelled, with_ids
from mmft_hf.examples import gather_for
from mmft_hf.inference import Precision, Predictor
from mmft_hf.media.inputs import VideoInputs
from mmft_hf.modeling.base import VideoQAConfig


@dataclass(frozen=True)
class Rival:
    """Another way to answer the same questions: a control, or the runs to compare with.

    Attributes:
        about: what it is; or, where there is no `score`, why not.
        difference: our score minus its score, question by question.
        better, worse: the number of questions on which we do better than it, and worse.
    """

    about: str
    score: Score | None = None
    difference: Score | None = None
    better: int = 0
    worse: int = 0

    @property
    def within_noise(self) -> bool:
        interval = self.difference and self.difference.interval
        return not interval or interval[0] <= 0 <= interval[1]

    def to_dict(self, metric: str) -> dict[str, Any]:
        if not (self.score and self.difference):
            return {"reason": self.about}
        paired = self.difference.to_dict("value") | {"better": self.better, "worse": self.worse}
        paired["within_noise"] = self.within_noise
        return {"method": self.about, **self.score.to_dict(metric), "difference": paired}


@dataclass
class Report:
    """What `evaluate` found. A split without answers has no `score`, controls or breakdowns.

    Attributes:
        questions, predicted: every question that was answered, labelled or not, and the answers given.
        coverage: the share of the questions asked for that had their video.
        subset: only listed ids were asked for.
        chose_checkpoint: training picked its checkpoint on these questions, which flatters the score.
        breakdowns: scores by "type", "group" and "stream", where there is more than one of them.
        paper: on a whole official split, the paper's `value`, the `row` that it is from, and any `by_type`.
    """

    table: Table
    split: str
    ensemble: Ensemble
    questions: Sequence[Question] = field(repr=False)
    predicted: Answers = field(repr=False)
    coverage: float = 1.0
    runs: list[str] = field(default_factory=list)
    subset: bool = False
    chose_checkpoint: bool = False
    score: Score | None = None
    controls: dict[str, Rival] = field(default_factory=dict)
    comparison: Rival | None = None
    breakdowns: dict[str, dict[str, Score]] = field(default_factory=dict)
    paper: dict[str, Any] | None = None

    @property
    def config(self) -> VideoQAConfig:
        return self.ensemble.config

    @property
    def metric(self) -> str:
        return metric_name(self.config.task)

    @property
    def count_convention(self) -> str | None:
        if bounds := count_range(self.config):
            return "labels and rounded predictions clamped to {}-{}".format(*bounds)
        return "raw labels, rounded predictions" if self.config.task == "count" else None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        metric, scored = self.metric, labelled(self.questions) or self.questions
        return {
            "runs": self.runs,
            "dataset": self.table.identity,
            "split": self.split,
            "metric": metric,
            **(self.score.to_dict(metric) if self.score else {metric: None, "interval": None}),
            "num_questions": len(scored),
            "num_videos": len({question.video_id for question in scored}),
            "num_unlabelled": sum(question.answer is None for question in self.questions),
            "coverage": self.coverage,
            "subset": self.subset,
            "chose_checkpoint": self.chose_checkpoint,
            "count_convention": self.count_convention,
            "controls": {name: rival.score and rival.score.value for name, rival in self.controls.items()},
            "control_details": {name: rival.to_dict(metric) for name, rival in self.controls.items()},
            "comparison": self.comparison and self.comparison.to_dict(metric),
            "paper": self.paper,
            **{
                f"by_{kind}": {name: it.to_dict(metric) for name, it in self.breakdowns.get(kind, {}).items()}
                for kind in ("type", "group", "stream")
            },
        }


def evaluate_runs(
    runs: str | Path | Sequence[str | Path],
    table: Table,
    split: str | None = None,
    *,
    ids: Collection[str] | None = None,
    compare: Sequence[str | Path] = (),
    controls: bool = True,
    precision: Precision = "auto",
    store: str | Path | None = None,
    skip_missing: bool = False,
    motion_weights: str | Path | None = None,
) -> Report:
    """Score a run, or several as an ensemble. Under `accelerate launch` all processes call, and share the work.

    Args:
        split: by default the test split, or the validation split where only that has answers.
        ids: score only these questions.
        compare: another run or ensemble, for a paired comparison on the same questions.
        controls: false leaves them out, and so halves the work.
    """
    names = [str(runs)] if isinstance(runs, str | Path) else list(map(str, runs))
    others = list(map(str, compare))
    split = table.resolve_split(split or default_split(table))
    asked = with_ids(table.questions(split), ids, split)
    if not asked:
        raise ValueError("The list of ids is empty.")
    predictors = _load(names + others, table, precision)
    options: dict[str, Any] = {"store": store, "skip_missing": skip_missing, "motion_weights": motion_weights}
    members = [(it, gather_for(it.processor, table, asked, **options)) for it in predictors]
    questions = [question for question in asked if all(question in inputs for _, inputs in members)]
    if not questions:
        raise ValueError(f"No question of the {split} split has its video.")

    train: Sequence[Question] | str = "the table has no labelled train split"
    if split == "train":
        train = "it is fitted on train, which is the split being scored"
    elif controls and "train" in table.splits:
        train = labelled(table.questions("train")) or train
    rival = (" + ".join(others), Ensemble(members[len(names) :])) if others else None
    report = _report(Ensemble(members[: len(names)]), table, split, questions, train if controls else None, rival)

    report.runs, report.subset = names, ids is not None
    report.coverage = len(questions) / len(asked) * (1 if report.subset else table.coverage(split))
    report.chose_checkpoint = any(chose_checkpoint_on(run, table, split) for run in names)
    if table.is_official(split) and report.coverage == 1 and not report.subset:
        report.paper = paper_figure(table, split, predictors[: len(names)])
    return report


def evaluate_predictor(
    predictor: Predictor,
    inputs: VideoInputs,
    table: Table,
    split: str,
    questions: Sequence[Question],
    train: Sequence[Question],
    *,
    progress: bool = True,
) -> Report:
    """The same report for a loaded model on any questions, which `split` names. `train` fits the no-video control."""
    ensemble = Ensemble([(predictor, inputs)], progress)
    return _report(ensemble, table, split, questions, train or "there are no training questions")


def _load(runs: Sequence[str], table: Table, precision: Precision) -> list[Predictor]:
    if not runs:
        raise ValueError("Name at least one run.")
    predictors = [Predictor.load(run, precision) for run in runs]
    for run, config in zip(runs, (predictor.config for predictor in predictors), strict=True):
        if config.task != table.task:
            raise ValueError(
                f"{run} was trained for the {config.task} task, and that of {table.source} is {table.task}."
            )
        if count_range(config) != count_range(predictors[0].config):
            raise ValueError(f"{run} and {runs[0]} differ in count_range, so their errors do not measure the same.")
    return predictors


def _report(
    ensemble: Ensemble,
    table: Table,
    split: str,
    questions: Sequence[Question],
    train: Sequence[Question] | str | None,
    rival: tuple[str, Ensemble] | None = None,
) -> Report:
    """`train` is the no-video control's questions, or why there are none, or None for no controls at all."""
    config = ensemble.config
    report = Report(table, split, ensemble, questions, ensemble.answer(questions))
    rows = [row for row, question in enumerate(questions) if question.answer is not None]
    if not rows:
        report.controls = dict.fromkeys(["no_video", "swapped"], Rival("the split has no answers"))
        return report

    scored, answers = [questions[row] for row in rows], [report.predicted.answers[row] for row in rows]
    marks = _Marks(config, scored, answers)
    report.score = marks.mean(marks.ours)
    streams = report.predicted.streams.items()
    report.breakdowns = {
        "type": marks.by(question_families(table, scored)),
        "group": marks.by([question.group or OTHERS for question in scored]),
        "stream": {name: marks.mean(marks.of([given[row] for row in rows])) for name, given in streams},
    }
    if rival:
        report.comparison = marks.against(rival[0], rival[1].answer(scored, doing="Comparing").answers)
    if train is None:
        report.controls = dict.fromkeys(["no_video", "swapped"], Rival("it was not asked for"))
        return report

    if isinstance(train, str):
        no_video = Rival(train)
    else:
        examples = list(zip(train, true_answers(config, train), strict=True))
        no_video = marks.against(*guess_without_video(config.task, examples, scored))
    if not ensemble.reads_video:
        swapped = marks.against("this model, which reads no video", answers)
    elif partners := swap_videos(scored):
        given = ensemble.answer(scored, partners, "Swapping videos").answers
        swapped = marks.against("this model on another question's video", given)
    else:
        swapped = Rival("all the questions are on one video")
    report.controls = {"no_video": no_video, "swapped": swapped}
    return report


class _Marks:
    """Our answers to labelled questions, marked; and means of such marks."""

    def __init__(self, config: VideoQAConfig, questions: Sequence[Question], answers: Sequence[Answer]) -> None:
        self.task, self.truth = config.task, true_answers(config, questions)
        self.videos = np.unique([question.video_id for question in questions], return_inverse=True)[1]
        self.ours = self.of(answers)

    def of(self, answers: Sequence[Answer]) -> np.ndarray:
        return question_scores(self.task, answers, self.truth)

    def mean(self, marks: np.ndarray, rows: list[int] | slice = slice(None)) -> Score:
        return mean_by_video(marks[rows], self.videos[rows], share=self.task != "count")

    def by(self, names: Sequence[str]) -> dict[str, Score]:
        """The largest part first, and "others" last."""
        parts = defaultdict(list)
        for row, name in enumerate(names):
            parts[name].append(row)
        order = sorted(parts, key=lambda name: (name == OTHERS, -len(parts[name]), name))
        return {name: self.mean(self.ours, parts[name]) for name in order} if len(parts) > 1 else {}

    def against(self, about: str, answers: Sequence[Answer]) -> Rival:
        theirs = self.of(answers)
        difference = self.ours - theirs
        gain = -difference if self.task == "count" else difference
        paired = mean_by_video(difference, self.videos)
        return Rival(about, self.mean(theirs), paired, int((gain > 0).sum()), int((gain < 0).sum()))
