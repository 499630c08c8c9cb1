"""`mmft-hf train`, and so `accelerate launch train.py`."""

import argparse
import os
from pathlib import Path

from mmft_hf.commands.options import add_table_arguments, open_table
from mmft_hf.hub import open_repository, push
from mmft_hf.training.recipe import Recipe, shipped_recipes
from mmft_hf.training.run import train


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help=f"a YAML file, or one of: {', '.join(shipped_recipes())}")
    add_table_arguments(parser)
    parser.set_defaults(overrides=[])
    parser.epilog = "Any other option overrides the recipe's setting of that name, as in --learning_rate 1e-4."


def boolean(text: str) -> bool:
    return bool(["false", "true"].index(text.lower()))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe_arguments(parser)
    parser.add_argument("--output-dir", type=Path, required=True, metavar="RUN", help="the folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a finished or different run in that folder")
    hub = parser.add_argument_group("Hub")
    # The Trainer's users write it with a value as well as without.
    hub.add_argument("--push-to-hub", nargs="?", const=True, type=boolean, metavar="true", help="push the finished run")
    hub.add_argument("--hub-model-id", metavar="REPO", help="where to, as owner/name (default: the name of RUN)")
    hub.add_argument("--public", action="store_true", help="let everyone see it (default: private)")


def run(args: argparse.Namespace) -> None:
    recipe = Recipe.load(args.recipe, args.overrides)
    table = open_table(args)
    if (args.hub_model_id or args.public) and args.push_to_hub is None:
        raise ValueError("--hub-model-id and --public need --push-to-hub.")
    repo_id = None
    if args.push_to_hub and os.environ.get("RANK", "0") == "0":  # now, so that a refusal costs no training
        repo_id, _ = open_repository(args.hub_model_id or args.output_dir.resolve().name, public=args.public)
    train(recipe, table, args.output_dir, store=args.store, skip_missing=args.skip_missing, overwrite=args.overwrite)
    if repo_id:
        push(args.output_dir, repo_id, public=args.public)
