"""The `mmft-hf` command."""

import argparse
import atexit
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from transformers.utils.logging import set_tqdm_hook

from mmft_hf.processes import leave_processes, use_all_cores

COMMANDS = {
    "demo": "make sample videos, train both models and answer a question",
    "prepare": "turn a benchmark's release or your own table into a question table",
    "extract": "read a table's videos into its store",
    "train": "train a model from a recipe",
    "evaluate": "score runs on a split, with intervals and controls",
    "ask": "answer a question about a video",
    "explain": "write a page of curves, breakdowns and evidence for a run",
    "push": "send a run or a question table to the Hub",
    "app": "ask about videos in a browser",
}


def _with_dashes(argument: str) -> str:
    """Spell `--output_dir=x_y` as `--output-dir=x_y`, so that options take either."""
    name, equals, value = argument.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else argument


def _show_progress_messages() -> None:
    logger = logging.getLogger("mmft_hf")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    # Weights load and save in a moment, and a bar for each would bury ours. Downloads keep theirs.
    set_tqdm_hook(lambda make_bar, args, kwargs: make_bar(*args, **kwargs | {"disable": True}))


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command. A `ValueError` or `OSError` is the user's to mend, and ends in its message alone."""
    arguments = [_with_dashes(argument) for argument in (sys.argv[1:] if argv is None else argv)]
    overview = argparse.ArgumentParser(
        prog="mmft-hf",
        description="Video question answering with MMFT-BERT and GNNM-VQA.",
        epilog="commands:\n" + "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    overview.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="add --help for its options")
    name = overview.parse_args(arguments[:1] or ["--help"]).command

    command = importlib.import_module(f"mmft_hf.commands.{name}")
    parser = argparse.ArgumentParser(prog=f"mmft-hf {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    args, rest = parser.parse_known_args(arguments[1:])
    if "overrides" in args:
        args.overrides = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")

    _show_progress_messages()
    use_all_cores()
    try:
        command.run(args)
    except (ValueError, OSError) as error:
        if os.environ.get("MMFT_HF_TRACEBACK"):
            raise
        sys.exit(f"mmft-hf {name}: {error}")
    atexit.register(leave_processes)  # only after success: a process that failed must not wait for the others
