"""One self-contained page for a run: its score, curves and breakdowns, and the evidence for some answers."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from mmft_hf.datasets_scripts.table import Question
from mmft_hf.evaluation import wording
from mmft_hf.evaluation.charts import metric_axis, training_charts
from mmft_hf.evaluation.evidence import render_evidence, stream_name
from mmft_hf.evaluation.markup import render
from mmft_hf.evaluation.report import Report
from mmft_hf.evaluation.scoring import question_scores, true_answers
from mmft_hf.examples import encode_questions, processor_inputs

MODEL_NAMES = {"mmft-bert": "MMFT-BERT", "gnnm-vqa": "GNNM-VQA"}


def telling_questions(report: Report, wrong: int, right: int) -> dict[str, list[Question]]:
    """The worst mistakes and the surest right answers, by heading. Each video has a turn before any has two."""
    task, predicted = report.config.task, report.predicted
    mistakes: list[tuple[float, Question]] = []
    successes: list[tuple[float, Question]] = []
    for question, answer, score in zip(report.questions, predicted.answers, predicted.scores, strict=True):
        if question.answer is None:
            continue
        [truth] = true_answers(report.config, [question])
        if answer == truth:
            successes.append((-abs(score - float(truth)) if task == "count" else score, question))
        else:
            mistakes.append((question_scores(task, [answer], [truth]).item() if task == "count" else score, question))

    def first(count: int, weighed: list[tuple[float, Question]]) -> list[Question]:
        ranked = [question for _, question in sorted(weighed, key=lambda pair: -pair[0])]
        leading = {question.video_id: question for question in reversed(ranked)}
        return sorted(ranked, key=lambda question: leading[question.video_id] is not question)[:count]

    worst = "The largest errors" if task == "count" else "The most confident mistakes"
    return {worst: first(wrong, mistakes), "Right answers": first(right, successes)}


def render_page(
    title: str, report: Report, training: Mapping[str, Any], sections: Mapping[str, Sequence[Question]]
) -> str:
    """`training` is that part of the run's metrics, and `sections` holds the questions to show under each heading."""
    breakdowns = {kind: list(scores.items()) for kind, scores in report.breakdowns.items() if scores}
    if "stream" in breakdowns:
        breakdowns["stream"] = [(f"{name.upper()}: {stream_name(name)}", it) for name, it in breakdowns["stream"]]
    scores = [score for rows in breakdowns.values() for _, score in rows[: wording.MOST_ROWS]]
    ends = [max(score.interval or [score.value]) for score in scores]
    return render(
        "page.html",
        title=title,
        model=MODEL_NAMES[report.config.model_type],
        report=report,
        wording=wording,
        charts=training_charts(training, report.metric),
        breakdowns=breakdowns,
        axis=metric_axis([0, *ends, report.score.value if report.score else 0], report.metric),
        sections={heading: _evidence(report, rows) for heading, rows in sections.items() if rows},
    )


def _evidence(report: Report, questions: Sequence[Question]) -> list[Markup]:
    [(predictor, inputs)] = report.ensemble.members
    config, processor = predictor.config, predictor.processor
    predictions = predictor.predict(encode_questions(processor, questions, inputs), evidence=True)
    fragments = (
        render_evidence(
            config,
            processor,
            question.question,
            question.choices,
            processor_inputs(question, inputs),
            prediction,
            report.table.videos.paths.get(question.video_id),
            truth=None if question.answer is None else true_answers(config, [question])[0],
            caption=" · ".join(filter(None, [f"Question {question.id}", question.video_id, question.group])),
            with_style=False,
        )
        for question, prediction in zip(questions, predictions, strict=True)
    )
    return list(map(Markup, fragments))
