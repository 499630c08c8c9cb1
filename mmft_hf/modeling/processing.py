"""What the two processors have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import BatchFeature, PreTrainedTokenizerBase, ProcessorMixin

from .feature_spec import FeatureSpec
from .formats import VideoInput

MAX_CHOICES = 1000

Inputs = dict[str, Any]  # one question's keyword arguments


@dataclass(slots=True)
class Example:
    """One question, tokenised. Features are referred to and not copied, so many examples fit in memory."""

    tokens: list[np.ndarray]
    lengths: list[list[int]]
    num_choices: int
    features: dict[str, Any]
    overlap: np.ndarray | None = None

    @property
    def video_key(self) -> tuple[int, ...]:
        """Equal for questions that were given the very same arrays, which then share the work on them."""
        return tuple(map(id, self.features.values()))


@dataclass(eq=False, repr=False)
class VideoQAProcessor(ProcessorMixin):
    """Calling a processor is `collate(encode(...))`. Training encodes once and collates at every step.

    Args:
        feature_spec: how a video is read for this model.
        use_time_spans: if false, `start` and `end` are ignored and the whole video is read.
    """

    tokenizer: PreTrainedTokenizerBase
    feature_spec: FeatureSpec = field(default_factory=FeatureSpec)
    use_time_spans: bool = True

    def __post_init__(self) -> None:
        ProcessorMixin.__init__(self, self.tokenizer)
        if isinstance(self.feature_spec, dict):
            self.feature_spec = FeatureSpec(**self.feature_spec)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"feature_spec": asdict(self.feature_spec)}

    @property
    def video_inputs(self) -> tuple[VideoInput, ...]:
        """What this processor needs of a video."""
        raise NotImplementedError

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        raise NotImplementedError

    def collate(self, examples: Sequence[Example]) -> BatchFeature:
        raise NotImplementedError

    def __call__(
        self,
        question: str | Sequence[str],
        choices: Any = None,
        *,
        subtitles: Any = None,
        concepts: Any = None,
        appearance: Any = None,
        motion: Any = None,
        start: Any = None,
        end: Any = None,
        return_tensors: str = "pt",
    ) -> BatchFeature:
        """Turn one question into model inputs; or a list of them, with one entry each in every other argument.

        Args:
            choices: two or more texts, for a multiple-choice model.
            subtitles, concepts: plain text, or the whole video's cues (`start`, `end`, `text`).
            appearance, motion: arrays from `mmft_hf.extract`, of shape (clips, frames, width) and (clips, width).
            start, end: the seconds that the question is about, which choose among the cues.
        """
        if return_tensors != "pt":
            raise ValueError("This processor returns torch tensors only.")
        given = {"choices": choices, "subtitles": subtitles, "concepts": concepts, "start": start, "end": end}
        given |= {"appearance": appearance, "motion": motion}
        if isinstance(question, str):
            return self.collate(self.encode([{"question": question, **given}]))

        if not len(question):
            raise ValueError("The list of questions is empty.")
        columns = {name: column for name, column in given.items() if column is not None} | {"question": question}
        for name, column in columns.items():
            if isinstance(column, str) or not hasattr(column, "__len__") or len(column) != len(question):
                raise ValueError(f"With {len(question)} questions, `{name}` needs {len(question)} entries: one each.")
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return self.collate(self.encode(rows))

    def _checked(self, inputs: Inputs, multiple_choice: bool) -> Inputs:
        """`inputs` with its choices as a list, once nothing that the model needs is missing."""
        question, choices = inputs["question"], inputs.get("choices")
        if not isinstance(question, str) or not question.strip():
            raise ValueError(f"A question must be some text, not {question!r}.")
        choices = [] if choices is None else [choices] if isinstance(choices, str) else list(map(str, choices))
        if multiple_choice and not 2 <= len(choices) <= MAX_CHOICES:
            raise ValueError(f"This model needs 2 to {MAX_CHOICES} choices, and {question!r} has {len(choices)}.")
        if choices and not multiple_choice:
            raise ValueError(f"This model was not trained on multiple choice, and {question!r} comes with choices.")
        if missing := [name for name in self.video_inputs if inputs.get(name) is None]:
            raise ValueError(
                f"This model needs {' and '.join(missing)} for {question!r}. `mmft_hf.extract(video, processor)` "
                "gives what it needs. For a video without words, pass an empty string."
            )
        start, end = inputs.get("start"), inputs.get("end")
        if start is not None and end is not None and start > end:
            raise ValueError(f"The time span of {question!r} ends at {end} s, before its start at {start} s.")
        return inputs | {"choices": choices}

    def _tokenize(self, texts: Iterable[str]) -> dict[str, list[int]]:
        """Each distinct text's tokens, as in mid-sentence. A "[SEP]" in a user's text is just text."""
        distinct = list(dict.fromkeys(texts))
        encoded = self.tokenizer(
            [" " + text.strip() for text in distinct],
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return dict(zip(distinct, encoded["input_ids"], strict=True))

    def _check_length(self, question: str, length: int) -> None:
        if length > (limit := min(self.tokenizer.model_max_length, 8192)):
            raise ValueError(f"{question[:60]!r} and a choice take {length} tokens. The encoder reads up to {limit}.")

    def _features(self, inputs: Inputs) -> dict[str, Any]:
        spec = self.feature_spec
        shapes = {"appearance": (spec.num_clips, spec.frames_per_clip), "motion": (spec.num_clips,)}
        features: dict[str, Any] = {name: inputs[name] for name in self.video_inputs if name in shapes}
        for name, array in features.items():
            if (shape := tuple(np.shape(array)))[:-1] != shapes[name]:
                raise ValueError(f"`{name}` has shape {shape}. This model takes {(*shapes[name], 'width')}.")
        return features

    @staticmethod
    def _collate_features(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        """Each distinct video's features once, and each question's video where some share one."""
        if not examples[0].features:
            return {}
        videos = {example.video_key: example.features for example in examples}
        batch = {}
        if len(videos) < len(examples):
            position = {key: index for index, key in enumerate(videos)}
            batch["video_index"] = torch.tensor([position[example.video_key] for example in examples])
        for name, first in examples[0].features.items():
            arrays = [video[name] for video in videos.values()]
            batch[name] = torch.stack(arrays) if torch.is_tensor(first) else torch.from_numpy(np.stack(arrays))
        return batch
