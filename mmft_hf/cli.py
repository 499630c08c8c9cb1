"""The `mmft-hf` command."""

import argparse
import atexit
import errno
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from mmft_hf.commands import arguments as options
from mmft_hf.neighbours import yield_to_busy_neighbours

COMMANDS = {
    "demo": "make sample videos, answer with no training, and train both models",
    "prepare": "turn a benchmark's release or your own table into a question table",
    "extract": "read a table's videos into its store",
    "train": "train a model from a recipe",
    "evaluate": "score runs on a split, with intervals and controls",
    "ask": "answer a question about a video",
    "explain": "write a page of curves, breakdowns and evidence for a run",
    "push": "send a run or a question table to the Hub",
    "export": "write a run with its frozen models, to answer without the Hub",
    "app": "ask about videos in a browser",
    "serve": "answer over HTTP",
}

_REPEAT = "repeat the command; what was finished is kept."
_FULL = f"The disk is full. Free some space, and {_REPEAT}"
_NOT_ALLOWED = "Change the permissions, or name a folder that you can write to."
_ADVICE = {errno.ENOSPC: _FULL, errno.EDQUOT: _FULL, errno.EROFS: _NOT_ALLOWED, errno.EACCES: _NOT_ALLOWED}
_TORCH_WRITE_FAILURES = ("unexpected pos", "file write failed")  # all that `torch.save` says of a full disk


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command. What is the user's to mend ends in one message, and anything else in a traceback."""
    arguments = [_with_dashes(argument) for argument in (sys.argv[1:] if argv is None else argv)]
    overview = argparse.ArgumentParser(
        prog="mmft-hf",
        description="Video question answering with MMFT-BERT and GNNM-VQA.",
        epilog="commands:\n" + "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    overview.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="add --help for its options")
    name = overview.parse_args(arguments[:1] or ["--help"]).command
    try:
        _run(name, arguments[1:])
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("MMFT_HF_TRACEBACK"):
            raise
        if any(isinstance(cause, KeyboardInterrupt) for cause in _causes(error)):
            print(f"\nmmft-hf {name}: Interrupted. To go on, {_REPEAT}", file=sys.stderr)
            sys.exit(130)
        if message := _message(error):
            sys.exit(f"mmft-hf {name}: {message}")
        raise


def _run(name: str, arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog=f"mmft-hf {name}", description=COMMANDS[name], allow_abbrev=False)
    parser.set_defaults(run_command=main)  # for the demo
    getattr(options, name)(parser)
    if parser.get_default("overrides") is None:
        args = parser.parse_intermixed_args(arguments)
    else:
        args, args.overrides = parser.parse_known_args(arguments)

    _show_messages()
    if name == "train" and "torch" not in sys.modules:
        yield_to_busy_neighbours()
    command = importlib.import_module(f"mmft_hf.commands.{name}")  # torch loads here, where Ctrl-C is answered
    if "torch" not in sys.modules:
        return command.run(args)
    from transformers.utils.logging import set_tqdm_hook

    from mmft_hf.acceleration.process import use_all_cores
    from mmft_hf.processes import leave_processes

    # Weights load and save in a moment, and a bar for each would bury ours. Downloads keep theirs.
    set_tqdm_hook(lambda make_bar, args, kwargs: make_bar(*args, **kwargs | {"disable": True}))
    use_all_cores()
    command.run(args)
    atexit.register(leave_processes)  # only after success: a process that failed must not wait for the others


def _with_dashes(argument: str) -> str:
    """Spell `--output_dir=x_y` as `--output-dir=x_y`, so that options take either."""
    name, equals, value = argument.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else argument


def _show_messages() -> None:
    logger = logging.getLogger("mmft_hf")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__context__)] if error else []


def _message(error: BaseException) -> str | None:
    """safetensors and tokenizers put the system's error into the text of their own."""
    code = error.errno if isinstance(error, OSError) else None
    code = code or next((code for code in _ADVICE if f"(os error {code})" in str(error)), None)
    if isinstance(error, RuntimeError) and any(words in str(error) for words in _TORCH_WRITE_FAILURES):
        code = errno.ENOSPC
    if code in _ADVICE:
        return f"{getattr(error, 'filename', None) or 'Writing failed'}: {os.strerror(code)}. {_ADVICE[code]}"
    return str(error) if isinstance(error, ValueError | OSError) else None
