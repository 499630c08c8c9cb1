"""The base class of every processor."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature, PretrainedConfig, PreTrainedTokenizerBase, ProcessorMixin

from .base import upgraded
from .feature_spec import EXPORTED_FOLDER, FeatureSpec
from .formats import MAX_CHOICES, Span, TaskName, check_literal
from .overlap import measure_open_overlap, measure_overlap, rarities
from .priors import NO_OPINION, PRIOR_INPUTS, STATES, UNSEEN_ANSWER, PriorName, has_answerer, text_key
from .windows import Passage, passages_near

Inputs = dict[str, Any]  # one question's keyword arguments

_BUILT_IN_INPUTS = ("subtitles", "concepts", "appearance", "motion", "vqa_tokens")
_HUB_KEYWORDS = ("cache_dir", "local_files_only", "revision", "subfolder", "token")


@dataclass(slots=True)
class Example:
    """One question, tokenised. Features are referred to and not copied, so many examples fit in memory.

    ```python
    Example(tokens=[np.array([7, 12, 5])], num_choices=0, features=processor.features(row))
    ```

    Args:
        empty_inputs: those that the model reads, and that hold nothing for this question.
        priors: what each prior's module takes, with a row for each candidate answer.
        proposals: a frozen model's answers outside the vocabulary.
    """

    tokens: list[np.ndarray]
    num_choices: int
    features: dict[str, Any]
    empty_inputs: tuple[str, ...] = ()
    priors: dict[str, np.ndarray] = field(default_factory=dict)
    proposals: Any = None

    @property
    def video_key(self) -> tuple[int, ...]:
        """Equal for questions that were given the very same arrays, which then share the work on them."""
        return tuple(map(id, self.features.values()))


@dataclass(eq=False, repr=False)
class VideoQAProcessor(ProcessorMixin):
    """Calling a processor is `collate(encode(...))`. Training encodes once and collates at every step.

    A subclass is a dataclass that defines `video_inputs`, `encode` and `collate_tokens`.

    ```python
    batch = processor("What happens first?", **mmft_hf.extract("clip.mp4", processor))
    ```

    Args:
        feature_spec: how a video is read for this model.
        use_time_spans: if false, `start` and `end` are ignored and the whole video is read.
        label2id: an open-ended model's answers, from which `VideoQACollator` makes labels.
        window_margin: the dialogue within so many seconds of the span is read.
        find_moments: let the pipeline and `evaluate` search a video longer than a clip, and read what they find.
            By default they do, unless a paper's rule says how it is read.
        clip_seconds: how long the parts were that it was trained on, if that is known.
        answer_kinds: for "yes/no", "count" and "open" questions, which of those kinds their answers may be.
        open_vocabulary: let `vqa` or `reader` add answers that an open-ended model was not trained on.
        common_words, openings, fixed_questions, probe_answers: what the priors know of the training questions: their
            commonest words; and as hashes their first words, those that fill the table, and the answers to those that
            recur.
    """

    model_settings: ClassVar[tuple[str, ...]] = ("task", "priors")  # those that follow the config, which checks them
    reads_on_demand: ClassVar[bool] = False  # each question takes only the inputs that `next_input` asks for
    run_frozen_models: ClassVar[Callable[..., list[Inputs]] | None] = None  # `import mmft_hf` sets it

    tokenizer: PreTrainedTokenizerBase
    feature_spec: FeatureSpec = field(default_factory=FeatureSpec)
    use_time_spans: bool = True
    task: TaskName = "open_ended"
    label2id: dict[str, int] | None = None
    priors: list[PriorName] = field(default_factory=list)
    window_margin: float = 8.0
    find_moments: bool | None = None
    clip_seconds: float | None = None
    answer_kinds: dict[str, list[str]] = field(default_factory=dict)
    open_vocabulary: bool = True
    common_words: list[str] = field(default_factory=list)
    openings: list[str] = field(default_factory=list)
    fixed_questions: list[str] = field(default_factory=list)
    probe_answers: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        ProcessorMixin.__init__(self, self.tokenizer)
        if isinstance(self.feature_spec, dict):
            self.feature_spec = FeatureSpec(**self.feature_spec)
        for setting in fields(self):
            check_literal(setting.name, getattr(self, setting.name), setting.type)

    @property
    def follows_a_paper(self) -> bool:
        return self.feature_spec.sampling == "consecutive"

    @classmethod
    def from_config(cls, config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, **settings: Any) -> Self:
        """The processor for a model with this config. `settings` are the processor's own, such as `feature_spec`."""
        shared = {name: getattr(config, name) for name in (*cls.model_settings, "task", "label2id")}
        return cls(tokenizer, **settings | shared)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> Self:
        """As in `transformers`. What the model's config holds is taken from there, and no tokenizer's code is run."""
        processor = super().from_pretrained(pretrained_model_name_or_path, **kwargs | {"trust_remote_code": False})
        hub_keywords = {name: kwargs[name] for name in _HUB_KEYWORDS if name in kwargs}
        config = upgraded(PretrainedConfig.get_config_dict(pretrained_model_name_or_path, **hub_keywords)[0])
        if answers := config.get("id2label"):
            config["label2id"] = {answer: int(index) for index, answer in answers.items()}
        for name in {*cls.model_settings, "label2id"} & config.keys() - kwargs.keys():
            setattr(processor, name, config[name])
        if (folder := Path(pretrained_model_name_or_path, kwargs.get("subfolder") or "", EXPORTED_FOLDER)).is_dir():
            processor.feature_spec = replace(processor.feature_spec, exported=str(folder.resolve()))
        return processor

    def to_dict(self) -> dict[str, Any]:
        spec = {name: value for name, value in asdict(self.feature_spec).items() if name != "exported"}
        return super().to_dict() | {"feature_spec": spec}

    @property
    def video_inputs(self) -> tuple[str, ...]:
        """The names of what this processor needs of a video."""
        raise NotImplementedError

    @property
    def feature_shapes(self) -> dict[str, tuple[int, ...]]:
        """The inputs that are arrays, each with its shape but for the last axis."""
        spec = self.feature_spec
        shapes = {"appearance": (spec.num_clips, spec.frames_per_clip), "motion": (spec.num_clips,)}
        return {name: shapes[name] for name in self.video_inputs if name in shapes}

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        """An example for each question."""
        raise NotImplementedError

    def collate_tokens(self, examples: Sequence[Any]) -> dict[str, Any]:
        """The model's arguments but for the features."""
        raise NotImplementedError

    def collate(self, examples: Sequence[Example]) -> BatchFeature:
        """The model's arguments for a batch."""
        settings = {name: getattr(self, name) for name in self.model_settings}
        arrays = collate_features(examples) | collate_priors(examples)
        return BatchFeature(self.collate_tokens(examples) | arrays | {"processor_settings": settings})

    def __call__(
        self, question: str | Sequence[str], choices: Any = None, *, return_tensors: str = "pt", **inputs: Any
    ) -> BatchFeature:
        """The model's arguments for one question; or for a list of them, with one entry each in every other argument.

        Args:
            choices: two or more texts, for a multiple-choice model.
            subtitles, concepts: plain text, or the whole video's cues (`start`, `end`, `text`).
            appearance, motion: arrays from `mmft_hf.extract`, of shape (clips, frames, width) and (clips, width).
            start, end: the seconds that the question is about, which choose among the cues.
        """
        if return_tensors != "pt":
            raise ValueError("This processor returns torch tensors only.")
        if unknown := inputs.keys() - {*self.video_inputs, *_BUILT_IN_INPUTS, *Span._fields}:
            raise TypeError(f"{min(unknown)} is not an input. This model reads {self.video_inputs}, `start` and `end`.")
        given = inputs | {"choices": choices}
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

    def checked(self, inputs: Inputs) -> Inputs:
        """`inputs` with its choices as a list, once nothing that the model needs is missing."""
        question, choices, multiple_choice = inputs["question"], inputs.get("choices"), self.task == "multiple_choice"
        if not isinstance(question, str) or not question.strip():
            raise ValueError(f"A question must be some text, not {question!r}.")
        if isinstance(choices, str):
            choices = [choices]
        choices = [] if choices is None else list(map(str, choices))
        if multiple_choice and not 2 <= len(choices) <= MAX_CHOICES:
            raise ValueError(f"This model needs 2 to {MAX_CHOICES} choices, and {question!r} has {len(choices)}.")
        if choices and not multiple_choice:
            raise ValueError(f"This model was not trained on multiple choice, and {question!r} comes with choices.")
        if missing := self.lacking_inputs(inputs):
            raise ValueError(
                f"This model needs {' and '.join(missing)} for {question!r}. `mmft_hf.extract(video, processor)` "
                "gives what it needs. For a video without words, pass an empty string."
            )
        Span.of(inputs.get("start"), inputs.get("end"))
        return inputs | {"choices": choices}

    def lacking_inputs(self, inputs: Inputs) -> list[str]:
        return [name for name in self.video_inputs if inputs.get(name) is None]

    def next_input(self, inputs: Inputs) -> str | None:
        return next(iter(self.lacking_inputs(inputs)), None)

    def priors_for(self, inputs: Inputs) -> Sequence[str]:
        return self.priors

    def with_prior_inputs(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*names, *(PRIOR_INPUTS[prior] for prior in self.priors)]))

    def span(self, inputs: Inputs) -> Span | None:
        span = Span.of(inputs.get("start"), inputs.get("end"))
        return span if self.use_time_spans and span != Span() else None

    def dialogue(self, inputs: Inputs) -> list[Passage]:
        cues = inputs.get("subtitles")
        return passages_near("" if cues is None else cues, self.span(inputs), self.window_margin, inputs.get("choices"))

    def uses_words(self, inputs: Inputs) -> bool:
        return not {"subtitles", "concepts"}.isdisjoint(self.video_inputs)

    def uses_picture(self, inputs: Inputs) -> bool:
        return bool({*self.video_inputs} - {"subtitles"})

    def empty_inputs(self, inputs: Inputs) -> tuple[str, ...]:
        silent = "subtitles" in self.video_inputs and not any(line.text.strip() for line in self.dialogue(inputs))
        return ("subtitles",) if silent else ()

    def overlap_contexts(self, inputs: Inputs) -> list[list[Passage]]:
        return [self.dialogue(inputs)]

    def measure_overlap(self, inputs: Inputs) -> np.ndarray:
        if not inputs["choices"]:
            return measure_open_overlap(inputs["question"], self._answers(), self.dialogue(inputs))
        rarity = rarities(tuple(self.common_words))
        measures = measure_overlap(inputs["question"], inputs["choices"], self.overlap_contexts(inputs), rarity)
        return measures if "overlap" in self.priors_for(inputs) else np.zeros_like(measures)

    def _answers(self) -> tuple[str, ...]:
        return tuple(sorted(self.label2id or (), key=(self.label2id or {}).__getitem__))

    def _probe_rows(self, inputs: Inputs) -> np.ndarray:
        asked, first = text_key(inputs["question"]), UNSEEN_ANSWER + 1
        for question, answers in self.probe_answers.items():
            if question == asked:
                rows = {answer: first + place for place, answer in enumerate(answers)}
                return np.array([rows.get(text_key(it), UNSEEN_ANSWER) for it in inputs["choices"] or self._answers()])
            first += len(answers)
        return np.broadcast_to(np.int64(NO_OPINION), len(inputs["choices"] or self.label2id or ()))

    @property
    def needs_frozen_models(self) -> bool:
        """To answer a question, and not only to read its video."""
        return has_answerer(self.priors) or ("matching" in self.priors and self.task == "multiple_choice")

    def with_priors(self, examples: list[Example], rows: Sequence[Inputs]) -> list[Example]:
        """Give the examples of checked rows what their priors take. `encode` ends with this."""
        if self.needs_frozen_models and not all("frozen" in row for row in rows):
            if not (run := VideoQAProcessor.run_frozen_models):
                raise ValueError(
                    "This model's priors run frozen models, which takes the mmft-hf package. Import mmft_hf, and load "
                    "the model without trust_remote_code."
                )
            rows = run(self, rows)
        for example, row in zip(examples, rows, strict=True):
            example.priors = dict(row.get("frozen", ()))
            if "overlap" in self.priors:
                example.priors["overlap"] = self.measure_overlap(row)
            if "probe" in self.priors:
                example.priors["probe"] = self._probe_rows(row)
            if self.priors:
                example.empty_inputs = tuple(dict.fromkeys([*example.empty_inputs, *self.empty_inputs(row)]))
        return examples

    def tokenize(self, texts: Iterable[str]) -> dict[str, list[int]]:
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

    def check_length(self, question: str, length: int) -> None:
        if length > (limit := min(self.tokenizer.model_max_length, 8192)):
            raise ValueError(f"{question[:60]!r} and a choice take {length} tokens. The encoder reads up to {limit}.")

    def features(self, inputs: Inputs) -> dict[str, Any]:
        """The arrays among `inputs`, once their shapes are right."""
        shapes = self.feature_shapes
        for name, expected in shapes.items():
            if (shape := tuple(np.shape(inputs[name])))[:-1] != expected:
                raise ValueError(f"`{name}` has shape {shape}. This model takes {(*expected, 'width')}.")
        return {name: inputs[name] for name in shapes}


def collate_features(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    """Each distinct video's features once, and as `video_index` each question's video where some share one."""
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


def collate_priors(examples: Sequence[Example]) -> dict[str, torch.Tensor]:
    """Each prior's input as (questions, most candidates, ...), and the frozen states of all choices end to end."""
    batch = {}
    for name in examples[0].priors:
        arrays = [torch.tensor(example.priors[name]) for example in examples]
        batch[name] = torch.cat(arrays) if name == STATES else pad_sequence(arrays, batch_first=True)
    return batch
