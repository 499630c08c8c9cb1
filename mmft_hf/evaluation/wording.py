"""A report in words and figures, for the terminal and for the page."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from mmft_hf.evaluation.findings import CROSS_VALIDATION, Findings
from mmft_hf.evaluation.intervals import Score
from mmft_hf.evaluation.scoring import Baseline

CONTROL_NAMES = {"no_video": "No video", "swapped": "Swapped videos", "probe": "Linear probe"}
METRIC_NAMES = {"accuracy": "Accuracy", "mse": "Mean squared error"}
MOST_ROWS = 20


def figure(value: float, metric: str, sign: str = "") -> str:
    if metric == "mse":
        return f"{value:{sign}.2f}"
    return f"{100 * value:+.1f}" if sign else f"{value:.1%}"


def published(value: float, metric: str) -> str:
    """A paper's figure, with the digits that it is printed with."""
    return f"{value:.2f}" if metric == "mse" else f"{value:.2%}"


def interval(score: Score, metric: str, sign: str = "") -> str:
    if not score.interval:
        return "one video"
    return " to ".join(figure(bound, metric, sign).removesuffix("%") for bound in score.interval)


def difference(baseline: Baseline, metric: str) -> str:
    assert baseline.difference
    unit = " points" if metric == "accuracy" else ""
    text = f"{figure(baseline.difference.value, metric, '+')}{unit} ({interval(baseline.difference, metric, '+')})"
    return f"{text}, within the noise" if baseline.within_noise else text


def coverage(share: float) -> str:
    return f"{math.floor(1000 * share) / 10:g}%"  # so that only all of it reads as 100%


def scope(report: Findings) -> str:
    """What was scored."""
    facts, table = report.to_dict(), report.table
    data = table.name if table.config == "default" else f"{table.name} {table.config}"
    split = f"{report.split} (listed ids)" if report.subset else report.split
    split += " (spans hidden)" if report.spans_hidden else ""
    size = f"{_counted(facts['num_questions'], 'question')} on {_counted(facts['num_videos'], 'video')}"
    return ", ".join([f"{data}, {split}: {size}", f"coverage {coverage(report.coverage)}", *lacking_inputs(facts)])


def headline(report: Findings) -> str:
    assert report.score
    return f"{scope(report)}: {figure(report.score.value, report.metric)} ({interval(report.score, report.metric)})"


def lacking_inputs(facts: Mapping[str, Any]) -> list[str]:
    return [f"{count:,} without {name}" for name, count in facts.get("without_input", {}).items()]


def caveats(facts: Mapping[str, Any]) -> Iterator[str]:
    """What to know of a report's `to_dict()`, or of a record that an earlier release stored with fewer entries."""
    yield from _overlap(facts)
    for name, count in facts.get("without_input", {}).items():
        yield f"{count:,} of {facts['num_questions']:,} questions had no {name}, which the model reads."
    if stills := facts.get("stills"):
        yield f"Stills, of one frame, which show no movement: {_counted(stills, 'video')}."
    if stored := facts.get("only_stored"):
        yield f"The files of {_counted(stored, 'video')} are gone, and what the store held of them was used."
    if (folds := facts.get("cross_validation")) and folds["seen_in_training"] == 0:
        metric, videos = folds["metric"], _counted(folds["num_videos"], "other")
        bounds = " to ".join(figure(bound, metric) for bound in folds["interval"] or ())
        yield f"Few videos tell little. Cross-validation on {videos} gave {figure(folds[metric], metric)} ({bounds})."
    if facts["split"] == CROSS_VALIDATION:
        yield "Each question was answered by a model of the other folds. The run itself learnt from them all."
    if by_model := facts.get("model_labelled"):
        yield f"{by_model:,} of this split's answers are model-labelled, so the score is partly agreement with a model."
    if candidates := facts.get("candidates"):
        yield f"Each answer was chosen among the train split's {candidates:,}, and of equal ones the commoner."
    if facts["count_convention"]:
        yield f"Counts: {facts['count_convention']}."
    if len(facts.get("runs", ())) > 1:
        yield f"An ensemble of {len(facts['runs'])} runs."
    if facts["num_unlabelled"] and facts[facts["metric"]] is not None:
        yield f"Not scored, for lack of an answer: {_counted(facts['num_unlabelled'], 'question')}."


