"""`mmft-hf serve`."""

import argparse
import ipaddress

from mmft_hf.commands.ask import add_pipeline_arguments, open_pipeline, run_name
from mmft_hf.commands.listening import add_address_arguments, bound_socket, need_extra

_PORT, _SECONDS_TO_FINISH = 8000, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    add_address_arguments(parser, f"{_PORT}; with 0, any that is free")
    parser.add_argument("--max-upload-mb", type=int, default=2048, metavar="N", help="for a request (default: 2048)")
    parser.add_argument("--max-queue", type=int, default=32, metavar="N", help="requests at once (default: 32)")


def run(args: argparse.Namespace) -> None:
    need_extra("serve", {"fastapi": "fastapi", "uvicorn": "uvicorn", "python_multipart": "python-multipart"})
    if min(args.max_upload_mb, args.max_queue) < 1:
        raise ValueError("--max-upload-mb and --max-queue take 1 or more.")
    with bound_socket(args.host, _PORT if args.port is None else args.port) as listener:
        import uvicorn

        from mmft_hf.serving.service import build_service

        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        names = [host, args.host, "localhost"] if ipaddress.ip_address(address).is_loopback else None
        limits = {"max_upload_mb": args.max_upload_mb, "max_queue": args.max_queue}
        service = build_service(open_pipeline(args), run_name(args), hosts=names, **limits)
        print(f"Serving http://{host}:{port} with its page at /docs. Ctrl+C stops it.", flush=True)
        config = uvicorn.Config(service, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:  # it has shut down, and passes the signal on
            return
        finally:
            service.state.uploads.close()
