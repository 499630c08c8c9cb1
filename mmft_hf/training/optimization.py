"""The optimizer, and each parameter's learning rate at each step."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR
from transformers import get_scheduler

from mmft_hf.modeling.text_encoder import TextEncoder
from mmft_hf.training.settings import VideoQAArguments


def build_optimizer(
    model: nn.Module, args: VideoQAArguments, motion_modules: Iterable[nn.Module] = ()
) -> torch.optim.Optimizer:
    encoders = (module for module in model.modules() if isinstance(module, TextEncoder))
    pretrained, motion = (
        {p for module in modules for p in module.parameters()} for modules in (encoders, motion_modules)
    )
    groups: dict[tuple[bool, bool, bool], list[nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            decays = args.l2_weight_decay or parameter.ndim > 1  # AdamW spares biases and norms, as the Trainer's does
            groups.setdefault((parameter not in pretrained, parameter in motion, decays), []).append(parameter)
    optimizer_class = torch.optim.Adam if args.l2_weight_decay else torch.optim.AdamW
    return optimizer_class(
        [
            {
                "params": groups[is_new, is_motion, decays],
                "lr": args.learning_rate * (args.new_layer_rate_factor if is_new else 1),
                "weight_decay": args.weight_decay if decays else 0.0,
                "motion": is_motion,
            }
            for is_new, is_motion, decays in sorted(groups)  # the Trainer logs the first group's rate
        ],
        betas=(args.adam_beta1, args.adam_beta2),
        eps=args.adam_epsilon,
        fused=True,
    )


def build_schedule(
    optimizer: torch.optim.Optimizer, args: VideoQAArguments, steps_per_epoch: int, total_steps: int
) -> LambdaLR:
    """The Trainer's `lr_scheduler_type`, times the halvings. After a warm-up stage, both start again."""
    boundary = min(args.first_stage_epochs * steps_per_epoch, total_steps)
    first, second = (_shape(args, steps) for steps in (boundary or total_steps, total_steps - boundary))

    def factor(step: int, motion: bool) -> float:
        shape, halve_every, scale = first, args.halve_every, 1.0
        if 0 < boundary <= step:
            shape, step = second, step - boundary
            halve_every = args.halve_every and args.second_stage_halve_every
            scale = args.second_stage_motion_factor if motion else 1.0
        return shape(step) * scale * 0.5 ** (step // steps_per_epoch // halve_every if halve_every else 0)

    return LambdaLR(optimizer, [partial(factor, motion=group.get("motion", False)) for group in optimizer.param_groups])


def _shape(args: VideoQAArguments, steps: int) -> Callable[[int], float]:
    schedule = get_scheduler(
        args.lr_scheduler_type,
        torch.optim.SGD([torch.zeros(())], lr=args.learning_rate),
        args.get_warmup_steps(steps),
        steps,
        args.lr_scheduler_kwargs,
    )
    if not isinstance(schedule, LambdaLR):
        raise ValueError(f"lr_scheduler_type {args.lr_scheduler_type.value} depends on scores. Use a fixed schedule.")
    return schedule.lr_lambdas[0]
