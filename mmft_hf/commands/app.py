"""`mmft-hf app`."""

import argparse
import os

from mmft_hf.commands.ask import open_pipeline, run_name
from mmft_hf.commands.listening import bound_socket, need_extra, take_sigterm_for_ctrl_c


def run(args: argparse.Namespace) -> None:
    need_extra("app", {"gradio": "gradio"})
    with bound_socket(args.host, args.port or 0) as listener:
        port = None if args.port is None else listener.getsockname()[1]
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # before the import, for the parts that no argument reaches
    from mmft_hf.serving.app import build_app, launch

    app = build_app(open_pipeline(args), run_name(args))
    print(f"Open {launch(app, args.host, port)} in a browser. Ctrl+C stops the app.", flush=True)
    take_sigterm_for_ctrl_c()
    app.block_thread()
