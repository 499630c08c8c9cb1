"""Stock layers, sent to quicker kernels on a CPU. They compute the same functions and store the same weights."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence

from .precision import compute_dtype, default_dtype, full_precision

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
_SMALL_PRODUCT = 2**23  # below this many multiplications, setting up a oneDNN kernel costs more than it saves
_TILE = 32


def _onednn_linear(states: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    # The op that `torch.compile` uses. Its last argument says how to approximate the activation.
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "gelu" if gelu else "none", [], "none")


class _OneDNNLinear(torch.autograd.Function):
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
    if not (_HAS_ONEDNN and states.is_cpu and large and compute_dtype(weight) == torch.float32):
        return F.linear(states, weight, bias)
    if not weight.T.is_contiguous():  # oneDNN has quick kernels for dense weights only
        weight = weight.contiguous()
    return _OneDNNLinear.apply(states.flatten(0, -2), weight, bias).unflatten(0, states.shape[:-1])


class _Served(NamedTuple):
    product: Callable[..., Tensor]
    fuses_gelu: bool
    valid_for: tuple[int, torch.dtype, torch.device]


class Linear(nn.Linear):
    """A layer that does a model's heavy work."""

    served: _Served | None = None

    def serve(self, dtype: torch.dtype) -> None:
        """Keep a copy of the weights in the format and order in which products read them, for as long as they stand."""
        if dtype == torch.qint8:
            self.served = _Served(self._quantized(), False, (self.weight._version, torch.float32, self.weight.device))
            return
        weight, bias = self.weight.detach().to(dtype), None if self.bias is None else self.bias.detach().to(dtype)
        if _HAS_ONEDNN and weight.is_cpu and dtype in (torch.float32, default_dtype("cpu")):
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
        product = partial(_onednn_linear if weight.is_mkldnn else F.linear, weight=weight, bias=bias)
        self.served = _Served(product, weight.is_mkldnn, (self.weight._version, dtype, self.weight.device))

    def _quantized(self) -> nn.Module:
        from torch.ao import quantization

        stock = nn.Linear(self.in_features, self.out_features, device="meta")
        stock.weight, stock.bias = self.weight, self.bias
        with warnings.catch_warnings(action="ignore"):  # torch means to move this to another package
            settings = {nn.Linear: quantization.per_channel_dynamic_qconfig}
            return quantization.quantize_dynamic(nn.Sequential(stock), settings)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self.served = None
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"served": None}  # oneDNN's order cannot be copied

    def forward(self, states: Tensor, gelu: bool = False) -> Tensor:
        """With `gelu`, that activation follows, in the same pass over the output where the kernel can do that."""
        dtype, served = compute_dtype(self.weight), None if torch.is_grad_enabled() else self.served
        if not served or served.valid_for != (self.weight._version, dtype, states.device):
            states = linear(states, self.weight, self.bias)
        elif served.fuses_gelu:
            return served.product(states.to(dtype), gelu=gelu)
        else:
            states = served.product(states.to(dtype))
        return F.gelu(states) if gelu else states


def use_quick_linears(model: nn.Module) -> list[Linear]:
    """Turn a stock model's linear layers into ours, and list them."""
    layers = [module for module in model.modules() if type(module) is nn.Linear]
    for layer in layers:
        layer.__class__ = Linear
    return cast(list[Linear], layers)


