"""`overlap`: the words that an answer shares with the dialogue."""

from typing import Any

import torch

from mmft_hf.modeling.overlap import OverlapScorer
from mmft_hf.priors.base import Prior, PriorData
from mmft_hf.tasks import MultipleChoice, OpenEnded, task_of


class Overlap(Prior):
    name, tasks = "overlap", (MultipleChoice.name, OpenEnded.name)

    def fit(self, config: Any, processor: Any, data: PriorData) -> dict[str, torch.Tensor]:
        if data.parent and self.name in data.parent.config.priors and data.parent.config.task == config.task:
            return data.parent.overlap.state_dict()  # its network has learnt to add to these very scores
        scorer = OverlapScorer(config.overlap_size)
        labels = torch.tensor(list(map(task_of(config).label_id, data.questions)))
        scorer.fit([torch.from_numpy(processor.measure_overlap(row)) for row in data.rows], labels)
        return scorer.state_dict()
