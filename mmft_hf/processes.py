"""A process's share of the machine, and the others that `accelerate launch` starts."""

import ctypes
import gc
import os
import platform
from contextlib import suppress

import psutil
import torch
from accelerate import PartialState

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def join_processes() -> PartialState:
    """Connect to the other processes, if there are any. Without a GPU, Accelerate would leave each to work alone."""
    return PartialState(cpu=not torch.cuda.is_available() and int(os.environ.get("WORLD_SIZE", "1")) > 1)


def leave_processes() -> None:
    """Disconnect before Python shuts down. A thread of Gloo that frees a tensor after that aborts the whole process."""
    if torch.distributed.is_initialized():
        gc.collect()  # the threads end with the last reference to the group, and a finished Trainer holds one
        torch.distributed.destroy_process_group()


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
