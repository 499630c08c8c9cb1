"""`mmft-hf export`."""

import argparse

from mmft_hf.exporting import export


def run(args: argparse.Namespace) -> None:
    names = "clips_only", "motion_weights", "vqa_model", "reader_model", "search_model"
    export(args.run, args.out, **{name: getattr(args, name) for name in names})
