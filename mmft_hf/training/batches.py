"""The order of training questions, and their division among processes and accumulation steps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from mmft_hf.inference import batch_costs
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.training.settings import VideoQAArguments


class Share(NamedTuple):
    """One forward pass's part of a batch, and the factor that makes the parts' mean losses average to the batch's."""

    indices: list[int]
    weight: float


class ShareSampler(Sampler[Any]):
    """This process's shares of each batch of an epoch.

    A batch depends on the seed, the epoch and the total batch size alone. So any number of processes and accumulation
    steps take the same optimizer steps, with no question repeated or dropped to even out the last batch.
    """

    def __init__(self, examples: Sequence[Example], args: VideoQAArguments):
        self.examples, self.args, self.epoch = examples, args, 0
        self.steps_per_epoch = math.ceil(len(examples) / args.total_batch_size)
        videos: dict[Any, int] = {}
        keys = (example.video_key or index for index, example in enumerate(examples))
        self.video_of = np.array([videos.setdefault(key, len(videos)) for key in keys])

    def __len__(self) -> int:
        return self.steps_per_epoch * self.args.gradient_accumulation_steps

    def __iter__(self) -> Iterator[Share]:
        args, order = self.args, self._order()
        count = args.gradient_accumulation_steps * args.world_size
        for first in range(0, len(order), args.total_batch_size):
            batch = order[first : first + args.total_batch_size]
            for part in self._divide(batch, count)[args.process_index :: args.world_size]:
                # A process with nothing to do must still join the backward pass.
                yield Share((part if len(part) else batch[:1]).tolist(), count * len(part) / len(batch))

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


class TrainingSet(Dataset):
    """Gives a whole share at a time, as the model's keyword arguments and its `loss_weight`."""

    def __init__(self, processor: VideoQAProcessor, examples: Sequence[Example], labels: Sequence[int]):
        self.processor, self.examples, self.labels = processor, examples, torch.tensor(labels)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitems__(self, share: Share) -> dict[str, Any]:
        batch = self.processor.collate([self.examples[index] for index in share.indices])
        return {**batch, "labels": self.labels[share.indices], "loss_weight": share.weight}


def features_on(device: torch.device, examples: Sequence[Example], room: int) -> Sequence[Example]:
    """The examples with their features on `device` if they take at most `room` bytes, and otherwise as they are."""
    videos = {example.video_key: example.features for example in examples}
    if sum(array.nbytes for features in videos.values() for array in features.values()) > room:
        return examples
    moved = {
        key: {name: torch.tensor(array, device=device) for name, array in features.items()}
        for key, features in videos.items()
    }
    return [replace(example, features=moved[example.video_key]) for example in examples]
