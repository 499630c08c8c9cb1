"""`mmft-hf train`, and so `accelerate launch train.py`."""

import argparse
from typing import Any

from transformers import TrainerCallback

from mmft_hf.acceleration.process import keep_freed_memory
from mmft_hf.commands.options import open_table, parse_settings
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.run import train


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
