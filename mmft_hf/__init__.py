"""Video question answering with MMFT-BERT and GNNM-VQA. Importing this registers their Auto classes and pipeline."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForMultipleChoice, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from mmft_hf.inference import TASK
from mmft_hf.modeling.configuration_gnnm import GNNMConfig
from mmft_hf.modeling.configuration_mmft_bert import MMFTBertConfig
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.generic_module import GenericModule
from mmft_hf.modeling.modeling_gnnm import GNNMForVideoQuestionAnswering
from mmft_hf.modeling.modeling_mmft_bert import MMFTBertForMultipleChoice
from mmft_hf.modeling.processing_gnnm import GNNMProcessor
from mmft_hf.modeling.processing_mmft_bert import MMFTBertProcessor
from mmft_hf.pipeline import VideoQuestionAnsweringPipeline

__all__ = [
    "FeatureSpec",
    "GNNMConfig",
    "GNNMForVideoQuestionAnswering",
    "GNNMProcessor",
    "GenericModule",
    "MMFTBertConfig",
    "MMFTBertForMultipleChoice",
    "MMFTBertProcessor",
    "VideoQuestionAnsweringPipeline",
    "extract",
]

for _config, _model, _processor in (
    (MMFTBertConfig, MMFTBertForMultipleChoice, MMFTBertProcessor),
    (GNNMConfig, GNNMForVideoQuestionAnswering, GNNMProcessor),
):
    AutoConfig.register(_config.model_type, _config)
    AutoModel.register(_config, _model)
    AutoProcessor.register(_config, _processor)
    # Saving then copies the code beside the weights, for those who load it without this package.
    _config.register_for_auto_class()
    _model.register_for_auto_class("AutoModel")
    _processor.register_for_auto_class()
AutoModelForMultipleChoice.register(MMFTBertConfig, MMFTBertForMultipleChoice)
PIPELINE_REGISTRY.register_pipeline(TASK, VideoQuestionAnsweringPipeline, pt_model=AutoModel)


def __getattr__(name: str) -> Any:
    if name == "extract":  # on first use, so that the models import quickly and without PyAV
        from mmft_hf.media.reader import extract

        return extract
    raise AttributeError(f"module 'mmft_hf' has no attribute {name!r}")
