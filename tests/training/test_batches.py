from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.processing import Example, collate_features
from mmft_hf.training.batches import EncodedQuestions, MicroBatchSampler
from mmft_hf.training.selection import split_for_training
from mmft_hf.training.settings import Selection

VIDEOS = [{"appearance": np.full((2, 2, 3), video, np.float16)} for video in range(4)]


def micro_batches(examples, batch_size, world=1, rank=0, accumulation=1, per_video=1):
    args = SimpleNamespace(seed=0, data_seed=None, questions_per_step=batch_size, questions_per_video=per_video)
    vars(args).update(world_size=world, process_index=rank, gradient_accumulation_steps=accumulation)
    return list(MicroBatchSampler(examples, args))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 99), min_size=1, max_size=40), *[st.integers(1, 3)] * 4)
def test_processes_and_accumulation_divide_the_same_batches(lengths, size, world, accumulation, per_video):
    examples = [Example([np.zeros(length)], 0, VIDEOS[length % 4]) for length in lengths]
    parts = world * accumulation
    batches = micro_batches(examples, size * parts, per_video=per_video)
    assert sorted(index for batch in batches for index in batch.indices) == list(range(len(examples)))
    ranks = [micro_batches(examples, size * parts, world, rank, accumulation, per_video) for rank in range(world)]
    for step, batch in enumerate(batches):
        weights = np.zeros(len(examples))
        for part in (part for rank in ranks for part in rank[step * accumulation : (step + 1) * accumulation]):
            weights[part.indices] += part.weight / len(part.indices) / parts
        assert weights[batch.indices] == pytest.approx(1 / len(batch.indices))
        assert weights.sum() == pytest.approx(1)


def test_micro_batches_hold_about_as_many_tokens():
    examples = [Example([np.zeros(length)], 0, {}) for length in np.random.default_rng(0).integers(10, 300, 64)]
    loads = [
        sum(len(examples[i].tokens[0]) for i in micro_batches(examples, 64, 2, rank)[0].indices) for rank in (0, 1)
    ]
    assert abs(loads[0] - loads[1]) <= 300


def test_resident_features_collate_to_the_same_batch():
    examples = [Example([], 0, VIDEOS[video]) for video in (0, 3, 0)]
    encoded = EncodedQuestions(SimpleNamespace(task="multiple_choice"), [], examples)
    assert encoded.on(torch.device("cpu"), room=10).examples is examples
    moved = encoded.on(torch.device("cpu"), room=1000).examples
    torch.testing.assert_close(*map(collate_features, (moved, examples)))


def test_whole_episodes_are_held_out_when_validation_is_the_only_test(tvqa_table):
    table = Table.open(tvqa_table)
    train, held_out, name = split_for_training(table, Selection(select_on="holdout"))
    assert name == "held-out train" and len(train) + len(held_out) == len(table.questions("train"))
    assert held_out and not {row.video_id[:6] for row in train} & {row.video_id[:6] for row in held_out}
    assert split_for_training(table, Selection()) == (train + held_out, [], "cross-validation")
    assert split_for_training(table, Selection(select_on="validation"))[1] == table.questions("validation")
