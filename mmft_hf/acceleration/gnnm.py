"""GNNM-VQA's LSTMs and attention, on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, scaled_dot_product_attention
from torch.nn.utils.rnn import PackedSequence

from mmft_hf.acceleration.attention import SCORES_PER_TILE
from mmft_hf.modeling.generic_module import BottleneckAttention, GenericModule
from mmft_hf.modeling.gnnm_text import LastStateLSTM
from mmft_hf.modeling.tensors import select_rows


class UnrolledLSTM(LastStateLSTM):
    """Takes all steps' inputs in one product, in autocast's precision."""

    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def forward(self, sequences: PackedSequence) -> Tensor:  # type: ignore[override]
        steps = linear(sequences.data, self.weight_ih_l0, self.bias_ih_l0 + self.bias_hh_l0)
        recurrent_weight = self.weight_hh_l0.to(steps.dtype)
        states: list[Tensor] = []
        cell = torch.zeros(int(sequences.batch_sizes[0]), self.hidden_size)
        for gates in steps.split(sequences.batch_sizes.tolist()):  # the longest sequences come first
            if states:
                gates = gates + linear(states[-1][: len(gates)], recurrent_weight)
            input_gate, forget_gate, cell_gate, output_gate = gates.float().chunk(4, dim=1)
            cell = forget_gate.sigmoid() * cell[: len(gates)] + input_gate.sigmoid() * cell_gate.tanh()
            states.append((output_gate.sigmoid() * cell.tanh()).to(steps.dtype))
        continuing = [*map(len, states[1:]), 0]
        last = torch.cat([state[count:] for state, count in zip(states, continuing, strict=True)][::-1])
        return select_rows(last, sequences.unsorted_indices)


class FusedBottleneckAttention(BottleneckAttention):
    """Among components, a batch's scores take hundreds of megabytes. torch's fused kernel never holds them all."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        sequences, rows, half = query.shape
        if query.dtype != torch.float32 or sequences * rows**2 <= SCORES_PER_TILE:  # there the kernel gains nothing
            return super().attend(query, key, value)
        query, key, value = (pad(it, (0, -half % 16)).unsqueeze(1) for it in (query, key, value))  # whole registers
        return scaled_dot_product_attention(query, key, value, scale=self.scale)[:, 0, :, :half]


class FoldedGenericModule(GenericModule):
    """Moves the keys' projection over to the queries, where it merges with theirs."""

    def attention_scores(self, inputs: Tensor, context_query: Tensor, index: Tensor | None) -> Tensor:
        if not (isinstance(self.query, nn.Linear) and isinstance(self.key, nn.Linear)):  # an adapter must be called
            return super().attention_scores(inputs, context_query, index)
        from_keys = self.key.weight.T
        if inputs.numel() > 2 * from_keys.numel():
            query = linear(inputs, linear(from_keys, self.query.weight.T))
        else:
            query = linear(self.query(inputs), from_keys)
        context_query = linear(context_query, from_keys)
        if index is None:
            return (query + context_query) @ inputs.mT
        return select_rows(query @ inputs.mT, index) + context_query @ select_rows(inputs, index).mT
