"""From a table's rows to a processor's examples."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.questions import Question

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
    inputs = VideoInputs(table, processor.feature_spec, processor.video_inputs, store=store, **options)
    return inputs.add(questions, skip_missing=skip_missing)


def asked(question: Question, table: Table, donor: Question | None = None) -> dict[str, Any]:
    """A processor's keyword arguments but for the video's inputs, with the question's own span or the `donor`'s."""
    donor = donor or question
    # In a table with spans, a missing one is unknown. In one without, questions are about whole videos.
    start = math.nan if donor.start is None and table.has_spans else donor.start
    return {"question": question.question, "choices": question.choices, "start": start, "end": donor.end}


def processor_inputs(question: Question, inputs: VideoInputs, donor: Question | None = None) -> dict[str, Any]:
    """A processor's keyword arguments for a question, with its own video and span or those of `donor`."""
    return asked(question, inputs.table, donor) | inputs[donor or question]


def encode_questions(
    processor: VideoQAProcessor,
    questions: Sequence[Question],
    inputs: VideoInputs,
    donors: Sequence[Question] | None = None,
) -> list[Example]:
    """Tokenise once, ahead of any model step. `donors` gives each question another one's video and span."""
    donors = donors or questions
    by_video = sorted(range(len(questions)), key=lambda index: donors[index].video_id)  # its words are read once
    examples: dict[int, Example] = {}
    for first in range(0, len(by_video), _QUESTIONS_AT_ONCE):
        chunk = by_video[first : first + _QUESTIONS_AT_ONCE]
        rows = [processor_inputs(questions[index], inputs, donors[index]) for index in chunk]
        examples.update(zip(chunk, processor.encode(rows), strict=True))
    return [examples[index] for index in range(len(questions))]


def count_empty_inputs(examples: Iterable[Example]) -> Counter[str]:
    """For each input, the number of questions that go without it."""
    return Counter(name for example in examples for name in example.empty_inputs)
