"""Scoring runs on a table."""

import html
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmft_hf.acceleration.devices import default_device
from mmft_hf.answer_kinds import answer_kind
from mmft_hf.data.examples import inputs_for
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.data.seen import SeenVideos
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation import trust
from mmft_hf.evaluation.benchmarks import OTHERS, question_families
from mmft_hf.evaluation.controls import guess_without_video, probe_answers, swap_videos
from mmft_hf.evaluation.ensemble import Answers, Ensemble
from mmft_hf.evaluation.findings import CROSS_VALIDATION, Findings
from mmft_hf.evaluation.member import Member
from mmft_hf.evaluation.page import render_page
from mmft_hf.evaluation.papers import paper_figure
from mmft_hf.evaluation.records import chose_checkpoint_on, cross_validation_on, read_metrics
from mmft_hf.evaluation.scoring import Baseline, Scorer
from mmft_hf.evaluation.subsets import default_split, with_ids
from mmft_hf.evaluation.wording import as_text
from mmft_hf.families import family_of
from mmft_hf.inference import Predictor, load_run
from mmft_hf.modeling.formats import Span
from mmft_hf.names import Precision
from mmft_hf.questions import Question, labelled
from mmft_hf.run_folder import is_zero_shot

_FEW_VIDEOS = 30

Runs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Report(Findings):
    """What `evaluate` returns. It prints as the command's table, and shows in a notebook as a page with charts.

    ```python
    report = mmft_hf.evaluate("runs/mine", "data/mine")
    report.score.value, report.score.interval, report.controls["no_video"].score
    pandas.DataFrame(report.predictions())
    ```
    """

    def __repr__(self) -> str:
        return as_text(self)

    def to_html(self, sections: dict[str, list[Question]] | None = None) -> str:
        """One self-contained page, with the evidence for the questions under each heading of `sections`."""
        title = " + ".join(Path(run).resolve().name for run in self.runs) or "Scores"
        training = read_metrics(self.runs[0]).get("training", {}) if len(self.runs) == 1 else {}
        return render_page(title, self, training, sections or {})

    def _repr_html_(self) -> str:
        frame = 'sandbox title="Scores" style="width: 100%; height: 760px; border: 0"'  # keeps its styles to itself
        return f'<iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'


def evaluate_runs(
    runs: Runs,
    table: Table,
    split: str | None = None,
    *,
    ids: Collection[str] | None = None,
    compare: Runs = (),
    controls: bool = True,
    hide_spans: bool = False,
    precision: Precision = "auto",
    store: str | os.PathLike[str] | None = None,
    skip_missing: bool = False,
    motion_weights: str | os.PathLike[str] | None = None,
    **frozen_models: str | None,
) -> Report:
    """`mmft_hf.evaluate`, on an open table. Under `accelerate launch` all processes call, and share the work."""
    names, others = _names(runs), _names(compare)
    split = table.resolve_split(split or default_split(table))
    asked = with_ids(table.questions(split), ids, split)
    if not names or not asked:
        raise ValueError("The list of ids is empty." if names else "Name at least one run.")
    if hide_spans and all(question.start is None and question.end is None for question in asked):
        raise ValueError(f"The {split} split has no time spans to hide.")
    predictors = _load(names + others, table, precision, frozen_models)
    members = [
        Member(it, inputs_for(it.processor, table, store=store, motion_weights=motion_weights)) for it in predictors
    ]
    true_spans = {question.id: Span.of(question.start, question.end) for question in asked if hide_spans}
    if hide_spans:
        asked = [question.about() for question in asked]
    for member in members:
        member.inputs.has_spans &= not hide_spans
        member.gather(asked, skip_missing=skip_missing)
    questions = [question for question in asked if all(question in member for member in members)]
    if not questions:
        raise ValueError(f"No question of the {split} split has its video.")

    train: Sequence[Question] | str = "the table has no labelled train split"
    if split == "train":
        train = "it is fitted on train, which is the split being scored"
    elif controls and "train" in table.splits:
        train = labelled(table.questions("train")) or train
    ensemble = Ensemble(members[: len(names)])
    report = Report(table, split, ensemble, questions, ensemble.answer(questions), runs=names, subset=ids is not None)
    compared = (" + ".join(others), Ensemble(members[len(names) :])) if others else None
    _score(report, SeenVideos.read(*names), train if controls else None, compared)

    if hide_spans:
        pairs = zip(report.predicted.moments, (true_spans[question.id] for question in questions), strict=True)
        known = [(found, span) for found, span in pairs if span != Span()]
        report.spans_hidden, report.moments = True, trust.moment_recall(known) if known else None
    report.coverage = len(questions) / len(asked) * (1 if report.subset else table.coverage(split))
    report.chose_checkpoint = any(chose_checkpoint_on(run, table, split) for run in names)
    if len(names) == 1 and len({question.video_id for question in report.counted}) < _FEW_VIDEOS:
        report.cross_validation = cross_validation_on(names[0], table)
    if table.is_official(split) and report.coverage == 1 and not (report.subset or hide_spans):
        report.paper = paper_figure(table, split, names)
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
    seen: SeenVideos | None = None,
) -> Report:
    """The same report for a loaded model on any questions, which `split` names. `train` fits the no-video control."""
    ensemble = Ensemble([Member(predictor, inputs).gather(questions)], progress)
    report = Report(table, split, ensemble, questions, ensemble.answer(questions))
    _score(report, seen or SeenVideos(complete=False), train or "there are no training questions")
    return report


