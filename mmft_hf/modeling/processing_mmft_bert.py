"""From a question, its choices and a video's words to MMFT-BERT's packed tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
from transformers import BatchFeature
from transformers.utils import logging

from .configuration_mmft_bert import Stream, text_passes
from .formats import (
    FIRST_CLS_MARK,
    IN_CONTEXT,
    IN_QUESTION,
    IN_SPAN,
    NEAR_QUESTION,
    NUM_WORD_MARKS,
    Layout,
    VideoInput,
    check_at_least,
)
from .overlap import measure_overlap, rarities
from .processing import Example, Inputs, VideoQAProcessor
from .windows import (
    TVQA_UNKNOWN_SPAN,
    Piece,
    Span,
    is_tvqa_rate,
    most_relevant,
    overlapping,
    relevance,
    tvqa_frames,
    tvqa_subtitles,
    unique_labels,
)

logger = logging.get_logger(__name__)

STREAM_INPUTS: dict[str, VideoInput] = {"v": "concepts", "s": "subtitles", "img": "appearance"}

_SPECIAL_TOKENS = 5  # the most that a layout adds: two [CLS], two [SEP] and a full stop
_QUESTIONS_AT_ONCE = 1024
# Token types. A passage ranker's [CLS] sums up how well the type-0 text is matched, so the choice takes that role.
_QUERY, _PASSAGE = 0, 1

Tokens = list[int]


@dataclass(eq=False, repr=False)
class MMFTBertProcessor(VideoQAProcessor):
    """
    Args:
        streams, single_bert, layout, word_marks, word_overlap: as in the model's config. A token's mark says whether it
            also occurs in the question, whether it occurs in the context, whether that is inside the time span, and
            whether it is in the lines that best match the question. A choice's [CLS] is marked with the share of its
            new words that the context has.
        common_words: for `word_overlap`, those of the training questions and choices, commonest first.
        max_length: tokens per context, question and choice. Only the context is ever cut.
        window: "overlap" reads the cues within `window_margin` seconds of the span. "tvqa" is that benchmark's rule,
            by which a span of NaN means 10 to 30 seconds.
        truncation: "relevance" keeps the subtitles that best match the question and choices; "end" keeps the first.
        token_types: tell the encoder which tokens are the choice's. The paper's program does not.
    """

    streams: list[Stream] = field(default_factory=lambda: ["q", "v", "s"])
    single_bert: bool = False
    layout: Layout = "shared"
    word_marks: bool = False
    max_length: int = 256
    window: Literal["overlap", "tvqa"] = "overlap"
    window_margin: float = 2.0
    truncation: Literal["relevance", "end"] = "relevance"
    token_types: bool = True
    word_overlap: bool = False
    common_words: list[str] = field(default_factory=list)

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

    def context(self, inputs: Inputs, name: VideoInput) -> list[Piece]:
        """The "subtitles" or "concepts" that one question reads, before truncation."""
        cues, span = inputs[name], self._span(inputs)
        if isinstance(cues, str):
            cues = cues.splitlines()
        if not len(cues) or isinstance(cues[0], str):
            pieces = [Piece(text, True) for text in cues]
        elif span is None:
            pieces = [Piece(cue["text"], True) for cue in cues]
        elif self.window == "tvqa" and (name == "subtitles" or is_tvqa_rate(cues)):
            rule = tvqa_subtitles if name == "subtitles" else tvqa_frames
            pieces = [Piece(cues[index]["text"], True) for index in rule(cues, span)]
        else:  # the margin allows for subtitles that run early or late; frames do not
            inside = set(overlapping(cues, span))
            near = overlapping(cues, span, self.window_margin) if name == "subtitles" else sorted(inside)
            pieces = [Piece(cues[index]["text"], index in inside) for index in near]
        if name == "concepts":
            return [Piece(" , ".join(unique_labels([piece.text for piece in pieces])), True)]
        return pieces

    def _span(self, inputs: Inputs) -> Span | None:
        start, end = (None if t is None or math.isnan(t) else t for t in (inputs.get("start"), inputs.get("end")))
        if not self.use_time_spans:
            return None
        if start is None and end is None:
            is_nan = inputs.get("start") is not None
            return TVQA_UNKNOWN_SPAN if is_nan and self.window == "tvqa" else None
        return start or 0.0, math.inf if end is None else end

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        examples, rarity = [], rarities(tuple(self.common_words))
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            rows = [self._checked(row, multiple_choice=True) for row in questions[first : first + _QUESTIONS_AT_ONCE]]
            contexts = [{s: self.context(row, STREAM_INPUTS[s]) for s in "vs" if s in self.streams} for row in rows]
            tokens = self._tokenize(
                chain(
                    ["."],
                    (text for row in rows for text in (row["question"], *row["choices"])),
                    (piece.text for context in contexts for pieces in context.values() for piece in pieces),
                )
            )
            for row, context in zip(rows, contexts, strict=True):
                examples.append(example := self._example(row, context, tokens))
                if self.word_overlap:
                    example.overlap = measure_overlap(row["question"], row["choices"], context.values(), rarity)
        return examples

    def _example(self, row: Inputs, contexts: dict[Any, list[Piece]], tokens: dict[str, Tokens]) -> Example:
        question, choices = tokens[row["question"]], [tokens[choice] for choice in row["choices"]]
        taken = len(question) + max(map(len, choices)) + _SPECIAL_TOKENS
        self._check_length(row["question"], taken)
        if any(2 * text.count(self.tokenizer.unk_token_id) > len(text) for text in (question, *choices)):
            logger.warning_once("Some text is unknown to this encoder. Is it in a language that the encoder reads?")
        arrays, lengths = [], []
        for streams in text_passes(self.streams, self.single_bert):
            context: Tokens = []
            marks: Tokens = []
            sources = [contexts[stream] for stream in streams if stream in contexts]
            sizes = [sum(len(tokens[piece.text]) for piece in pieces) for pieces in sources]
            for index, pieces in enumerate(sources):  # a single BERT has two, and each may have at least half
                room = max(self.max_length - taken - len(context), 0)
                room -= min(sum(sizes[index + 1 :]), room // 2)
                kept, kept_marks = self._fit(pieces, tokens, question, choices, room)
                context, marks = context + kept, marks + kept_marks
            array, parts = self._lay_out(context, marks, question, choices, tokens["."] if sources else [])
            arrays.append(array)
            lengths.append(parts)
        return Example(arrays, lengths, len(choices), self._features(row))

    def _fit(
        self, pieces: list[Piece], tokens: dict[str, Tokens], question: Tokens, choices: list[Tokens], room: int
    ) -> tuple[Tokens, Tokens]:
        """At most `room` tokens of the pieces, and the mark that each takes from its piece."""
        lines = [tokens[piece.text] for piece in pieces]
        marks = np.array([IN_CONTEXT | IN_SPAN * piece.in_span for piece in pieces])
        if self.word_marks and lines:
            scores = relevance(lines, question)
            marks |= NEAR_QUESTION * (scores > 0.6 * scores.max())
        kept: Sequence[int] = range(len(lines))
        if self.truncation == "relevance" and sum(map(len, lines)) > room:
            kept = most_relevant(lines, [*question, *chain(*choices)], room)
        context = list(chain.from_iterable(lines[index] for index in kept))
        return context[:room], [mark for index in kept for mark in [int(marks[index])] * len(lines[index])][:room]

    def _lay_out(
        self, context: Tokens, context_marks: Tokens, question: Tokens, choices: list[Tokens], stop: Tokens
    ) -> tuple[np.ndarray, list[int]]:
        """One pass's (ids, types, marks) as a (3, tokens) array, and the lengths of its parts."""
        found = dict.fromkeys(question, IN_QUESTION)
        for token, mark in zip(context, context_marks, strict=True):
            found[token] = found.get(token, 0) | mark

        def run(ids: Tokens, token_type: int = _PASSAGE) -> list[Tokens]:
            return [ids, [token_type] * len(ids), [found.get(token, 0) for token in ids]]

        def heading(choice: Tokens) -> list[Tokens]:
            new = {token for token in choice if not found.get(token, 0) & IN_QUESTION} - {*stop}
            share = sum(token in found for token in new) / max(len(new), 1)
            return [cls, [_QUERY], [FIRST_CLS_MARK + round(share * (NUM_WORD_MARKS - FIRST_CLS_MARK - 1))]]

        cls, sep = [self.tokenizer.cls_token_id], [self.tokenizer.sep_token_id]
        own_marks = [mark | found[token] & IN_QUESTION for token, mark in zip(context, context_marks, strict=True)]
        read, asked = [context, [_PASSAGE] * len(context), own_marks], run(question + sep)
        if self.layout != "paper":
            match self.layout:
                case "shared":
                    shared = [run(cls, _QUERY), read, run(stop), asked]
                case "choice_first":
                    shared = [asked, read, run(sep)]
                case "choice_last":
                    shared = [read, run(sep + question)]
            parts = [shared, *([heading(choice), run(choice + sep, _QUERY)] for choice in choices)]
        elif self.use_time_spans:  # eq. 1, 3 and 5
            parts = [[heading(choice), read, run(stop), asked, run(choice, _QUERY)] for choice in choices]
        else:  # section 5.3
            parts = [[heading(choice), asked, run(choice, _QUERY), run(stop), read] for choice in choices]
        array = np.array(
            [[value for part in parts for run_ in part for value in run_[row]] for row in range(3)], np.int32
        )
        return array, [sum(len(ids) for ids, _, _ in part) for part in parts]

    def collate(self, examples: Sequence[Example]) -> BatchFeature:
        passes = range(len(examples[0].tokens))
        tokens = np.concatenate([example.tokens[index] for index in passes for example in examples], axis=1)
        input_ids, token_type_ids, mark_ids = torch.from_numpy(tokens).long()
        lengths = [[example.lengths[index] for example in examples] for index in passes]
        if self.layout == "paper":
            lengths = [[[0, length] for parts in questions for length in parts] for questions in lengths]
        batch = {"input_ids": input_ids, "lengths": lengths, "num_choices": [e.num_choices for e in examples]}
        if self.token_types:
            batch["token_type_ids"] = token_type_ids
        if self.word_marks:
            batch["mark_ids"] = mark_ids
        if self.word_overlap:
            batch["overlap"] = torch.from_numpy(np.concatenate([example.overlap for example in examples]))
        return BatchFeature(batch | self._collate_features(examples))
