"""`mmft-hf explain`."""

import argparse
import logging

from mmft_hf.commands.evaluate import gathering_options
from mmft_hf.commands.options import open_table
from mmft_hf.evaluation.page import telling_questions
from mmft_hf.evaluation.report import evaluate_runs
from mmft_hf.evaluation.subsets import default_split, read_ids, with_ids
from mmft_hf.outputs import check_output, write_output
from mmft_hf.processes import is_main_process, process_group
from mmft_hf.questions import labelled

logger = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    table = open_table(args)
    process_group()
    split = table.resolve_split(args.split or default_split(table))
    ids = args.ids and read_ids(args.ids)
    asked = with_ids(table.questions(split), ids, split)
    chosen = with_ids(asked, args.show, f"listed {split}" if ids else split)
    if min(args.wrong, args.right) < 0:
        raise ValueError("--wrong and --right take 0 or more.")
    check_output(args.out)
    if not labelled(asked):
        if not chosen:
            raise ValueError(f"The {split} split has no answers. Choose another --split, or questions to --show.")
        ids = args.show  # there is no score for the other questions to count in

    report = evaluate_runs(args.run, table, split, ids=ids, precision=args.precision, **gathering_options(args))
    answered = {question.id: question for question in report.questions}
    if lacking := [question.id for question in chosen if question.id not in answered]:
        raise ValueError(f"Question {lacking[0]} cannot be shown, since its video is missing or unreadable.")
    if is_main_process():
        sections = {"Chosen questions": [answered[it.id] for it in chosen]} | telling_questions(
            report, args.wrong, args.right
        )
        write_output(args.out, report.to_html(sections))
        logger.info("Wrote %s.", args.out)
