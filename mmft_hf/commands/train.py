"""`mmft-hf train`, and so `accelerate launch train.py`."""

import argparse
from pathlib import Path

from mmft_hf.commands.options import add_table_arguments, open_table
from mmft_hf.training.recipe import Recipe, shipped_recipes
from mmft_hf.training.run import train


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help=f"a YAML file, or one of: {', '.join(shipped_recipes())}")
    add_table_arguments(parser)
    parser.set_defaults(overrides=[])
    parser.epilog = "Any other option overrides the recipe's setting of that name, as in --learning_rate 1e-4."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe_arguments(parser)
    parser.add_argument("--output-dir", type=Path, required=True, metavar="RUN", help="the folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace the run that is in that folder")


def run(args: argparse.Namespace) -> None:
    recipe = Recipe.load(args.recipe, args.overrides)
    table = open_table(args)
    train(recipe, table, args.output_dir, store=args.store, skip_missing=args.skip_missing, overwrite=args.overwrite)
