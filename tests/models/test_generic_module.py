"""The module against a plain, slow statement of the paper's equations."""

import re
import textwrap

import pytest
import torch
from torch.nn import functional as F

from mmft_hf import GenericModule


def convolution(module, x):
    padded = F.pad(x, (0, 0, 1, 1))
    mask = torch.stack([module.gate.kernel @ padded[step : step + 3] for step in range(len(x))])
    return x * mask.softmax(dim=0)


def middle(module, x):
    columns = x if module.among_components else x.T  # what attends to each other is a column
    q, k, v = (weight @ columns for weight in module.middle.query_key_value.weight.chunk(3))  # eq. 1-3
    output = module.middle.output.weight @ v @ (k.T @ q / x.shape[1] ** 0.5).softmax(dim=0)  # eq. 4
    return output if module.among_components else output.T


def blended(module, x, context):
    """The values as columns, and the attention as (keys, queries)."""
    joined = torch.cat([x, context.expand_as(x)], dim=1).T
    query_half, value_half = module.context_query_value.weight.chunk(2)
    q = torch.cat([module.query.weight, query_half], dim=1) @ joined  # eq. 5
    k = module.key.weight @ x.T  # eq. 6
    v = torch.cat([module.value.weight, value_half], dim=1) @ joined  # eq. 7
    return v, (k.T @ q / x.shape[1] ** 0.5).softmax(dim=0)  # eq. 8


def plain(module, x, context, pool):
    def phi(stage, x):
        return F.elu(module.norms[stage](x)) + (0 if module.skip_around else x)

    skip = float(module.skip_around)
    x = x if module.positions is None else x + module.positions
    x = skip * x + convolution(module, phi(0, x))
    x = skip * x + middle(module, phi(1, x))
    values, attention = blended(module, phi(2, x), context)
    if pool:
        return (skip * x.T + values) @ attention.sum(dim=1).softmax(dim=0)  # eq. 11
    return skip * x + (values @ attention).T  # eq. 10


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("positions", [False, True])
@pytest.mark.parametrize("residual", ["around", "inside"])
@pytest.mark.parametrize(
    ("middle_attention", "width"), [("time", 4), ("time", 10), ("components", 10), ("components", 70)]
)
def test_outputs_and_gradients_follow_the_equations(middle_attention, width, residual, positions, pool):
    torch.manual_seed(0)
    module = GenericModule(width, 6, middle_attention, residual, positions).double()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    sequences = torch.randn(2, 6, width, dtype=torch.float64)
    for index in (None, torch.tensor([1, 0, 1])):
        rows = sequences if index is None else sequences[index]
        contexts = torch.randn(len(rows), width, dtype=torch.float64)
        found = module(sequences, contexts, pool, index)
        expected = torch.stack([plain(module, *pair, pool) for pair in zip(rows, contexts, strict=True)])
        torch.testing.assert_close(found, expected, atol=1e-10, rtol=0)
        gradients = [torch.autograd.grad(it.square().sum(), list(module.parameters())) for it in (found, expected)]
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("d", [16, 512])
def test_the_parameter_count_is_the_papers(d):
    assert sum(p.numel() for p in GenericModule(d, learned_positions=False).parameters()) == 7 * d**2 + 6 * d + 3


def test_another_question_moves_the_pooling_weights():
    torch.manual_seed(0)
    module, sequence = GenericModule(16, 5), torch.randn(1, 5, 16)
    _, weights = module(sequence, torch.randn(2, 16), pool=True, index=torch.tensor([0, 0]), output_weights=True)
    torch.testing.assert_close(weights.sum(dim=1), torch.ones(2))
    assert (weights[0] - weights[1]).abs().max() > 0.01


def test_the_docstrings_example_runs():
    names = {"torch": torch, "GenericModule": GenericModule}
    exec(textwrap.dedent(re.search(r"```python\n(.*?)```", GenericModule.__doc__, re.DOTALL)[1]), names)
    assert (names["in_series"].shape, names["in_parallel"].shape) == ((2, 64), (2, 16, 64))
