"""Options that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mmft_hf.data import opening
from mmft_hf.datasets_scripts.table import Table


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument("--dataset", required=True, metavar="DATA", help="a prepared table: a folder or a Hub id")
    group.add_argument("--config", help="which of the table's configs, such as TGIF-QA's action")
    group.add_argument("--videos", type=Path, metavar="DIR", help="the videos' folder (default: as prepare recorded)")
    group.add_argument("--store", type=Path, metavar="DIR", help="where features are kept (default: DATA.store)")
    group.add_argument("--skip-missing", action="store_true", help="go on without missing or unreadable videos")


def add_frozen_model_arguments(group: argparse._ActionsContainer) -> None:
    group.add_argument("--vqa-model", metavar="ID", help="for zero-shot: another frozen image answerer")
    group.add_argument("--reader-model", metavar="ID", help="for zero-shot: another frozen language model")
    group.add_argument("--search-model", metavar="ID", help="for zero-shot: another model to search pictures with")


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
