"""From a table's rows to a processor's examples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.data.on_demand import InputsOnDemand
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.encoding import encode_rows
from mmft_hf.processes import process_group
from mmft_hf.questions import Question, asked

_QUESTIONS_AT_ONCE = 4096


def inputs_for(processor: VideoQAProcessor, table: Table, **options: Any) -> VideoInputs:
    """Where `processor` gets a table's inputs, with no question added yet. `options` are those of `VideoInputs`."""
    options["use_time_spans"] = processor.use_time_spans
    if processor.reads_on_demand:
        return InputsOnDemand(table, processor, **options)
    return VideoInputs(table, processor.feature_spec, processor.video_inputs, **options)


def gather_for(
    processor: VideoQAProcessor,
    table: Table,
    questions: Sequence[Question],
    *,
    store: str | Path | None = None,
    skip_missing: bool = False,
    motion_weights: str | Path | None = None,
) -> VideoInputs:
    """What `processor` needs of each question's video, extracted now if the store lacks it."""
    inputs = inputs_for(processor, table, store=store, motion_weights=motion_weights)
    return inputs.add(questions, skip_missing=skip_missing)


def processor_inputs(question: Question, inputs: VideoInputs) -> dict[str, Any]:
    return asked(question, inputs.has_spans) | inputs[question]


def encode_questions(
    processor: VideoQAProcessor, questions: Sequence[Question], inputs: VideoInputs, *, propose: bool = False
) -> list[Example]:
    """Tokenise once, ahead of any model step. Each running process makes this call, and they share the frozen work."""
    options = FrozenOptions(store=inputs.store.folder, group=process_group(), propose=propose)
    by_video = sorted(range(len(questions)), key=lambda index: questions[index].video_id)  # its words are read once
    examples: dict[int, Example] = {}
    for chunk in batched(by_video, _QUESTIONS_AT_ONCE):
        rows = [processor_inputs(questions[index], inputs) for index in chunk]
        examples.update(zip(chunk, encode_rows(processor, rows, options), strict=True))
    return [examples[index] for index in range(len(questions))]


def count_empty_inputs(examples: Iterable[Example]) -> Counter[str]:
    """For each input, the number of questions that go without it."""
    return Counter(name for example in examples for name in example.empty_inputs)
