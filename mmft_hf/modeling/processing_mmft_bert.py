"""From a question, its choices and a video's words to MMFT-BERT's packed tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, Literal

import numpy as np
import torch
from transformers import BatchFeature

from .configuration_mmft_bert import Layout, Stream, text_passes
from .formats import (
    Cue,
    VideoInput,
    check_at_least,
)
from .processing import Example, Inputs, VideoQAProcessor
from .windows import (
    TVQA_UNKNOWN_SPAN,
    Span,
    is_tvqa_rate,
    most_relevant,
    overlapping,
    tvqa_frames,
    tvqa_subtitles,
    unique_labels,
)

STREAM_INPUTS: dict[str, VideoInput] = {"v": "concepts", "s": "subtitles", "img": "appearance"}

_SPECIAL_TOKENS = 5  # the most that either layout adds: two [CLS], two [SEP] and a full stop
_QUESTIONS_AT_ONCE = 1024
# Token types. A passage ranker's [CLS] sums up how well the type-0 text is matched, so the choice takes that role.
_QUERY, _PASSAGE = 0, 1

Tokens = list[int]


@dataclass(eq=False, repr=False)
class MMFTBertProcessor(VideoQAProcessor):
    """
    Args:
        streams, single_bert, layout: as in the model's config.
        max_length: tokens per context, question and choice. Only the context is ever cut.
        window: "overlap" reads the cues within `window_margin` seconds of the span. "tvqa" is that benchmark's rule,
            by which a span of NaN means 10 to 30 seconds.
        truncation: "relevance" keeps the subtitles that best match the question and choices; "end" keeps the first.
        token_types: tell the encoder which tokens are the choice's. The paper's program does not.
    """

    streams: list[Stream] = field(default_factory=lambda: ["q", "v", "s"])
    single_bert: bool = False
    layout: Layout = "shared"
    max_length: int = 256
    window: Literal["overlap", "tvqa"] = "overlap"
    window_margin: float = 2.0
    truncation: Literal["relevance", "end"] = "relevance"
    token_types: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(16, self, "max_length")
        check_at_least(0, self, "window_margin")
        if self.tokenizer.cls_token_id is None or self.tokenizer.sep_token_id is None:
            raise ValueError("MMFT-BERT needs an encoder whose tokenizer has [CLS] and [SEP] tokens, such as BERT.")
        if self.max_length > self.tokenizer.model_max_length:
            raise ValueError(f"max_length is {self.max_length}. The encoder reads {self.tokenizer.model_max_length}.")

    @property
    def video_inputs(self) -> tuple[VideoInput, ...]:
        return tuple(STREAM_INPUTS[stream] for stream in self.streams if stream != "q")

    def context(self, inputs: Inputs, name: VideoInput) -> list[str]:
        """The lines of "subtitles" that one question reads, or its one line of "concepts", before truncation."""
        cues = inputs[name].splitlines() if isinstance(inputs[name], str) else inputs[name]
        if len(cues) and not isinstance(cues[0], str):
            cues = [cues[index]["text"] for index in self._window(cues, name, self._span(inputs))]
        return [" , ".join(unique_labels(cues))] if name == "concepts" else list(cues)

    def _window(self, cues: Sequence[Cue], name: VideoInput, span: Span | None) -> Sequence[int]:
        if span is None:
            return range(len(cues))
        if name == "subtitles":  # which often run early or late
            return tvqa_subtitles(cues, span) if self.window == "tvqa" else overlapping(cues, span, self.window_margin)
        return tvqa_frames(cues, span) if self.window == "tvqa" and is_tvqa_rate(cues) else overlapping(cues, span)

    def _span(self, inputs: Inputs) -> Span | None:
        start, end = (None if t is None or math.isnan(t) else t for t in (inputs.get("start"), inputs.get("end")))
        if not self.use_time_spans:
            return None
        if start is None and end is None:
            is_nan = inputs.get("start") is not None
            return TVQA_UNKNOWN_SPAN if is_nan and self.window == "tvqa" else None
        return start or 0.0, math.inf if end is None else end

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        examples = []
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            rows = [self._checked(row, multiple_choice=True) for row in questions[first : first + _QUESTIONS_AT_ONCE]]
            contexts = [{s: self.context(row, STREAM_INPUTS[s]) for s in "vs" if s in self.streams} for row in rows]
            tokens = self._tokenize(
                chain(
                    ["."],
                    (text for row in rows for text in (row["question"], *row["choices"])),
                    (line for context in contexts for lines in context.values() for line in lines),
                )
            )
            examples += [self._example(row, context, tokens) for row, context in zip(rows, contexts, strict=True)]
        return examples

    def _example(self, row: Inputs, contexts: dict[Any, list[str]], tokens: dict[str, Tokens]) -> Example:
        question, choices = tokens[row["question"]], [tokens[choice] for choice in row["choices"]]
        taken = len(question) + max(map(len, choices)) + _SPECIAL_TOKENS
        self._check_length(row["question"], taken)
        arrays, lengths = [], []
        for streams in text_passes(self.streams, self.single_bert):
            context: Tokens = []
            sources = [[tokens[line] for line in contexts[stream]] for stream in streams if stream in contexts]
            for lines, later in zip_longest(sources, sources[1:]):  # a single BERT has two, and each may have half
                room = max(self.max_length - taken - len(context), 0)
                room -= min(sum(map(len, later or [])), room // 2)
                if self.truncation == "relevance" and sum(map(len, lines)) > room:
                    lines = [lines[index] for index in most_relevant(lines, [*question, *chain(*choices)], room)]
                context += [*chain(*lines)][:room]
            parts = self._lay_out(context, tokens["."] if sources else [], question, choices)
            runs = [*chain(*parts)]
            types = np.repeat([token_type for _, token_type in runs], [len(ids) for ids, _ in runs])
            arrays.append(np.array([[*chain.from_iterable(ids for ids, _ in runs)], types], np.int32))
            lengths.append([sum(len(ids) for ids, _ in part) for part in parts])
        return Example(arrays, lengths, len(choices), self._features(row))

    def _lay_out(
        self, context: Tokens, stop: Tokens, question: Tokens, choices: list[Tokens]
    ) -> list[list[tuple[Tokens, int]]]:
        """One pass's parts (see `packing.py`), each as runs of tokens with their type."""
        cls, sep = ([self.tokenizer.cls_token_id], _QUERY), [self.tokenizer.sep_token_id]
        given = context + stop + question + sep, _PASSAGE
        if self.layout == "shared":
            return [[cls, given], *([cls, (choice + sep, _QUERY)] for choice in choices)]
        if self.use_time_spans:  # eq. 1, 3 and 5
            return [[cls, given, (choice, _QUERY)] for choice in choices]
        return [[cls, (question + sep, _PASSAGE), (choice, _QUERY), (stop + context, _PASSAGE)] for choice in choices]

    def collate(self, examples: Sequence[Example]) -> BatchFeature:
        passes = range(len(examples[0].tokens))
        tokens = np.concatenate([example.tokens[index] for index in passes for example in examples], axis=1)
        input_ids, token_type_ids = torch.from_numpy(tokens).long()
        lengths = [[example.lengths[index] for example in examples] for index in passes]
        if self.layout == "paper":
            lengths = [[[0, length] for parts in questions for length in parts] for questions in lengths]
        batch = {"input_ids": input_ids, "lengths": lengths, "num_choices": [e.num_choices for e in examples]}
        if self.token_types:
            batch["token_type_ids"] = token_type_ids
        return BatchFeature(batch | self._collate_features(examples))
