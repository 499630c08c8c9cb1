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


class _Prepacked(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    made_from: tuple[Any, ...]


class PrepackedLinear(nn.Linear):
    """Keeps a copy of its weights in the format and order in which products read them, for use without gradients."""

    prepacked: _Prepacked | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"prepacked": None}  # oneDNN's order cannot be copied

    def forward(self, states: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not states.is_cpu:
            return super().forward(states)
        weight, bias, _ = self.prepack_weights()
        if weight.is_mkldnn:  # the last arguments say that no activation follows
            return torch.ops.mkldnn._linear_pointwise(states.to(weight.dtype), weight, bias, "none", [], "")
        return F.linear(states.to(weight.dtype), weight, bias)

    def prepack_weights(self) -> _Prepacked:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else self.weight.dtype
        made_from = dtype, *((it.data_ptr(), it._version) for it in (self.weight, self.bias) if it is not None)
        if self.prepacked is None or self.prepacked.made_from != made_from:
            weight = self.weight.detach().to(dtype)
            if _HAS_ONEDNN and dtype in (torch.float32, default_dtype("cpu")):
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
            self.prepacked = _Prepacked(weight, None if self.bias is None else self.bias.detach().to(dtype), made_from)
        return self.prepacked
