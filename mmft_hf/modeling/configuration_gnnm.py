"""GNNM-VQA's settings."""

import math
from typing import Any

from .base import VideoQAConfig
from .formats import TaskName, check_at_least
from .generic_module import MiddleAttention, Residual


class GNNMConfig(VideoQAConfig):
    """Every row of the paper's Table 3 is a value here.

    ```python
    config = GNNMConfig(task="count", hidden_size=128, share_modules=True)
    ```

    Args:
        task: which decoder to build; `train` takes the table's. An open-ended model's answers are its `id2label`.
        hidden_size: the paper's d. With 0 there is no video network, and the decoder reads the text alone.
        num_clips, frames_per_clip, appearance_size, motion_size: the shapes of the features.
        middle_attention, residual, learned_positions: see `GenericModule`.
        share_modules: one module per level, used for every context.
        encoder_config: a Hub text encoder. Without one, text is read by word vectors and a BiLSTM.
        freeze_encoders: leave the text encoder's weights as they are.
        vocab_size: how many words have vectors.
        word_size: the width of a word's vector.
        text_projection: a linear layer after the BiLSTM. HCRN has none.
        dropout: in the BiLSTM's reader and the decoder.
        standardize_features, feature_dropout: scale the features as on the training videos, and drop some in training.
        scene_noise: how far training moves a video's mean features toward another's, so that who is in it and where
            matter less than what happens.
        motion_scale: multiplies the motion features. Few videos teach more when these start out fainter than frames.
        two_stage: also build the warm-up's decoder.
        use_question: false for a model whose training ended in the warm-up: it sees no question and uses that decoder.
        count_mean, count_std: the training counts' centre and spread, to which the count decoder's output is scaled.
        count_range: clamp true and predicted counts to this, as TGIF-QA's published scores do with [1, 10].
    """

    model_type = "gnnm-vqa"

    task: TaskName = "open_ended"
    hidden_size: int = 512
    num_clips: int = 8
    frames_per_clip: int = 16
    appearance_size: int = 2048
    motion_size: int = 2048
    middle_attention: MiddleAttention = "time"
    residual: Residual = "around"
    learned_positions: bool = True
    share_modules: bool = False
    freeze_encoders: bool = False
    vocab_size: int = 8000
    word_size: int = 300
    text_projection: bool = True
    dropout: float = 0.15
    standardize_features: bool = False
    feature_dropout: float = 0.0
    scene_noise: float = 0.0
    motion_scale: float = 1.0
    two_stage: bool = False
    use_question: bool = True
    count_mean: float = 0.0
    count_std: float = 1.0
    count_range: list[int] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        check_at_least(0, self, "hidden_size")
        check_at_least(1, self, "word_size")
        if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
            raise ValueError("dropout and feature_dropout must be from 0 to below 1.")
        if self.text_size % 2 and not self.text_projection:
            raise ValueError("Without text_projection, hidden_size must be even.")
        if self.two_stage and not self.hidden_size:
            raise ValueError("The warm-up reads the video alone, so it needs a hidden_size above 0.")
        if self.count_range is not None and (len(self.count_range) != 2 or self.count_range[0] > self.count_range[1]):
            raise ValueError(f"count_range must be the lowest and the highest count, not {self.count_range}.")

    @property
    def count_bounds(self) -> tuple[float, float]:
        low, high = self.count_range or (0, math.inf)
        return low, high

    @property
    def use_video(self) -> bool:
        return self.hidden_size > 0

    @property
    def text_size(self) -> int:
        """The width of a question's vector and of the decoder: d, or the paper's default when d is 0."""
        return self.hidden_size or 512
