"""GNNM-VQA's two readers of questions and choices. Each maps packed tokens to one vector per text."""

import torch
from torch import Tensor, nn

from .configuration_gnnm import GNNMConfig
from .layers import Linear, dropout
from .text_encoder import TextEncoder


class BiLSTMReader(nn.Module):
    """Word vectors into a BiLSTM, as in HCRN."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        half = (config.text_size + 1) // 2
        self.dropout = config.dropout
        self.words = nn.Embedding(config.vocab_size, config.word_size)
        # Two LSTMs over padded rows take the fused kernels, which one bidirectional LSTM over packed rows does not.
        self.directions = nn.ModuleList(nn.LSTM(config.word_size, half, batch_first=True) for _ in range(2))
        self.project = Linear(2 * half, config.text_size)

    def forward(self, input_ids: Tensor, lengths: list[int]) -> Tensor:
        words = dropout(self.words(input_ids), self.dropout, self.training).tanh()
        sizes = torch.tensor(lengths)
        steps = torch.arange(max(lengths)).minimum(sizes[:, None] - 1)  # (texts, longest): padding repeats a word
        ends = sizes.cumsum(0)[:, None]
        orders = torch.stack([ends - sizes[:, None] + steps, ends - 1 - steps]).to(words.device, non_blocking=True)
        last = (torch.arange(len(lengths)) * max(lengths) + sizes - 1).to(words.device, non_blocking=True)
        finals = [
            lstm(nn.functional.embedding(order, words))[0].flatten(0, 1).index_select(0, last)
            for lstm, order in zip(self.directions, orders, strict=True)
        ]
        return self.project(dropout(torch.cat(finals, dim=-1), self.dropout, self.training))


class EncoderReader(nn.Module):
    """The [CLS] state of a Hub text encoder."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        self.encoder = TextEncoder(config.encoder_config)
        self.project = Linear(config.encoder_config.hidden_size, config.text_size)

    def forward(self, input_ids: Tensor, lengths: list[int]) -> Tensor:
        return self.project(self.encoder(input_ids, [[0, length] for length in lengths]))
