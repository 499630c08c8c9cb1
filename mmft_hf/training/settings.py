"""The settings of a run that belong to neither a model's config, its processor nor its `FeatureSpec`."""

import os
from dataclasses import dataclass, field, fields
from typing import Literal, Self

import torch
from transformers import TrainingArguments
from transformers.integrations import get_available_reporting_integrations

from mmft_hf.acceleration.devices import default_device, default_dtype
from mmft_hf.modeling.formats import check_at_least

# The Trainer's settings that a recipe may name. The first change no weight, so a resumed run may change them.
FREE_TO_CHANGE = {
    *("total_batch_size", "per_device_train_batch_size", "gradient_accumulation_steps"),  # as long as the total stays
    *("gradient_checkpointing", "gradient_checkpointing_kwargs", "activation_checkpointing"),
    *("activation_checkpointing_kwargs", "save_steps", "disable_tqdm"),
    *("logging_strategy", "logging_steps", "logging_first_step", "log_level", "log_level_replica", "log_on_each_node"),
    *("report_to", "run_name", "project", "trackio_space_id"),
    *("dataloader_num_workers", "dataloader_pin_memory", "dataloader_prefetch_factor"),
    *("ddp_backend", "ddp_timeout", "ddp_bucket_cap_mb", "ddp_find_unused_parameters"),
}
TRAINER_SETTINGS = FREE_TO_CHANGE | {
    *("num_train_epochs", "max_steps", "learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps"),
    *("weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "max_grad_norm"),
    *("eval_strategy", "eval_steps", "eval_on_start", "seed", "data_seed", "full_determinism"),
    *("use_cpu", "bf16", "fp16", "tf32", "torch_compile", "torch_compile_backend", "torch_compile_mode"),
}


@dataclass(kw_only=True)
class Sources:
    """Where a model's first weights come from.

    Args:
        encoder: a Hub text encoder. Without one, GNNM-VQA reads text with word vectors and a BiLSTM.
        encoder_layer: the layer whose [CLS] state is read: from 1, or from the end if negative.
        word_vectors: GloVe's text or zip file, or "owner/repository/file" on the Hub. Without it they start at random.
        xavier: start new layers as the paper's program does, by Xavier's rule, and not as torch does.
        motion_weights: the weight file of the motion backbone "resnext101".
        max_answers: how many of the commonest training answers an open-ended model can give.
        init_from: a trained run to fine-tune. The model's and processor's settings are then that run's.
    """

    encoder: str | None = None
    encoder_layer: int = -1
    word_vectors: str | None = None
    xavier: bool = False
    motion_weights: str | None = None
    max_answers: int = 4000
    init_from: str | None = None

    def __post_init__(self) -> None:
        check_at_least(2, self, "max_answers")


@dataclass(kw_only=True)
class Selection:
    """Which questions are trained on, and which choose the checkpoint.

    Args:
        select_on: "auto" takes the validation split if the table also has a labelled test split, and otherwise holds
            out part of train, since validation is then the only test. If that makes fewer than 30 questions and
            leaves fewer than 300, it learns from them all, and cross-validates. "validation" takes that split if it
            exists.
        holdout_fraction: the share of training videos to hold out, where no validation split is taken. With 0 and
            `select_on: holdout`, nothing is, and the last checkpoint is kept.
        holdout_pattern: videos whose ids give the same match for this regular expression are held out together. The
            default keeps a TV episode's clips together.
        train_fraction: train on this share of the training videos.
        subset_ids: a file of ids, as for `evaluate --ids`. They must be among those that choose the checkpoint, and
            get curves of their own, by stream, in the log and on the `explain` page.
    """

    select_on: Literal["auto", "validation", "holdout", "cross-validation"] = "auto"
    holdout_fraction: float = 0.1
    holdout_pattern: str = r"(?i)^.*s\d+e\d+"
    train_fraction: float = 1.0
    subset_ids: str | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.holdout_fraction < 1 and 0 < self.train_fraction <= 1):
            raise ValueError(
                "holdout_fraction must be at least 0 and below 1, and train_fraction above 0 and at most 1."
            )


