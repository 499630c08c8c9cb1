"""Where, and in which number format, things run by default."""

from functools import cache

import torch


def default_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


@cache
def default_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    match torch.device(device).type:
        case "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        case "cpu":
            features = torch.cpu.get_capabilities()
            native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        case _:
            native = False
    return torch.bfloat16 if native else torch.float32


def compute_dtype(weight: torch.Tensor) -> torch.dtype:
    """The format in which a product with `weight` is taken here: autocast's, or else its own."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def full_precision(device: torch.device) -> torch.autocast:
    """Leave autocast. Scores are taken this way, since bfloat16 would round close ones into ties."""
    return torch.autocast(device.type, enabled=False)
