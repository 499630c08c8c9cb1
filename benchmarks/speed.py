"""Times this project and each baseline in turn, and prints one table. Run it on a quiet Linux machine.

    python benchmarks/speed.py [PART ...] [--tvqa DATA] [--table DATA] [--hcrn CHECKOUT] [--videos FILE ...] [--run RUN]

It uses a GPU if there is one. A part whose inputs are not given says so and is skipped.
"""

import argparse
import importlib

import torch
from measure import DEFAULT, DEVICE, product_rate

PARTS = {
    "mmft-inference": "mmft.inference",
    "mmft-training": "mmft.training",
    "gnnm": "gnnm.compare",
    "extraction": "videos.extraction",
    "modern": "videos.modern",
    "ask": "videos.ask",
    "epoch": "epoch.compare",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--tvqa", metavar="DATA", help="a prepared TVQA table, for real lengths and for `epoch`")
    parser.add_argument("--table", metavar="DATA", help="a prepared table with videos, for `epoch`")
    parser.add_argument("--hcrn", metavar="CHECKOUT", help="a checkout of thaolmk54/hcrn-videoqa")
    parser.add_argument("--videos", nargs="+", metavar="FILE", help="for `extraction`, `modern` and `ask`")
    parser.add_argument("--run", help="a gnnm-small run, for `ask`")
    parser.add_argument("--batches", type=int, default=3 if DEVICE.type == "cpu" else 50)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")

    machine = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    rates = ", ".join(f"{product_rate(dtype) / 1e9:,.0f} GFLOPS in {dtype}" for dtype in {torch.float32, DEFAULT})
    print(f"{machine}, torch {torch.__version__}. Matrix products: {rates}.\n")
    print("| work | against | seconds, ours / theirs | ratio | peak GB, ours / theirs | share of product rate |")
    print("|---|---|---|---|---|---|", flush=True)
    for part in options.parts or PARTS:
        module, function = PARTS[part].split(".")
        getattr(importlib.import_module(module), function)(options)
