"""GNNM-VQA's two readers of questions and choices. Each maps packed tokens to one vector per text."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from .configuration_gnnm import GNNMConfig
from .layers import LSTM, Linear, dropout
from .text_encoder import TextEncoder


class BiLSTMReader(nn.Module):
    """Word vectors into a BiLSTM, as in HCRN."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        half = (config.text_size + 1) // 2
        self.dropout = config.dropout
        self.words = nn.Embedding(config.vocab_size, config.word_size)
        self.directions = nn.ModuleList(LSTM(config.word_size, half) for _ in range(2))
        self.project = Linear(2 * half, config.text_size)

    def forward(self, input_ids: Tensor, lengths: list[int]) -> Tensor:
        words = dropout(self.words(input_ids), self.dropout, self.training).tanh()
        sizes = torch.tensor(lengths)
        ends, steps = sizes.cumsum(0), torch.arange(max(lengths))[:, None]
        finals = []
        for lstm, places in zip(self.directions, (ends - sizes + steps, ends - 1 - steps), strict=True):
            order = pack_padded_sequence(places, sizes, enforce_sorted=False)
            indices = order.data, order.sorted_indices, order.unsorted_indices
            data, *sorting = (cast(Tensor, index).to(words.device, non_blocking=True) for index in indices)
            finals.append(lstm(PackedSequence(words.index_select(0, data), order.batch_sizes, *sorting)))
        return self.project(dropout(torch.cat(finals, dim=-1), self.dropout, self.training))


class EncoderReader(nn.Module):
    """The [CLS] state of a Hub text encoder."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        self.encoder = TextEncoder(config.encoder_config)
        self.project = Linear(config.encoder_config.hidden_size, config.text_size)

    @property
    def words(self) -> nn.Embedding:
        return self.encoder.words

    def forward(self, input_ids: Tensor, lengths: list[int]) -> Tensor:
        return self.project(self.encoder(input_ids, [[0, length] for length in lengths]))
