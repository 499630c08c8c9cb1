"""Runs several `mmft-hf` commands in one launch, since a process takes seconds to start.

A command with {"kill": [function, call]} runs in a child that gets SIGKILL on entering that call of the function.
"""

import atexit
import itertools
import json
import os
import pkgutil
import signal
import sys

from launching import fail_if_gloo_still_runs

import mmft_hf.commands.train  # noqa: F401  (imported once, before any fork)
from mmft_hf.cli import main


def run_until_killed(arguments, function, call):
    if child := os.fork():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        return
    owner, name = function.rsplit(".", 1)
    owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
    original = getattr(owner, name)

    def killing(*args, **kwargs):
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*args, **kwargs)

    setattr(owner, name, killing)
    try:
        main(arguments)
    finally:
        os._exit(1)


atexit.register(fail_if_gloo_still_runs)
for command in json.loads(sys.argv[1]):
    if "kill" in command:
        run_until_killed(command["arguments"], *command["kill"])
    else:
        main(command["arguments"])
