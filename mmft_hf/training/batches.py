"""The order of training questions, and their division among processes and accumulation steps."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from mmft_hf.data.collator import VideoQACollator
from mmft_hf.inference import batch_costs
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.questions import Question
from mmft_hf.tasks import NO_LABEL, task_of
from mmft_hf.training.settings import VideoQAArguments

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4096


class MicroBatch(NamedTuple):
    """One forward pass's part of a batch, and the factor that makes the parts' mean losses average to the batch's."""

    indices: list[int]
    weight: float


class MicroBatchSampler(Sampler[Any]):
    """This process's part of each batch of an epoch.

    A batch depends on the seed, the epoch and the total batch size alone. So any number of processes and accumulation
    steps take the same optimizer steps, with no question repeated or dropped to even out the last batch.
    """

    def __init__(self, examples: Sequence[Example], args: VideoQAArguments):
        self.examples, self.args, self.epoch = examples, args, 0
        self.steps_per_epoch = math.ceil(len(examples) / args.questions_per_step)
        videos: dict[Any, int] = {}
        keys = (example.video_key or index for index, example in enumerate(examples))
        self.video_of = np.array([videos.setdefault(key, len(videos)) for key in keys])

    def __len__(self) -> int:
        return self.steps_per_epoch * self.args.gradient_accumulation_steps

    def __iter__(self) -> Iterator[MicroBatch]:
        args, order = self.args, self._order()
        count = args.gradient_accumulation_steps * args.world_size
        for first in range(0, len(order), args.questions_per_step):
            batch = order[first : first + args.questions_per_step]
            for part in self._divide(batch, count)[args.process_index :: args.world_size]:
                # A process with nothing to do must still join the backward pass.
                yield MicroBatch((part if len(part) else batch[:1]).tolist(), count * len(part) / len(batch))

    def _order(self) -> np.ndarray:
        """A shuffle of runs, each of up to `questions_per_video` questions on one video."""
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        generator = np.random.default_rng([seed, self.epoch])
        order = generator.permutation(len(self.examples))
        order = order[np.argsort(self.video_of[order], kind="stable")]
        videos = self.video_of[order]
        place_in_video = np.arange(len(order)) - np.searchsorted(videos, videos)
        run = np.cumsum(place_in_video % self.args.questions_per_video == 0) - 1
        return order[np.argsort(generator.permutation(run[-1] + 1)[run], kind="stable")]

    def _divide(self, batch: np.ndarray, count: int) -> list[np.ndarray]:
        """`count` consecutive parts of about equal work."""
        if count == 1:
            return [batch]
        costs = batch_costs([self.examples[index] for index in batch])
        return np.split(batch, np.searchsorted(np.cumsum(costs) - costs / 2, costs.sum() * np.arange(1, count) / count))


@dataclass
class EncodedQuestions(Dataset):
    """Labelled questions, tokenised. It gives a whole micro-batch at a time, as the model's keyword arguments."""

    processor: VideoQAProcessor
    questions: Sequence[Question]
    examples: Sequence[Example]

    def __post_init__(self) -> None:
        self.labels = torch.tensor(list(map(task_of(self.processor).label_id, self.questions)))

    @classmethod
    def of(cls, rows: Any, processor: VideoQAProcessor | None) -> Self:
        """From those of a data set's rows that have answers."""
        if isinstance(rows, cls):
            return rows
        if processor is None:
            raise ValueError("Pass the model's processor as `processing_class`.")
        collator, questions, examples = VideoQACollator(processor), [], []
        for indices in batched(range(len(rows)), _ROWS_AT_ONCE):
            chunk = [rows[index] for index in indices]
            for question, example in zip(*collator.encode(chunk), strict=True):
                if question.answer is not None:
                    questions.append(question)
                    examples.append(example)
        return cls(processor, questions, examples)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitems__(self, batch: MicroBatch) -> dict[str, Any]:
        inputs = self.processor.collate([self.examples[index] for index in batch.indices])
        return {**inputs, "labels": self.labels[batch.indices], "loss_weight": batch.weight}

    def learnable(self) -> Self:
        """Those whose answers the model can give."""
        kept = (self.labels != NO_LABEL).nonzero().flatten().tolist()
        if len(kept) < len(self):
            logger.info("%d training questions have answers too rare for max_answers.", len(self) - len(kept))
        return replace(self, questions=[self.questions[i] for i in kept], examples=[self.examples[i] for i in kept])

    def on(self, device: torch.device, room: int) -> Self:
        """With the features on `device` if they take at most `room` bytes, and otherwise as they are."""
        videos = {example.video_key: example.features for example in self.examples}
        if sum(np.asarray(array).nbytes for features in videos.values() for array in features.values()) > room:
            return self
        moved = {
            key: {name: torch.tensor(np.asarray(array), device=device) for name, array in features.items()}
            for key, features in videos.items()
        }
        return replace(self, examples=[replace(it, features=moved[it.video_key]) for it in self.examples])
