"""From a table's rows to a processor's examples."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.table import Question, Table
from mmft_hf.media.inputs import VideoInputs, gather_inputs
from mmft_hf.modeling.processing import Example, VideoQAProcessor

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
    return gather_inputs(
        table,
        questions,
        processor.feature_spec,
        processor.video_inputs,
        use_time_spans=processor.use_time_spans,
        store=store,
        skip_missing=skip_missing,
        motion_weights=motion_weights,
    )


def processor_inputs(question: Question, inputs: VideoInputs, watching: Question | None = None) -> dict[str, Any]:
    """A processor's keyword arguments for a question, with its own video and span or those of `watching`."""
    watching = watching or question
    asked = {"question": question.question, "choices": question.choices}
    # In a table with spans, a missing one is unknown. In one without, questions are about whole videos.
    start = math.nan if watching.start is None and inputs.table.has_spans else watching.start
    return asked | {"start": start, "end": watching.end} | inputs[watching]


def encode_questions(
    processor: VideoQAProcessor,
    questions: Sequence[Question],
    inputs: VideoInputs,
    watching: Sequence[Question] | None = None,
) -> list[Example]:
    """Tokenise once, ahead of any model step. `watching` gives each question another one's video and span."""
    watching = watching or questions
    by_video = sorted(range(len(questions)), key=lambda index: watching[index].video_id)  # its words are read once
    examples: dict[int, Example] = {}
    for first in range(0, len(by_video), _QUESTIONS_AT_ONCE):
        chunk = by_video[first : first + _QUESTIONS_AT_ONCE]
        rows = [processor_inputs(questions[index], inputs, watching[index]) for index in chunk]
        examples.update(zip(chunk, processor.encode(rows), strict=True))
    return [examples[index] for index in range(len(questions))]
