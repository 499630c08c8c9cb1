"""`mmft-hf app`."""

import argparse
import os
import signal

from mmft_hf.commands.ask import open_pipeline, run_name
from mmft_hf.commands.listening import bound_socket, need_extra


def run(args: argparse.Namespace) -> None:
    need_extra("app", {"gradio": "gradio"})
    with bound_socket(args.host, args.port or 0) as listener:
        port = None if args.port is None else listener.getsockname()[1]
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # before the import, for the parts that no argument reaches
    from mmft_hf.serving.app import build_app, launch

    app = build_app(open_pipeline(args), run_name(args))
    print(f"Open {launch(app, args.host, port)} in a browser. Ctrl+C stops the app.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are deleted then too
    app.block_thread()
