"""Frozen models that read frames and sound, made ready for inference."""

from typing import Any

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from mmft_hf.acceleration import replace_modules
from mmft_hf.acceleration.devices import default_device, default_dtype
from mmft_hf.acceleration.linear import PrepackedLinear


class StepsFirstAttention(nn.MultiheadAttention):
    """Gives the stock class its keys in the order in which it reads them. Otherwise the projection in SigLIP's pooling
    head takes a slow kernel, and as long as all the layers before it."""

    def forward(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **options: Any) -> Any:  # type: ignore[override]
        if self.batch_first and key is value:
            key = value = key.transpose(0, 1).contiguous().transpose(0, 1)
        return super().forward(query, key, value, **options)


class FrozenLinear(PrepackedLinear):
    """Lets go of its own weight once it has the packed one, which halves a model's memory."""

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            return super().forward(states)

    def prepack_weights(self) -> Any:
        if self.prepacked is None and super().prepack_weights().weight.is_mkldnn:
            self.weight = nn.Parameter(self.weight.new_full((), torch.nan).expand_as(self.weight), requires_grad=False)
        return self.prepacked


def fold_norm(module: nn.Module, convolution: str, norm: str) -> None:
    """Fold a batch norm into the convolution before it, which saves a pass over the activations."""
    first, second = getattr(module, convolution, None), getattr(module, norm, None)
    if isinstance(first, nn.Conv2d | nn.Conv3d) and second is not None and hasattr(second, "running_var"):
        statistics = second.running_mean, second.running_var, getattr(second, "eps", 1e-5)
        first.weight, first.bias = fuse_conv_bn_weights(
            first.weight, first.bias, *statistics, second.weight, second.bias
        )
        setattr(module, norm, nn.Identity())


def for_inference(model: nn.Module, dtype: torch.dtype | None = None, *, lean: bool = False) -> Any:
    """Freeze a model, on the default device and by default in its precision. `lean` is for one that only ever calls
    its linear layers, and does not read their weights."""
    device = default_device()
    dtype = dtype or default_dtype(device)
    model.eval().requires_grad_(False)
    if device.type != "cpu":
        return model.to(device, dtype)
    for module in list(model.modules()):
        fold_norm(module, "convolution", "normalization")  # as `transformers` names the pair
        if type(module).__name__.startswith("ResNet") and isinstance(getattr(module, "activation", None), nn.ReLU):
            module.activation = nn.ReLU(inplace=True)
    for module in model.to(dtype).modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(module, nn.Conv2d) else torch.channels_last_3d
            module.weight.data = module.weight.data.contiguous(memory_format=layout)
    linear = FrozenLinear if lean else PrepackedLinear
    replace_modules(model, {nn.Linear: linear, nn.MultiheadAttention: StepsFirstAttention})
    return model
