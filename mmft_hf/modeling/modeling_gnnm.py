"""GNNM-VQA: generic modules over the frames of each clip, then over the clips, then a decoder for the task."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence
from transformers.utils import can_return_tuple

from .base import VideoQAModel, VideoQAOutput
from .configuration_gnnm import GNNMConfig
from .generic_module import GenericModule
from .gnnm_features import Standardizer, shift_scenes
from .gnnm_text import BiLSTMReader, EncoderReader, LastStateLSTM
from .priors import STATES
from .tensors import by_question, choice_logits, compute_dtype, full_precision, repeat_indices, select_rows


@dataclass
class GNNMOutput(VideoQAOutput):
    """`hidden_states` are the decoder's inputs: the video's vector, the question's and any choice's.

    Args:
        clip_weights, frame_weights: on request the pooling weights, (questions, choices, clips) and (questions,
            choices, clips, frames). The second axis has length 1 where there are no choices.
    """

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
            states, weights = module(states, context, index=index, pool=role == self.roles[-1], output_weights=True)
        return states, weights


class VideoNetwork(nn.Module):
    """Section 3.2. Work is done once per video until it meets the question, and once per question until a choice."""

    def __init__(self, config: GNNMConfig):
        super().__init__()
        widths = {"appearance": config.appearance_size, "motion": config.motion_size}
        self.standardizers = nn.ModuleDict(
            {name: Standardizer(width) for name, width in widths.items() if config.standardize_features}
        )
        self.config, self.dropout = config, nn.Dropout(config.feature_dropout)
        self.frame_projection = nn.Linear(config.appearance_size, config.hidden_size)
        self.motion_projection = nn.Linear(config.motion_size, config.hidden_size)
        self.motion_lstm = LastStateLSTM(config.motion_size, config.hidden_size)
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
        config, dtype = self.config, compute_dtype(self)
        shapes = tuple(appearance.shape[1:]), tuple(motion.shape[1:])
        expected = (
            (config.num_clips, config.frames_per_clip, config.appearance_size),
            (config.num_clips, config.motion_size),
        )
        if shapes != expected:
            raise ValueError(f"This model takes features of the shapes {expected}, not {shapes}.")
        appearance, motion = appearance.to(dtype), motion.to(dtype)
        if self.standardizers:
            appearance, motion = self.standardizers["appearance"](appearance), self.standardizers["motion"](motion)
        if config.scene_noise and self.training:
            appearance = shift_scenes(appearance, config.scene_noise)
        appearance, motion = self.dropout(appearance), self.dropout(motion * config.motion_scale)

        contexts: list[tuple[Tensor, Tensor | None]] = [(self.motion_projection(motion), None)]
        contexts += [(text[:, None], index) for text, index in zip(texts, (video_index, question_index), strict=False)]
        clips, frame_weights = self.clip_level(self.frame_projection(appearance), contexts)  # (rows, clips, hidden)

        whole_motion = self.motion_lstm(pack_padded_sequence(motion, [motion.shape[1]] * len(motion), batch_first=True))
        per_question = select_rows(whole_motion, video_index), texts[0]
        per_row = [*(select_rows(context, question_index) for context in per_question), *texts[1:]]
        video, clip_weights = self.video_level(clips, [(context, None) for context in per_row])
        return video, clip_weights, frame_weights


class Decoder(nn.Module):
    """Eq. 15-27: project the inputs, join them, and pass them through one or two ELU layers to the scores."""

    def __init__(self, config: GNNMConfig, with_question: bool):
        super().__init__()
        width, has_choices = config.text_size, config.task == "multiple_choice"
        self.dropout, self.projections = nn.Dropout(config.dropout), nn.ModuleList()
        if config.use_video:
            self.projections.append(nn.Linear(width, width) if has_choices else nn.Identity())
        self.projections.extend(nn.Linear(width, width) for present in (with_question, has_choices) if present)
        self.layers = nn.ModuleList([nn.Linear(len(self.projections) * width, width)])
        if with_question and not has_choices:
            self.layers.append(nn.Linear(width, width))
        self.output = nn.Linear(width, config.num_labels if config.task == "open_ended" else 1)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        states = torch.cat([project(vector) for project, vector in zip(self.projections, inputs, strict=True)], dim=-1)
        for layer in self.layers:
            states = F.elu(layer(self.dropout(states)))
        with full_precision(states.device):
            return self.output(self.dropout(states).to(compute_dtype(self)))


class GNNMForVideoQuestionAnswering(VideoQAModel):
    """GNNM-VQA, for multiple choice, open-ended questions or counts. Call it with what `GNNMProcessor` returns.

    ```python
    model, processor = AutoModel.from_pretrained("runs/actions"), AutoProcessor.from_pretrained("runs/actions")
    output = model(**processor("What happens first?", **mmft_hf.extract("clip.mp4", processor)))
    model.config.id2label[int(output.logits.argmax())]
    ```
    """

    config_class = GNNMConfig

    def __init__(self, config: GNNMConfig):
        super().__init__(config)
        self.text = EncoderReader(config) if config.encoder_config else BiLSTMReader(config)
        self.video = VideoNetwork(config) if config.use_video else None
        self.decoder = Decoder(config, with_question=True)
        self.warmup_decoder = Decoder(config, with_question=False) if config.two_stage else None
        self.prior_states = self.states_projection(config.text_size)
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.text.words

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        if isinstance(self.text, EncoderReader):
            self.text.encoder.model.set_input_embeddings(embeddings)
        else:
            self.text.words = embeddings

    @can_return_tuple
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
        output_attentions: bool | None = False,
        output_hidden_states: bool | None = None,
        use_question: bool | None = None,
        processor_settings: dict[str, Any] | None = None,
        **prior_inputs: Tensor,
    ) -> GNNMOutput:
        """
        Args:
            input_ids, lengths: the batch's distinct texts, end to end.
            question_texts, choice_texts: which of them each question is, and each choice of each question.
            appearance, motion: each distinct video's (clips, frames, width) and (clips, width).
            video_index: each question's video, unless each has its own.
            labels: (questions,), the index of the right answer or choice, or the count.
            use_question: false runs the warm-up stage. By default it is the config's.
            prior_inputs: what each prior takes, and the frozen models' states, which join the contexts.
        """
        self.check_batch(processor_settings)
        config = self.config
        use_question = config.use_question if use_question is None else use_question
        decoder = self.decoder if use_question else self.warmup_decoder
        if decoder is None:
            raise ValueError("Only a model with `two_stage` can answer without the question.")

        vectors = self.text(input_ids, lengths)
        questions = vectors.index_select(0, question_texts)
        if not use_question:
            questions = torch.zeros_like(questions)
        choices, question_index = [], None
        if num_choices:
            choices = [vectors.index_select(0, choice_texts)]
            question_index = repeat_indices(num_choices, vectors.device)
        if self.prior_states and use_question:
            frozen = self.prior_states(prior_inputs[STATES])
            questions, choices = (questions, [choices[0] + frozen]) if choices else (questions + frozen, [])

        states, weights = [], []
        if self.video:
            video, *weights = self.video(appearance, motion, video_index, [questions, *choices], question_index)
            states.append(video)
        if use_question:
            states.append(select_rows(questions, question_index))
        states += choices

        logits = decoder(states)
        if num_choices:
            logits = choice_logits(logits, num_choices)
        elif config.task == "count":
            logits = logits * config.count_std + config.count_mean
        origin = config.count_mean if config.task == "count" else 0.0
        logits, prior_logits = self.add_priors(logits, prior_inputs, appearance, video_index, origin)

        loss = None if labels is None else self._loss(logits, labels)
        output = GNNMOutput(loss=loss, logits=logits, prior_logits=prior_logits)
        rows = num_choices or [1] * len(questions)
        if output_hidden_states or config.output_hidden_states:
            output.hidden_states = tuple(by_question(vector, rows) for vector in states)
        if output_attentions and weights:
            output.clip_weights, output.frame_weights = (by_question(pooling, rows) for pooling in weights)
        return output

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.config.task == "open_ended":  # an answer outside the vocabulary has the label -100, and no loss
            return F.cross_entropy(logits, labels, reduction="sum") / (labels >= 0).sum().clamp(min=1)
        if self.config.task == "count":  # on the raw value, since rounding (eq. 20) has no gradient
            return F.mse_loss(logits[:, 0], labels.to(logits.dtype).clamp(*self.config.count_bounds))
        margins = F.relu(1 + logits - logits.gather(1, labels[:, None]))
        return (margins.sum(dim=1) - 1).mean()  # the right choice's own margin is always 1
