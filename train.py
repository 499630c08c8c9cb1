"""What `accelerate launch` runs: `mmft-hf train`, with the same arguments."""

import runpy
import sys

if __name__ == "__main__":
    sys.argv[:1] = ["mmft-hf", "train"]
    runpy.run_module("mmft_hf", run_name="__main__")
