"""`mmft-hf prepare`"""

import argparse
from pathlib import Path

from mmft_hf.datasets_scripts.prepare import BUILDERS, prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=BUILDERS, metavar="KIND", help=", ".join(BUILDERS))
    parser.add_argument("raw", metavar="RAW", help="the release's folder; for custom, a file, folder or Hub data set")
    parser.add_argument("--out", required=True, type=Path, metavar="DATA", help="the folder to write")
    parser.add_argument("--videos", type=Path, metavar="DIR", help="the videos' folder, if they are not with RAW")
    parser.add_argument("--skip-missing", action="store_true", help="leave out questions whose files are missing")


def run(args: argparse.Namespace) -> None:
    prepare(args.kind, args.raw, args.out, videos=args.videos, skip_missing=args.skip_missing)
