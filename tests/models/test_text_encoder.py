"""The packed encoder against stock `transformers` models."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import DEBERTA_V3, DEVICES, encoder_config, make_encoder
from torch.utils.checkpoint import checkpoint
from transformers import AutoModel

from mmft_hf.acceleration import FOR_TRAINING, replace_modules
from mmft_hf.acceleration.text_encoder import TiledPacking
from mmft_hf.modeling import text_encoder
from mmft_hf.modeling.packing import Packing
from mmft_hf.modeling.text_encoder import TextEncoder
from mmft_hf.training.build import load_encoder_config

CPU = torch.device("cpu")
PLAIN = [[0, 7], [0, 1], [0, 150], [0, 23], [0, 2]]
SHARED = [[11, 3, 5, 2], [140, 4, 4], [1, 1, 9, 2, 2, 6]]
MANY = [[3, 2], [9, *[130] * 5], [0, 4]]


def stock_states(model, ids, types, groups):
    """Each segment as an ordinary padded row, in which an explicit mask hides the segment from its context."""
    rows, first = [], 0
    for context, *segments in groups:
        start = first + context
        for length in segments:
            rows.append((context, [*range(first, first + context), *range(start, start + length)]))
            start += length
        first = start
    longest = max(len(tokens) for _, tokens in rows)
    index = torch.tensor([tokens + [0] * (longest - len(tokens)) for _, tokens in rows])
    mask = torch.zeros(len(rows), 1, longest, longest, dtype=torch.bool, device=ids.device)
    for row, (context, tokens) in enumerate(rows):
        mask[row, :, :, : len(tokens)] = True
        mask[row, :, :context, context:] = False
    with_types = {"token_type_ids": types[index]} if hasattr(model.config, "type_vocab_size") else {}
    if model.config.model_type == "deberta-v2":  # its embeddings take no mask of pairs
        states = model.encoder(model.embeddings(ids[index]), mask).last_hidden_state
    else:
        states = model(ids[index], attention_mask=mask, **with_types).last_hidden_state
    return states[range(len(rows)), [context for context, _ in rows]]


@pytest.mark.parametrize("device", [*DEVICES, "accelerated cpu"])
@pytest.mark.parametrize("groups", [PLAIN, SHARED, MANY], ids=["paper", "shared", "many"])
@pytest.mark.parametrize("model_type", text_encoder.BERT_FAMILY)
def test_states_and_gradients_equal_the_stock_model(model_type, groups, device):
    torch.manual_seed(0)
    form = DEBERTA_V3 if model_type == "deberta-v2" else {}
    config = encoder_config(model_type, num_hidden_layers=3, initializer_range=0.2, **form)
    replacements, device = (FOR_TRAINING, "cpu") if device == "accelerated cpu" else ({}, device)
    ours, stock = TextEncoder(config).eval().to(device), AutoModel.from_config(config).eval().to(device)
    replace_modules(ours, replacements)
    stock.load_state_dict(ours.model.state_dict(), strict=False)
    ids = torch.randint(5, 20, (sum(map(sum, groups)),), device=device)
    types = torch.randint_like(ids, 2)

    found, expected = ours(ids, groups, types), stock_states(stock, ids, types, groups)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    direction = torch.randn_like(found) / 10
    (found * direction).sum().backward()
    (expected * direction).sum().backward()
    for name, parameter in ours.model.named_parameters():
        torch.testing.assert_close(parameter.grad, stock.get_parameter(name).grad, atol=1e-4, rtol=0, msg=name)


@pytest.mark.parametrize(
    ("layout", "positions"),
    [
        ("shared", [0, 1, 2, 2, 3, 4, 0, 1]),
        ("choice_first", [3, 4, 0, 0, 1, 2, 0, 1]),
        ("choice_last", [1, 2, 0, 0, 3, 4, 0, 1]),
    ],
)
def test_each_layout_numbers_the_tokens(layout, positions):
    assert Packing([[2, 1, 3], [0, 2]], CPU, layout).positions.tolist() == positions


def test_choice_last_is_an_ordinary_pair_whose_middle_sees_only_itself():
    torch.manual_seed(0)
    encoder = TextEncoder(encoder_config("deberta-v2", initializer_range=0.2, **DEBERTA_V3), "choice_last").eval()
    context, first, second = torch.randint(5, 20, (48,)).split([40, 3, 5])
    found = encoder(torch.cat([context, first, second]), [[40, 3, 5]])
    for state, segment in zip(found, (first, second), strict=True):
        ids = torch.cat([segment[:1], context, segment[1:]])
        in_context = (ids * 0).index_fill(0, torch.arange(1, 41), 1).bool()
        mask = ~in_context[:, None] | in_context
        expected = encoder.model.encoder(encoder.model.embeddings(ids[None]), mask[None]).last_hidden_state[0, 0]
        torch.testing.assert_close(state, expected, atol=1e-4, rtol=0)


def test_many_choices_take_memory_in_proportion():
    blocks = Packing([[100, *[8] * 1000]], CPU).blocks()
    assert max(len(block.queries) * len(block.keys) for block in blocks) <= (100 + 512) ** 2


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(0, 90), st.lists(st.integers(1, 20), min_size=1, max_size=4)), min_size=1, max_size=4
    )
)
def test_every_attention_kernel_gives_the_same(shapes):
    groups = [[context, *segments] for context, segments in shapes]
    padded, tiled = Packing(groups, CPU), TiledPacking(groups, CPU)
    torch.manual_seed(0)
    query, key, value = torch.randn(3, sum(map(sum, groups)), 2, 8)
    for cls_only, queries in ((False, query), (True, query[padded.cls_tokens])):
        expected = padded.attend(queries, key, value, cls_only=cls_only)
        torch.testing.assert_close(tiled.attend(queries, key, value, cls_only=cls_only), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("packing_class", [Packing, TiledPacking])
def test_attention_drops_the_same_weights_forward_and_backward(packing_class, device):
    """The output is linear in the values, so with one mask it equals the values times their gradient."""
    if packing_class is TiledPacking and device != "cpu":
        pytest.skip("it is for a CPU")
    torch.manual_seed(0)
    query, key, value, direction = torch.randn(4, sum(map(sum, SHARED)), 2, 8, device=device)
    attend = packing_class(SHARED, torch.device(device)).attend
    for run in (attend, partial(checkpoint, attend, use_reentrant=False)):
        total = (run(query, key, value.requires_grad_(), dropout=0.5) * direction).sum()
        (gradient,) = torch.autograd.grad(total, value)
        torch.testing.assert_close((gradient * value).sum(), total, atol=1e-3, rtol=1e-3)
        assert not torch.allclose(total, (attend(query, key, value) * direction).sum())


@pytest.mark.parametrize("model_type", ["modernbert", "deberta-v2", "albert"])
def test_other_encoders_run_padded_and_ignore_their_neighbours(model_type):
    special = {"bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3}
    encoder = TextEncoder(encoder_config(model_type, **special)).eval()
    ids = torch.randint(5, 20, (12,))
    alone = [encoder.model(row[None]).last_hidden_state[0, 0] for row in ids.split([3, 9])]
    torch.testing.assert_close(encoder(ids, [[0, 3], [0, 9]]), torch.stack(alone), atol=1e-4, rtol=0)


def test_only_the_layers_that_are_read_get_built(tmp_path):
    folder = str(make_encoder(tmp_path, num_hidden_layers=6))
    encoder = TextEncoder(load_encoder_config(folder, -4)).eval()
    encoder.copy_weights(AutoModel.from_pretrained(folder))
    ids = torch.randint(5, 20, (9,))
    expected = AutoModel.from_pretrained(folder)(ids[None], output_hidden_states=True).hidden_states[-4][:, 0]
    torch.testing.assert_close(encoder(ids, [[0, 9]]), expected, atol=1e-5, rtol=0)
    assert not [name for name in encoder.state_dict() if "pooler" in name or "layer.3" in name]
    with pytest.raises(ValueError, match="layers 1 to 6"):
        load_encoder_config(folder, 7)
