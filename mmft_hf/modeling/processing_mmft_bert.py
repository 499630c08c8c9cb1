"""From a question, its choices and a video's words to MMFT-BERT's packed tokens."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import InitVar, dataclass, field
from itertools import batched, chain
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from transformers.utils import logging

from .formats import Layout, Span, TaskName, check_at_least
from .priors import PRIOR_INPUTS, apply_switches
from .processing import Example, Inputs, VideoQAProcessor
from .streams import CONCEPTS, STREAMS, SUBTITLES, Stream, StreamKey, context_streams, encoder_passes
from .windows import (
    TVQA_UNKNOWN_SPAN,
    Passage,
    is_tvqa_rate,
    most_relevant,
    passages_near,
    relevance,
    tvqa_frames,
    tvqa_subtitles,
    unique_labels,
)
from .word_marks import FIRST_CLS_MARK, IN_CONTEXT, IN_QUESTION, IN_SPAN, NEAR_QUESTION, NUM_CLS_MARKS

logger = logging.get_logger(__name__)

_SPECIAL_TOKENS = 5  # the most that a layout adds: two [CLS], two [SEP] and a full stop
_QUESTIONS_AT_ONCE = 1024
# Token types. A passage ranker's [CLS] sums up how well the type-0 text is matched, so the choice takes that role.
_QUERY, _PASSAGE = 0, 1

Tokens = list[int]


class TokenRun(NamedTuple):
    """Neighbouring tokens of one type, and each one's mark."""

    ids: Tokens
    token_type: int
    marks: Tokens


class Context(NamedTuple):
    """The passages that there is room for, their tokens, and the mark that each token takes from its passage."""

    passages: list[Passage]
    ids: Tokens
    marks: Tokens


@dataclass(slots=True, kw_only=True)
class MMFTBertExample(Example):
    """For each encoder pass, its `tokens` as rows of ids, types and marks, and the `lengths` of its parts."""

    lengths: list[list[int]]


