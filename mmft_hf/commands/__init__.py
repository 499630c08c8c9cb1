"""One module per `mmft-hf` command, each with `run(args)`. Their options are in `arguments.py`."""
