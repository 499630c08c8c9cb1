"""The Trainer, for packed batches, the papers' schedules and models that train in two stages."""

import math
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.utils import SAFE_WEIGHTS_NAME

from mmft_hf.acceleration import accelerated
from mmft_hf.families import family_of
from mmft_hf.inference import Predictor, on_device
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.run_folder import save_model
from mmft_hf.tasks import task_of
from mmft_hf.training.batches import EncodedQuestions, MicroBatchSampler
from mmft_hf.training.checkpoints import Checkpoints
from mmft_hf.training.optimization import build_optimizer, build_schedule
from mmft_hf.training.settings import VideoQAArguments


class VideoQATrainer(Trainer):
    """A `Trainer` that tokenises once, scores `eval_dataset` after each epoch, and ends with the best epoch's weights.

    ```python
    model, processor = mmft_hf.from_recipe("gnnm-small", rows["train"])
    args = mmft_hf.VideoQAArguments("runs/mine", num_train_epochs=5)
    trainer = VideoQATrainer(model, args, train_dataset=rows["train"], processing_class=processor)
    trainer.train()
    trainer.save_model()
    ```

    Args:
        train_dataset, eval_dataset: rows, as `VideoQACollator` takes them.
        processing_class: the model's processor.
        options: the stock Trainer's, such as `callbacks`, `optimizers` and `compute_loss_func`. That function, or your
            own `compute_loss`, returns the mean over its questions.
    """

    def __init__(
        self,
        model: Any,
        args: TrainingArguments,
        *,
        train_dataset: Any,
        eval_dataset: Any = None,
        processing_class: VideoQAProcessor | None = None,
        callbacks: Sequence[TrainerCallback] | None = None,
        **options: Any,
    ):
        args = VideoQAArguments.extending(args)
        self.family, self.task = family_of(model.config), task_of(model.config)
        train = EncodedQuestions.of(train_dataset, processing_class).learnable()
        self.processor = train.processor
        if args.device.type == "cuda" and not args.dataloader_num_workers:
            train = train.on(args.device, room=torch.cuda.mem_get_info(args.device)[0] // 2)
        selection = EncodedQuestions.of(eval_dataset or [], self.processor)
        if args.ddp_find_unused_parameters is None:  # each stage leaves the other's weights unused
            args.ddp_find_unused_parameters = args.first_stage_epochs > 0 or self.family.has_unused_weights
        if selection and not args.metric_for_best_model:  # which `EarlyStoppingCallback` looks for
            args.metric_for_best_model, args.greater_is_better = self.task.metric, self.task.greater_is_better
            args.eval_strategy = "epoch" if args.eval_strategy == "no" else args.eval_strategy
        callbacks = [*(callbacks or ()), _EpochCallback(self)]
        super().__init__(model, args, train_dataset=train, eval_dataset=selection, callbacks=callbacks, **options)
        self.sampler = MicroBatchSampler(train.examples, args)
        self.first_stage_steps = args.first_stage_epochs * self.sampler.steps_per_epoch
        self.checkpoints = Checkpoints(Path(args.output_dir))
        self.saved_steps: set[int] = set()
        self.keeps_checkpoints = True
        self.subset_ids: Collection[str] = ()  # of the questions in `eval_dataset` that are also scored apart

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        """Train, and end with the best weights. Returns the stock `TrainOutput`."""
        self.saved_steps = self.checkpoints.whole() if resume_from_checkpoint else set()
        with accelerated(self.model):
            output = super().train(resume_from_checkpoint, **options)
        if (best := self.best_step()) in self.saved_steps:
            self.model.load_state_dict(load_file(self.checkpoints.path(best) / SAFE_WEIGHTS_NAME))
        self.model.config.update(self._stage_arguments(best))  # a run that ends in the first stage is saved as such
        return output

    def _stage_arguments(self, step: int) -> dict[str, Any]:
        """What the model takes in its `step`-th update, counted from 1."""
        return dict(self.family.first_stage) if step <= self.first_stage_steps > 0 else {}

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
        inputs = on_device(inputs, self.args.device) | self._stage_arguments(self.state.global_step + 1)
        weight = inputs.pop("loss_weight") / self.args.gradient_accumulation_steps
        loss = weight * self.compute_loss(model, inputs, num_items_in_batch=len(inputs["labels"]))
        self.accelerator.backward(loss)
        return loss.detach()

    def _clip_grad_norm(self, model: torch.nn.Module) -> torch.Tensor:
        self.accelerator.unscale_gradients()
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        return torch.nn.utils.clip_grad_norm_(parameters, self.args.max_grad_norm)

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        return 0  # its estimate does not fit packed batches

    def create_optimizer(self, *args: Any) -> torch.optim.Optimizer:
        if self.optimizer or self.optimizer_cls_and_kwargs or self.args.optim != VideoQAArguments.optim:
            return super().create_optimizer(*args)
        self.optimizer: Any = build_optimizer(self.model, self.args, self.family.motion_modules(self.model))
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        if self.lr_scheduler is None:
            steps = self.sampler.steps_per_epoch, num_training_steps
            self.lr_scheduler: Any = build_schedule(optimizer or self.optimizer, self.args, *steps)
        return self.lr_scheduler

    def predictor(self, **model_arguments: Any) -> Predictor:
        """The model as it is now, in the precision that it trains in."""
        return Predictor(self.model, self.processor, self.args.compute_dtype, **model_arguments)

    def evaluate(self, eval_dataset: Any = None, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        """Log and return the task's metric, and each stream's and prior's."""
        scored = self.eval_dataset if eval_dataset is None else EncodedQuestions.of(eval_dataset, self.processor)
        predictor = self.predictor(**self._stage_arguments(self.state.global_step))
        progress = None if self.args.disable_tqdm else "Scoring"
        predictions = predictor.predict(scored.examples, progress=progress, shard=True)
        logits = {"": [prediction.logits for prediction in predictions]}
        parts = [prediction.stream_logits | prediction.prior_logits for prediction in predictions]
        logits |= {f"_{name}": [own[name] for own in parts] for name in parts[0]}
        task, scores = self.task, {}
        truth = list(map(task.true_label, scored.questions))
        in_subset = [question.id in self.subset_ids for question in scored.questions]
        for stream, rows in logits.items():
            own = task.question_scores(list(map(task.decode, rows)), truth)
            scores[f"{metric_key_prefix}_{task.metric}{stream}"] = float(own.mean())
            if any(in_subset):
                scores[f"{metric_key_prefix}_subset_{task.metric}{stream}"] = float(own[in_subset].mean())
        self.log(scores)
        self.control: TrainerControl = self.callback_handler.on_evaluate(self.args, self.state, self.control, scores)
        return scores

    def best_step(self) -> int:
        """The step with the best score in the last stage reached, or the latest of equals; unscored, the last step."""
        key, sign = f"eval_{self.task.metric}", 1 if self.task.greater_is_better else -1
        scored = [entry for entry in self.state.log_history if key in entry and entry["step"]]
        ranks = [(entry["step"] > self.first_stage_steps, sign * entry[key], entry["step"]) for entry in scored]
        return max(ranks)[-1] if ranks else self.state.global_step

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model and its processor. A checkpoint needs the weights alone, and under their own names."""
        folder = Path(output_dir or self.args.output_dir)
        if self.args.should_save and not (_internal_call and isinstance(self.model, PreTrainedModel)):
            save_model(self.model, self.processor, folder)
        if self.args.should_save and _internal_call:
            folder.mkdir(parents=True, exist_ok=True)
            # Copies, since cuDNN makes an LSTM's weights views of one buffer, which safetensors refuses.
            weights = {
                name: weight.to("cpu", copy=True).contiguous() for name, weight in self.model.state_dict().items()
            }
            save_file(weights, folder / SAFE_WEIGHTS_NAME)


class _EpochCallback(TrainerCallback):
    """Scores and saves at the end of each epoch, and keeps the latest checkpoint and the best."""

    def __init__(self, trainer: VideoQATrainer):
        self.trainer = trainer

    def on_epoch_begin(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.trainer.sampler.epoch = state.global_step // self.trainer.sampler.steps_per_epoch
        control.should_epoch_stop = False

    def on_step_end(self, args: VideoQAArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        """Score and save in one go, so that no checkpoint lacks its epoch's score and no score lacks its checkpoint."""
        epoch_ends = state.global_step % self.trainer.sampler.steps_per_epoch == 0 or control.should_training_stop
        control.should_save |= epoch_ends or control.should_evaluate
        control.should_log |= control.should_save
        control.should_save &= self.trainer.keeps_checkpoints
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
        trainer = self.trainer
        kept = {state.global_step, trainer.best_step()}
        trainer.accelerator.wait_for_everyone()
        if args.should_save:
            trainer.checkpoints.mark_whole(state.global_step)
            trainer.checkpoints.remove(trainer.saved_steps - kept)
        trainer.saved_steps = kept
        trainer.accelerator.wait_for_everyone()
