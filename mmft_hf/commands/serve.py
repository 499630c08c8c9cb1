"""`mmft-hf serve`."""

import argparse
import ipaddress

from mmft_hf.commands.ask import open_pipeline, run_name
from mmft_hf.commands.listening import bound_socket, need_extra, take_sigterm_for_ctrl_c

_SECONDS_TO_FINISH = 5


def run(args: argparse.Namespace) -> None:
    need_extra("serve", {"fastapi": "fastapi", "uvicorn": "uvicorn", "python_multipart": "python-multipart"})
    if min(args.max_upload_mb, args.max_queue) < 1:
        raise ValueError("--max-upload-mb and --max-queue take 1 or more.")
    with bound_socket(args.host, args.port) as listener:
        import uvicorn

        from mmft_hf.serving.service import build_service

        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        names = [host, args.host, "localhost"] if ipaddress.ip_address(address).is_loopback else None
        limits = {"max_upload_mb": args.max_upload_mb, "max_queue": args.max_queue}
        service = build_service(open_pipeline(args), run_name(args), hosts=names, **limits)
        print(f"Serving http://{host}:{port} with its page at /docs. Ctrl+C stops it.", flush=True)
        config = uvicorn.Config(service, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        take_sigterm_for_ctrl_c()
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:  # it has shut down, and passes the signal on
            return
        finally:
            service.state.uploads.close()
