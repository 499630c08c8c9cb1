import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import THINGS, make_tokenizer

from mmft_hf import MMFTBertProcessor
from mmft_hf.modeling import processing_mmft_bert
from mmft_hf.modeling.formats import Span
from mmft_hf.modeling.windows import tvqa_frames, tvqa_subtitles
from mmft_hf.modeling.word_marks import IN_CONTEXT, IN_QUESTION, IN_SPAN

TOKENIZER = make_tokenizer()
CUES = [{"start": 5.0 * index, "end": 5.0 * index + 2, "text": thing} for index, thing in enumerate(THINGS)]


def read(processor_settings, question="what?", choices=("egg", "a hat"), **inputs):
    batch = MMFTBertProcessor(TOKENIZER, **{"streams": ["s"]} | processor_settings)(question, choices, **inputs)
    return " ".join(TOKENIZER.convert_ids_to_tokens(batch.input_ids))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "[CLS] cat . what ? [SEP] [CLS] egg [SEP] [CLS] a hat [SEP]"),
        ({"layout": "choice_last"}, "cat [SEP] what ? [CLS] egg [SEP] [CLS] a hat [SEP]"),
        ({"layout": "choice_first"}, "what ? [SEP] cat [SEP] [CLS] egg [SEP] [CLS] a hat [SEP]"),
        ({"layout": "paper"}, "[CLS] cat . what ? [SEP] egg [CLS] cat . what ? [SEP] a hat"),
        ({"layout": "paper", "streams": ["q"]}, "[CLS] what ? [SEP] egg [CLS] what ? [SEP] a hat"),
        ({"layout": "paper", "use_time_spans": False}, "[CLS] what ? [SEP] egg . cat [CLS] what ? [SEP] a hat . cat"),
        ({"streams": ["q", "v", "s"], "single_bert": True}, "[CLS] red boat , fish cat . what ? [SEP] [CLS] egg"),
    ],
)
def test_layouts(options, expected):
    assert read(options, subtitles="cat", concepts="Red boat,fish, red boat").startswith(expected)


@pytest.mark.parametrize(
    ("span", "expected"), [((6, 16), [1, 2, 3]), ((5, 10), [0, 1, 2]), ((21, 22), [2, 3, 4, 5]), ((-1, 3), [0])]
)
def test_tvqa_subtitle_rule(span, expected):
    assert tvqa_subtitles(CUES, Span(*span)) == expected


@pytest.mark.parametrize(
    ("frames", "span", "ends"),
    [(200, (2.5, 10), (4, 33)), (600, (20, 40), (27, 63)), (200, (0, 1), (0, 6)), (20, (50, 60), (19, 19))],
)
def test_tvqa_frame_rule(frames, span, ends):
    assert tvqa_frames([None] * frames, Span(*span)) == list(range(ends[0], ends[1] + 1))


def test_windows():
    assert read({"window_margin": 0}, subtitles=CUES, start=6, end=11).startswith("[CLS] boat cat . ")
    assert read({"window_margin": 5}, subtitles=CUES, start=6, end=11).startswith("[CLS] apple boat cat drum . ")
    assert read({"use_time_spans": False}, subtitles=CUES, start=6, end=11).startswith(f"[CLS] {' '.join(THINGS)} .")
    unknown = {"start": float("nan"), "end": float("nan")}  # TVQA reads it as 10 to 30 s
    assert read({"window": "tvqa"}, subtitles=CUES, **unknown).startswith("[CLS] cat drum egg fish . ")
    assert read({"window": "tvqa"}, subtitles=CUES).startswith("[CLS] apple ")
    detected = {"concepts": CUES, "start": 6, "end": 11}  # not one cue per frame at TVQA's rate
    assert read({"window": "tvqa", "streams": ["v"]}, **detected).startswith("[CLS] boat , cat . ")
    assert read({}, subtitles=[]).startswith("[CLS] . what")


def test_truncation_keeps_the_lines_that_match_the_question():
    lines = ["hello hello"] * 200 + ["there is a goat"] + ["hello hello"] * 200
    assert "there is a goat" in read({"max_length": 30}, "goat?", subtitles=lines)
    assert "there is a goat" not in read({"max_length": 30, "truncation": "end"}, "goat?", subtitles=lines)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(0, 30), st.lists(st.integers(0, 50), max_size=6), st.booleans())
def test_truncation_takes_from_the_context_alone(question, choice, lines, single_bert):
    processor = MMFTBertProcessor(TOKENIZER, layout="paper", max_length=40, single_bert=single_bert)
    context = ["hello " * length for length in lines]
    batch = processor("who " * question, ["egg " * choice, "hat"], subtitles=context, concepts=context)
    tokens, passes = TOKENIZER.convert_ids_to_tokens(batch.input_ids), len(batch.lengths)
    assert (tokens.count("who"), tokens.count("egg")) == (2 * passes * question, passes * choice)
    assert max(length for groups in batch.lengths for _, length in groups) <= max(40, question + choice + 3)


def test_marks_say_where_a_word_occurs():
    processor = MMFTBertProcessor(TOKENIZER, streams=["s"], word_marks=True, window_margin=5)
    batch = processor("who?", ["apple", "cat goat", "hat", "who"], subtitles=CUES, start=6, end=11)
    assert batch.mark_ids[[-12, -9, -5, -2]].tolist() == [IN_CONTEXT, IN_CONTEXT | IN_SPAN, 0, IN_QUESTION]


def test_a_span_means_that_part():
    assert read({"window_margin": 0}, subtitles=CUES, start=7, end=15).startswith("[CLS] cat . ")  # two only touch it
    assert read({"window_margin": 0}, subtitles=CUES, start=6, end=6).startswith("[CLS] boat . ")
    rivals = read({"window_margin": 8}, choices=["boat", "cat"], subtitles=CUES, start=9, end=13)
    assert rivals.startswith("[CLS] apple cat drum egg . ")


def test_plain_text_without_line_breaks_is_cut_into_sentences():
    for filler in ("hello hello. ", "hello "):
        assert "a goat" in read({"max_length": 60}, "goat?", subtitles=f"{filler * 300}there is a goat. {filler * 300}")


def test_the_choice_has_the_token_type_of_a_query():
    batch = MMFTBertProcessor(TOKENIZER, streams=["s"])("who?", ["egg", "a hat"], subtitles="cat")
    assert batch.token_type_ids.tolist() == [0, 1, 1, 1, 1, 1] + [0] * 7


def test_text_that_the_encoder_cannot_read_is_pointed_out(monkeypatch):
    monkeypatch.setattr(processing_mmft_bert.logger, "warning_once", (warnings := []).append, raising=False)
    read({}, subtitles="")
    assert not warnings
    read({}, choices=["蜂蜜", "苹果"], subtitles="")
    assert "language" in warnings[0]


def test_special_tokens_in_text_stay_text():
    assert read({}, subtitles="[SEP] [CLS]").count("[SEP]") == 3


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "needs subtitles"),
        ({"subtitles": "", "choices": ["egg"]}, "2 to 1000 choices"),
        ({"subtitles": "", "question": " "}, "must be some text"),
        ({"subtitles": "", "question": "who " * 600}, "reads up to 512"),
        ({"subtitles": "", "start": 3, "end": 1}, "before it starts"),
        ({"subtitles": "ab", "question": ["a", "b"]}, "`subtitles` needs 2 entries"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(ValueError, match=message):
        read({}, **inputs)
