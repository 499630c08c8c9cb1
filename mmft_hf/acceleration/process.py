"""Settings of the whole process. Only the commands change them."""

import ctypes
import os
import platform
from contextlib import suppress

import psutil
import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Each training step needs the memory that the last one freed. glibc would hand it back to the system in between,
    and getting it again page by page can take a sixth of a step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)


def use_all_cores() -> None:
    """Share the cores among this machine's processes. `accelerate launch` gives each one thread unless told otherwise,
    which on a CPU would leave the rest idle. A number that the user gave to the launcher stands."""
    if "ACCELERATE_MIXED_PRECISION" not in os.environ or torch.get_num_threads() > 1:
        return
    with suppress(psutil.Error):
        launcher = psutil.Process().parent()
        if launcher and "OMP_NUM_THREADS" not in launcher.environ() and "threads" not in " ".join(launcher.cmdline()):
            allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            cores = min(psutil.cpu_count(logical=False) or 1, allowed or 1)
            torch.set_num_threads(max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1))
