"""One self-contained page for a run: its score, curves and breakdowns, and the evidence for some answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from mmft_hf.evaluation import wording
from mmft_hf.evaluation.charts import confusion_matrix, metric_axis, training_charts
from mmft_hf.evaluation.evidence import render_reply
from mmft_hf.evaluation.findings import Findings
from mmft_hf.evaluation.markup import render
from mmft_hf.families import family_of
from mmft_hf.modeling.priors import PRIOR_TITLES
from mmft_hf.moments.base import span_as_clock
from mmft_hf.questions import Question


def telling_questions(report: Findings, wrong: int, right: int) -> dict[str, list[Question]]:
    """The worst mistakes and the surest right answers, by heading. Each video has a turn before any has two."""
    task, predicted = report.task, report.predicted
    mistakes: list[tuple[float, Question]] = []
    successes: list[tuple[float, Question]] = []
    for question, answer, score in zip(report.questions, predicted.answers, predicted.scores, strict=True):
        if question.answer is None:
            continue
        truth = task.true_label(question)
        distance = None if task.has_probabilities else abs(score - float(truth))
        if answer == truth:
            successes.append((score if distance is None else -distance, question))
        else:
            mistakes.append((score if distance is None else distance, question))

    def first(count: int, weighed: list[tuple[float, Question]]) -> list[Question]:
        ranked = [question for _, question in sorted(weighed, key=lambda pair: -pair[0])]
        leading = {question.video_id: question for question in reversed(ranked)}
        return sorted(ranked, key=lambda question: leading[question.video_id] is not question)[:count]

    worst = "The most confident mistakes" if task.has_probabilities else "The largest errors"
    return {worst: first(wrong, mistakes), "Right answers": first(right, successes)}


def render_page(
    title: str, report: Findings, training: Mapping[str, Any], sections: Mapping[str, Sequence[Question]]
) -> str:
    """`training` is that part of the run's metrics, and `sections` holds the questions to show under each heading."""
    breakdowns = {kind: list(scores.items()) for kind, scores in report.breakdowns.items() if scores}
    streams = {key: f"{key.upper()}: {name}" for key, name in report.config.stream_names.items()}
    if "stream" in breakdowns:
        breakdowns["stream"] = [(streams[key], score) for key, score in breakdowns["stream"]]
    if "prior" in breakdowns:
        breakdowns["prior"] = [(report.config.prior_names[name], score) for name, score in breakdowns["prior"]]
    scores = [score for rows in breakdowns.values() for _, score in rows[: wording.MOST_ROWS]]
    ends = [max(score.interval or [score.value]) for score in scores]
    return render(
        "page.html",
        title=title,
        model=family_of(report.config).name,
        report=report,
        wording=wording,
        charts=training_charts(
            training, report.metric, streams | {name: PRIOR_TITLES[name] for name in report.config.priors}
        ),
        confusion=confusion_matrix(report.predictions()),
        breakdowns=breakdowns,
        axis=metric_axis([0, *ends, report.score.value if report.score else 0], report.metric),
        is_flawless=report.score and report.score.value == (1 if report.task.greater_is_better else 0),
        sections={heading: _evidence(report, rows) for heading, rows in sections.items() if rows},
    )


def _evidence(report: Findings, questions: Sequence[Question]) -> list[Markup]:
    [member] = report.ensemble.members
    fragments = (
        render_reply(
            member.predictor.config,
            member.predictor.processor,
            it.question,
            reply,
            report.table.videos.paths.get(it.video_id),
            truth=None if it.answer is None else report.task.true_label(it),
            caption=" · ".join(
                filter(None, [f"Question {it.id}", it.video_id, span_as_clock(it.start, it.end), it.group])
            ),
            with_style=False,
        )
        for it, reply in zip(questions, member.reply(questions, alone=True, evidence=True), strict=True)
    )
    return list(map(Markup, fragments))
