"""Times, choices and answers under the names and in the spellings that people give them."""

import json

import pytest

from mmft_hf.evaluation.exports import write_csv
from mmft_hf.modeling.processing import MAX_CHOICES
from mmft_hf.training.recipe import Recipe


@pytest.fixture
def sheet(write):
    """A table of one video and one question, with further columns."""
    return lambda header, *rows: write(
        "q.csv", f"video,question,{header}\n" + "".join(f"a,Is it?,{it}\n" for it in rows)
    )


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Start time (s),End time (s)", "1.5,90"),
        ("start_ms,end_ms", '1500,"90,000"'),
        ("clipStartMs,clipEndMs", "1500,90000"),
        ("Begin [min],Stop [min]", "0.025,1.5"),
        ("Start (mm:ss),End (mm:ss)", "0:01.5,1:30"),
        ("start,end", "1500 ms,90 s"),
        ("ts", "1.5-90"),
        ("timestamps", '"[1.5, 90]"'),
    ],
)
def test_times_under_other_names(prepared, sheet, header, cells):
    (question,) = prepared("custom", sheet(f"answer,{header}", f"cat,{cells}")).questions("train")
    assert (question.start, question.end) == (1.5, 90)


@pytest.mark.parametrize(
    ("header", "rows", "way_out", "field", "value"),
    [
        ("answer,start,end", ["cat,1500,4000"], "--time-unit ms", "end", 4),
        ("answer,start_frame,end_frame", ["cat,30,60"], "--column start=", "end", None),
        ("answer,von,bis", ["cat,0:01,0:04"], "--column start=", "end", None),
        ("answer,timestamp", ["cat,12.5"], "--column start=", "end", None),
        ("answer,set", ["cat,train", "cat,test"], "--column split=set", "id", "1"),
        ("answer,left,right", ["B,cat,dog", "A,cat,dog"], "--task open_ended", "answer", "B"),
        ("answer,left,right", ["dog,cat,dog", "cat,cat,dog"], "--task open_ended", "answer", "dog"),
        ("answer,wrong 1", ["dog,cat"], "--task open_ended", "answer", "dog"),
    ],
)
def test_asks_about_a_column_that_may_matter(prepared, refusal, sheet, header, rows, way_out, field, value):
    assert way_out in refusal("custom", path := sheet(header, *rows))
    assert getattr(prepared("custom", path, *way_out.split()).questions("train")[0], field) == value


def test_other_columns_are_listed(prepared, sheet, capsys):
    prepared("custom", sheet("answer,Timestamp,captions,blank", "cat,2024-03-01 10:00,A cat sits.,"))
    assert "Columns left unused: Timestamp, captions\n" in capsys.readouterr().err


def test_a_role_under_two_names_is_refused(refusal, write):
    rows = [{"video": "a", "question": "Who?", name: "cat"} for name in ("answer", "label")]
    assert "line 2: the answer is 'label' here" in refusal("custom", write("q.jsonl", rows))


@pytest.mark.parametrize(
    "choices",
    [
        "['a cat' \"Bo's dog\"\n '1 2']",
        "[{'id': 1, 'text': 'a cat'}\n {'id': 2, 'text': \"Bo's dog\"} {'id': 3, 'text': '1 2'}]",
        [{"label": "B", "text": "Bo's dog"}, {"label": "A", "text": "a cat"}, {"label": "C", "text": "1 2"}],
        {"choice_id": [0, 1, 2], "choice": ["a cat", "Bo's dog", "1 2"]},
    ],
)
def test_choices_as_objects_and_arrays(prepared, write, choices):
    table = prepared(
        "custom", write("q.json", [{"video": "a", "question": "Who?", "options": choices, "answer": "A cat."}])
    )
    assert [(it.choices, it.label) for it in table.questions("train")] == [(["a cat", "Bo's dog", "1 2"], 0)]


def test_a_choice_may_be_marked_as_the_answer(prepared, write):
    choices = [{"text": "cat", "correct": False}, {"text": "dog", "correct": True}]
    table = prepared("custom", write("q.json", [{"video": "a", "question": "Zoe\u0308?", "options": choices}]))
    assert [(it.question, it.label) for it in table.questions("train")] == [("Zoë?", 1)]


def test_too_many_choices(refusal, sheet):
    choices = "|".join(f"c{number}" for number in range(MAX_CHOICES + 1))
    assert "line 2: a question may have 1,000 choices" in refusal("custom", sheet("answer,choices", f"c1,{choices}"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["then,cat", "dog"], "line 2: 4 cells, where line 3 has 3"),
        (["cat,", "then,dog,", "cat,"], "line 3: 5 cells, where line 2 has 4"),
    ],
)
def test_an_uneven_row_is_refused(refusal, sheet, rows, message):
    assert message in refusal("custom", sheet("answer,notes", *rows))


def test_a_repeated_key_is_refused(refusal, write):
    assert "line 1: an object has the key 'answer' twice" in refusal(
        "custom", write("q.jsonl", '{"answer": 1, "answer": 2}')
    )
    with pytest.raises(ValueError, match="line 3: learning_rate is already set on line 2"):
        Recipe.load(str(write("r.yaml", "base: gnnm-small\nlearning_rate: 0.1\nlearning-rate: 0.2\n")))


def test_spellings_of_an_answer_are_merged(prepared, sheet, capsys):
    spellings = {"yes": ["Yes.", "Y"], "2": ["2.0", "Two"], "21": ["twenty-one"], "a café": ["a  cafe\u0301"]}
    spellings |= {it: [] for it in ("2.5", "-2", "007", "7", "C", "C++")}
    path = sheet("answer", *(it for usual, others in spellings.items() for it in (usual, *others)))
    assert {it.answer for it in prepared("custom", path).questions("train")} == spellings.keys()
    assert "'Yes.' and 'Y' as 'yes'" in capsys.readouterr().err
    assert len({it.answer for it in prepared("custom", path, "--keep-spellings").questions("train")}) == 16


def test_a_letter_is_not_a_no_and_a_count_may_be_a_word(prepared, sheet, write):
    path = write("q.csv", "video,question,answer\na,Which way?,N\na,Is it?,no\n")
    assert [it.answer for it in prepared("custom", path).questions("train")] == ["N", "no"]
    assert prepared("custom", sheet("answer", "Two"), "--task", "count").questions("train")[0].answer == "2"


@pytest.mark.parametrize(
    ("given", "span"),
    [
        ({}, (None, None)),
        ({"choices": ["A", "cat"], "start": "0", "end": "1200"}, (0, 1200)),
        ({"end": "0:04"}, (0, 4)),
        ({"start": "4"}, (4, None)),
    ],
)
def test_a_models_answers_come_back_without_complaint(prepared, write, capsys, given, span):
    moments = json.dumps([{"start": 1, "end": 2, "text": "A"}])
    row = {"video": "a.mp4", "question": "Who?", "answer": "A", "score": 0.5, "moments": moments, "doubt": "close"}
    write_csv(path := write("answers.csv"), [row | given | {"model-labelled": "A", "error": None}])
    table = prepared("custom", path)
    assert [(it.answer, it.start, it.end) for it in table.questions("train")] == [("A", *span)]
    assert table.model_labelled("train") == 1 and "unused" not in capsys.readouterr().err
