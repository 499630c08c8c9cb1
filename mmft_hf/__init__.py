"""Video question answering with MMFT-BERT and GNNM-VQA. Importing this registers their Auto classes and pipeline."""

import importlib
import sys
from pathlib import Path
from typing import Any

_HOMES = {
    "api": ["load", "prepare", "train", "evaluate", "load_dataset", "from_recipe"],
    "media.reader": ["extract"],
    "hub": ["push"],
    "exporting": ["export"],
    "serving.pipeline": ["VideoQuestionAnsweringPipeline"],
    "datasets_scripts.table": ["Table"],
    "evaluation.report": ["Report"],
    "data.collator": ["VideoQACollator"],
    "training.trainer": ["VideoQATrainer"],
    "training.settings": ["VideoQAArguments"],
    "modeling.modeling_mmft_bert": ["MMFTBertForMultipleChoice"],
    "modeling.configuration_mmft_bert": ["MMFTBertConfig"],
    "modeling.processing_mmft_bert": ["MMFTBertProcessor"],
    "modeling.modeling_gnnm": ["GNNMForVideoQuestionAnswering"],
    "modeling.configuration_gnnm": ["GNNMConfig"],
    "modeling.processing_gnnm": ["GNNMProcessor"],
    "modeling.generic_module": ["GenericModule"],
    "modeling.feature_spec": ["FeatureSpec"],
    "modeling.base": ["VideoQAConfig", "VideoQAModel", "VideoQAOutput"],
    "modeling.processing": ["VideoQAProcessor", "Example"],
    "families.base": ["ModelFamily", "Evidence", "register_family"],
    "modeling.windows": ["Passage"],
    "media.frames": ["Size", "UnreadableVideo"],
    "media.kinds": ["InputKind", "register_input"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that the models load quickly, and without PyAV or the Trainer."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"mmft_hf.{module}"), name)
    raise AttributeError(f"module 'mmft_hf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _is_the_command() -> bool:
    """It imports what it needs itself, where it can answer `--help` and Ctrl-C at once."""
    return Path(sys.argv[0]).stem == "mmft-hf" or (sys.argv[0] == "-m" and sys.orig_argv[-len(sys.argv)] == "mmft_hf")


if not _is_the_command():
    importlib.import_module("mmft_hf.serving.pipeline")
