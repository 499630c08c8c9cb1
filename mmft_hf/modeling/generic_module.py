"""The generic neural network module (GNNM) of "Modular Blended Attention Network for Video Question Answering"."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization
from transformers.modeling_layers import GradientCheckpointingLayer

from .formats import check_literal
from .tensors import select_rows

MiddleAttention = Literal["time", "components"]
Residual = Literal["around", "inside"]


class TemporalGate(nn.Module):
    """Stage one: a 3 x 1 convolution along time, whose softmax over time weights the input."""

    def __init__(self) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.empty(3))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        initialization.uniform_(self.kernel, -(3**-0.5), 3**-0.5)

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
        self.query_key_value = nn.Linear(width, 3 * half, bias=False)
        self.output = nn.Linear(half, width, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        return self.output(self.attend(*self.query_key_value(states).chunk(3, dim=-1)))

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Among (sequences, rows, half)."""
        return (query * self.scale @ key.mT).softmax(dim=-1, dtype=value.dtype) @ value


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
        check_literal("middle_attention", middle_attention, MiddleAttention)
        check_literal("residual", residual, Residual)
        self.among_components, self.skip_around = middle_attention == "components", residual == "around"
        if length is None and (learned_positions or self.among_components):
            raise ValueError("Learned positions and attention among components need the sequence's `length`.")
        self.scale = hidden_size**-0.5
        self.positions = nn.Parameter(torch.empty(length, hidden_size)) if length and learned_positions else None
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_size) for _ in range(3))
        self.gate = TemporalGate()
        self.middle = BottleneckAttention(length if length and self.among_components else hidden_size, self.scale)
        # Eq. 5 and 7 project [y; c]. Their context half is one vector per sequence, so it is a layer of its own.
        self.query, self.key, self.value = (nn.Linear(hidden_size, hidden_size, bias=False) for _ in range(3))
        self.context_query_value = nn.Linear(hidden_size, 2 * hidden_size, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.positions is not None:
            initialization.normal_(self.positions, std=0.5)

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

        Returns:
            The blended sequence, (batch, ..., length, hidden); or with `pool`, (batch, ..., hidden).
        """
        if self.positions is not None:
            sequence = sequence + self.positions.to(sequence.dtype)
        states = sequence.flatten(0, -3)
        states = self._add_skip(states, self.gate(self._stage_input(states, stage=0)))
        inputs = self._stage_input(states, stage=1)
        attended = self.middle(inputs.mT).mT if self.among_components else self.middle(inputs)
        states = self._add_skip(states, attended).view(sequence.shape)

        inputs = self._stage_input(states, stage=2)  # eq. 5-11
        context_query, context_value = self.context_query_value(context).unsqueeze(-2).chunk(2, dim=-1)
        attention = (self.attention_scores(inputs, context_query, index) * self.scale).softmax(dim=-1)
        # Sum over queries. Summed over keys, as eq. 11 prints it, every weight comes out equal.
        weights = attention.sum(dim=-2, keepdim=True).softmax(dim=-1)
        states = select_rows(states, index)
        if pool:  # the weights sum to one, so pooling may come before the value projection
            value = self.value(weights @ select_rows(inputs, index))
            output = self._add_skip(weights @ states, value + context_value).squeeze(-2)
        else:
            output = self._add_skip(states, attention @ select_rows(self.value(inputs), index) + context_value)
        return (output, weights.squeeze(-2)) if output_weights else output

    def attention_scores(self, inputs: Tensor, context_query: Tensor, index: Tensor | None) -> Tensor:
        """(..., queries, keys). The part that does not depend on the context is taken once per sequence."""
        query, key = self.query(inputs), self.key(inputs)
        return select_rows(query @ key.mT, index) + context_query @ select_rows(key, index).mT

    def _stage_input(self, states: Tensor, stage: int) -> Tensor:
        activated = F.elu(self.norms[stage](states), inplace=True)  # the paper's Phi
        return activated if self.skip_around else activated + states

    def _add_skip(self, states: Tensor, output: Tensor) -> Tensor:
        return states + output if self.skip_around else output
