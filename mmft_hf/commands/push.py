"""`mmft-hf push`."""

import argparse
from pathlib import Path

from mmft_hf.hub import push


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN_OR_DATA", help="a finished run, or a prepared table")
    parser.add_argument("repo", metavar="REPO", help="the repository, as owner/name")
    parser.add_argument("--public", action="store_true", help="let everyone see it (default: private)")
    parser.add_argument("--license", metavar="ID", help="the licence on a model's card, such as mit or cc-by-4.0")
    parser.add_argument(
        "--have-permission", action="store_true", help="confirm that you may pass on a benchmark whose terms forbid it"
    )


def run(args: argparse.Namespace) -> None:
    push(args.folder, args.repo, public=args.public, have_permission=args.have_permission, license=args.license)
