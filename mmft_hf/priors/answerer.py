"""What the priors `vqa` and `reader` share: a frozen model that scores candidates and answers in its own words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmft_hf.media.pretrained import ModelSource
from mmft_hf.modeling.priors import STATES
from mmft_hf.modeling.processing import Inputs
from mmft_hf.priors.base import FrozenOptions, Prior
from mmft_hf.priors.frozen import MAX_SCORED_CHOICES, Query, Response
from mmft_hf.priors.responses import respond
from mmft_hf.priors.routing import is_yes_or_no
from mmft_hf.priors.wording import expected_count, vocabulary_of
from mmft_hf.tasks import task_of


class Answerer(Prior):
    @staticmethod
    def model_class(source: ModelSource) -> Any:
        """The `FrozenModel` that runs it."""
        raise NotImplementedError

    def context(self, processor: Any, row: Inputs) -> np.ndarray | str:
        raise NotImplementedError

    def source(self, processor: Any) -> ModelSource:
        return ModelSource.pinned(str(self.frozen_model(processor)), processor.feature_spec)

    def check(self, processor: Any) -> None:
        self.model_class(self.source(processor))

    def ask(self, processor: Any, queries: Sequence[Query], options: FrozenOptions) -> list[Response]:
        return respond(self.model_class, self.source(processor), queries, options) if queries else []

    def answers(self, processor: Any, rows: Sequence[Inputs], options: FrozenOptions) -> list[dict[str, float]]:
        """Its own answers to each question, or else the row's choices, with their log-probabilities."""
        among = [row["choices"] or (["yes", "no"] if is_yes_or_no(row["question"]) else []) for row in rows]
        queries = [
            self._query(processor, row, own)._replace(generate=not own) for row, own in zip(rows, among, strict=True)
        ]
        return [
            dict(zip(own, _scores(it, own).tolist(), strict=True)) if own else it.answers or {}
            for own, it in zip(among, self.ask(processor, queries, options), strict=True)
        ]

    def _query(self, processor: Any, row: Inputs, candidates: Sequence[str]) -> Query:
        listed = tuple(candidates) if len(candidates) <= MAX_SCORED_CHOICES else ()
        return Query(row["question"], listed, self.context(processor, row))

    def values(self, processor: Any, rows: Sequence[Inputs], options: FrozenOptions) -> list[dict[str, np.ndarray]]:
        task = task_of(processor)
        phrases = task.answers if any(" " in answer for answer in task.answers) else ()
        scored = self.ask(processor, [self._query(processor, row, row["choices"] or phrases) for row in rows], options)
        # Without choices, the network takes the question's state.
        stating = self.ask(processor, [self._query(processor, row, ()) for row in rows], options) if phrases else scored
        values = []
        for row, response, states in zip(rows, scored, (it.states for it in stating), strict=True):
            names = task.names(row["choices"])
            scores = (
                _scores(response, names) if names else np.array([expected_count(response.first_tokens)], np.float32)
            )
            values.append(
                {self.name: scores, STATES: np.broadcast_to(states, (len(row["choices"]) or 1, states.shape[1]))}
            )
        return values


def _scores(response: Response, candidates: Sequence[str]) -> np.ndarray:
    """A few candidates are scored whole, and many by their first words."""
    scores = np.array(response.choice_scores, np.float32)
    if not response.choice_scores:
        scores = vocabulary_of(tuple(candidates)).scores(response.first_tokens)
    return scores - np.logaddexp.reduce(scores)
