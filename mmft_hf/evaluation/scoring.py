"""From answers to scores: overall, by part, and paired with other answers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmft_hf.evaluation.benchmarks import OTHERS
from mmft_hf.evaluation.intervals import Score, mean_by_video
from mmft_hf.tasks import Label, Task


@dataclass(frozen=True)
class Baseline:
    """Another way to answer the same questions: a control, or the runs to compare with.

    Attributes:
        about: what it is; or, where there is no `score`, why not.
        difference: our score minus its score, question by question.
        better, worse: the number of questions on which we do better than it, and worse.
    """

    about: str
    score: Score | None = None
    difference: Score | None = None
    better: int = 0
    worse: int = 0

    @property
    def within_noise(self) -> bool:
        interval = self.difference and self.difference.interval
        return not interval or interval[0] <= 0 <= interval[1]

    def to_dict(self, metric: str) -> dict[str, Any]:
        if not (self.score and self.difference):
            return {"reason": self.about}
        paired = self.difference.to_dict("value") | {"better": self.better, "worse": self.worse}
        paired["within_noise"] = self.within_noise
        return {"method": self.about, **self.score.to_dict(metric), "difference": paired}


class Scorer:
    """Scores any answers to one list of questions, given the true answers and each question's video."""

    def __init__(self, task: Task, truth: Sequence[Label], videos: Sequence[Any]) -> None:
        self.task, self.truth = task, truth
        self.videos = np.unique(videos, return_inverse=True)[1]

    def score(self, answers: Sequence[Label], rows: Sequence[int] | None = None) -> Score:
        """Over all the questions, or those in `rows`."""
        truth, videos = self.truth, self.videos
        if rows is not None:
            answers, truth, videos = [answers[row] for row in rows], [truth[row] for row in rows], videos[list(rows)]
        scores = self.task.question_scores(answers, truth)
        return mean_by_video(scores, videos, (0, self.task.worst_case(scores, truth)))

    def where_given(self, parts: Mapping[str, Sequence[Any]]) -> dict[str, Score]:
        """Each part's score on the questions to which its answer is not None."""
        given = {name: [row for row, it in enumerate(answers) if it is not None] for name, answers in parts.items()}
        return {name: self.score(parts[name], rows) for name, rows in given.items() if rows}

    def by(self, parts: Sequence[str], answers: Sequence[Label]) -> dict[str, Score]:
        """A score for each part, if there are several: the largest first, and "others" last."""
        rows = defaultdict(list)
        for row, part in enumerate(parts):
            rows[part].append(row)
        order = sorted(rows, key=lambda part: (part == OTHERS, -len(rows[part]), part))
        return {part: self.score(answers, rows[part]) for part in order} if len(rows) > 1 else {}

    def compare(self, answers: Sequence[Label], about: str, others: Sequence[Label]) -> Baseline:
        ours, theirs = (self.task.question_scores(given, self.truth) for given in (answers, others))
        limit = self.task.worst_case(np.maximum(ours, theirs), self.truth)
        difference = mean_by_video(ours - theirs, self.videos, (-limit, limit))
        gain = ours - theirs if self.task.greater_is_better else theirs - ours
        return Baseline(about, self.score(others), difference, int((gain > 0).sum()), int((gain < 0).sum()))
