"""One module per `mmft-hf` command, each with `add_arguments(parser)` and `run(args)`."""