def trust(facts: Mapping[str, Any]) -> Iterator[str]:
    """How far the scores, doubts and moments can be trusted."""
    metric = facts["metric"]
    if own := facts.get("calibration"):
        yield f"Calibration error: {own['error']:.3f}. The best answer's mean score is {own['mean_score']:.1%}."
    if (own := facts.get("doubt")) and own["share"]:
        parts = {"those": own[f"{metric}_doubted"], "the rest": own[f"{metric}_undoubted"]}
        scores = ", and ".join(f"{name} score {figure(it, metric)}" for name, it in parts.items() if it is not None)
        yield f"Doubted: {own['share']:.1%} of the answers; {scores}. Most often, {next(iter(own['reasons']))}."
    elif own:
        yield "No answer is doubted."
    if own := facts.get("moments"):
        yield f"With the spans hidden, the first moment overlaps the true one for {own['first']:.1%} of the questions."
        yield f"One of the moments does for {own['any']:.1%}."


def _overlap(facts: Mapping[str, Any]) -> Iterator[str]:
    seen, learnt, metric = facts.get("seen_in_training"), facts.get("learnt_in_training", 0), facts["metric"]
    these = f"of these {facts['num_videos']:,} videos, or copies of them"
    if learnt:
        yield f"Seen in training: the run learnt from {learnt:,} {these}, so the score is too high."
    if facts["chose_checkpoint"]:
        yield "The checkpoint was chosen on these questions, which flatters the score."
    elif seen and seen > learnt:
        yield f"Seen in training: the checkpoint was chosen on {seen - learnt:,} {these}, which flatters the score."
    if unseen := facts.get("unseen"):
        others = _counted(unseen["num_questions"], "question")
        yield f"On the {others} whose videos it has not seen, the score is {figure(unseen[metric], metric)}."
    if seen is None and facts["split"] == "train":
        yield "A run that was trained on this table has seen most of these questions."
    elif seen is None and not facts["chose_checkpoint"]:
        yield "The run has no full record of its training videos, so some of these may be among them."


def as_text(report: Findings) -> str:
    """What `mmft-hf evaluate` prints."""
    if not report.score:
        return f"{scope(report)}\nThe split has no answers, so there is no score."
    metric, facts = report.metric, report.to_dict()

    def row(name: str, score: Score, note: str = "") -> list[str]:
        return [_printable(name), figure(score.value, metric), f"({interval(score, metric)})", note]

    rows = [row(METRIC_NAMES[metric], report.score, "95% intervals, resampled by video")]
    baselines = {CONTROL_NAMES[name]: other for name, other in report.controls.items()}
    baselines |= {"Compared run": report.comparison} if report.comparison else {}
    for name, other in baselines.items():
        rows.append(row(name, other.score, other.about) if other.score else [name, "none", "", other.about])
    if report.paper:
        rows.append(["The paper", published(report.paper["value"], metric), "", report.paper["row"]])

    for kind, scores in report.breakdowns.items():
        if scores:
            rows += [["", "", "", ""], [f"By {kind}", "", "", ""]]
        in_paper = (report.paper or {}).get(f"by_{kind}", {})
        for name, score in list(scores.items())[:MOST_ROWS]:
            paper = f"; the paper has {published(in_paper[name], metric)}" if name in in_paper else ""
            title = f"; {report.config.prior_names[name]}, alone" if kind == "prior" else ""
            rows.append(row(f"  {name}", score, _counted(score.num_questions, "question") + title + paper))
        if len(scores) > MOST_ROWS:
            rows.append([f"  {len(scores) - MOST_ROWS:,} more", "", "", "--json lists them all"])

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:<{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
    paired = [f"Against {name.lower()}: {difference(it, metric)}." for name, it in baselines.items() if it.score]
    return "\n".join([scope(report), "", *table, "", *paired, *trust(facts), *caveats(facts)]).rstrip()


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name[:40])
