"""MMFT-BERT's settings."""

from dataclasses import field
from typing import Any, ClassVar, Literal

from transformers import BertConfig

from .base import VideoQAConfig
from .formats import Layout, TaskName, check_at_least
from .overlap import overlap_size
from .streams import FRAMES, FROZEN_STATES, EncoderPass, Stream, StreamKey, context_streams, encoder_passes
from .text_encoder import architecture_of


class MMFTBertConfig(VideoQAConfig):
    """Every variant in the paper's Tables 1 and 5 is a value here.

    ```python
    config = MMFTBertConfig(streams=["q", "s"], fusion="product")
    ```

    Args:
        encoder_config: the text encoder, ending at the layer that is read. The default is BERT-base up to layer 9.
        streams: "q" reads the question and choice, "v" adds visual concepts to them and "s" subtitles. "img" attends
            from the question over frame features of width `appearance_size`. Unless they are named, `train` takes
            those of the first three that the table can give.
        single_bert: read all text streams as one sequence, the paper's "Single BERT".
        share_encoder: one encoder's weights for all streams.
        freeze_encoders: train only what comes after the encoders.
        layout: "paper" encodes the context once per choice. "shared" encodes it once per question, and is the default
            for the encoders that can take it. "choice_first" and "choice_last" share it too, and number the tokens as
            an encoder that was tuned on pairs of texts expects them, with the choice in the first or the second.
        word_marks: add a learned vector to each token that says where else it occurs (see `MMFTBertProcessor`).
        fusion: the paper's transformer, its Hadamard product, or one of its appendix's three gated forms.
        fusion_layers, fusion_heads, fusion_intermediate_size, fusion_dropout: the shape of that transformer.
        fusion_skip: add each fusion layer's input to its output, from the second layer on.
        classifier: "per_choice" scores each choice with one shared layer. "concat" is the paper's, which maps the
            states of exactly five choices to five scores.
        objective: "full" adds every stream's loss to the joint loss.
    """

    model_type = "mmft-bert"
    task: ClassVar[TaskName] = "multiple_choice"

    streams: list[StreamKey] = field(default_factory=lambda: ["q", "v", "s"])
    single_bert: bool = False
    share_encoder: bool = False
    freeze_encoders: bool = False
    layout: Layout | None = None
    word_marks: bool = False
    appearance_size: int = 2048
    fusion: Literal["transformer", "product", "gated_concat", "gated_product", "gated_and_product"] = "transformer"
    fusion_layers: int = 1
    fusion_heads: int = 12
    fusion_skip: bool = False
    fusion_intermediate_size: int = 2048
    fusion_dropout: float = 0.1
    classifier: Literal["per_choice", "concat"] = "per_choice"
    objective: Literal["full", "joint"] = "full"

    def __post_init__(self, **kwargs: Any) -> None:
        self.encoder_config = self.encoder_config or BertConfig(num_hidden_layers=9)
        super().__post_init__(**kwargs)
        check_at_least(1, self, "fusion_layers", "fusion_heads", "fusion_intermediate_size")
        encoder = self.encoder_config
        self.layout = self.layout or ("shared" if architecture_of(encoder) else "paper")
        if self.layout != "paper" and not architecture_of(encoder):
            raise ValueError(
                f"This {encoder.model_type} encoder cannot take shared context. "
                "Set layout to 'paper', or use a BERT, RoBERTa, ELECTRA, DistilBERT or DeBERTa-v3."
            )
        if len(set(self.streams)) < len(self.streams) or not set(self.streams) - {FRAMES.key}:
            raise ValueError(f"streams must name at least one of q, v and s, and none twice. It is {self.streams}.")
        if self.fusion == "transformer" and encoder.hidden_size % self.fusion_heads:
            raise ValueError(f"fusion_heads ({self.fusion_heads}) must divide the encoder's {encoder.hidden_size}.")

    @property
    def passes(self) -> list[EncoderPass]:
        return encoder_passes(self.streams, self.single_bert)

    @property
    def sources(self) -> list[EncoderPass | Stream]:
        """What gets fused, in order."""
        sources: list[EncoderPass | Stream] = [*self.passes, FRAMES] if FRAMES.key in self.streams else [*self.passes]
        return [*sources, FROZEN_STATES] if self.prior_states_size else sources

    @property
    def stream_names(self) -> dict[str, str]:
        return {source.key: source.name for source in self.sources}

    @property
    def overlap_size(self) -> int:
        return overlap_size(len(context_streams(self.streams)), has_choices=True)
