"""`mmft-hf app`."""

import argparse
import importlib.util
import os
from pathlib import Path

from mmft_hf.commands.ask import add_pipeline_arguments, open_pipeline
from mmft_hf.run_folder import ZERO_SHOT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    parser.add_argument(
        "--host", default="127.0.0.1", help="0.0.0.0 lets anyone on your network in (default: loopback)"
    )
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")


def run(args: argparse.Namespace) -> None:
    if not importlib.util.find_spec("gradio"):
        raise ValueError("The app needs Gradio, which is in the extra `app`: pip install gradio")
    if args.port is not None and not 0 < args.port < 2**16:
        raise ValueError(f"--port must be from 1 to 65535, not {args.port}.")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # before the import, for the parts that no argument reaches
    from mmft_hf.serving.app import build_app, launch

    app = build_app(open_pipeline(args), Path(args.run or ZERO_SHOT).resolve().name)
    print(f"Open {launch(app, args.host, args.port)} in a browser. Ctrl+C stops the app.", flush=True)
    app.block_thread()
