"""GNNM-VQA, as generic code knows it."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from torch import nn

from mmft_hf.families.base import Evidence, ModelFamily, TrainingPlan, TrainingSample, register_family
from mmft_hf.modeling.configuration_gnnm import GNNMConfig
from mmft_hf.modeling.modeling_gnnm import GNNMForVideoQuestionAnswering, Level
from mmft_hf.modeling.processing import Inputs
from mmft_hf.modeling.processing_gnnm import GNNMProcessor
from mmft_hf.tasks import task_of


@register_family
class GNNMFamily(ModelFamily):
    name = "GNNM-VQA"
    config_class, model_class, processor_class = GNNMConfig, GNNMForVideoQuestionAnswering, GNNMProcessor
    derived_settings = ("two_stage", "use_question", "use_video")
    first_stage: ClassVar[Mapping[str, Any]] = {"use_question": False}
    takes_priors = portable = True
    citation = "The model follows the paper *Modular Blended Attention Network for Video Question Answering*."

    def derive_settings(self, plan: TrainingPlan) -> dict[str, Any]:
        spec = plan.settings["feature_spec"]
        shapes = {"num_clips": spec.num_clips, "frames_per_clip": spec.frames_per_clip}
        stages = {"two_stage": plan.settings.get("first_stage_epochs", 0) > 0, "use_question": True}
        return super().derive_settings(plan) | shapes | stages

    def prior_inputs(self, prior: str, plan: TrainingPlan) -> Collection[str]:
        is_blind = plan.settings.get("hidden_size") == 0 and prior not in plan.named_priors  # a baseline without video
        return () if is_blind else plan.available_inputs

    def fit(self, model: Any, processor: Any, plan: TrainingPlan, sample: TrainingSample) -> None:
        if model.video and not (plan.parent and plan.parent.video and plan.parent.video.standardizers):
            for name, standardizer in model.video.standardizers.items():
                standardizer.fit(sample.features[name])

    def output_layers(self, model: Any) -> list[nn.Linear]:
        return [model.decoder.output]

    def fresh_modules(self, model: Any, parent: Any) -> list[nn.Module]:
        decoders = [model.decoder, model.warmup_decoder] if model.config.task != parent.config.task else []
        return [module for module in decoders if module]

    def core_modules(self, model: Any) -> list[nn.Module]:
        return [module for module in model.modules() if isinstance(module, Level)]

    def motion_modules(self, model: Any) -> list[nn.Module]:
        return [level["motion"] for level in model.modules() if isinstance(level, Level) and "motion" in level]

    def evidence(
        self, config: Any, processor: Any, inputs: Inputs, outputs: Mapping[str, np.ndarray], chosen: int
    ) -> Evidence:
        if not config.use_video:
            return Evidence()
        row = chosen if task_of(config).has_choices else 0
        return Evidence(clip_weights=outputs["clip_weights"][row], frame_weights=outputs["frame_weights"][row])

    def limits(self, config: Any, processor: Any) -> list[str]:
        limits = [] if config.use_question else ["Its training ended in the warm-up stage, so it ignores the question."]
        if config.use_video:
            frames = config.num_clips * config.frames_per_clip
            limits.append(f"It sees {frames} frames of a clip, however long that is.")
        return limits
