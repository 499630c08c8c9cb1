"""`mmft-hf train`, and so `accelerate launch train.py`."""

import argparse
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from mmft_hf.acceleration.process import keep_freed_memory
from mmft_hf.commands.options import add_table_arguments, open_table, parse_settings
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


class _KeepFreedMemory(TrainerCallback):
    """Once the videos have been read, which would leave much to keep."""

    def on_train_begin(self, args: Any, *_: Any, **__: Any) -> None:
        if args.device.type == "cpu":
            keep_freed_memory()


def run(args: argparse.Namespace) -> None:
    recipe = Recipe.load(args.recipe, parse_settings(args.overrides))
    options = {name: getattr(args, name) for name in ("store", "skip_missing", "overwrite")}
    options |= {name: getattr(args, name) for name in ("push_to_hub", "hub_model_id", "public")}
    train(recipe, open_table(args), args.output_dir, callbacks=[_KeepFreedMemory()], **options)
