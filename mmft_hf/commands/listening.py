"""What `app` and `serve` share: where they listen, and how they stop."""

import errno
import importlib.util
import signal
import socket


def need_extra(extra: str, modules: dict[str, str]) -> None:
    """`modules` has the package of each."""
    if not all(map(importlib.util.find_spec, modules)):
        raise ValueError(f"This needs the extra `{extra}`: pip install {' '.join(modules.values())}")


def bound_socket(host: str, port: int) -> socket.socket:
    """Call it before a model is loaded, so that a refusal costs no time."""
    if not 0 <= port < 2**16:
        raise ValueError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = f"Port {port} is in use" if error.errno == errno.EADDRINUSE else f"{host}:{port} cannot be listened on"
        raise ValueError(f"{cause}. Choose another --port or --host.") from None


def take_sigterm_for_ctrl_c() -> None:
    """So that the process cleans up then too: its uploads, and the lock of its progress bars."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
