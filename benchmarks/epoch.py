"""A whole epoch of `train.py` against its bare model steps: forward, backward, clipping and the optimizer."""

import tempfile
from itertools import cycle
from pathlib import Path

import torch
from measure import DEFAULT, Result, apart, autocast, now, report
from transformers import TrainerCallback

from mmft_hf.acceleration.process import keep_freed_memory
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.inference import on_device
from mmft_hf.training import run
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.trainer import VideoQATrainer


class BareSteps(TrainerCallback):
    """Takes a bare step on a ready-made batch after each of the Trainer's, so that drift slows both alike."""

    def __init__(self, trainer: VideoQATrainer):
        batches = [on_device(batch, trainer.args.device) for batch in trainer.get_train_dataloader()]
        for batch in batches:
            del batch["loss_weight"]
        self.trainer, self.batches, self.seconds = trainer, cycle(batches), 0.0

    def on_step_end(self, args, *_, **__) -> None:
        model, optimizer, start = self.trainer.model, self.trainer.optimizer.optimizer, now()
        with autocast(DEFAULT):
            loss = type(model).forward(model, **next(self.batches)).loss  # without Accelerate's wrappers
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), args.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()
        self.seconds += now() - start


def both_ways(recipe: str, table: str, epochs: int) -> tuple[Result, Result]:
    """The Trainer's epochs, with their collating and checkpoints, and as many bare steps."""
    seconds = []

    class TimedTrainer(VideoQATrainer):
        def train(self, **options) -> None:
            self.add_callback(bare := BareSteps(self))
            start = now()
            super().train(**options)
            seconds.extend([now() - start - bare.seconds, bare.seconds])

        def log(self, *_) -> None:
            pass  # standard output is the table's

    overrides = {"num_train_epochs": epochs, "select_on": "holdout", "holdout_fraction": 0, "disable_tqdm": True}
    keep_freed_memory()  # as the command does
    with tempfile.TemporaryDirectory() as folder:
        run.train(Recipe.load(recipe, overrides), Table.open(table), Path(folder), trainer_class=TimedTrainer)
    return tuple(Result(total / epochs, 0, 0, []) for total in seconds)


def compare(options) -> None:
    for recipe, table, epochs in (("mmft-small", options.tvqa, 1), ("gnnm-small", options.table, 40)):
        if table:
            whole, bare = apart(both_ways, recipe, table, epochs)
            report(f"an epoch of {recipe}", whole, "its bare steps", bare, DEFAULT)
        else:
            print(f"| an epoch of {recipe}: not run, since it has no table |")
