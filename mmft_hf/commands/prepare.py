"""`mmft-hf prepare`"""

import argparse
from pathlib import Path
from typing import get_args

from mmft_hf.datasets_scripts.custom_cells import TIME_UNITS
from mmft_hf.datasets_scripts.custom_choices import ANSWER_FORMATS
from mmft_hf.datasets_scripts.custom_columns import ROLES
from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES
from mmft_hf.datasets_scripts.prepare import BUILDERS, prepare
from mmft_hf.modeling.formats import TaskName

_CUSTOM_ONLY = ("task", "answer_format", "keep_spellings", "time_unit", "subtitles", "split", "question", "hub_config")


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
    custom.add_argument("--keep-spellings", action="store_true", help="do not merge answers like 2, 2.0 and two")
    custom.add_argument("--time-unit", choices=TIME_UNITS, help="the unit of times that are plain numbers")
    custom.add_argument("--subtitles", type=Path, metavar="DIR", help="the subtitles' folder, if not the videos'")
    custom.add_argument("--split", choices=SPLIT_NAMES, metavar="NAME", help="put all rows in this one split")
    custom.add_argument("--question", metavar="TEXT", help="what to ask, where there is no column for it")
    custom.add_argument("--hub-config", metavar="NAME", help="which config of a Hub data set to read")


def run(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in _CUSTOM_ONLY}
    options["columns"] = args.column and dict(args.column)
    options = {name: value for name, value in options.items() if value}
    if options and args.kind != "custom":
        flags = ", ".join("--column" if name == "columns" else f"--{name.replace('_', '-')}" for name in options)
        raise ValueError(f"{flags}: only for `prepare custom`.")
    prepare(args.kind, args.raw, args.out, videos=args.videos, skip_missing=args.skip_missing, **options)
