"""GNNM-VQA: generic modules over the frames of each clip, then over the clips, then a decoder for the task."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence
from transformers.utils import ModelOutput

from .base import VideoQAModel
from .configuration_gnnm import GNNMConfig
from .generic_module import GenericModule
from .gnnm_features import AnswerMatching, Standardizer, shift_scenes
from .gnnm_text import BiLSTMReader, EncoderReader
from .layers import LSTM, Linear, dropout, owners, take, to_rows
from .precision import compute_dtype, full_precision


@dataclass
class GNNMOutput(ModelOutput):
    """
    Args:
        logits: (questions, answers), or (questions, choices) with -inf where a question has fewer, or the unrounded
            counts as (questions, 1).
        clip_weights, frame_weights: the pooling weights, (questions, choices, clips) and (questions, choices, clips,
            frames). The second axis has length 1 where there are no choices.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    clip_weights: Tensor | None = None
    frame_weights: Tensor | None = None


class Level(nn.ModuleDict):
    """Modules in series, whose contexts are the motion, the question and any choice. The last one pools."""

    def __init__(self, config: GNNMConfig, length: int):
        self.roles = ["motion", "question", "choice"] if config.task == "multiple_choice" else ["motion", "question"]
        reading = config.middle_attention, config.residual, config.learned_positions
        names = ["shared"] if config.share_modules else self.roles
        super().__init__({name: GenericModule(config.hidden_size, length, *reading) for name in names})

    def forward(self, states: Tensor, contexts: list[tuple[Tensor, Tensor | None]]) -> tuple[Tensor, Tensor]:
        """Each context comes with the index of its sequence, or None if they go one to one."""
        for role, (context, index) in zip(self.roles, contexts, strict=True):
            module = self["shared" if "shared" in self else role]
            states, weights = module(states, context, role == self.roles[-1], index, True)
        return states, weights


class VideoNetwork(nn.Module):
    """Section 3.2. Work is done once per video until it meets the question, and once per question until a choice."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        widths = {"appearance": config.appearance_size, "motion": config.motion_size}
        self.standardizers = nn.ModuleDict(
            {name: Standardizer(width) for name, width in widths.items() if config.standardize_features}
        )
        self.config = config
        self.frame_projection = Linear(config.appearance_size, config.hidden_size)
        self.motion_projection = Linear(config.motion_size, config.hidden_size)
        self.motion_lstm = LSTM(config.motion_size, config.hidden_size)
        self.clip_level = Level(config, config.frames_per_clip)
        self.video_level = Level(config, config.num_clips)

    def forward(
        self,
        appearance: Tensor,
        motion: Tensor,
        video_index: Tensor | None,
        texts: list[Tensor],
        question_index: Tensor | None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`texts` holds the questions and any choices, and `question_index` each choice's question."""
        widths = self.frame_projection.in_features, self.motion_projection.in_features
        if (appearance.shape[-1], motion.shape[-1]) != widths:
            raise ValueError(
                f"This model takes features of widths {widths}, not {appearance.shape[-1], motion.shape[-1]}."
            )
        dtype = compute_dtype(self.motion_lstm.weight_ih_l0)
        appearance, motion = appearance.to(dtype), motion.to(dtype)
        if self.standardizers:
            appearance, motion = self.standardizers["appearance"](appearance), self.standardizers["motion"](motion)
        if self.config.scene_noise and self.training:
            appearance = shift_scenes(appearance, self.config.scene_noise)
        motion = motion * self.config.motion_scale
        appearance, motion = (dropout(it, self.config.feature_dropout, self.training) for it in (appearance, motion))

        contexts: list[tuple[Tensor, Tensor | None]] = [(self.motion_projection(motion), None)]
        contexts += [(text[:, None], index) for text, index in zip(texts, (video_index, question_index), strict=False)]
        clips, frame_weights = self.clip_level(self.frame_projection(appearance), contexts)  # (rows, clips, hidden)

        whole_motion = self.motion_lstm(pack_padded_sequence(motion, [motion.shape[1]] * len(motion), batch_first=True))
        per_row = [take(take(whole_motion, video_index), question_index), take(texts[0], question_index), *texts[1:]]
        video, clip_weights = self.video_level(clips, [(context, None) for context in per_row])
        return video, clip_weights, frame_weights


