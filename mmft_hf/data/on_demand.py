"""Inputs for a model that decides, question by question, which of them it needs."""

from collections.abc import Iterable
from typing import Any, Self

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.questions import Question, asked


class InputsOnDemand(VideoInputs):
    """An input that a video cannot give is None. A question lacks its video only if it can give none."""

    def __init__(self, table: Table, processor: VideoQAProcessor, **options: Any) -> None:
        super().__init__(table, processor.feature_spec, processor.video_inputs, **options)
        self.processor, self._asked, self._answerable = processor, set[Any](), set[Any]()

    def __contains__(self, question: Question) -> bool:
        return question.key in self._answerable

    def __getitem__(self, question: Question) -> dict[str, Any]:
        keys = [key for key in self._keys(question) if key in self._asked]
        return {key.kind.name: self._found[key]() if key in self._found else None for key in keys}

    def add(
        self, questions: Iterable[Question], *, skip_missing: bool = False, alone: bool = False, quietly: bool = False
    ) -> Self:
        questions, paths = list(questions), self.table.videos.paths
        while True:
            rows = [asked(question, self.has_spans) | self[question] for question in questions]
            wanted = zip(map(self.processor.next_input, rows), questions, strict=True)
            keys = [key for name, question in wanted for key in self._keys(question) if key.kind.name == name]
            if not keys:
                break
            self._find(list(dict.fromkeys(keys)), not skip_missing, alone)
            self._asked.update(keys)
        for question, row in zip(questions, rows, strict=True):  # a file that is there must be readable
            lacking = [name for name in self.processor.video_inputs if row.get(name, "") is None]
            is_broken = lacking and question.video_id in paths and paths[question.video_id].is_file()
            if not (is_broken or self.processor.lacking_inputs(row)):
                self._answerable.add(question.key)
        if not quietly:
            self._report_missing(questions, skip_missing)
        return self
