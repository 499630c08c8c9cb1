"""A whole epoch of `train.py` against its bare model steps: forward, backward, clipping and the optimizer."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from measure import DEFAULT, Result, apart, autocast, now, report

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.inference import on_device
from mmft_hf.training import run
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.trainer import VideoQATrainer


def both_ways(recipe: str, table: str, epochs: int) -> tuple[Result, Result]:
    """The Trainer's epochs, with their collating, logging and checkpoints, then the same batches ready made."""
    seconds = []

    class TimedTrainer(VideoQATrainer):
        def train(self, **options) -> None:
            start = now()
            super().train(**options)
            seconds.append(now() - start)
            batches = [on_device(batch, self.args.device) for batch in self.get_train_dataloader()]
            for batch in batches:
                del batch["loss_weight"]
            start = now()
            for batch in batches * epochs:
                with autocast(DEFAULT):
                    loss = self.model(**batch).loss
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.args.max_grad_norm)
                self.optimizer.step()
                self.optimizer.zero_grad()
            seconds.append(now() - start)

        def log(self, *_) -> None:
            pass  # standard output is the table's

    overrides = f"--num_train_epochs {epochs} --select_on holdout --holdout_fraction 0 --disable_tqdm".split()
    with tempfile.TemporaryDirectory() as folder, patch.object(run, "VideoQATrainer", TimedTrainer):
        run.train(Recipe.load(recipe, overrides), Table.open(table), Path(folder))
    return tuple(Result(total / epochs, 0, 0, []) for total in seconds)


def compare(options) -> None:
    for recipe, table, epochs in (("mmft-small", options.tvqa, 1), ("gnnm-small", options.table, 40)):
        if table:
            whole, bare = apart(both_ways, recipe, table, epochs)
            report(f"an epoch of {recipe}", whole, "its bare steps", bare, DEFAULT)
        else:
            print(f"| an epoch of {recipe}: not run, since it has no table |")
