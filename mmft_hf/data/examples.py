"""From a table's rows to a processor's examples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.data.on_demand import InputsOnDemand
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.encoding import encode_rows
from mmft_hf.processes import process_group
from mmft_hf.questions import Question, asked

_QUESTIONS_AT_ONCE = 4096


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
    options: dict[str, Any] = {"use_time_spans": processor.use_time_spans, "motion_weights": motion_weights}
    if processor.reads_on_demand:
        return InputsOnDemand(table, processor, store=store, **options).add_for(questions, skip_missing=skip_missing)
    inputs = VideoInputs(table, processor.feature_spec, processor.video_inputs, store=store, **options)
    return inputs.add(questions, skip_missing=skip_missing)


def processor_inputs(question: Question, inputs: VideoInputs, donor: Question | None = None) -> dict[str, Any]:
    """A processor's keyword arguments for a question, with its own video and span or those of `donor`."""
    return asked(question, inputs.table.has_spans, donor) | inputs[donor or question]


def encode_questions(
    processor: VideoQAProcessor,
    questions: Sequence[Question],
    inputs: VideoInputs,
    donors: Sequence[Question] | None = None,
    *,
    dtype: torch.dtype | None = None,
    propose: bool = False,
    alone: bool = False,
) -> list[Example]:
    """Tokenise once, ahead of any model step. `donors` gives each question another one's video and span.

    Args:
        dtype, propose: see `FrozenOptions`.
        alone: do all the frozen models' work. Otherwise each running process makes this call, and they share it.
    """
    if donors and isinstance(inputs, InputsOnDemand):
        inputs.add_for(questions, donors, skip_missing=True)
    donors = donors or questions
    options = FrozenOptions(dtype, inputs.store.folder, None if alone else process_group(), propose)
    by_video = sorted(range(len(questions)), key=lambda index: donors[index].video_id)  # its words are read once
    examples: dict[int, Example] = {}
    for first in range(0, len(by_video), _QUESTIONS_AT_ONCE):
        chunk = by_video[first : first + _QUESTIONS_AT_ONCE]
        rows = [processor_inputs(questions[index], inputs, donors[index]) for index in chunk]
        examples.update(zip(chunk, encode_rows(processor, rows, options), strict=True))
    return [examples[index] for index in range(len(questions))]


def count_empty_inputs(examples: Iterable[Example]) -> Counter[str]:
    """For each input, the number of questions that go without it."""
    return Counter(name for example in examples for name in example.empty_inputs)
