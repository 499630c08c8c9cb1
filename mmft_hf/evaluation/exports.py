"""Answers as files: for a user, and for a benchmark's test server."""

import csv
import io
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.custom_columns import MODEL_LABELLED
from mmft_hf.datasets_scripts.records import read_json_records
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.benchmarks import server_files
from mmft_hf.evaluation.findings import Findings
from mmft_hf.files import as_json, write_json
from mmft_hf.outputs import check_output, write_output
from mmft_hf.questions import Question

logger = logging.getLogger(__name__)

PREDICTION_SUFFIXES = (".json", ".jsonl", ".csv")
_META_FILE = "meta.json"


def write_predictions(report: Findings, path: Path) -> None:
    """An object keyed by id (.json), or a row for each question (.jsonl, .csv)."""
    rows = report.predictions()
    if path.suffix.lower() == ".json":
        write_output(path, as_json({row.pop("id"): row for row in rows}))
    elif path.suffix.lower() == ".csv":
        write_csv(path, rows if report.score else _for_correcting(rows, report.questions))
    else:
        write_output(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def _for_correcting(rows: list[dict[str, Any]], questions: Sequence[Question]) -> list[dict[str, Any]]:
    """With all that `prepare custom` needs to take them back."""
    names = [
        name for name in ("choices", "start", "end") if any(getattr(it, name) not in (None, []) for it in questions)
    ]
    return [
        row | {name: getattr(question, name) for name in names} | {MODEL_LABELLED: row["prediction"]}
        for row, question in zip(rows, questions, strict=True)
    ]


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    sheet = io.StringIO()
    csv.writer(sheet).writerows([rows[0], *(map(_as_cell, row.values()) for row in rows)])
    write_output(path, "\ufeff" + sheet.getvalue())  # without the mark, Excel does not read UTF-8


def _as_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def check_submission(table: Table, folder: Path) -> None:
    if folder.is_file():
        raise ValueError(f"--submission takes a folder, and {folder} is a file.")
    for name in server_files(table).values():
        check_output(folder / name)
    _filled_in(folder)


def _filled_in(folder: Path) -> dict[str, Any]:
    records = list(read_json_records(file)) if (file := folder / _META_FILE).is_file() else []
    if records and not (len(records) == 1 and records[0].cells.keys() & {"model_name", "author"}):
        raise ValueError(f"{file} is not a submission's, and would be replaced. Choose another folder.")
    return dict(records[0].cells) if records else {}


def write_submission(reports: Sequence[Findings], folder: Path) -> None:
    """The server's file for each report's split, and `meta.json`, in which what the user has filled in stays."""
    for report in reports:
        answers = zip(report.questions, report.predicted.answers, strict=True)
        write_output(
            folder / server_files(report.table)[report.split], as_json({it.id: label for it, label in answers})
        )
        if report.coverage < 1:
            logger.warning("The server expects every question, and some of the %s split lack a video.", report.split)
    meta = {"model_name": report.config.model_type, "show_on_leaderboard": False}
    meta |= dict.fromkeys(["author", "institution", "description", "paper_link", "code_link"], "")
    meta |= _filled_in(folder)
    with_spans = [it.predictor.processor.use_time_spans and not report.spans_hidden for it in report.ensemble.members]
    write_json(folder / _META_FILE, meta | {"is_ensemble": len(with_spans) > 1, "with_ts": any(with_spans)})
