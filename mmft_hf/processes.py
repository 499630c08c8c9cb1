"""The other processes that `accelerate launch` starts."""

import gc
import os

import torch
from accelerate import PartialState


def join_processes() -> PartialState:
    """Connect to the other processes, if there are any. Without a GPU, Accelerate would leave each to work alone."""
    return PartialState(cpu=not torch.cuda.is_available() and int(os.environ.get("WORLD_SIZE", "1")) > 1)


def process_group() -> PartialState | None:
    """Accelerate's state if this process is one of several. A lone process is left without any."""
    return join_processes() if torch.distributed.is_initialized() or int(os.environ.get("WORLD_SIZE", 1)) > 1 else None


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def leave_processes() -> None:
    """Disconnect before Python shuts down. A thread of Gloo that frees a tensor after that aborts the whole process."""
    if torch.distributed.is_initialized():
        gc.collect()  # the threads end with the last reference to the group, and a finished Trainer holds one
        torch.distributed.destroy_process_group()
