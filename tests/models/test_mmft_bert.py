import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import DEBERTA_V3, THINGS, encoder_config, make_tokenizer
from transformers import AutoModel, AutoModelForMultipleChoice, AutoProcessor

from mmft_hf import MMFTBertConfig, MMFTBertForMultipleChoice, MMFTBertProcessor
from mmft_hf.modeling.fusion import FusionLayer

FRAMES = np.random.default_rng(0).normal(size=(2, 8, 4, 6)).astype(np.float16)
BATCH = {
    "question": ["what is said?", "who is there?"],
    "choices": [THINGS[:5], ["a red hat", "the goat", "egg", "a fish", "cat"]],
    "subtitles": ["ann: there is a cat.", "hello " * 40],
    "concepts": ["red boat, cat", ""],
    "appearance": FRAMES,
}
VARIANTS = [
    {},
    *({"streams": list(streams)} for streams in ("q", "qv", "qs", "s")),
    *({"fusion": name} for name in ("product", "gated_concat", "gated_product", "gated_and_product")),
    {"layout": "paper", "classifier": "concat"},
    {"fusion_layers": 2, "fusion_skip": True},
    {"single_bert": True},
    {"share_encoder": True, "word_marks": True, "word_overlap": True, "layout": "choice_first"},
    {"model_type": "deberta-v2", "encoder": DEBERTA_V3, "word_marks": True, "layout": "choice_last"},
    {"streams": ["q", "v", "s", "img"], "appearance_size": 6},
]


def build(model_type="bert", encoder=(), **options):
    torch.manual_seed(0)
    config = MMFTBertConfig(
        encoder_config=encoder_config(model_type, initializer_range=0.2, **dict(encoder)), **options
    )
    model = MMFTBertForMultipleChoice(config).eval()
    if model.word_marks:
        torch.nn.init.normal_(model.word_marks.weight)
    if model.overlap:
        model.overlap.weights.normal_()
    return model, MMFTBertProcessor.from_config(config, make_tokenizer())


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_a_variant_trains_every_weight_and_reloads_to_the_same_logits(options, tmp_path):
    model, processor = build(**options)
    output = model(**processor(**BATCH), labels=torch.tensor([2, 0]))
    output.loss.backward()
    assert output.logits.shape == (2, 5)
    assert list(output.stream_logits) == [*model.config.stream_names, *("w" for _ in model.config.priors)]
    assert not [name for name, parameter in model.named_parameters() if parameter.grad is None]

    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    for auto in (AutoModel, AutoModelForMultipleChoice):
        logits = auto.from_pretrained(tmp_path)(**AutoProcessor.from_pretrained(tmp_path)(**BATCH)).logits
        torch.testing.assert_close(logits, output.logits, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"word_marks": True},
        {"layout": "paper"},
        {"layout": "choice_first", "word_overlap": True},
        {"layout": "choice_last"},
    ],
    ids=str,
)
@settings(max_examples=10, deadline=None, derandomize=True)
@given(order=st.permutations(range(5)))
def test_shuffling_choices_shuffles_scores(options, order):
    model, processor = build(**options)
    processor.max_length = 30  # so that the context is cut, too
    shuffled = BATCH | {"choices": [[choices[index] for index in order] for choices in BATCH["choices"]]}
    expected = model(**processor(**BATCH)).logits[:, order]
    torch.testing.assert_close(model(**processor(**shuffled)).logits, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("model_type", ["bert", "deberta-v2"])
def test_questions_with_any_number_of_choices_share_a_batch(model_type):
    model, processor = build(model_type)
    batch = BATCH | {"choices": [THINGS[:2], THINGS[:7]]}
    output = model(**processor(**batch), labels=torch.tensor([1, 6]), output_attentions=True)
    for row, count in enumerate((2, 7)):
        alone = model(**processor(**{name: column[row] for name, column in batch.items()})).logits[0]
        torch.testing.assert_close(output.logits[row, :count], alone, atol=1e-5, rtol=0)
    assert output.logits[0, 2:].isneginf().all() and output.loss.isfinite()
    assert output.attentions[0].shape == (2, 7, 4, 4)
    torch.testing.assert_close(output.attentions[0][1].sum(dim=-1), torch.ones(7, 4))


def test_the_objective_is_the_sum_of_four_losses_or_the_joint_one():
    labels = torch.tensor([2, 0])
    for objective, count in (("full", 4), ("joint", 1)):
        model, processor = build(objective=objective)
        output = model(**processor(**BATCH), labels=labels)
        losses = [
            torch.nn.functional.cross_entropy(it, labels) for it in (output.logits, *output.stream_logits.values())
        ]
        torch.testing.assert_close(output.loss, sum(losses[:count]))


def test_fusion_is_a_standard_layer_and_fuse_starts_at_zero():
    ours = FusionLayer(24, 12, 2048, 0.1).eval()
    stock = torch.nn.TransformerEncoderLayer(24, 12, activation="gelu", batch_first=True).eval()
    stock.load_state_dict(ours.state_dict())
    states = torch.randn(3, 4, 24)
    torch.testing.assert_close(ours(states)[0], stock(states))
    assert not build()[0].fusion.fuse_token.any()


def test_a_model_loaded_in_bfloat16_runs():
    model, processor = build(streams=["q", "s", "img"], appearance_size=6)
    expected = model(**processor(**BATCH)).logits
    torch.testing.assert_close(model.bfloat16()(**processor(**BATCH)).logits.float(), expected, atol=0.05, rtol=0)


def test_impossible_settings_are_named():
    with pytest.raises(ValueError, match="cannot take shared context"):
        build("deberta-v2", layout="shared")
    with pytest.raises(ValueError, match="format version 99"):
        MMFTBertConfig(format_version=99)
    model, processor = build(classifier="concat")
    with pytest.raises(ValueError, match="exactly 5 choices"):
        model(**processor(**BATCH | {"choices": [THINGS[:4], THINGS[:6]]}))
