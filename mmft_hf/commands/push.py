"""`mmft-hf push`."""

import argparse

from mmft_hf.hub import push


def run(args: argparse.Namespace) -> None:
    push(args.folder, args.repo, public=args.public, have_permission=args.have_permission, license=args.license)
