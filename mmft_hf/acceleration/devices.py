"""Where, and in which number format, things run by default."""

import os
from functools import cache

import torch

_BFLOAT16_FEATURES = ("avx512_bf16", "amx_bf16")  # Apple's chips have the format too, but torch has no kernel for it


def default_device() -> torch.device:
    """A CUDA GPU, a Mac's, or else the CPU. Several processes on a Mac use its CPU, since they cannot share MPS."""
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if torch.backends.mps.is_available() and int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return torch.device("mps")
    return torch.device("cpu")


@cache
def default_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where the hardware has fast products in it, and otherwise float32."""
    match torch.device(device).type:
        case "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        case "cpu":
            native = any(map(torch.cpu.get_capabilities().get, _BFLOAT16_FEATURES))
        case _:
            native = False
    return torch.bfloat16 if native else torch.float32