class Decoder(nn.Module):
    """Eq. 15-27: project the inputs, join them, and pass them through one or two ELU layers to the scores."""

    def __init__(self, config: GNNMConfig, with_question: bool):
        super().__init__()
        width, choosing = config.text_size, config.task == "multiple_choice"
        self.dropout = config.dropout
        video = [Linear(width, width) if choosing else nn.Identity()] if config.hidden_size else []
        self.projections = nn.ModuleList(video + [Linear(width, width) for _ in range(with_question + choosing)])
        self.layers = nn.ModuleList([Linear(len(self.projections) * width, width)])
        if with_question and not choosing:
            self.layers.append(Linear(width, width))
        self.output = nn.Linear(width, config.num_labels if config.task == "open_ended" else 1)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        states = torch.cat([project(vector) for project, vector in zip(self.projections, inputs, strict=True)], dim=-1)
        for layer in self.layers:
            states = F.elu(layer(dropout(states, self.dropout, self.training)))
        with full_precision(states.device):
            return self.output(dropout(states, self.dropout, self.training).to(self.output.weight.dtype))


class GNNMForVideoQuestionAnswering(VideoQAModel):
    """Call it with what `GNNMProcessor` returns."""

    config_class = GNNMConfig

    def __init__(self, config: GNNMConfig):
        super().__init__(config)
        self.text = EncoderReader(config) if config.encoder_config else BiLSTMReader(config)
        self.video = VideoNetwork(config) if config.hidden_size else None
        self.decoder = Decoder(config, with_question=True)
        self.warmup_decoder = Decoder(config, with_question=False) if config.two_stage else None
        self.matching = AnswerMatching(config.num_labels, config.appearance_size) if config.matches_answers else None
        self.post_init()
        if isinstance(self.text, EncoderReader):
            self.text.encoder.requires_grad_(not config.freeze_encoders)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.text.words

    def forward(
        self,
        input_ids: Tensor,
        lengths: list[int],
        question_texts: Tensor,
        choice_texts: Tensor | None = None,
        num_choices: list[int] | None = None,
        appearance: Tensor | None = None,
        motion: Tensor | None = None,
        video_index: Tensor | None = None,
        labels: Tensor | None = None,
        output_attentions: bool = False,
    ) -> GNNMOutput:
        """
        Args:
            input_ids, lengths: the batch's distinct texts, end to end.
            question_texts, choice_texts: which of them each question is, and each choice of each question.
            appearance, motion: each distinct video's (clips, frames, width) and (clips, width).
            video_index: each question's video, unless each has its own.
            labels: (questions,), the index of the right answer or choice, or the count.
        """
        config = self.config
        vectors = self.text(input_ids, lengths)
        questions = vectors.index_select(0, question_texts)
        if not config.use_question:
            questions = torch.zeros_like(questions)
        choices, question_index = [], None
        if num_choices:
            choices, question_index = [vectors.index_select(0, choice_texts)], owners(num_choices, self.device)

        inputs, weights = [], []
        if self.video:
            video, *weights = self.video(appearance, motion, video_index, [questions, *choices], question_index)
            inputs.append(video)
        if config.use_question:
            inputs.append(take(questions, question_index))
        logits = self.get_submodule("decoder" if config.use_question else "warmup_decoder")(inputs + choices)
        if num_choices:
            logits = to_rows(logits.flatten(), num_choices)
        elif config.task == "count":
            logits = logits * config.count_std + config.count_mean
        elif self.matching:
            logits = logits + config.answer_matching * take(self.matching(appearance), video_index)

        rows = num_choices or [1] * len(questions)
        shown = [nn.utils.rnn.pad_sequence(w.split(rows), batch_first=True) for w in weights if output_attentions]
        return GNNMOutput(None if labels is None else self._loss(logits, labels), logits, *shown)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.config.task == "open_ended":
            return F.cross_entropy(logits, labels)
        if self.config.task == "count":  # on the raw value, since rounding (eq. 20) has no gradient
            return F.mse_loss(logits[:, 0], labels.to(logits.dtype).clamp(*self.config.count_bounds))
        margins = F.relu(1 + logits - logits.gather(1, labels[:, None]))
        return (margins.sum(dim=1) - 1).mean()  # the right choice's own margin is always 1
