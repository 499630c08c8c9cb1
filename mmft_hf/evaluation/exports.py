"""Answers as files: for a user, and for a benchmark's test server."""

import csv
import io
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.records import read_json_records
from mmft_hf.evaluation.benchmarks import server_files
from mmft_hf.evaluation.report import Report
from mmft_hf.evaluation.scoring import question_scores, true_answers
from mmft_hf.files import write_json, write_text

logger = logging.getLogger(__name__)

PREDICTION_SUFFIXES = (".json", ".jsonl", ".csv")


def prediction_rows(report: Report) -> Iterator[dict[str, Any]]:
    """Each question's answer and, if it is labelled, the true one as it is scored."""
    task, predicted = report.config.task, report.predicted
    for question, answer, score in zip(report.questions, predicted.answers, predicted.scores, strict=True):
        truth = [] if question.answer is None else true_answers(report.config, [question])
        mark = question_scores(task, [answer], truth).item() if truth else None
        row: dict[str, Any] = {"id": question.id, "video_id": question.video_id, "question": question.question}
        if task == "count":
            yield row | {
                "prediction": answer,
                "unrounded": score,
                "answer": next(iter(truth), None),
                "squared_error": mark,
            }
            continue
        chosen = {"prediction": question.choices[int(answer)], "label": answer} if question.choices else {}
        row |= {"prediction": answer} | chosen
        yield row | {"score": score, "answer": question.answer, "correct": None if mark is None else bool(mark)}


def write_predictions(report: Report, path: Path) -> None:
    """An object keyed by id (.json), or a row for each question (.jsonl, .csv)."""
    rows = list(prediction_rows(report))
    if path.suffix.lower() == ".json":
        write_json(path, {row.pop("id"): row for row in rows})
    elif path.suffix.lower() == ".csv":
        sheet = io.StringIO()
        csv.writer(sheet).writerows([rows[0], *(map(_as_cell, row.values()) for row in rows)])
        write_text(path, "\ufeff" + sheet.getvalue())  # without the mark, Excel does not read UTF-8
    else:
        write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def _as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_submission(reports: Sequence[Report], folder: Path) -> None:
    """The server's file for each report's split, and `meta.json`, in which what the user has filled in stays."""
    for report in reports:
        answers = zip(report.questions, report.predicted.answers, strict=True)
        write_json(folder / server_files(report.table)[report.split], {row.id: label for row, label in answers})
        if report.coverage < 1:
            logger.warning("The server expects every question, and some of the %s split lack a video.", report.split)
    meta = {"model_name": report.config.model_type, "show_on_leaderboard": False}
    meta |= dict.fromkeys(["author", "institution", "description", "paper_link", "code_link"], "")
    if (file := folder / "meta.json").is_file():
        meta |= next(read_json_records(file)).cells
    with_spans = [predictor.processor.use_time_spans for predictor, _ in report.ensemble.members]
    write_json(file, meta | {"is_ensemble": len(with_spans) > 1, "with_ts": any(with_spans)})
