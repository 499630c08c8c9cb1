"""GNNM-VQA's two readers of questions and choices. Each maps packed tokens to one vector per text."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from .configuration_gnnm import GNNMConfig
from .tensors import full_precision, to_device
from .text_encoder import TextEncoder


class LastStateLSTM(nn.LSTM):
    """One layer, which gives each sequence's last hidden state."""

    weight_ih_l0: Tensor

    def forward(self, sequences: PackedSequence) -> Tensor:  # type: ignore[override]
        with full_precision(sequences.data.device):  # cuDNN's autocast may pick float16, whose gradients underflow
            _, (hidden_states, _) = super().forward(sequences.to(self.weight_ih_l0.dtype))
        return hidden_states[0]


class BiLSTMReader(nn.Module):
    """Word vectors into a BiLSTM, as in HCRN."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        half = (config.text_size + 1) // 2
        self.dropout = nn.Dropout(config.dropout)
        self.words = nn.Embedding(config.vocab_size, config.word_size)
        self.directions = nn.ModuleList(LastStateLSTM(config.word_size, half) for _ in range(2))
        self.project = nn.Linear(2 * half, config.text_size) if config.text_projection else nn.Identity()

    def forward(self, input_ids: Tensor, lengths: list[int]) -> Tensor:
        words = self.dropout(self.words(input_ids)).tanh()
        sizes = torch.tensor(lengths)
        ends, steps = sizes.cumsum(0), torch.arange(max(lengths))[:, None]
        forward_order, backward_order = ends - sizes + steps, ends - 1 - steps  # (steps, texts), as places in `words`
        last_states = []
        for lstm, places in zip(self.directions, (forward_order, backward_order), strict=True):
            order = pack_padded_sequence(places, sizes, enforce_sorted=False)
            indices = order.data, order.sorted_indices, order.unsorted_indices
            rows, *sorting = (to_device(cast(Tensor, index), words.device) for index in indices)
            last_states.append(lstm(PackedSequence(words.index_select(0, rows), order.batch_sizes, *sorting)))
        return self.project(self.dropout(torch.cat(last_states, dim=-1)))


class EncoderReader(nn.Module):
    """The [CLS] state of a Hub text encoder."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        self.encoder = TextEncoder(config.encoder_config)
        self.project = nn.Linear(config.encoder_config.hidden_size, config.text_size)

    @property
    def words(self) -> nn.Embedding:
        return self.encoder.words

    def forward(self, input_ids: Tensor, lengths: list[int]) -> Tensor:
        return self.project(self.encoder(input_ids, [[0, length] for length in lengths]))
