"""The frozen models against their stock forms, and the rules about words."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer, BlipForQuestionAnswering

from mmft_hf.media.pretrained import ModelSource
from mmft_hf.priors import routing
from mmft_hf.priors.blip import Blip
from mmft_hf.priors.frozen import Query, merged
from mmft_hf.priors.reader import Reader
from mmft_hf.priors.vqa import VQA
from mmft_hf.priors.weights import fit_open_bias, fit_weights
from mmft_hf.priors.wording import Vocabulary, expected_count, stem

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 3, 16, 16, 3), np.uint8)


def test_blip_equals_the_stock_model_on_joined_frames_whatever_its_neighbours(answerers):
    ours, stock = Blip(ModelSource(str(answerers["blip"])), torch.float32), BlipForQuestionAnswering
    stock, tokenizer = stock.from_pretrained(answerers["blip"]), AutoTokenizer.from_pretrained(answerers["blip"])
    tokens = ours.encode_frames(FRAMES[0]).cpu().numpy()
    pixels = ours.normalize(FRAMES[0]).cpu()
    torch.testing.assert_close(torch.tensor(tokens), stock.vision_model(pixels)[0], atol=1e-3, rtol=0)
    queries = [Query("what is there?", ("red hat", "egg"), tokens), Query("who?", (), tokens, generate=True)]
    choosing, free = ours.respond(queries)

    def log_probabilities(question, answer):
        frames = torch.tensor(tokens).flatten(0, 1)[None]
        states = stock.text_encoder(tokenizer(question, return_tensors="pt").input_ids, encoder_hidden_states=frames)[0]
        ids = tokenizer(answer, return_tensors="pt").input_ids
        logits = stock.text_decoder(ids[:, :-1], encoder_hidden_states=states).logits
        return logits.log_softmax(dim=-1)[0].gather(1, ids[0, 1:, None]).detach()

    expected = [2 * log_probabilities("what is there?", it).mean().item() for it in ("red hat", "egg")]
    assert choosing.choice_scores == pytest.approx(expected, abs=1e-3) and choosing.states.shape == (2, 48)
    assert free.first_tokens["cat"] == pytest.approx(log_probabilities("who?", "cat")[0].item(), abs=1e-3)
    assert ours.respond(queries[1:])[0].answers == pytest.approx(free.answers, abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["t5", "llama", "smolvlm"])
def test_a_prompted_model_scores_choices_and_answers_from_its_context(answerers, kind, dtype):
    source = ModelSource(str(answerers[kind]))
    model = (VQA if kind == "smolvlm" else Reader).model_class(source)(source, dtype)
    contexts = ["there is a cat", "hello ann"]
    if kind == "smolvlm":
        contexts = [model.encode_frames(frames).float().cpu().numpy() for frames in FRAMES]
    first, second = model.respond([Query("what <image> [SEP]?", ("cat", "egg", "hat"), it) for it in contexts])
    assert np.exp(first.choice_scores).sum() == pytest.approx(1) and first.states.shape == (3, 48)
    assert first.choice_scores != second.choice_scores
    [free] = model.respond([Query("what?", (), contexts[0], generate=True)])
    assert free.states.shape == (1, 48) and free.first_tokens and all(score < 0 for score in free.answers.values())


def test_another_kind_of_model_is_refused(tiny_encoder):
    for prior in (VQA, Reader):
        with pytest.raises(ValueError, match="_model must be"):
            prior.model_class(ModelSource(str(tiny_encoder)))


@pytest.mark.parametrize(
    "forms",
    ["ride riding rides", "cut cutting cuts", "dance dancing danced", "man men", "two 2", "play playing played"],
)
def test_a_words_forms_have_one_stem(forms):
    assert len(set(map(stem, forms.split()))) == 1 and stem("king") != stem("k") and stem("red") != stem("r")


def test_a_frozen_models_words_find_a_tables():
    vocabulary = Vocabulary(["ride", "riding", "a horse", "two", "trampoline", "egg"])
    scores = vocabulary.scores({"riding": -1.0, "horse": -2.0, "2": -3.0, "tram": -2.0})
    assert np.argsort(-scores).tolist() == [1, 0, 2, 3, 4, 5]
    assert vocabulary.covers("brown horses") and not vocabulary.covers("zebra")
    assert merged([("Two.", np.log(0.2)), ("2", np.log(0.3)), ("", 0)]) == {"Two": pytest.approx(np.log(0.5), abs=1e-4)}
    assert expected_count({"two": -1.0, "4": -1.0, "many": -0.1}) == 3


@pytest.mark.parametrize(
    ("question", "choices", "needs_dialogue"),
    [
        ("What is the dog doing?", [], False),
        ("what colour is the ticket?", [], False),
        ("Is there a market?", [], False),
        ("who pours the oil?", [], False),
        ("What does she say about it?", [], True),
        ("What is Penny holding?", [], True),
        ("What is the dog doing in Central Park?", [], False),
        ("Could you tell me the colour of the car?", [], False),
        ("What is this animal called?", [], False),
        ("how much does the ticket cost?", [], True),
        ("Where is it going?", [], True),
        ("what will he bring?", ["melons", "a hat"], True),
    ],
)
def test_a_question_goes_to_the_picture_or_to_the_dialogue(question, choices, needs_dialogue):
    lines = ["The ticket costs ten pounds.", "Penny: I have melons for the market."]
    assert routing.needs_dialogue(question, choices, lines) == needs_dialogue
    assert not routing.needs_dialogue(question, choices, [" "])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_weights_go_to_what_predicts_and_are_never_negative(seed):
    chance = np.random.default_rng(seed)
    telling = [chance.normal(size=chance.integers(2, 6)) for _ in range(400)]
    labels = [int(np.argmax(2 * row + chance.gumbel(size=len(row)))) for row in telling]
    scores = [{"vqa": row, "network": chance.normal(size=len(row)), "reader": -row} for row in telling]
    weights = fit_weights(scores, labels, {"network": 0, "vqa": 1, "reader": 1})
    assert 1.4 < weights["vqa"] - weights["reader"] < 2.5 and min(weights.values()) >= 0 and weights["network"] < 0.25


def test_answers_outside_the_vocabulary_count_as_often_as_they_were_right():
    assert fit_open_bias([np.zeros(1)] * 100, [0] * 20 + [None] * 80) == pytest.approx(np.log(20 / 80), abs=0.02)
