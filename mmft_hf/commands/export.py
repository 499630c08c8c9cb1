"""`mmft-hf export`."""

import argparse
from pathlib import Path

from mmft_hf.commands.options import add_frozen_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder, a Hub id or zero-shot")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--clips-only", action="store_true", help="leave out the model that searches long videos")
    parser.add_argument("--motion-weights", type=Path, metavar="FILE", help="the weights of the backbone resnext101")
    add_frozen_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmft_hf.exporting import export

    names = "clips_only", "motion_weights", "vqa_model", "reader_model", "search_model"
    export(args.run, args.out, **{name: getattr(args, name) for name in names})
