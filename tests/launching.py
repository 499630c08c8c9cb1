"""Real processes, started as users start them."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def two_processes():
    """Python's arguments before a script that two processes run together."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", probe.getsockname()[1]]
    return ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, *address]


def python(*arguments):
    """What a successful process printed. It can import this module."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": path}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def fail_if_gloo_still_runs():
    """For the last exit handler. Gloo's threads would race with Python's shutdown, and now and then abort it."""
    if any("gloo" in name.read_text() for name in Path("/proc/self/task").glob("*/comm")):
        print("Gloo still runs at exit.", file=sys.stderr, flush=True)
        os._exit(1)
