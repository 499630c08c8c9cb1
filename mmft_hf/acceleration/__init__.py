"""Speed on a CPU, put on a model from outside. Each replacement computes the same function from the same weights.

`benchmarks/acceleration.py` times a model without each. Other devices run the model as it is.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from torch import nn

from mmft_hf.acceleration.dropout import PackedBitsDropout
from mmft_hf.acceleration.gnnm import FoldedGenericModule, FusedBottleneckAttention, UnrolledLSTM
from mmft_hf.acceleration.linear import PrepackedLinear
from mmft_hf.acceleration.text_encoder import TiledTextEncoder
from mmft_hf.modeling.generic_module import BottleneckAttention, GenericModule
from mmft_hf.modeling.gnnm_text import LastStateLSTM
from mmft_hf.modeling.tensors import without_cudnn_attention
from mmft_hf.modeling.text_encoder import TextEncoder

Replacements = Mapping[type[nn.Module], type[nn.Module]]

_FOR_BOTH: Replacements = {
    LastStateLSTM: UnrolledLSTM,
    GenericModule: FoldedGenericModule,
    BottleneckAttention: FusedBottleneckAttention,
    TextEncoder: TiledTextEncoder,
}
FOR_TRAINING: Replacements = {**_FOR_BOTH, nn.Dropout: PackedBitsDropout}
FOR_INFERENCE: Replacements = {**_FOR_BOTH, nn.Linear: PrepackedLinear}


def replace_modules(model: nn.Module, replacements: Replacements) -> dict[nn.Module, type[nn.Module]]:
    """Change the class of each module of exactly such a type, if the model is on a CPU. Return the former classes."""
    if not all(parameter.is_cpu for parameter in model.parameters()):
        return {}
    replaced = {module: type(module) for module in model.modules() if type(module) in replacements}
    for module, plain_class in replaced.items():
        module.__class__ = replacements[plain_class]
    return replaced


@contextmanager
def accelerated(model: nn.Module) -> Iterator[None]:
    """Train with the replacements, and leave the model's classes as they were."""
    replaced = replace_modules(model, FOR_TRAINING)
    try:
        with without_cudnn_attention():
            yield
    finally:
        for module, plain_class in replaced.items():
            module.__class__ = plain_class
