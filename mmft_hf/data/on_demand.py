"""Inputs for a model that decides, question by question, which of them it needs."""

from collections.abc import Sequence
from typing import Any

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.questions import Question, asked


class InputsOnDemand(VideoInputs):
    """An input that a video cannot give is None. A question lacks its video only if it can give none."""

    def __init__(self, table: Table, processor: VideoQAProcessor, **options: Any) -> None:
        super().__init__(table, processor.feature_spec, processor.video_inputs, **options)
        self.processor, self._asked, self._answerable = processor, set[Any](), set[str]()

    def __contains__(self, question: Question) -> bool:
        return question.id in self._answerable

    def __getitem__(self, question: Question) -> dict[str, Any]:
        keys = [key for key in self._keys(question) if key in self._asked]
        return {key.kind.name: self._found[key]() if key in self._found else None for key in keys}

    def add_for(
        self, questions: Sequence[Question], donors: Sequence[Question] | None = None, skip_missing: bool = False
    ) -> "InputsOnDemand":
        pairs = list(zip(questions, donors or questions, strict=True))
        while True:
            rows = [asked(question, self.table.has_spans, donor) | self[donor] for question, donor in pairs]
            wanted = zip(map(self.processor.next_input, rows), pairs, strict=True)
            keys = [key for name, (_, donor) in wanted for key in self._keys(donor) if key.kind.name == name]
            if not keys:
                break
            self._find(list(dict.fromkeys(keys)), retry_failures=not skip_missing)
            self._asked.update(keys)
        if not donors:
            paths = self.table.videos.paths
            for question, row in zip(questions, rows, strict=True):  # a file that is there must be readable
                lacking = [name for name in self.processor.video_inputs if row.get(name, "") is None]
                is_broken = lacking and question.video_id in paths and paths[question.video_id].is_file()
                if not (is_broken or self.processor.lacking_inputs(row)):
                    self._answerable.add(question.id)
            self._report_missing(questions, skip_missing)
        return self
