"""The generic neural network module (GNNM) of "Modular Blended Attention Network for Video Question Answering"."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_layers import GradientCheckpointingLayer

from .layers import Linear, dot_products, linear, take

MiddleAttention = Literal["time", "components"]
Residual = Literal["around", "inside"]

_CACHED_WEIGHTS = 2**21


class TemporalGate(nn.Module):
    """Stage one: a 3 x 1 convolution along time, whose softmax over time weights the input."""

    def __init__(self) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.empty(3))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.kernel, -(3**-0.5), 3**-0.5)

    def forward(self, states: Tensor) -> Tensor:
        # A convolution along time is a banded matrix, and small products are quicker than one-channel convolutions.
        steps = torch.arange(states.shape[-2], device=states.device)
        taps = torch.arange(-1, 2, device=states.device)
        band = ((steps - steps[:, None])[..., None] == taps).mul(self.kernel).sum(dim=-1)
        return states * (band.expand(len(states), -1, -1) @ states).softmax(dim=-2)


class BottleneckAttention(nn.Module):
    """Stage two, eq. 1-4: self-attention at half width, among the rows of its input."""

    def __init__(self, width: int, scale: float):
        super().__init__()
        half, self.scale = max(width // 2, 1), scale
        self.query_key_value = Linear(width, 3 * half, bias=False)
        self.output = Linear(half, width, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        projected, rows = self.query_key_value(states), states.shape[-2]
        # Among 512 components the weights are large. A CPU is quickest on as many sequences as its cache holds.
        parts = projected.split(max(_CACHED_WEIGHTS // rows**2, 1)) if states.is_cpu else [projected]
        outputs = [self._attend(*part.chunk(3, dim=-1)) for part in parts]
        return self.output(torch.cat(outputs) if len(outputs) > 1 else outputs[0])

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return dot_products(query * self.scale, key).softmax(dim=-1, dtype=value.dtype) @ value


class GenericModule(GradientCheckpointingLayer):
    """Blends a sequence of vectors with one context vector. Its output has its input's shape, so modules chain.

    ```python
    first, second = GenericModule(64, length=16), GenericModule(64, length=16)
    frames, motion, question = torch.randn(2, 16, 64), torch.randn(2, 64), torch.randn(2, 64)
    in_series = second(first(frames, motion), question, pool=True)  # (2, 64)
    in_parallel = first(frames, motion) + second(frames, question)  # (2, 16, 64)
    ```

    Args:
        hidden_size: the paper's d.
        length: the paper's n. Learned positions and attention among components need it.
        middle_attention: "components" follows eq. 1-4; "time" follows the parameter count in eq. 32.
        residual: "around" is x + f(Phi(x)). "inside" is f(Phi(x) + x), eq. 12-14 as printed.
        learned_positions: add a trained vector to each step. Attention along time is nearly blind to order without.
    """

    def __init__(
        self,
        hidden_size: int,
        length: int | None = None,
        middle_attention: MiddleAttention = "time",
        residual: Residual = "around",
        learned_positions: bool = True,
    ):
        super().__init__()
        self.among_components, self.skip_around = middle_attention == "components", residual == "around"
        if length is None and (learned_positions or self.among_components):
            raise ValueError("Learned positions and attention among components need the sequence's `length`.")
        self.scale = hidden_size**-0.5
        self.positions = nn.Parameter(torch.empty(length, hidden_size)) if length and learned_positions else None
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_size) for _ in range(3))
        self.gate = TemporalGate()
        self.middle = BottleneckAttention(length if length and self.among_components else hidden_size, self.scale)
        # Eq. 5 and 7 project [y; c]. Their context half is one vector per sequence, so it is a layer of its own.
        self.query, self.key, self.value = (Linear(hidden_size, hidden_size, bias=False) for _ in range(3))
        self.context_query_value = Linear(hidden_size, 2 * hidden_size, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.positions is not None:
            nn.init.normal_(self.positions, std=0.5)

    def forward(
        self,
        sequence: Tensor,
        context: Tensor,
        pool: bool = False,
        index: Tensor | None = None,
        output_weights: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """
        Args:
            sequence: (batch, ..., length, hidden).
            context: (batch, ..., hidden); its middle axes broadcast.
            pool: return one vector per sequence.
            index: (contexts,), each context's place in the batch of sequences, where several ask about the same one.
                All that does not depend on the context is then computed once per sequence.
            output_weights: also return the pooling weights of eq. 11, (batch, ..., length).
        """
        if self.positions is not None:
            sequence = sequence + self.positions.to(sequence.dtype)
        states = sequence.flatten(0, -3)
        states = self._leave(states, self.gate(self._enter(states, stage=0)))
        entered = self._enter(states, stage=1)
        states = self._leave(states, self.middle(entered.mT).mT if self.among_components else self.middle(entered))
        states = states.view(sequence.shape)
        entered = self._enter(states, stage=2)

        # Stage three, eq. 5-11. The keys' projection is moved over to the queries, where it can merge with theirs.
        context_query, context_value = self.context_query_value(context).unsqueeze(-2).chunk(2, dim=-1)
        from_keys = self.key.weight.T
        if entered.numel() > 2 * from_keys.numel():
            queries = linear(entered, linear(from_keys, self.query.weight.T))
        else:
            queries = linear(self.query(entered), from_keys)
        keys, context_query = take(entered, index), linear(context_query, from_keys)
        if index is None:
            scores = dot_products(queries + context_query, keys)
        else:
            scores = take(dot_products(queries, entered), index) + dot_products(context_query, keys)
        attention = (scores * self.scale).softmax(dim=-1)  # (..., queries, keys)
        # Sum over queries. Summed over keys, as eq. 11 prints it, every weight comes out equal.
        weights = attention.sum(dim=-2, keepdim=True).softmax(dim=-1)
        if pool:  # the weights sum to one, so pooling may come before the value projection
            output = self._leave(weights @ take(states, index), self.value(weights @ keys) + context_value).squeeze(-2)
        else:
            output = self._leave(take(states, index), attention @ take(self.value(entered), index) + context_value)
        return (output, weights.squeeze(-2)) if output_weights else output

    def _enter(self, states: Tensor, stage: int) -> Tensor:
        activated = F.elu(self.norms[stage](states), inplace=True)  # the paper's Phi
        return activated if self.skip_around else activated + states

    def _leave(self, states: Tensor, output: Tensor) -> Tensor:
        return states + output if self.skip_around else output