def cross_validated(
    predictor: Predictor, inputs: VideoInputs, questions: Sequence[Question], answers: Answers, seen: SeenVideos
) -> Report:
    """The report on answers that came from models of other folds, all of which began from one that had `seen` these."""
    report = Report(inputs.table, CROSS_VALIDATION, Ensemble([Member(predictor, inputs)]), questions, answers)
    _score(report, seen, None)
    return report


def _names(runs: Runs) -> list[str]:
    return [os.fspath(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]


def _load(
    runs: Sequence[str], table: Table, precision: Precision, frozen_models: dict[str, str | None]
) -> list[Predictor]:
    predictors, has_zero_shot = [], any(map(is_zero_shot, runs))
    for run in runs:
        model, processor = load_run(run, **frozen_models if is_zero_shot(run) or not has_zero_shot else {})
        model, processor = family_of(model.config).for_table(model, processor, table)
        predictors.append(Predictor.owning(model.to(default_device()), processor, precision))
    for run, task in zip(runs, (predictor.task for predictor in predictors), strict=True):
        if task.name != table.task:
            raise ValueError(f"{run} was trained for the {task.name} task, and that of {table.source} is {table.task}.")
        if task.convention != predictors[0].task.convention:
            raise ValueError(f"{run} and {runs[0]} differ in {task.settings[0]}, so their scores are not comparable.")
    return predictors


def _score(
    report: Report,
    seen: SeenVideos,
    train: Sequence[Question] | str | None,
    compared: tuple[str, Ensemble] | None = None,
) -> None:
    """`train` is the no-video control's questions, or why there are none, or None for no controls at all."""
    learnt, seen_videos = seen.overlap(report.table, (question.video_id for question in report.counted))
    report.learnt_in_training = len(learnt)
    report.seen_in_training = len(seen_videos) if seen_videos or seen.complete else None
    if not (scored := labelled(report.questions)):
        report.controls = dict.fromkeys(["no_video", "swapped"], Baseline("the split has no answers"))
        return

    def of_scored(answers: Sequence[Any]) -> list[Any]:
        return [answer for answer, row in zip(answers, report.questions, strict=True) if row.answer is not None]

    scorer = Scorer(report.task, list(map(report.task.true_label, scored)), [row.video_id for row in scored])
    answers = of_scored(report.predicted.answers)
    report.score = scorer.score(answers)
    if seen_videos and (unseen := [row for row, it in enumerate(scored) if it.video_id not in seen_videos]):
        report.unseen = scorer.score(answers, unseen)
    report.breakdowns = {
        "type": scorer.by(question_families(report.table, scored), answers),
        "kind": scorer.by([answer_kind(str(it.answer)) for it in scored], answers) if report.task.answers else {},
        "group": scorer.by([question.group or OTHERS for question in scored], answers),
        "stream": scorer.where_given({name: of_scored(given) for name, given in report.predicted.streams.items()}),
        "prior": scorer.where_given({name: of_scored(given) for name, given in report.predicted.priors.items()}),
    }
    if report.predicted.doubts:
        own = report.task.question_scores(answers, scorer.truth)
        report.doubt = trust.doubts(of_scored(report.predicted.doubts), own, report.metric)
        if report.task.has_probabilities:
            report.calibration = trust.calibration(np.array(of_scored(report.predicted.scores)), own)
    if compared:
        report.comparison = scorer.compare(answers, compared[0], compared[1].answer(scored, doing="Comparing").answers)
    if train is None:
        report.controls = dict.fromkeys(["no_video", "swapped"], Baseline("it was not asked for"))
        return

    probe = {}
    if isinstance(train, str):
        no_video = Baseline(train)
    else:
        guesser, guesses = guess_without_video(report.task, train, scored)
        no_video = scorer.compare(answers, guesser, guesses)
        if probed := probe_answers(report.task, train, scored, report.ensemble.members[0].inputs, guesses):
            probe["probe"] = scorer.compare(answers, "a logistic regression on the mean frame features", probed)
    if not report.ensemble.reads_video:
        swapped = scorer.compare(answers, "this model, which reads no video", answers)
    elif others := swap_videos(scored):
        members = [member.gather(others, skip_missing=True, quietly=True) for member in report.ensemble.members]
        others = [
            it if all(it in member for member in members) else own for it, own in zip(others, scored, strict=True)
        ]
        given = report.ensemble.answer(others, "Swapping videos").answers
        swapped = scorer.compare(answers, "this model on another question's video", given)
    else:
        swapped = Baseline("all the questions are on one video")
    report.controls = {"no_video": no_video, "swapped": swapped} | probe
