"""`mmft-hf demo`."""

import argparse

from mmft_hf.demo.tour import run_demo


def run(args: argparse.Namespace) -> None:
    run_demo(args.out, args.run_command)
