"""A run's `metrics.json`: how it was trained, and the scores that its card shows."""

from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.release import first_word
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.findings import CROSS_VALIDATION, Findings
from mmft_hf.files import read_json, write_json
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.run_folder import METRICS_FILE, is_zero_shot

_QUESTION_WORDS = {"what", "who", "where", "why", "how", "when", "which", "whose", "is", "are", "does", "do", "did"}


def read_metrics(run: str | Path) -> dict[str, Any]:
    """Those of a folder or of a model on the Hub. A model that was saved by hand has none."""
    file = None if is_zero_shot(run) else ModelSource(str(run)).file(METRICS_FILE)
    return read_json(file) if file else {}


def chose_checkpoint_on(run: str | Path, table: Table, split: str) -> bool:
    training = read_metrics(run).get("training", {})
    return training.get("selected_on") == split and training["dataset"]["fingerprint"] == table.fingerprint


def cross_validation_on(run: str | Path, table: Table) -> dict[str, Any] | None:
    records = read_metrics(run).get("evaluations", [])
    return next((it for it in records if (it["split"], it["dataset"]) == (CROSS_VALIDATION, table.identity)), None)


def as_record(report: Findings) -> dict[str, Any]:
    """A report that can go to the Hub: without paths, and without the types that are only a question's own words."""
    record = {
        name: value
        for name, value in report.to_dict().items()
        if name not in ("runs", "comparison", "cross_validation")
    }
    quoted = {first_word(question.question) for question in report.questions} - _QUESTION_WORDS
    return record | {"by_type": {name: score for name, score in record["by_type"].items() if name not in quoted}}


def record_report(run: Path, report: Findings) -> None:
    """Store a report under "evaluations", in place of any earlier one for the same table, config and split."""

    def key(entry: dict[str, Any]) -> tuple[str, ...]:
        return entry["dataset"]["fingerprint"], entry["dataset"]["config"], entry["split"]

    metrics = read_metrics(run)
    entries = {key(entry): entry for entry in [*metrics.get("evaluations", []), as_record(report)]}
    write_json(run / METRICS_FILE, metrics | {"evaluations": list(entries.values())})
