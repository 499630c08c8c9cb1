import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import THINGS, make_tokenizer

from mmft_hf import MMFTBertProcessor
from mmft_hf.modeling.overlap import OverlapScorer, commonest_words, measure_overlap, overlap_size, rarities
from mmft_hf.modeling.windows import Passage

ANYWHERE, IN_SPAN, NEAR_QUESTION = 2, 3, 4
TEXTS = st.lists(st.sampled_from([*THINGS, "?", "猫"]), max_size=4).map(" ".join)


def test_a_choice_is_credited_for_its_own_rare_words_where_they_occur():
    lines = ["Who rang?", "The PLUMBER's van.", *["..."] * 8, "the baker"]
    pieces = [Passage(text, in_span=text == "the baker") for text in lines]
    rarity = rarities(tuple(commonest_words([f"the {thing}" for thing in THINGS])))
    assert rarity == {"the": 0}
    measures = measure_overlap("Who rang?", ["plumbers", "a baker", "the vet", "who rang"], [pieces], rarity)
    found = measures[:, [ANYWHERE, IN_SPAN, NEAR_QUESTION]] > 0
    assert found.tolist() == [[True, False, True], [True, True, False], [False] * 3, [False] * 3]


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("It costs 1000000.", ["1000000", "100000"]),
        ("It is 3.5, I think", ["3.5", "5.3"]),
        ("我带了蜂蜜。", ["蜂蜜", "苹果"]),
        ("मैं किताब लाया", ["किताब", "तकिया"]),
    ],
)
def test_numbers_and_other_scripts(line, choices):
    assert (measure_overlap("?", choices, [[Passage(line, True)]], {})[:, ANYWHERE] > 0).tolist() == [True, False]


def test_lines_that_were_cut_from_the_context_still_count():
    processor = MMFTBertProcessor(make_tokenizer(), streams=["s"], word_overlap=True, max_length=16, truncation="end")
    batch = processor("what?", ["goat", "egg"], subtitles=["hello"] * 50 + ["goat"])
    assert (batch.overlap[0, :, ANYWHERE] > 0).tolist() == [True, False]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(TEXTS, st.lists(TEXTS, min_size=2, max_size=5), st.lists(st.lists(st.builds(Passage, TEXTS, st.booleans()))))
def test_measures_are_finite_and_follow_their_choices(question, choices, contexts):
    measures = measure_overlap(question, choices, contexts, {"cat": 0.0})
    assert np.isfinite(measures).all() and measures.shape == (
        len(choices),
        overlap_size(len(contexts), has_choices=True),
    )
    np.testing.assert_allclose(measure_overlap(question, choices[::-1], contexts, {"cat": 0.0}), measures[::-1])


def test_the_fit_finds_the_measure_that_tells():
    torch.manual_seed(0)
    num_choices, scorer = [2, 5] * 100, OverlapScorer(2)
    measures = torch.randn(sum(num_choices), 2)
    scorer.fit(
        list(measures.split(num_choices)), torch.stack([rows[:, 1].argmin() for rows in measures.split(num_choices)])
    )
    assert scorer.weights[1] < -3 and scorer.weights[0].abs() < 0.5
