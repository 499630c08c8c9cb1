"""MMFT-BERT (Khan et al., Findings of EMNLP 2020): one text encoder per stream, and a fusion of their [CLS] states."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import can_return_tuple

from .base import VideoQAModel, VideoQAOutput
from .configuration_mmft_bert import MMFTBertConfig
from .fusion import build_fusion
from .packing import Groups
from .priors import STATES
from .streams import FRAMES, OVERLAP_KEY
from .tensors import by_question, choice_logits, compute_dtype, full_precision, repeat_indices
from .text_encoder import TextEncoder
from .word_marks import WordMarks

PAPER_CHOICES = 5


@dataclass
class MMFTBertOutput(VideoQAOutput):
    """`stream_logits` come from each stream's own classifier, and as "w" from word overlap alone. `hidden_states` are
    each source's [CLS] states, and then the fused ones.

    Args:
        attentions: on request, for each fusion layer, (questions, choices, 1 + sources, 1 + sources), averaged over
            heads. Rows attend to columns, in the order [FUSE], then `config.sources`.
    """

    attentions: tuple[Tensor, ...] | None = None


class ChoiceClassifier(nn.Module):
    """(all choices, width) -> (questions, choices)."""

    def __init__(self, config: MMFTBertConfig, width: int):
        super().__init__()
        self.choices_at_once = PAPER_CHOICES if config.classifier == "concat" else 1
        self.score = nn.Linear(self.choices_at_once * width, self.choices_at_once)

    def forward(self, states: Tensor, num_choices: list[int]) -> Tensor:
        with full_precision(states.device):
            scores = self.score(states.to(compute_dtype(self)).reshape(-1, self.choices_at_once * states.shape[-1]))
        return choice_logits(scores, num_choices)


class FrameAttention(nn.Module):
    """+Img. The paper attends from question words over regions; this attends from [CLS] over the span's frames."""

    def __init__(self, config: MMFTBertConfig):
        super().__init__()
        hidden = config.encoder_config.hidden_size
        self.project = nn.Sequential(nn.Linear(config.appearance_size, hidden), nn.LayerNorm(hidden))
        self.query = nn.Linear(hidden, hidden)

    def forward(self, cls_states: Tensor, appearance: Tensor, video_of_choice: Tensor) -> Tensor:
        frames = self.project(appearance.flatten(1, -2)).index_select(0, video_of_choice)  # (choices, frames, hidden)
        return F.scaled_dot_product_attention(self.query(cls_states)[:, None], frames, frames)[:, 0]


class MMFTBertForMultipleChoice(VideoQAModel):
    """MMFT-BERT. Call it with what `MMFTBertProcessor` returns.

    ```python
    model, processor = AutoModel.from_pretrained("runs/tvqa"), AutoProcessor.from_pretrained("runs/tvqa")
    inputs = processor("Who knocks?", ["Ann", "Bo"], subtitles="Ann: Knock, knock.", concepts="brown door")
    model(**inputs).logits.softmax(dim=-1)
    ```
    """

    config_class = MMFTBertConfig

    def __init__(self, config: MMFTBertConfig):
        super().__init__(config)
        hidden = config.encoder_config.hidden_size
        keys = ["shared"] if config.share_encoder else [encoder_pass.key for encoder_pass in config.passes]
        assert config.layout
        self.encoders = nn.ModuleDict({key: TextEncoder(config.encoder_config, config.layout) for key in keys})
        self.word_marks = WordMarks(self.get_input_embeddings().embedding_dim) if config.word_marks else None
        self.frame_attention = FrameAttention(config) if FRAMES.key in config.streams else None
        self.fusion = build_fusion(config)
        self.classifier = ChoiceClassifier(config, self.fusion.width)
        scored = config.sources if len(config.sources) > 1 else []  # a lone stream's classifier is the joint one
        self.stream_classifiers = nn.ModuleDict({source.key: ChoiceClassifier(config, hidden) for source in scored})
        self.prior_states = self.states_projection(hidden)
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.text_encoders[0].words

    @can_return_tuple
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
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = None,
        processor_settings: dict[str, Any] | None = None,
        **prior_inputs: Tensor,
    ) -> MMFTBertOutput:
        """
        Args:
            input_ids, token_type_ids, mark_ids: (tokens,), all passes end to end.
            lengths: for each pass, how its tokens divide (see `packing.py`).
            num_choices: for each question.
            appearance, video_index: for "img", each distinct video's features and each question's video.
            labels: (questions,), the index of the right choice.
            prior_inputs: what each prior takes, and the frozen models' states.
        """
        self.check_batch(processor_settings)
        config = self.config
        if config.classifier == "concat" and set(num_choices) != {PAPER_CHOICES}:
            raise ValueError(f"The paper's classifier takes exactly {PAPER_CHOICES} choices. Use 'per_choice'.")

        states = self._encode(input_ids, lengths, token_type_ids, mark_ids)  # each (all choices, hidden)
        if self.frame_attention:
            assert appearance is not None
            video_of_choice = repeat_indices(num_choices, appearance.device)
            if video_index is not None:
                video_of_choice = video_index[video_of_choice]
            states.append(self.frame_attention(states[0], appearance.to(compute_dtype(self)), video_of_choice))
        if self.prior_states:
            states.append(
                F.layer_norm(self.prior_states(prior_inputs[STATES]), states[0].shape[1:]).to(states[0].dtype)
            )

        fused, attentions = self.fusion(torch.stack(states, dim=1))
        logits = self.classifier(fused, num_choices)
        stream_logits = {
            source.key: self.stream_classifiers[source.key](state, num_choices) if self.stream_classifiers else logits
            for source, state in zip(config.sources, states, strict=True)
        }
        logits, prior_logits = self.add_priors(logits, prior_inputs, appearance, video_index)
        if prior_logits and "overlap" in prior_logits:
            stream_logits[OVERLAP_KEY] = prior_logits["overlap"]

        loss = None
        if labels is not None:
            loss = F.cross_entropy(logits, labels)
            if config.objective == "full":  # eq. 11
                loss = loss + sum(F.cross_entropy(stream_logits[key], labels) for key in self.stream_classifiers)
        output = MMFTBertOutput(loss=loss, logits=logits, stream_logits=stream_logits, prior_logits=prior_logits)
        if output_hidden_states or config.output_hidden_states:
            output.hidden_states = tuple(by_question(state, num_choices) for state in (*states, fused))
        if output_attentions:
            output.attentions = tuple(by_question(attention, num_choices) for attention in attentions)
        return output

    def _encode(
        self, input_ids: Tensor, lengths: list[Groups], token_type_ids: Tensor | None, mark_ids: Tensor | None
    ) -> list[Tensor]:
        marks = self.word_marks(mark_ids) if self.word_marks else None
        if self.config.share_encoder:
            groups = [group for groups in lengths for group in groups]
            return list(self.encoders["shared"](input_ids, groups, token_type_ids, marks).chunk(len(lengths)))

        states, first = [], 0
        for encoder, groups in zip(self.encoders.values(), lengths, strict=True):
            tokens = slice(first, first + sum(map(sum, groups)))
            first = tokens.stop
            types, added = (None if tensor is None else tensor[tokens] for tensor in (token_type_ids, marks))
            states.append(encoder(input_ids[tokens], groups, types, added))
        return states
