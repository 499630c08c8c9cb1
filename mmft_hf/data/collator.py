"""From rows to a model's batch, for any training loop."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import BatchFeature

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.data.rows import Row, question_of, table_of
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.media.reader import extract
from mmft_hf.modeling.processing import Example, Inputs, VideoQAProcessor
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.encoding import encode_rows
from mmft_hf.questions import Question, asked
from mmft_hf.tasks import task_of


class VideoQACollator:
    """Turns rows into the model's keyword arguments, with `labels` if they all have answers.

    ```python
    Trainer(model, args, train_dataset=rows["train"], data_collator=mmft_hf.VideoQACollator(processor))
    ```

    A row has a `question`, any `choices` and `answer`, and a `video` or the model's inputs themselves. Rows from
    `mmft_hf.load_dataset` get their features through their table's store. Others are read by `mmft_hf.extract`.

    Args:
        store: the store's folder, if not the table's own.
        motion_weights: the weight file of the motion backbone "resnext101".
    """

    def __init__(
        self, processor: VideoQAProcessor, store: str | Path | None = None, motion_weights: str | Path | None = None
    ) -> None:
        self.processor, self.store, self.motion_weights = processor, store, motion_weights
        self._inputs: dict[tuple[Table, tuple[str, ...]], VideoInputs] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inputs": {}}  # a spawned worker opens the store itself

    def __call__(self, rows: Sequence[Row]) -> BatchFeature:
        questions, examples = self.encode(rows)
        batch = self.processor.collate(examples)
        if all(question.answer is not None for question in questions):
            batch["labels"] = torch.tensor(list(map(task_of(self.processor).label_id, questions)))
        return batch

    def encode(self, rows: Sequence[Row]) -> tuple[list[Question], list[Example]]:
        questions = [question_of(row, number) for number, row in enumerate(rows)]
        given = [self._given(row) for row in rows]
        stores = [self._store_for(row, own) for row, own in zip(rows, given, strict=True)]
        for store in filter(None, dict.fromkeys(stores)):
            store.add((it for it, its in zip(questions, stores, strict=True) if its is store), alone=True)
        inputs = [
            asked(question, store.has_spans) | store[question] | own if store else self._read(question, row, own)
            for question, row, own, store in zip(questions, rows, given, stores, strict=True)
        ]
        folder = next((store.store.folder for store in stores if store), None)
        return questions, encode_rows(self.processor, inputs, FrozenOptions(store=folder))

    def _given(self, row: Row) -> Inputs:
        """The inputs that a row holds. A table's own are left to it: its rules say which of them a model may get."""
        table, given = table_of(row), {name: row.get(name) for name in self.processor.video_inputs}
        if table and "concepts" not in self.processor.feature_spec.imported:
            given.pop("concepts", None)
        return {name: value for name, value in given.items() if value is not None and (len(value) or not table)}

    def _store_for(self, row: Row, given: Inputs) -> VideoInputs | None:
        if not (table := table_of(row)):
            return None
        processor, needs = self.processor, tuple(name for name in self.processor.video_inputs if name not in given)
        if (table, needs) not in self._inputs:
            options: dict[str, Any] = {
                "use_time_spans": processor.use_time_spans,
                "motion_weights": self.motion_weights,
            }
            self._inputs[table, needs] = VideoInputs(table, processor.feature_spec, needs, store=self.store, **options)
        return self._inputs[table, needs]

    def _read(self, question: Question, row: Row, given: Inputs) -> Inputs:
        span: dict[str, Any] = {"start": question.start, "end": question.end}
        if row.get("video") is not None and given.keys() != set(self.processor.video_inputs):
            subtitles, weights = given.pop("subtitles", None), self.motion_weights
            given = extract(row["video"], self.processor, subtitles=subtitles, motion_weights=weights, **span) | given
        return {"question": question.question, "choices": question.choices} | span | given
