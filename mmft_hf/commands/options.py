"""What several commands make of their options."""

import argparse
from collections.abc import Sequence

from mmft_hf.data import opening
from mmft_hf.datasets_scripts.table import Table


def open_table(args: argparse.Namespace) -> Table:
    return opening.open_prepared(args.dataset, args.config, args.videos)


def parse_settings(arguments: Sequence[str]) -> dict[str, str]:
    """`--a 1 --b=2 --c --d x y` -> {"a": "1", "b": "2", "c": "true", "d": "x,y"}."""
    values: dict[str, list[str]] = {}
    current = None
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            current = values[name.replace("-", "_")] = [value] if equals else []
        elif current is None:
            raise ValueError(f"Expected a setting such as --learning_rate, but found {argument!r}.")
        else:
            current.append(argument)
    return {name: ",".join(words) if words else "true" for name, words in values.items()}