class LSTM(nn.LSTM):
    """One layer that gives each sequence's last state. On a CPU it takes all steps' inputs in one product, and skips
    sequences that have ended: several times as fast as the stock kernel on short ones."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, input_size: int, hidden_size: int):
        super().__init__(input_size, hidden_size)

    def forward(self, sequences: PackedSequence) -> Tensor:  # type: ignore[override]
        if not sequences.data.is_cpu:
            with full_precision(sequences.data.device):  # cuDNN's autocast may pick float16, whose gradients underflow
                return super().forward(sequences.to(self.weight_ih_l0.dtype))[1][0][0]
        steps = linear(sequences.data, self.weight_ih_l0, self.bias_ih_l0 + self.bias_hh_l0)
        recurrent = self.weight_hh_l0.to(steps.dtype)
        states: list[Tensor] = []
        cell = torch.zeros(int(sequences.batch_sizes[0]), self.hidden_size)
        for gates in steps.split(sequences.batch_sizes.tolist()):  # the longest sequences come first
            if states:
                gates = gates + linear(states[-1][: len(gates)], recurrent)
            admit, keep, candidate, show = gates.float().chunk(4, dim=1)
            cell = keep.sigmoid() * cell[: len(gates)] + admit.sigmoid() * candidate.tanh()
            states.append((show.sigmoid() * cell.tanh()).to(steps.dtype))
        going_on = [*map(len, states[1:]), 0]
        last = torch.cat([state[count:] for state, count in zip(states, going_on, strict=True)][::-1])
        return take(last, sequences.unsorted_indices)


def dropout(states: Tensor, probability: float, training: bool) -> Tensor:
    """`F.dropout`. A CPU draws random numbers slowly, so each draw of 64 bits decides four elements."""
    if not (training and probability and states.is_cpu):
        return F.dropout(states, probability, training)
    bits = torch.empty((states.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: states.numel()].view(states.shape)
    keep = draws.ge_(round(probability * 2**16) - 2**15).to(states.dtype)
    return states * keep.mul_(1 / (1 - probability))


class _DotProducts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        return left @ right.mT

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        left, right = (it.to(gradient.dtype) for it in context.saved_tensors)
        return gradient @ right, gradient.mT @ left


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.mT`, whose own backward pass would leave a transposed gradient that slows every step after it."""
    return _DotProducts.apply(left, right)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    dropout_probability: float = 0.0,
    scale: float | None = None,
) -> Tensor:
    """Among (tokens, heads, width), with an additive mask. On a CPU and up to some hundreds of tokens, these plain
    products beat the fused kernel."""
    queries, keys, values = (it.transpose(0, 1) for it in (query, key, value))  # (heads, tokens, width)
    scores = torch.baddbmm(mask.to(value.dtype), queries, keys.mT, alpha=scale or query.shape[-1] ** -0.5)
    weights = dropout(scores.softmax(dim=-1), dropout_probability, training=True)
    return (weights @ values).transpose(0, 1)


def tiled_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout_probability: float) -> Tensor:
    """`attention` where lengths vary. In 16 bits each new length compiles kernels, so they are rounded up to tiles."""
    if value.itemsize > 2:
        return attention(query, key, value, mask, dropout_probability)
    length, spare = len(query), (0, -len(key) % _TILE, 0, -len(query) % _TILE)
    mask = F.pad(mask.to(value.dtype), spare, value=torch.finfo(value.dtype).min)
    query, key, value = (
        F.pad(it.transpose(0, 1), (0, 0, 0, -len(it) % _TILE)).transpose(0, 1) for it in (query, key, value)
    )
    return attention(query, key, value, mask, dropout_probability)[:length]


def to_rows(scores: Tensor, num_choices: list[int]) -> Tensor:
    """(all choices,) -> (questions, most choices), with -inf where a question has fewer."""
    if len(set(num_choices)) == 1:
        return scores.view(len(num_choices), -1)
    return nn.utils.rnn.pad_sequence(list(scores.split(num_choices)), batch_first=True, padding_value=-torch.inf)


def take(tensor: Tensor, index: Tensor | None) -> Tensor:
    """The rows that `index` names, or all of them."""
    return tensor if index is None else tensor.index_select(0, index)


def owners(counts: list[int], device: torch.device) -> Tensor:
    """[2, 3] -> [0, 0, 1, 1, 1]. Made on the host, so that a GPU is not waited for."""
    return torch.repeat_interleave(torch.tensor(counts)).to(device, non_blocking=True)
