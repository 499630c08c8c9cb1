"""MMFT-BERT (Khan et al., Findings of EMNLP 2020): one text encoder per stream, and a fusion of their [CLS] states."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization
from transformers.utils import ModelOutput

from .base import VideoQAModel
from .configuration_mmft_bert import MMFTBertConfig
from .formats import FIRST_CLS_MARK, NUM_WORD_MARKS, OVERLAP
from .fusion import build_fusion
from .layers import Linear, owners, to_rows
from .overlap import OverlapScorer
from .packing import Groups
from .precision import compute_dtype, full_precision
from .text_encoder import TextEncoder

PAPER_CHOICES = 5


@dataclass
class MMFTBertOutput(ModelOutput):
    """
    Args:
        logits: (questions, choices). A question with fewer choices than others gets -inf for the rest.
        stream_logits: the same from each stream's own classifier, by stream; and as "w", from word overlap alone.
        attentions: for each fusion layer, (questions, choices, 1 + sources, 1 + sources), averaged over heads. Rows
            attend to columns, in the order [FUSE], then `config.sources`.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    stream_logits: dict[str, Tensor] | None = None
    attentions: tuple[Tensor, ...] | None = None


class ChoiceClassifier(nn.Module):
    """(all choices, width) -> (questions, choices)."""

    def __init__(self, config: MMFTBertConfig, width: int):
        super().__init__()
        self.choices_at_once = PAPER_CHOICES if config.classifier == "concat" else 1
        self.score = nn.Linear(self.choices_at_once * width, self.choices_at_once)

    def forward(self, states: Tensor, num_choices: list[int]) -> Tensor:
        with full_precision(states.device):
            scores = self.score(states.to(self.score.weight.dtype).reshape(-1, self.score.in_features))
        return to_rows(scores.flatten(), num_choices)


class FrameAttention(nn.Module):
    """+Img. The paper attends from question words over regions; this attends from [CLS] over the span's frames."""

    def __init__(self, config: MMFTBertConfig):
        super().__init__()
        hidden = config.encoder_config.hidden_size
        self.project = nn.Sequential(Linear(config.appearance_size, hidden), nn.LayerNorm(hidden))
        self.query = Linear(hidden, hidden)

    def forward(self, cls_states: Tensor, appearance: Tensor, video_of_choice: Tensor) -> Tensor:
        frames = self.project(appearance.flatten(1, -2)).index_select(0, video_of_choice)  # (choices, frames, hidden)
        return F.scaled_dot_product_attention(self.query(cls_states)[:, None], frames, frames)[:, 0]


class WordMarks(nn.Embedding):
    """Words' marks start at zero, and leave a pretrained encoder as it was. Those of [CLS] start along a line: choices'
    states then differ from the first step, where otherwise training can idle at chance for a whole epoch."""

    def reset_parameters(self) -> None:
        shares = torch.linspace(-0.1, 0.1, NUM_WORD_MARKS - FIRST_CLS_MARK, device=self.weight.device)
        line = shares[:, None] * torch.randn_like(self.weight[0])
        initialization.copy_(self.weight, F.pad(line, (0, 0, FIRST_CLS_MARK, 0)))


