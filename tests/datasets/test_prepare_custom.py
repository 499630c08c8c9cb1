import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmft_hf.cli import main
from mmft_hf.datasets_scripts import custom_files
from mmft_hf.datasets_scripts.custom_cells import read_span
from mmft_hf.datasets_scripts.records import Record, read_csv_records
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.questions import Question

CLEAN = """\
video,question,option_a,option_b,option_c,answer,start,end,split
v/a.mp4,"Who, or what?",Zoë,None,a café,None,1.5,75,train
v/b.mp4,Where?,left,right,,left,,,train
"""
EXPECTED = [
    Question("1", "v/a.mp4", None, "Who, or what?", "who", ["Zoë", "None", "a café"], "None", 1, 1.5, 75.0),
    Question("2", "v/b.mp4", None, "Where?", "where", ["left", "right"], "left", 0, None, None),
]
ROWS = [
    {"video": q.video_id, "question": q.question, "choices": q.choices, "answer": q.answer, "split": "train"}
    | {"start": q.start, "end": q.end}
    for q in EXPECTED
]
SPREADSHEET = """\
Our questions, March;;;;;;;;;
;;;;;;;;;
Video File;QUESTION;A;B;C;Correct answer;Start (s);End (s);Split;
v\\a.mp4;Who,\xa0or what? ;Zoë;None;a café;b;1,5;01:15;Train;
;;;;;;;;;

./v/b.mp4;Where?;left;right;;(A);;;TRAINING;
""".replace("\n", "\r\n")
LISTS = """\
video\tq\toptions\tlabel\tstart\tend\tsplit
v/a.mp4\tWho, or what?\t['A. Zoë', 'B. None', 'C. a café']\t1.0\t0:00:01.5\t7.5E+01\ttrain
v/b.mp4\tWhere?\tleft | right\t0\t\t\ttrain
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("bom.CSV", SPREADSHEET.encode("utf-8-sig")),
        ("windows.csv", SPREADSHEET.encode("cp1252")),
        ("unicode.txt", SPREADSHEET.replace(";", "\t").encode("utf-16")),
        ("lists.tsv", LISTS),
        ("list.json", ROWS),
        ("lines.jsonl", ROWS),
        ("lines.json", "\n".join(map(json.dumps, ROWS))),
        ("wrapped.json", '{"version": 1, "data": [\n' + ",\n".join(map(json.dumps, ROWS)) + "]}"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_form_gives_the_same_rows(prepared, write, name, content):
    assert prepared("custom", write(name, content)).questions("train") == EXPECTED


def test_parquet(prepared, write):
    pq.write_table(pa.Table.from_pylist(ROWS), path := write("q.parquet"))
    assert prepared("custom", path).questions("train") == EXPECTED


@pytest.fixture
def hub(load_dataset, raw, monkeypatch):
    """Serve the raw folder as the data set me/questions."""
    import datasets

    for name in ("load_dataset", "load_dataset_builder"):
        load = getattr(datasets, name)
        monkeypatch.setattr(datasets, name, lambda _, config, load=load, **options: load(str(raw), config, **options))


def test_hub_csv_keeps_its_splits_and_its_strings(prepared, write, hub):
    for split, answer in {"train": "None", "test": "NA"}.items():
        write(f"{split}.csv", f"video,question,answer\n{split}.mp4,Who?,{answer}\n")
    table = prepared("custom", "me/questions")
    assert [table.questions(split)[0].answer for split in table.splits] == ["None", "NA"]


def test_hub_videos_and_class_labels(prepared, write, hub):
    import datasets

    features = {"video": datasets.Video(), "question": datasets.Value("string")}
    features["label"] = datasets.ClassLabel(names=["cat", "dog"])
    rows = [{"video": {"bytes": None, "path": "a.mp4"}, "question": "Who?", "label": 1}]
    pq.write_table(pa.Table.from_pylist(rows, datasets.Features(features).arrow_schema), write("train.parquet"))
    (question,) = prepared("custom", "me/questions").questions("train")
    assert (question.video_id, question.answer) == ("a.mp4", "dog")


def test_a_folder_of_files_named_by_split(prepared, write, raw, capsys):
    for name in ("qa_train", "qa_dev", "notes"):
        write(f"{name}.csv", f"video,question,answer\na.mp4,Who?,{name}\n")
    table = prepared("custom", raw)
    assert [table.questions(split)[0].answer for split in table.splits] == ["qa_train", "qa_dev"]
    assert "do not say one split: notes.csv" in capsys.readouterr().err


def test_a_full_path_elsewhere_is_not_turned_into_a_way_through_this_machine(refusal, write, tmp_path):
    (private := tmp_path / "private").mkdir()
    sheet = write("q.csv", f"video,question,answer\na.mp4,Who?,Ann\n{private}/b.mp4,Who?,Bo\n")
    assert "Give full paths for all of them" in refusal("custom", sheet)


@pytest.mark.parametrize(
    ("row", "labels"),
    [
        ("x,y,z,1", {"index0": 1, "index1": 0}),
        ("3,0,1,0", {"text": 1, "index0": 0}),
        ("b,a,c,a", {"text": 1, "letter": 0}),
    ],
)
def test_asks_where_an_answer_has_two_readings(prepared, refusal, write, row, labels):
    sheet = write("q.csv", f"video,question,a1,a2,a3,answer\na.mp4,Which?,{row}\n")
    assert " or ".join(f"--answer-format {name}" for name in labels) in refusal("custom", sheet)
    for name, label in labels.items():
        assert prepared("custom", sheet, "--answer-format", name).questions("train")[0].label == label


def test_answers_in_another_letter_case_are_the_same_answer(prepared, write):
    answers = ["Clock", "clock", "Ann", "Ann", "ann", ""]
    sheet = write("q.csv", "video,question,answer\n" + "".join(f"a.mp4,Who?,{answer}\n" for answer in answers))
    assert [it.answer for it in prepared("custom", sheet).questions("train")] == [*["clock"] * 2, *["Ann"] * 3, None]


def test_integer_answers_need_a_task(prepared, refusal, write):
    sheet = write("q.csv", "video,question,answer\na.mp4,How often?,3.0\n")
    assert "--task count" in refusal("custom", sheet)
    table = prepared("custom", sheet, "--task", "count")
    assert (table.task, table.questions("train")[0].answer) == ("count", "3")
    assert prepared("custom", sheet, "--task", "open-ended").task == "open_ended"


def test_columns_can_be_named(prepared, refusal, write):
    sheet = write("q.csv", "Titel\nFilm;Frage;Ja;Nein;Richtig;Ort\na.mp4;Wer?;ich;du;du;Bonn\n")
    assert "Its columns are: Film, Frage" in refusal("custom", sheet)
    names = ["video=film", "question=Frage", "choices=Ja,Nein", "answer=Richtig", "group=Ort"]
    table = prepared("custom", sheet, *(f"--column={name}" for name in names))
    assert table.questions("train") == [
        Question("1", "a.mp4", "Bonn", "Wer?", "wer", ["ich", "du"], "du", 1, None, None)
    ]


def test_a_table_without_answers_is_a_test_split(prepared, refusal, write):
    sheet = write("q.csv", "video,question\na.mp4,Who?\n")
    assert "--column answer=" in refusal("custom", sheet)
    assert prepared("custom", sheet, "--column", "answer=").questions("test")[0].answer is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",left,,", ",up,,", "line 3: the answer 'up' is not the text of a choice"),
        ("left,right,", "left,,right", "line 3: a question needs two or more choices"),
        ('"Who, or what?"', "Who, or what?", "line 2: more cells than columns"),
        ('what?"', "what?", "line 2: unexpected end of data"),
        ("Where?", "", "line 3: 'question' is empty"),
        ("1.5,75", "80,75", "line 2: the span ends at 75 s"),
        ("1.5,75", '1,"1,500"', "could be 1.500 or 1500 seconds"),
        ("1.5,75", "1.5,1:75", "line 2: in 'end', the time '1:75'"),
        ("1.5,75", "00:10:00,01:15:00", "spreadsheet has taken mm:ss"),
        (",,,train", ",,,holdout", "line 3: the split 'holdout'"),
        ("option_c", "option_d", "are the choices?"),
        ("option_c", "Answer", "could be 'Answer' or 'answer'"),
        ("option_c", "answer", "two columns are named 'answer'"),
        (",end,", ",until,", "--column end=NAME"),
        ("v/b.mp4", "https://example.org/b.mp4", "line 3: https://example.org/b.mp4 is an address"),
    ],
)
def test_a_mistake_is_placed(refusal, write, old, new, message):
    assert message in refusal("custom", write("q.csv", CLEAN.replace(old, new)))


def test_unreadable_sources(refusal, write, raw, monkeypatch):
    assert "Save it as" in refusal("custom", write("q.docx"))
    assert "not a readable workbook" in refusal("custom", write("q.xlsx"))
    assert "not a readable Parquet file" in refusal("custom", write("q.parquet", CLEAN))
    assert "There is no file" in refusal("custom", raw / "absent.csv")
    monkeypatch.setattr(custom_files, "MAX_ROWS", 1)
    assert "limit" in refusal("custom", write("q.csv", CLEAN))


def sheet_of(write, videos):
    return write("q.csv", "video,question,answer,qid\n" + "".join(f"{video},Who?,Ann,1\n" for video in videos))


def test_splits_by_video_whatever_the_order_of_rows(prepared, write):
    def splits(clips):
        sheet = write("q.jsonl", [{"video": f"{clip}.mp4", "question": "Who?", "answer": "Ann"} for clip in clips])
        table = prepared("custom", sheet)
        return [{question.video_id for question in table.questions(split)} for split in table.splits]

    clips = [*range(20)] * 3
    assert [len(videos) for videos in splits(clips)] == [16, 2, 2]
    assert splits(clips) == splits(reversed(clips))


def test_videos_are_known_by_their_relative_path(prepared, write):
    names = ["day1/a.mp4", "day2/a.mp4", "day2/deep/b.MOV"]
    paths = [write(name) for name in names]
    write("day2/a.en.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nHello")
    for written in (["day1/a.mp4", "day2/a", "b"], paths, [f"C:\\Users\\ann\\{name}" for name in names]):
        table = prepared("custom", sheet_of(write, written), "--split", "test")
        assert {video_id: video.path for video_id, video in table.videos.items()} == dict(
            zip(names, paths, strict=True)
        )
        assert [bool(video.subtitles) for video in table.videos.values()] == [False, True, False]


def test_another_video_of_the_same_name_is_never_taken(prepared, refusal, write, capsys, tmp_path):
    write("day1/a.mp4")
    write("day2/a.mp4")
    assert "could be" in refusal("custom", sheet_of(write, ["a.mp4"]))
    sheet = sheet_of(write, ["day1/a.mp4", "day3/a.mp4"])
    assert "q.csv, line 3: no video" in refusal("custom", sheet)
    assert "holds none of the 2 videos" in refusal("custom", sheet, "--videos", tmp_path)
    assert list(prepared("custom", sheet, "--skip-missing").videos) == ["day1/a.mp4"]
    assert "1 found, 1 missing" in capsys.readouterr().err


def test_the_summary_tells_of_videos_shared_between_splits(prepared, write, capsys):
    prepared("custom", write("q.csv", "video,question,answer,split\na.mp4,Who?,Ann,train\na.mp4,Who?,Ann,test\n"))
    summary = capsys.readouterr().err
    assert all(
        part in summary for part in ("task: open_ended", "'Ann' 100.0%", "1 in train and test", "none of 1 found")
    )


CELLS = st.text('ab ,;|\t"\n', min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=4), st.sampled_from(",;\t|"))
def test_cells_survive_any_delimiter(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["Title"], ["x", "y"], *rows])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode())
    assert [tuple(record.cells.values()) for record in read_csv_records(path, lambda names: "y" in names)] == rows


@settings(deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6))
def test_all_spellings_of_a_time_agree(centiseconds):
    minutes, seconds = centiseconds // 6000, centiseconds % 6000 / 100
    clock = f"{minutes // 60}:{minutes % 60:02}:{seconds:05.2f}"
    for text in (f"{centiseconds / 100:,.2f}", f"{minutes}:{seconds:05.2f}", clock, clock.replace(".", ",")):
        assert read_span(Record("here", {"start": 0, "end": text}), "start", "end") == (0, centiseconds / 100)


def test_real_next_qa_goes_through_as_it_is(prepared, real_data):
    table = prepared("custom", real_data / "next-qa/val.csv")
    questions = {question.id: question for split in table.splits for question in table.questions(split)}
    assert (len(questions), len(table.videos), table.task) == (4_996, 570, "multiple_choice")
    assert (questions["4010069381_6"].label, questions["4010069381_6"].question_type) == (0, "CH")


def test_real_actions(prepared, real_data):
    table = prepared("custom", real_data / "actions/questions.csv")
    assert [len(table.questions(split)) for split in table.splits] == [1_008, 168, 336]
    assert sum(video.path.is_file() for video in table.videos.values()) == 252


def test_a_video_keeps_its_split_once_its_file_is_found(tmp_path):
    (tmp_path / "raw").mkdir()
    file = tmp_path / "raw/train.csv"
    file.write_text("video,question,answer\n" + "".join(f"{number},What?,thing\n" for number in range(40)))

    def held_out(raw):
        main(["prepare", "custom", str(raw), "--out", str(tmp_path / "table")])
        return [question.id for question in Table.open(tmp_path / "table").questions("test")]

    before = held_out(file)
    for number in range(40):
        (tmp_path / f"raw/{number}.mp4").write_text(str(number))
    assert held_out(file) == before and len(before) == 4
    assert held_out(file.parent) == before
