"""Plain MMFT-BERT programs to compare with. Both take, for each stream and choice, a list of token rows."""

import copy

import torch
from torch import nn
from transformers import BertConfig, BertForMaskedLM

STREAMS, CHOICES, LAYER = "qvs", 5, 9


def padded(rows: list[torch.Tensor], device: torch.device) -> dict[str, torch.Tensor]:
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True).to(device)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


class AsPublished(nn.Module):
    """Three whole masked language models, and one padded pass for each stream and choice."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        bert = BertForMaskedLM(BertConfig())
        self.berts = nn.ModuleList([bert, copy.deepcopy(bert), copy.deepcopy(bert)])
        self.fusion = nn.TransformerEncoderLayer(768, 12, activation="gelu", batch_first=True)
        self.fuse_token = nn.Parameter(torch.zeros(768))
        self.classifiers = nn.ModuleList(nn.Linear(CHOICES * 768, CHOICES) for _ in range(len(STREAMS) + 1))

    def encode(self, bert: nn.Module, choices: list[list[torch.Tensor]]) -> torch.Tensor:
        passes = (bert(**padded(rows, bert.device), output_hidden_states=True) for rows in choices)
        return torch.stack([output.hidden_states[LAYER][:, 0] for output in passes], dim=1)

    def forward(self, streams: list[list[list[torch.Tensor]]]) -> list[torch.Tensor]:
        """Each stream's scores, then the joint ones."""
        states = [self.encode(bert, choices) for bert, choices in zip(self.berts, streams, strict=True)]
        sources = torch.stack([self.fuse_token.expand_as(states[0]), *states], dim=2)
        states.append(self.fusion(sources.flatten(0, 1))[:, 0].view_as(states[0]))
        return [classify(state.flatten(1)) for classify, state in zip(self.classifiers, states, strict=True)]

    def weights_for_ours(self) -> dict[str, torch.Tensor]:
        heads = [*(f"stream_classifiers.{stream}.score." for stream in STREAMS), "classifier.score."]
        parts = {f"encoders.{stream}.model.": bert.bert for stream, bert in zip(STREAMS, self.berts, strict=True)}
        parts |= dict(zip(heads, self.classifiers, strict=True)) | {"fusion.layers.0.": self.fusion}
        weights = {name: it for prefix, part in parts.items() for name, it in part.state_dict(prefix=prefix).items()}
        return weights | {"fusion.fuse_token": self.fuse_token}


class StockNineLayers(AsPublished):
    """What a careful user of `transformers` would write: `BertModel` cut to nine layers, one padded pass a stream."""

    def __init__(self):
        super().__init__()
        for bert in self.berts:
            del bert.bert.encoder.layer[LAYER:], bert.cls

    def encode(self, bert: nn.Module, choices: list[list[torch.Tensor]]) -> torch.Tensor:
        states = bert.bert(**padded([row for rows in choices for row in rows], bert.device)).last_hidden_state
        return states[:, 0].unflatten(0, (CHOICES, -1)).transpose(0, 1)
