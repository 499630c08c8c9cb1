"""The CPU's replacements against the plain modules."""

import copy

import pytest
import test_gnnm
import test_mmft_bert
import torch
from torch.nn.utils.rnn import pack_sequence

from mmft_hf.acceleration import FOR_INFERENCE, accelerated, replace_modules
from mmft_hf.acceleration.dropout import dropout
from mmft_hf.acceleration.gnnm import FusedBottleneckAttention, UnrolledLSTM
from mmft_hf.acceleration.linear import PrepackedLinear
from mmft_hf.modeling.generic_module import BottleneckAttention


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(1001, 333), 0.1)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean().item() == pytest.approx(1, abs=0.003)


def assert_same_values_and_gradients(found, expected, inputs, atol=1e-3):
    direction = torch.randn_like(found)
    for_each = [(it, *torch.autograd.grad(it, inputs, direction)) for it in (found, expected)]
    torch.testing.assert_close(*for_each, atol=atol, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_prepacking_keeps_the_weights_whole_and_follows_their_changes(dtype):
    layer, states = PrepackedLinear(40, 24), torch.randn(2, 5, 40)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False):
        expected = torch.nn.Linear.forward(layer, states)
        torch.testing.assert_close(layer(states), expected)
        assert layer.weight.dtype == torch.float32 and list(layer.state_dict()) == ["weight", "bias"]
        torch.testing.assert_close(copy.deepcopy(layer)(states), expected)
        layer.load_state_dict({"weight": torch.zeros(24, 40), "bias": torch.zeros(24)})
        assert not layer(states).any()


@pytest.mark.parametrize("name", ["mmft", "time", "components"])
def test_a_whole_model_gives_the_same_and_gets_its_classes_back(name):
    if name == "mmft":
        (model, processor), batch = test_mmft_bert.build(), test_mmft_bert.BATCH
    else:
        model, processor = test_gnnm.build("multiple_choice", middle_attention=name)
        batch = test_gnnm.questions("multiple_choice")
    inputs, classes = processor(**batch), list(map(type, model.modules()))
    expected = model(**inputs).logits[:, :2]
    with accelerated(model):
        assert list(map(type, model.modules())) != classes
        assert_same_values_and_gradients(model(**inputs).logits[:, :2], expected, model.get_input_embeddings().weight)
    assert list(map(type, model.modules())) == classes
    replace_modules(model, FOR_INFERENCE)
    with torch.no_grad():
        torch.testing.assert_close(model(**inputs).logits[:, :2], expected, atol=1e-5, rtol=0)


def test_lstm():
    torch.manual_seed(0)
    lstm = UnrolledLSTM(5, 7)
    sequences = pack_sequence([torch.randn(length, 5) for length in (3, 1, 6, 3, 2)], enforce_sorted=False)
    expected = torch.nn.LSTM.forward(lstm, sequences)[1][0][0]
    assert_same_values_and_gradients(lstm(sequences), expected, list(lstm.parameters()))


def test_attention_among_many_components():
    torch.manual_seed(0)
    attention = FusedBottleneckAttention(6, scale=0.3)
    inputs = [torch.randn(9, 500, 3, requires_grad=True) for _ in range(3)]
    expected = BottleneckAttention.attend(attention, *inputs)
    assert_same_values_and_gradients(attention.attend(*inputs), expected, inputs, atol=1e-5)
