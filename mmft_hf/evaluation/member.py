"""One run, answering a table's questions from the moments that it finds."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, Self

from mmft_hf.data.examples import processor_inputs
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.inference import Predictor
from mmft_hf.moments.finding import Search, find_moments
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.processes import process_group
from mmft_hf.questions import Question, asked
from mmft_hf.replies import Reply, reply

_QUESTIONS_AT_ONCE = 4096


class Member:
    """Of an `Ensemble`. All running processes make each call, unless it says otherwise."""

    def __init__(self, predictor: Predictor, inputs: VideoInputs) -> None:
        self.predictor, self.inputs = predictor, inputs
        self._searches: dict[Any, Search] = {}

    def gather(self, questions: Sequence[Question], *, skip_missing: bool = False, quietly: bool = False) -> Self:
        """Find each question's moments, and read them into the store."""
        new = sorted((it for it in questions if it.key not in self._searches), key=lambda it: it.video_id)
        for chunk in batched(new, _QUESTIONS_AT_ONCE):
            self._search(chunk)
        self.inputs.add(self._parts(questions), skip_missing=skip_missing, quietly=quietly)
        return self

    def _search(self, questions: Sequence[Question]) -> None:
        def fetch(name: str, places: list[int]) -> list[Any]:
            return self.inputs.values_of(name, [questions[place] for place in places])

        rows = [asked(question, self.inputs.has_spans) for question in questions]
        searches = find_moments(self.predictor.processor, rows, fetch, self._options(alone=False))
        self._searches.update(zip((question.key for question in questions), searches, strict=True))

    def _parts(self, questions: Sequence[Question]) -> list[Question]:
        spans = ((it, span) for it in questions for span in self._searches[it.key].spans)
        return [it.about(span["start"], span["end"]) if span else it for it, span in spans]

    def _options(self, alone: bool) -> FrozenOptions:
        return FrozenOptions(store=self.inputs.store.folder, group=None if alone else process_group())

    def __contains__(self, question: Question) -> bool:
        return all(part in self.inputs for part in self._parts([question]))

    def reply(self, questions: Sequence[Question], *, alone: bool = False, **predicting: Any) -> list[Reply]:
        """To questions that were gathered. With `alone`, this process does all the work."""
        order = sorted(range(len(questions)), key=lambda place: questions[place].video_id)  # its words are read once
        by_video = [questions[place] for place in order]
        rows = [processor_inputs(part, self.inputs) for part in self._parts(by_video)]
        searches = [self._searches[question.key] for question in by_video]
        replies = reply(self.predictor, searches, rows, self._options(alone), shard=not alone, **predicting)
        return [it for _, it in sorted(zip(order, replies, strict=True), key=lambda pair: pair[0])]
