"""The Trainer, for packed batches, the papers' schedules and GNNM-VQA's two stages."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_model, save_model
from torch.utils.data import DataLoader
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState
from transformers.utils import SAFE_WEIGHTS_NAME

from mmft_hf.datasets_scripts.table import Question
from mmft_hf.evaluation.scoring import metric_name, predicted_answers, question_scores, true_answers
from mmft_hf.inference import Predictor, on_device
from mmft_hf.modeling.base import VideoQAModel
from mmft_hf.modeling.processing import Example
from mmft_hf.training.batches import ShareSampler, TrainingSet
from mmft_hf.training.checkpoints import Checkpoints
from mmft_hf.training.optimization import build_optimizer, build_schedule
from mmft_hf.training.settings import VideoQAArguments


class VideoQATrainer(Trainer):
    """Scores the selection questions after every epoch, and keeps the latest checkpoint and the best."""

    def __init__(
        self,
        model: VideoQAModel,
        args: VideoQAArguments,
        train: TrainingSet,
        selection: tuple[Sequence[Question], Sequence[Example]],
    ):
        if args.ddp_find_unused_parameters is None:  # each stage leaves the other's decoder unused, and so on
            args.ddp_find_unused_parameters = args.first_stage_epochs > 0 or model.config.model_type == "mmft-bert"
        super().__init__(model, args, train_dataset=train, eval_dataset=selection[1], callbacks=[_Flow(self)])
        self.selection_questions = selection[0]
        self.sampler = ShareSampler(train.examples, args)
        self.first_stage_steps = args.first_stage_epochs * self.sampler.steps_per_epoch
        self.checkpoints = Checkpoints(Path(args.output_dir))
        self.metric = metric_name(model.config.task)

    def get_train_dataloader(self) -> DataLoader:
        resident = any(map(torch.is_tensor, self.train_dataset.examples[0].features.values()))
        # A forked worker shares the store's memory maps, where a spawned one would be sent all that they hold.
        forks = self.args.dataloader_num_workers and sys.platform == "linux"
        # With a generator of its own the loader leaves dropout's random numbers alone, so resuming is exact.
        return DataLoader(
            self.train_dataset,
            batch_sampler=self.sampler,
            collate_fn=dict,
            num_workers=self.args.dataloader_num_workers,
            prefetch_factor=self.args.dataloader_prefetch_factor,
            pin_memory=self.args.dataloader_pin_memory and self.args.device.type == "cuda" and not resident,
            multiprocessing_context="fork" if forks else None,
            generator=torch.Generator(),
        )

    # The Trainer's own forms of the next three walk the whole model at every step, which a small model's steps feel.

    def training_step(self, model: torch.nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        if not (model.training and self.model.training):
            model.train()
        inputs = on_device(inputs, self.args.device)
        weight = inputs.pop("loss_weight") / self.args.gradient_accumulation_steps
        self.accelerator.backward(loss := model(**inputs).loss * weight)
        return loss.detach()

    def _clip_grad_norm(self, model: torch.nn.Module) -> torch.Tensor:
        self.accelerator.unscale_gradients()
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        return torch.nn.utils.clip_grad_norm_(parameters, self.args.max_grad_norm)

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        return 0  # its estimate fits neither model

    def create_optimizer(self, *args: Any) -> torch.optim.Optimizer:
        self.optimizer = build_optimizer(self.model, self.args)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        steps_per_epoch = self.sampler.steps_per_epoch
        self.lr_scheduler = build_schedule(optimizer or self.optimizer, self.args, steps_per_epoch, num_training_steps)
        return self.lr_scheduler

    def predictor(self) -> Predictor:
        """The model as it is now, in the precision that it trains in."""
        dtype = torch.bfloat16 if self.args.bf16 else torch.float16 if self.args.fp16 else torch.float32
        return Predictor(self.model, self.train_dataset.processor, dtype)

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Log the score on the selection questions, and each stream's."""
        config = self.model.config
        predictions = self.predictor().predict(
            self.eval_dataset, progress=None if self.args.disable_tqdm else "Scoring", shard=True
        )
        logits = {"": [prediction.logits for prediction in predictions]}
        logits |= {f"_{name}": [it.stream_logits[name] for it in predictions] for name in predictions[0].stream_logits}
        truth = true_answers(config, self.selection_questions)
        scores = {
            f"eval_{self.metric}{stream}": float(
                question_scores(config.task, predicted_answers(config, rows), truth).mean()
            )
            for stream, rows in logits.items()
        }
        self.log(scores)
        self.control: TrainerControl = self.callback_handler.on_evaluate(self.args, self.state, self.control, scores)
        return scores

    def enter_stage_of(self, step: int) -> None:
        """Put the model in the stage that its `step`-th update, counted from 1, belongs to."""
        if self.first_stage_steps:
            self.model.config.use_question = step > self.first_stage_steps

    def best_step(self) -> int:
        """The step with the best score in the last stage reached, or the latest of equals; unscored, the last step."""
        key, sign = f"eval_{self.metric}", -1 if self.metric == "mse" else 1
        scored = [entry for entry in self.state.log_history if key in entry and entry["step"]]
        ranks = [(entry["step"] > self.first_stage_steps, sign * entry[key], entry["step"]) for entry in scored]
        return max(ranks)[-1] if ranks else self.state.global_step

    def train_to_best(self) -> None:
        """Train, from the last whole checkpoint if there is one, and end with the best weights."""
        latest = self.checkpoints.latest()
        self.train(resume_from_checkpoint=latest and str(latest))
        self.enter_stage_of(best := self.best_step())
        load_model(self.model, self.checkpoints.path(best) / SAFE_WEIGHTS_NAME)

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        """A checkpoint needs the weights alone, and under their own names: `save_pretrained` renames some encoders'."""
        assert output_dir
        if self.args.should_save:
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            save_model(self.model, str(Path(output_dir, SAFE_WEIGHTS_NAME)))


class _Flow(TrainerCallback):
    def __init__(self, trainer: VideoQATrainer):
        self.trainer = trainer

    def on_epoch_begin(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.trainer.sampler.epoch = state.global_step // self.trainer.sampler.steps_per_epoch
        self.trainer.enter_stage_of(state.global_step + 1)
        control.should_epoch_stop = False

    def on_step_end(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        """Score and save in one go, so that no checkpoint lacks its epoch's score and no score lacks its checkpoint."""
        epoch_ends = state.global_step % self.trainer.sampler.steps_per_epoch == 0 or control.should_training_stop
        control.should_save |= epoch_ends or control.should_evaluate
        control.should_log |= control.should_save
        control.should_evaluate = (epoch_ends or control.should_evaluate) and bool(self.trainer.eval_dataset)

    def on_epoch_end(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_save = control.should_evaluate = False

    def on_log(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, logs: Any, **_: Any) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise ValueError(
                f"The loss turned to {logs['loss']} by step {state.global_step}, so training stopped. "
                "Try a lower --learning_rate, or --bf16 false."
            )

    def on_save(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        checkpoints = self.trainer.checkpoints
        self.trainer.accelerator.wait_for_everyone()
        if args.should_save:
            checkpoints.mark_whole(state.global_step)
            checkpoints.keep({checkpoints.path(state.global_step), checkpoints.path(self.trainer.best_step())})
        self.trainer.accelerator.wait_for_everyone()
