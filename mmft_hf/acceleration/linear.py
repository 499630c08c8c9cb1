"""Linear layers on oneDNN's kernels, through the operators that `torch.compile` uses."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmft_hf.acceleration.devices import default_dtype

_HAS_ONEDNN = (
    torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
)
_SMALL_PRODUCT = 2**23  # below this many multiplications, setting up a oneDNN kernel costs more than it saves


def _product_dtype(weight: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype


def _onednn_linear(states: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    # The last argument says how to approximate the activation.
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "gelu" if gelu else "none", [], "none")


class _OneDNNFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(states, weight)
        return _onednn_linear(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (states, weight), wanted = context.saved_tensors, context.needs_input_grad
        return (
            linear(gradient, weight.T) if wanted[0] else None,
            linear(gradient.T, states.T) if wanted[1] else None,
            gradient.sum(dim=0) if wanted[2] else None,
        )


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. Torch gives float32 products to a BLAS that reaches under half of an AMD CPU's rate, so large ones
    go to oneDNN, where its bfloat16 products go already."""
    large = states.numel() * len(weight) >= _SMALL_PRODUCT
    if not (_HAS_ONEDNN and states.is_cpu and large and _product_dtype(weight) == torch.float32):
        return F.linear(states, weight, bias)
    if not weight.T.is_contiguous():  # oneDNN has quick kernels for dense weights only
        weight = weight.contiguous()
    return _OneDNNFunction.apply(states.flatten(0, -2), weight, bias).unflatten(0, states.shape[:-1])


class OneDNNLinear(nn.Linear):
    def forward(self, states: Tensor) -> Tensor:
        return linear(states, self.weight, self.bias)


class _Prepacked(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    made_from: tuple[Any, ...]


class PrepackedLinear(OneDNNLinear):
    """Keeps a copy of its weights in the format and order in which products read them, for use without gradients."""

    prepacked: _Prepacked | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"prepacked": None}  # oneDNN's order cannot be copied

    def forward(self, states: Tensor, gelu: bool = False) -> Tensor:
        """With `gelu`, that activation follows, in the same pass over the output where the kernel can do that."""
        if torch.is_grad_enabled() or not states.is_cpu:
            states = super().forward(states)
        else:
            weight, bias, _ = self._prepack_weights()
            if weight.is_mkldnn:
                return _onednn_linear(states.to(weight.dtype), weight, bias, gelu)
            states = F.linear(states.to(weight.dtype), weight, bias)
        return F.gelu(states) if gelu else states

    def _prepack_weights(self) -> _Prepacked:
        dtype = _product_dtype(self.weight)
        made_from = dtype, *((it.data_ptr(), it._version) for it in (self.weight, self.bias) if it is not None)
        if self.prepacked is None or self.prepacked.made_from != made_from:
            weight = self.weight.detach().to(dtype)
            if _HAS_ONEDNN and dtype in (torch.float32, default_dtype("cpu")):
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
            self.prepacked = _Prepacked(weight, None if self.bias is None else self.bias.detach().to(dtype), made_from)
        return self.prepacked
