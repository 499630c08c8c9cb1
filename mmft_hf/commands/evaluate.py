"""`mmft-hf evaluate`."""

import argparse
import json
import logging
import sys
from pathlib import Path
from typing import Any

from mmft_hf.commands.options import open_table
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.benchmarks import server_files
from mmft_hf.evaluation.exports import PREDICTION_SUFFIXES, check_submission, write_predictions, write_submission
from mmft_hf.evaluation.records import record_report
from mmft_hf.evaluation.report import evaluate_runs
from mmft_hf.evaluation.subsets import default_split, read_ids
from mmft_hf.outputs import check_output
from mmft_hf.processes import is_main_process, process_group
from mmft_hf.questions import labelled
from mmft_hf.run_folder import has_run, locked

logger = logging.getLogger(__name__)


def gathering_options(args: argparse.Namespace) -> dict[str, Any]:
    names = "store", "skip_missing", "hide_spans", "motion_weights", "vqa_model", "reader_model", "search_model"
    return {name: getattr(args, name) for name in names}


def run(args: argparse.Namespace) -> None:
    table = open_table(args)
    process_group()
    server_splits = [split for split in server_files(table) if split in table.splits] if args.submission else []
    split = table.resolve_split(args.split or default_split(table))
    _check(args, table, split)
    options = gathering_options(args) | {"precision": args.precision}
    ids = args.ids and read_ids(args.ids)
    report = evaluate_runs(
        args.runs, table, split, ids=ids, compare=args.compare, controls=not args.no_controls, **options
    )
    for_server = [
        report if name == split else evaluate_runs(args.runs, table, name, controls=False, **options)
        for name in server_splits
    ]
    if not is_main_process():
        return

    text, encoding = json.dumps(report.to_dict(), indent=2) if args.json else str(report), sys.stdout.encoding
    print(text.encode(encoding, "replace").decode(encoding) if encoding else text)  # names may be in any script
    if args.predictions:
        write_predictions(report, args.predictions)
        logger.info("Wrote %s answers to %s.", f"{len(report.questions):,}", args.predictions)
    if for_server:
        write_submission(for_server, args.submission)
        logger.info("Wrote the server's files to %s. Fill in meta.json, then zip them.", args.submission)
    if args.record:
        from mmft_hf.training.card import write_card

        with locked(folder := Path(args.runs[0])):
            record_report(folder, report)
            write_card(folder)
        logger.info("Recorded the scores in the card and metrics of %s.", folder)


def _check(args: argparse.Namespace, table: Table, split: str) -> None:
    """Refuse before the work, and not after it."""
    if args.predictions and args.predictions.suffix.lower() not in PREDICTION_SUFFIXES:
        raise ValueError(f"--predictions takes a file whose name ends in one of {', '.join(PREDICTION_SUFFIXES)}.")
    if args.predictions:
        check_output(args.predictions)
    if args.submission:
        check_submission(table, args.submission)
    if args.submission and args.ids:
        raise ValueError("A test server takes whole splits. Leave out --ids or --submission.")
    if args.record and (
        len(args.runs) > 1 or not has_run(Path(args.runs[0])) or args.ids or args.no_controls or args.hide_spans
    ):
        raise ValueError(
            "--record takes one run, in the folder that `train` wrote, on a whole split with its spans and controls."
        )
    needs_answers = args.record or args.compare or not (args.predictions or args.submission)
    if needs_answers and not labelled(table.questions(split)):
        raise ValueError(
            f"The {split} split has no answers to score. Choose another --split, or only write the model's answers, "
            "with --predictions FILE or --submission DIR."
        )
