"""`mmft-hf prepare`"""

import argparse

from mmft_hf.datasets_scripts.prepare import prepare

_CUSTOM_ONLY = ("task", "answer_format", "keep_spellings", "time_unit", "subtitles", "split", "question", "hub_config")


def run(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in _CUSTOM_ONLY}
    options["columns"] = args.column and dict(args.column)
    options = {name: value for name, value in options.items() if value}
    if options and args.kind != "custom":
        flags = ", ".join("--column" if name == "columns" else f"--{name.replace('_', '-')}" for name in options)
        raise ValueError(f"{flags}: only for `prepare custom`.")
    prepare(args.kind, args.raw, args.out, videos=args.videos, skip_missing=args.skip_missing, **options)
