"""`mmft-hf prepare`"""

import argparse
from pathlib import Path
from typing import get_args

from mmft_hf.datasets_scripts.custom_cells import ANSWER_FORMATS
from mmft_hf.datasets_scripts.custom_columns import ROLES
from mmft_hf.datasets_scripts.custom_sources import SPLIT_NAMES
from mmft_hf.datasets_scripts.prepare import BUILDERS, prepare
from mmft_hf.modeling.formats import TaskName


def _role_and_column(argument: str) -> tuple[str, str]:
    role, equals, column = argument.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{argument!r} should be ROLE=NAME, such as video=clip")
    return role.replace("-", "_"), column


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=BUILDERS, metavar="KIND", help=", ".join(BUILDERS))
    parser.add_argument("raw", metavar="RAW", help="the release's folder; for custom, a file, folder or Hub data set")
    parser.add_argument("--out", required=True, type=Path, metavar="DATA", help="the folder to write")
    parser.add_argument("--videos", type=Path, metavar="DIR", help="the videos' folder, if they are not with RAW")
    parser.add_argument("--skip-missing", action="store_true", help="leave out questions whose files are missing")

    custom = parser.add_argument_group("custom only")
    custom.add_argument(
        "--column",
        action="append",
        type=_role_and_column,
        metavar="ROLE=NAME",
        help=f"the column for one of: {', '.join(ROLES)}. Repeat it as needed; ROLE= says that there is none",
    )
    custom.add_argument(
        "--task",
        choices=get_args(TaskName),
        type=lambda name: name.replace("-", "_"),
        help="needed where all answers are integers",
    )
    custom.add_argument("--answer-format", choices=ANSWER_FORMATS, help="how an answer points at its choice")
    custom.add_argument("--split", choices=SPLIT_NAMES, metavar="NAME", help="put all rows in this one split")
    custom.add_argument("--question", metavar="TEXT", help="what clips in folders by class are asked")
    custom.add_argument("--hub-config", metavar="NAME", help="which config of a Hub data set to read")


def run(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in ("task", "answer_format", "split", "hub_config", "question")}
    options["columns"] = args.column and dict(args.column)
    options = {name: value for name, value in options.items() if value}
    if options and args.kind != "custom":
        raise ValueError(
            "--column, --task, --answer-format, --split, --question and --hub-config are only for `prepare custom`."
        )
    prepare(args.kind, args.raw, args.out, videos=args.videos, skip_missing=args.skip_missing, **options)
