"""Timing one contender in a process of its own, so that its memory and caches are its own too."""

import multiprocessing
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from mmft_hf.acceleration.devices import default_device, default_dtype
from mmft_hf.acceleration.linear import PrepackedLinear

DEVICE = default_device()
DEFAULT = default_dtype(DEVICE)
ONEDNN_FLOPS = {torch.ops.mkldnn._linear_pointwise: lambda rows, weight, *_, **__: 2 * rows.numel() * weight[0]}


@dataclass
class Result:
    seconds: float  # for one batch
    peak_gb: float
    flops: float  # for one batch, or 0 if not counted
    outputs: list


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(DEVICE.type, dtype, enabled=dtype != torch.float32)


def training_step(model: torch.nn.Module, optimizer, loss: Callable, dtype: torch.dtype) -> Callable:
    def step(batch) -> None:
        with autocast(dtype):
            value = loss(batch)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()

    model.train()
    return step


def time_batches(step: Callable, warm_up: Sequence, batches: Sequence, count_flops: bool = False) -> Result:
    """Each batch runs once, so any cost of a shape not seen before is counted."""
    for batch in warm_up:
        step(batch)
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")
    start = now()
    outputs = [step(batch) for batch in batches]
    seconds = (now() - start) / len(batches)
    resident = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    peak = torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else resident
    with FlopCounterMode(display=False, custom_mapping=ONEDNN_FLOPS) as counter:
        for batch in batches if count_flops else []:
            step(batch)
    outputs = [output.float().cpu().numpy() for output in outputs if output is not None]
    return Result(seconds, peak / 2**30, counter.get_total_flops() / len(batches), outputs)


def apart(function: Callable, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mmft_hf.training.run", "transformers.models.bert.modeling_bert"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(function, *arguments).result()


def best_in_turn(*contenders: tuple, rounds: int = 3) -> list[Result]:
    """Each one's fastest round. Short work that is bound by memory varies by a quarter on a shared machine."""
    results = [[apart(*contender) for contender in contenders] for _ in range(rounds)]
    return [min(own, key=lambda result: result.seconds) for own in zip(*results, strict=True)]


@cache
def product_rate(dtype: torch.dtype) -> float:
    """The most operations a second that this machine gives on a large matrix product."""
    rows = 32768 if DEVICE.type == "cuda" else 2048
    states, weight = (torch.randn(size, 1536, dtype=dtype, device=DEVICE) for size in (rows, 3072))
    best = float("inf")
    packed = PrepackedLinear(1536, 3072, bias=False, device=DEVICE, dtype=dtype)
    for product in (torch.no_grad()(packed), lambda states: states @ weight.T) * 8:
        start = now()
        product(states)
        best = min(best, now() - start)
    return 2 * rows * weight.numel() / best


def report(work: str, ours: Result, peer_name: str, peer: Result, dtype: torch.dtype) -> None:
    """One row of the table."""
    share = f"{ours.flops / ours.seconds / product_rate(dtype):.0%}" if ours.flops else ""
    memory = f"{ours.peak_gb:.1f} / {peer.peak_gb:.1f}" if ours.peak_gb else ""
    cells = work, peer_name, f"{ours.seconds:.3g} / {peer.seconds:.3g}", f"{peer.seconds / ours.seconds:.2f}x"
    print("|", " | ".join([*cells, memory, share]), "|", flush=True)