@dataclass(eq=False, repr=False)
class MMFTBertProcessor(VideoQAProcessor):
    """Makes the batches of `MMFTBertForMultipleChoice`.

    ```python
    processor = AutoProcessor.from_pretrained("runs/tvqa")
    batch = processor("Who knocks?", ["Ann", "Bo"], subtitles="Ann: Knock, knock.", concepts="brown door")
    ```

    Args:
        streams, single_bert, layout, word_marks: as in the model's config. A token's mark says whether it
            also occurs in the question, whether it occurs in the context, whether that is inside the time span, and
            whether it is in the lines that best match the question. A choice's [CLS] is marked with the share of its
            new words that the context has.
        max_length: tokens per context, question and choice. Only the context is ever cut.
        window, window_margin: "overlap" reads the cues within so many seconds of the span. "tvqa" is that benchmark's
            rule, by which a span of NaN means 10 to 30 seconds.
        truncation: "relevance" keeps the subtitles that best match the question and choices; "end" keeps the first.
        token_types: tell the encoder which tokens are the choice's. The paper's program does not.
        concept_commas: put commas between concepts. The paper's program does not.
        shuffle_concepts: the paper's check that their order does not matter. A question always gets the same order.
    """

    model_settings = ("streams", "single_bert", "layout", "word_marks", "priors")

    task: TaskName = "multiple_choice"
    streams: list[StreamKey] = field(default_factory=lambda: ["q", "v", "s"])
    single_bert: bool = False
    layout: Layout = "shared"
    word_marks: bool = False
    max_length: int = 256
    window: Literal["overlap", "tvqa"] = "overlap"
    window_margin: float = 2.0
    truncation: Literal["relevance", "end"] = "relevance"
    token_types: bool = True
    concept_commas: bool = True
    shuffle_concepts: bool = False
    word_overlap: InitVar[bool] = False

    def __post_init__(self, word_overlap: bool) -> None:  # type: ignore[override]
        super().__post_init__()
        if word_overlap:
            self.priors = apply_switches({"word_overlap": True}, self.priors)
        check_at_least(16, self, "max_length")
        check_at_least(0, self, "window_margin")
        if self.tokenizer.cls_token_id is None or self.tokenizer.sep_token_id is None:
            raise ValueError("MMFT-BERT needs an encoder whose tokenizer has [CLS] and [SEP] tokens, such as BERT.")
        if self.max_length > self.tokenizer.model_max_length:
            raise ValueError(f"max_length is {self.max_length}. The encoder reads {self.tokenizer.model_max_length}.")

    @property
    def video_inputs(self) -> tuple[str, ...]:
        own = filter(None, (STREAMS[key].video_input for key in self.streams))
        others = (PRIOR_INPUTS[name] for name in self.priors if name != "overlap")  # that reads the streams' words
        return tuple(dict.fromkeys([*own, *others]))

    def contexts(self, inputs: Inputs) -> dict[Stream, list[Passage]]:
        """The concepts and subtitles that one question reads, before truncation."""
        return {stream: self._context(inputs, stream) for stream in context_streams(self.streams)}

    def contexts_read(self, inputs: Inputs) -> dict[Stream, list[Passage]]:
        """What is left of them after truncation."""
        contexts = self.contexts(inputs)
        tokens = self._tokens([inputs], [contexts])
        return {stream: kept.passages for own in self._fit(inputs, contexts, tokens) for stream, kept in own.items()}

    @property
    def follows_a_paper(self) -> bool:
        return self.window == "tvqa" or super().follows_a_paper

    def dialogue(self, inputs: Inputs) -> list[Passage]:
        return self._context(inputs, SUBTITLES) if SUBTITLES.video_input in self.video_inputs else []

    def overlap_contexts(self, inputs: Inputs) -> list[list[Passage]]:
        return list(self.contexts(inputs).values())

    def _context(self, inputs: Inputs, stream: Stream) -> list[Passage]:
        cues, span = inputs[str(stream.video_input)], self.span(inputs)
        is_timed = span is not None and len(cues) and not isinstance(cues[0], str)
        if span and is_timed and self.window == "tvqa" and (stream is SUBTITLES or is_tvqa_rate(cues)):
            rule = tvqa_subtitles if stream is SUBTITLES else tvqa_frames
            passages = [Passage(cues[index]["text"], True, cues[index]["start"]) for index in rule(cues, span)]
        else:  # the margin allows for subtitles that run early or late; frames do not
            passages = passages_near(
                cues, span, self.window_margin if stream is SUBTITLES else 0, inputs.get("choices")
            )
        if stream is CONCEPTS:
            labels = unique_labels([passage.text for passage in passages])
            if self.shuffle_concepts:
                random.Random(inputs["question"]).shuffle(labels)
            return [Passage((" , " if self.concept_commas else " ").join(labels), True)]
        return passages

    def span(self, inputs: Inputs) -> Span | None:
        is_nan = inputs.get("start") is not None and self.use_time_spans and self.window == "tvqa"
        return super().span(inputs) or (TVQA_UNKNOWN_SPAN if is_nan else None)

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        examples: list[Example] = []
        for chunk in batched(questions, _QUESTIONS_AT_ONCE):
            rows = list(map(self.checked, chunk))
            contexts = [self.contexts(row) for row in rows]
            tokens = self._tokens(rows, contexts)
            own = [self._example(row, context, tokens) for row, context in zip(rows, contexts, strict=True)]
            examples += self.with_priors(own, rows)
        return examples

    def _tokens(self, rows: Sequence[Inputs], contexts: Sequence[dict[Stream, list[Passage]]]) -> dict[str, Tokens]:
        asked = (text for row in rows for text in (row["question"], *row["choices"]))
        read = (passage.text for context in contexts for passages in context.values() for passage in passages)
        return self.tokenize(chain(["."], asked, read))

    def _fit(
        self, row: Inputs, contexts: dict[Stream, list[Passage]], tokens: dict[str, Tokens]
    ) -> Iterator[dict[Stream, Context]]:
        """For each encoder pass, what it has room for of its streams."""
        question, choices = tokens[row["question"]], [tokens[choice] for choice in row["choices"]]
        taken = len(question) + max(map(len, choices), default=0) + _SPECIAL_TOKENS
        self.check_length(row["question"], taken)
        sizes = {stream: sum(len(tokens[it.text]) for it in passages) for stream, passages in contexts.items()}
        for encoder_pass in encoder_passes(self.streams, self.single_bert):
            fitted: dict[Stream, Context] = {}
            streams = [stream for stream in encoder_pass.streams if stream in contexts]
            for index, stream in enumerate(streams):  # a single BERT has two, and each may have at least half
                room = max(self.max_length - taken - sum(len(it.ids) for it in fitted.values()), 0)
                room -= min(sum(sizes[later] for later in streams[index + 1 :]), room // 2)
                fitted[stream] = self._truncate(contexts[stream], tokens, question, choices, room)
            yield fitted

    def _example(self, row: Inputs, contexts: dict[Stream, list[Passage]], tokens: dict[str, Tokens]) -> Example:
        question, choices = tokens[row["question"]], [tokens[choice] for choice in row["choices"]]
        if any(2 * text.count(self.tokenizer.unk_token_id) > len(text) for text in (question, *choices)):
            logger.warning_once("Some text is unknown to this encoder. Is it in a language that the encoder reads?")
        arrays, lengths = [], []
        for fitted in self._fit(row, contexts, tokens):
            context, marks = (
                [value for it in fitted.values() for value in getattr(it, name)] for name in ("ids", "marks")
            )
            parts = self._lay_out(context, marks, question, choices, stop=tokens["."] if fitted else [])
            runs = list(chain.from_iterable(parts))
            ids, all_marks = ([value for run in runs for value in getattr(run, name)] for name in ("ids", "marks"))
            arrays.append(np.array([ids, [run.token_type for run in runs for _ in run.ids], all_marks], np.int32))
            lengths.append([sum(len(run.ids) for run in part) for part in parts])

        empty = tuple(
            str(stream.video_input) for stream, own in contexts.items() if not any(tokens[it.text] for it in own)
        )
        return MMFTBertExample(arrays, len(choices), self.features(row), empty, lengths=lengths)

    def _truncate(
        self, passages: list[Passage], tokens: dict[str, Tokens], question: Tokens, choices: list[Tokens], room: int
    ) -> Context:
        lines = [tokens[passage.text] for passage in passages]
        marks = np.array([IN_CONTEXT | IN_SPAN if passage.in_span else IN_CONTEXT for passage in passages])
        if self.word_marks and lines:
            scores = relevance(lines, question)
            marks[scores > 0.6 * scores.max()] |= NEAR_QUESTION
        kept: Sequence[int] = range(len(lines))
        if self.truncation == "relevance" and sum(map(len, lines)) > room:
            kept = most_relevant(lines, [*question, *chain(*choices)], room, [it.in_span for it in passages])
        context = list(chain.from_iterable(lines[index] for index in kept))
        owners = [index for index in kept for _ in lines[index]][:room]
        return Context([passages[index] for index in dict.fromkeys(owners)], context[:room], marks[owners].tolist())

    def _lay_out(
        self, context: Tokens, context_marks: Tokens, question: Tokens, choices: list[Tokens], stop: Tokens
    ) -> list[list[TokenRun]]:
        """One pass's parts: the shared context and each choice's segment, or in the paper's layout whole sequences."""
        found = dict.fromkeys(question, IN_QUESTION)
        for token, mark in zip(context, context_marks, strict=True):
            found[token] = found.get(token, 0) | mark

        def run(ids: Tokens, token_type: int = _PASSAGE) -> TokenRun:
            return TokenRun(ids, token_type, [found.get(token, 0) for token in ids])

        def cls_of(choice: Tokens) -> TokenRun:
            new = {token for token in choice if not found.get(token, 0) & IN_QUESTION} - {*stop}
            share = sum(token in found for token in new) / max(len(new), 1)
            return TokenRun(cls, _QUERY, [FIRST_CLS_MARK + round(share * (NUM_CLS_MARKS - 1))])

        cls, sep = [self.tokenizer.cls_token_id], [self.tokenizer.sep_token_id]
        own_marks = [mark | found[token] & IN_QUESTION for token, mark in zip(context, context_marks, strict=True)]
        read, asked = TokenRun(context, _PASSAGE, own_marks), run(question + sep)
        match self.layout:
            case "paper" if self.use_time_spans:  # eq. 1, 3 and 5
                return [[cls_of(choice), read, run(stop), asked, run(choice, _QUERY)] for choice in choices]
            case "paper":  # section 5.3
                return [[cls_of(choice), asked, run(choice, _QUERY), run(stop), read] for choice in choices]
            case "shared":
                shared = [run(cls, _QUERY), read, run(stop), asked]
            case "choice_first":
                shared = [asked, read, run(sep)]
            case "choice_last":
                shared = [read, run(sep + question)]
        return [shared, *([cls_of(choice), run(choice + sep, _QUERY)] for choice in choices)]

    def collate_tokens(self, examples: Sequence[MMFTBertExample]) -> dict[str, Any]:
        passes = range(len(examples[0].tokens))
        tokens = np.concatenate([example.tokens[index] for index in passes for example in examples], axis=1)
        input_ids, token_type_ids, mark_ids = torch.from_numpy(tokens).long()
        lengths = [[example.lengths[index] for example in examples] for index in passes]
        if self.layout == "paper":
            lengths = [[[0, length] for parts in questions for length in parts] for questions in lengths]
        batch = {"input_ids": input_ids, "lengths": lengths, "num_choices": [it.num_choices for it in examples]}
        if self.token_types:
            batch["token_type_ids"] = token_type_ids
        if self.word_marks:
            batch["mark_ids"] = mark_ids
        return batch
