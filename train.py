"""What `accelerate launch` runs: `mmft-hf train`, with the same arguments."""

import sys

from mmft_hf.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