class MMFTBertForMultipleChoice(VideoQAModel):
    """Call it with what `MMFTBertProcessor` returns."""

    config_class = MMFTBertConfig

    def __init__(self, config: MMFTBertConfig):
        super().__init__(config)
        hidden = config.encoder_config.hidden_size
        names = ["shared"] if config.share_encoder else config.passes
        assert config.layout
        self.encoders = nn.ModuleDict({name: TextEncoder(config.encoder_config, config.layout) for name in names})
        word_size = self.get_input_embeddings().embedding_dim
        self.word_marks = WordMarks(NUM_WORD_MARKS, word_size) if config.word_marks else None
        self.frame_attention = FrameAttention(config) if "img" in config.streams else None
        self.fusion = build_fusion(config)
        self.classifier = ChoiceClassifier(config, self.fusion.width)
        scored = config.sources if len(config.sources) > 1 else []  # a lone stream's classifier is the joint one
        self.stream_classifiers = nn.ModuleDict({name: ChoiceClassifier(config, hidden) for name in scored})
        self.overlap = OverlapScorer(len({"v", "s"} & {*config.streams})) if config.word_overlap else None
        self.post_init()
        self.encoders.requires_grad_(not config.freeze_encoders)

    def get_input_embeddings(self) -> nn.Embedding:
        return cast(TextEncoder, next(self.encoders.children())).words

    def forward(
        self,
        input_ids: Tensor,
        lengths: list[Groups],
        num_choices: list[int],
        token_type_ids: Tensor | None = None,
        mark_ids: Tensor | None = None,
        appearance: Tensor | None = None,
        video_index: Tensor | None = None,
        labels: Tensor | None = None,
        output_attentions: bool = False,
        overlap: Tensor | None = None,
    ) -> MMFTBertOutput:
        """
        Args:
            input_ids, token_type_ids, mark_ids: (tokens,), all passes end to end.
            lengths: for each pass, how its tokens divide (see `packing.py`).
            num_choices: for each question.
            appearance, video_index: for "img", each distinct video's features and each question's video.
            labels: (questions,), the index of the right choice.
            overlap: for `word_overlap`, (all choices, measures).
        """
        if self.config.classifier == "concat" and set(num_choices) != {PAPER_CHOICES}:
            raise ValueError(f"The paper's classifier takes exactly {PAPER_CHOICES} choices. Use 'per_choice'.")

        states = self._encode(input_ids, lengths, token_type_ids, mark_ids)  # each (all choices, hidden)
        if self.frame_attention:
            assert appearance is not None
            video_of_choice = owners(num_choices, self.device)
            if video_index is not None:
                video_of_choice = video_index[video_of_choice]
            appearance = appearance.to(compute_dtype(self.classifier.score.weight))
            states.append(self.frame_attention(states[0], appearance, video_of_choice))

        fused, attentions = self.fusion(torch.stack(states, dim=1))
        logits = self.classifier(fused, num_choices)
        stream_logits = {
            name: self.stream_classifiers[name](source, num_choices) if self.stream_classifiers else logits
            for name, source in zip(self.config.sources, states, strict=True)
        }

        trained = list(stream_logits.values())
        if self.overlap:
            stream_logits[OVERLAP] = to_rows(self.overlap(overlap), num_choices)
            logits = logits + stream_logits[OVERLAP]

        loss = None
        if labels is not None:
            loss = F.cross_entropy(logits, labels)
            if self.config.objective == "full" and self.stream_classifiers:  # eq. 11
                loss = loss + sum(F.cross_entropy(scores, labels) for scores in trained)
        by_question = (nn.utils.rnn.pad_sequence(layer.split(num_choices), batch_first=True) for layer in attentions)
        return MMFTBertOutput(loss, logits, stream_logits, tuple(by_question) if output_attentions else None)

    def _encode(
        self, input_ids: Tensor, lengths: list[Groups], token_type_ids: Tensor | None, mark_ids: Tensor | None
    ) -> list[Tensor]:
        marks = self.word_marks(mark_ids) if self.word_marks else None
        if self.config.share_encoder:
            groups = [group for groups in lengths for group in groups]
            return list(self.encoders["shared"](input_ids, groups, token_type_ids, marks).chunk(len(lengths)))

        sizes = [sum(map(sum, groups)) for groups in lengths]
        ids, types, added = (
            [None] * len(sizes) if t is None else t.split(sizes) for t in (input_ids, token_type_ids, marks)
        )
        passes = zip(self.encoders.values(), ids, lengths, types, added, strict=True)
        return [encoder(*inputs) for encoder, *inputs in passes]
