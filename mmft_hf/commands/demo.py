"""`mmft-hf demo`."""

import argparse
from pathlib import Path

from mmft_hf.demo.tour import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("mmft-demo"), metavar="DIR", help="the folder to work in (default: mmft-demo)"
    )


def run(args: argparse.Namespace) -> None:
    run_demo(args.out, args.run_command)