@dataclass
class VideoQAArguments(TrainingArguments):
    """The Trainer's arguments, and the papers' optimizers and schedules.

    ```python
    args = VideoQAArguments("runs/mine", learning_rate=1e-4, halve_every=5)
    ```

    Args:
        bf16: by default, on where the hardware has bfloat16.
        total_batch_size: the questions in a step, however many processes and accumulation steps share them. Naming
            `per_device_train_batch_size` on top of a recipe takes its place.
        l2_weight_decay: use Adam, with `weight_decay` added to every gradient, in place of AdamW.
        new_layer_rate_factor: multiplies the rate of everything but a pretrained text encoder.
        halve_every: halve the rate after every so many epochs.
        first_stage_epochs: how many of the epochs are GNNM-VQA's warm-up without the question.
        second_stage_halve_every: takes the place of `halve_every` after that warm-up.
        second_stage_motion_factor: multiplies the motion modules' rate after it, unless they are shared.
        questions_per_video: how many questions on one video may go into a batch together and share its work.
        logging_steps, save_steps: the Trainer's, with other defaults.
    """

    bf16: bool | None = None
    total_batch_size: int | None = None
    l2_weight_decay: bool = False
    new_layer_rate_factor: float = 1.0
    halve_every: int | None = None
    first_stage_epochs: int = 0
    second_stage_halve_every: int = 3
    second_stage_motion_factor: float = 0.05
    questions_per_video: int = 1

    # The Trainer's own settings, with other defaults.
    logging_steps: float = 50
    save_steps: float = 2000
    logging_nan_inf_filter: bool = False  # it would hide a NaN, and wait for the GPU at every step
    average_tokens_across_devices: bool = False  # each loss is a mean over its own questions
    label_names: list[str] | None = field(default_factory=lambda: ["labels"])

    def __post_init__(self) -> None:
        check_at_least(1, self, "per_device_train_batch_size", "gradient_accumulation_steps", "questions_per_video")
        if self.num_train_epochs <= 0 or self.learning_rate < 0:
            raise ValueError("num_train_epochs must be above 0, and learning_rate not below.")
        self.use_cpu: bool = self.use_cpu or default_device().type == "cpu"
        if self.bf16 is None:  # the launcher says "no" when it was told nothing, so only its other values count
            launched = os.environ.get("ACCELERATE_MIXED_PRECISION")
            self.fp16: bool = self.fp16 or launched == "fp16"
            native = default_dtype("cpu" if self.use_cpu else default_device()) == torch.bfloat16
            self.bf16 = not self.fp16 and (native or launched == "bf16")
        for name in ("checkpointing", "checkpointing_kwargs"):  # newer releases of the Trainer have renamed these
            if getattr(self, f"activation_{name}", "absent") is None:
                setattr(self, f"activation_{name}", getattr(self, f"gradient_{name}"))
        super().__post_init__()
        if self.total_batch_size is not None:
            check_at_least(1, self, "total_batch_size")
            self.per_device_train_batch_size: int = -(-self.total_batch_size // self._parts_of_a_batch)
        self.mixed_precision = "bf16" if self.bf16 else "fp16" if self.fp16 else "no"
        if absent := set(self.report_to) - set(get_available_reporting_integrations()):
            raise ValueError(f"report_to names {min(absent)}, which is unknown or not installed.")

    @classmethod
    def extending(cls, args: TrainingArguments) -> Self:
        """These for the stock Trainer's."""
        if isinstance(args, cls):
            return args
        given = {it.name: getattr(args, it.name) for it in fields(args) if it.init}
        given.update(average_tokens_across_devices=False, label_names=["labels"])
        return cls(**given)

    @property
    def compute_dtype(self) -> torch.dtype:
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self.mixed_precision, torch.float32)

    @property
    def n_gpu(self) -> int:
        """One per process: `DataParallel` would cut a packed batch in the middle of its texts."""
        return min(super().n_gpu, 1)

    @property
    def questions_per_step(self) -> int:
        return self.total_batch_size or self.per_device_train_batch_size * self._parts_of_a_batch

    @property
    def _parts_of_a_batch(self) -> int:
        return self.gradient_accumulation_steps * self.world_size
