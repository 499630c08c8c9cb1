"""Workbooks, folders, nested files, and the layouts in which benchmarks are released."""

import datetime
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmft_hf.datasets_scripts.prepare import BUILDERS
from mmft_hf.names import TABLE_KINDS

PETS = ["cat", "dog", "bird"]


def rows(table, *fields):
    """Each question's split and these fields."""
    return [(split, *(getattr(it, name) for name in fields)) for split in table.splits for it in table.questions(split)]


def test_a_workbook(prepared, refusal, write):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me first"])
    for split in ("Train", "Test"):
        sheet = book.create_sheet(split)
        for row in (["Pets"], [], ["Video", "Question", "Answer", "Start", "End"]):
            sheet.append(row)
        sheet.append([split, "Who?", "cat", 1.5, datetime.time(0, 1, 15)])
        sheet.append([None, "How many?", 2])
        sheet.merge_cells("A4:A5")
    book.save(path := write("q.xlsx"))
    assert rows(prepared("custom", path), "video_id", "answer", "end") == [
        (split.lower(), split, *rest) for split in ("Train", "Test") for rest in [("cat", 75), ("2", None)]
    ]
    sheet["C4"] = "#N/A"
    book.save(path)
    assert "sheet Test, row 4: 'Answer' is #N/A" in refusal("custom", path)
    book["Train"].title, sheet.title = "Ann", "Bo"
    book.save(path)
    assert "several tables of questions" in refusal("custom", path)


def test_a_videofolder(prepared, write, raw):
    write("train/metadata.csv", "file_name,question,answer\n0.mp4,Who?,cat\n")
    test = write("test/metadata.jsonl", [{"file_name": "0.mp4", "question": "Who?", "answer": "dog"}])
    for split in ("train", "test"):
        write(f"{split}/0.mp4", split)
    assert rows(prepared("custom", raw), "video_id") == [("train", "train/0.mp4"), ("test", "test/0.mp4")]
    assert rows(prepared("custom", test), "video_id") == [("test", "0.mp4")]


def test_rows_without_a_question_take_the_one_given(prepared, refusal, write):
    sheet = write("q.csv", "file_name,label\n0.mp4,cat\n")
    assert "--question TEXT" in refusal("custom", sheet)
    assert rows(prepared("custom", sheet, "--question", "Who?"), "question", "answer") == [("train", "Who?", "cat")]


def test_a_folder_that_save_to_disk_wrote(prepared, write, raw):
    import datasets

    video = write("a.mp4")
    one = datasets.Dataset.from_list([{"video": "a.mp4", "question": "Who?", "options": PETS, "answer": "dog"}])
    datasets.DatasetDict(train=one, test=one).save_to_disk(raw / "saved")
    table = prepared("custom", raw / "saved")
    assert rows(table, "label") == [("train", 1), ("test", 1)] and table.videos["a.mp4"].path == video
    assert rows(prepared("custom", raw / "saved/test"), "label") == [("test", 1)]


def test_a_file_named_for_a_split_is_that_split(prepared, write, raw):
    sheet = write("petsVal.csv", "video,question,answer\n" + "".join(f"{it},Who?,cat\n" for it in range(10)))
    assert prepared("custom", sheet).splits == prepared("custom", raw).splits == ["validation"]
    assert len(prepared("custom", sheet, "--column", "split=").splits) == 3


def test_tables_of_one_split_in_two_subfolders_are_not_mixed(refusal, write, raw):
    for language in ("de", "en"):
        write(f"{language}/test.csv", "video,question,answer\na,Who?,cat\n")
    assert "Give one folder" in refusal("custom", raw)


def test_questions_and_answers_in_two_files(prepared, refusal, write, raw):
    questions = write("questions.csv", "id,video,question\n1,a,Who?\n2,b,Who?\n")
    assert "give the folder of both" in refusal("custom", questions)
    for answers in (
        [{"id": 9, "qid": 2.0, "answer": "dog"}, {"id": 8, "qid": 1, "answer": "cat"}],
        '{"2": "dog", "1": "cat"}',
    ):
        write("answers.json", answers)
        assert rows(prepared("custom", raw, "--split", "test"), "id", "answer") == [
            ("test", "1", "cat"),
            ("test", "2", "dog"),
        ]
    write("answers.json", [{"id": 3, "answer": "dog"}])
    assert "no question in questions.csv has the id '3'" in refusal("custom", raw)


ASKED = [{"question": "Who?", "answer": "cat"}, {"question": "Where?", "answer": "home"}]
TURNS = [("user", "<video>\nWho?"), ("assistant", "cat"), ("user", "Where?"), ("assistant", "home")]


@pytest.mark.parametrize(
    "content",
    [
        {"a.mp4": ASKED},
        {"a.mp4": {"people": ASKED[:1], "places": ASKED[1:]}},
        {"video": "a.mp4", "questions": {"q1": ASKED[0], "q2": ASKED[1]}},
        {"video": "a.mp4", "questions": ASKED},
        {"version": 2, "data": [{"id": "a.mp4", "qa": ASKED}, {"id": "b.mp4", "qa": []}]},
        {"q1": ASKED[0] | {"video": "a.mp4"}, "q2": ASKED[1] | {"video": "a.mp4"}},
        [{"video": "a.mp4", "questions": ["Who?", "Where?"], "answers": ["cat", "home"]}],
        {
            "video": {"0": "a.mp4", "1": "a.mp4"},
            "question": {"0": "Who?", "1": "Where?"},
            "answer": {"0": "cat", "1": "home"},
        },
        [{"id": 1, "video": "a.mp4", "conversations": [{"from": who, "value": text} for who, text in TURNS]}],
        [{"videos": ["a.mp4"], "messages": [{"role": who, "content": [{"text": text}]} for who, text in TURNS]}],
    ],
)
def test_nested_questions(prepared, write, content):
    table = prepared("custom", write("q.json", json.dumps(content)))
    assert rows(table, "video_id", "question", "answer") == [("train", "a.mp4", *it.values()) for it in ASKED]


def test_a_nested_row_without_its_question_is_not_lost(refusal, write):
    assert "a.mp4 2: 'question' is missing" in refusal(
        "custom", write("q.json", json.dumps({"a.mp4": [ASKED[0], {"answer": "x"}]}))
    )


def test_choices_in_a_prompt(prepared, write):
    row = {"video": "a", "question": "Who?\nOptions:\nA. cat\nB. dog\nGive the letter.", "answer": "B"}
    assert rows(prepared("custom", write("q.json", [row])), "question", "choices", "label") == [
        ("train", "Who?", PETS[:2], 1)
    ]


def test_activitynet_qa(prepared, write, raw):
    ids = ["v_xy_1", "v_xy_2"]
    write("dataset/val_q.json", [{"video_name": "xy", "question": "how many", "question_id": it} for it in ids])
    write(
        "dataset/val_a.json",
        [{"answer": a, "type": 7, "question_id": it} for a, it in zip(["2", "two"], ids[::-1], strict=True)],
    )
    write("evaluation/pred_val_example.json", [{"answer": "no", "question_id": ids[0]}])
    write("videos/v_xy.mkv")
    assert rows(prepared("custom", raw), "video_id", "answer", "question_type") == [
        ("validation", "videos/v_xy.mkv", answer, "7") for answer in ("two", "2")
    ]


def test_star(prepared, write, raw):
    choices = [{"choice_id": index, "choice": PETS[index], "choice_program": []} for index in (1, 0, 2)]
    row = {
        "question_id": "Sequence_T1_4",
        "video_id": "AB1",
        "start": 1.5,
        "end": 8.0,
        "question": "Who?",
        "choices": choices,
    }
    write("STAR_val.json", [row | {"answer": "dog", "situations": {"000001": {"actions": []}}}])
    test = write("STAR_test.json", [row])
    write("split_file.json", '{"val": ["AB1"]}')
    assert rows(prepared("custom", raw), "choices", "label", "question_type", "end") == [
        ("validation", PETS, 1, "Sequence", 8),
        ("test", PETS, None, "Sequence", 8),
    ]
    assert prepared("custom", test).splits == ["test"]


def test_perception_test(prepared, write):
    asked = {"id": 0, "question": "Who?", "options": PETS, "answer_id": 1, "area": "memory", "reasoning": "descriptive"}
    tasks = {"grounded_question": [{"id": 0, "question": "Track it.", "answers": [1]}], "mc_question": [asked]}
    videos = {name: {"metadata": {"split": "valid", "video_id": name}} | tasks for name in ("video_1", "video_2")}
    table = prepared("custom", write("all.json", json.dumps(videos)))
    assert rows(table, "id", "label", "group") == [("validation", f"{name}_0", 1, "memory") for name in videos]


def test_mvbench(prepared, write, raw):
    row = {"video": "v.mp4", "question": "How many?", "candidates": ["2", "1", "3"], "answer": "2"}
    write("json/action_count.json", [row])
    write("json/action_localization.json", [row | {"start": 0, "end": 9.5, "accurate_start": 2, "accurate_end": 3}])
    for folder in ("perception/videos", "sta/sta_video"):
        write(f"video/{folder}/v.mp4", folder)
    assert rows(prepared("custom", raw), "video_id", "question_type", "label", "end") == [
        ("test", "perception/videos/v.mp4", "action_count", 0, None),
        ("test", "sta/sta_video/v.mp4", "action_localization", 0, 9.5),
    ]


def test_video_mme(prepared, write, raw):
    row = {"video_id": "001", "duration": "short", "videoID": "x-Y", "question_id": "001-1", "task_type": "Counting"}
    row |= {"question": "Who?", "options": ["A. cat", "B. dog"], "answer": "B"}
    pq.write_table(pa.Table.from_pylist([row]), file := write("videomme/test-00000-of-00001.parquet"))
    write("data/x-Y.mp4")
    write("subtitle/x-Y.srt", '1\n00:00:01,000 --> 00:00:02,000\n<font color="white" size=".72c">Woof</font>\n')
    for source in (raw, file):
        table = prepared("custom", source)
        assert rows(table, "video_id", "answer", "group", "question_type") == [
            ("test", "x-Y.mp4", "dog", "short", "Counting")
        ]
        assert table.videos["x-Y.mp4"].subtitles[0]["text"] == "Woof"


def test_preparing_a_table_loads_no_large_library(write, out):
    sheet = write("q.csv", "video,question,answer\na,Who?,cat\n")
    code = f"""if True:
        import sys
        sys.argv[0] = "mmft-hf"
        from mmft_hf.commands.prepare import prepare
        prepare("custom", {str(sheet)!r}, {str(out)!r})
        print(*sys.modules.keys() & {{"torch", "transformers", "datasets", "av"}}, end="")"""
    assert subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout == b""


def test_the_commands_options_name_every_builder_without_loading_one():
    assert tuple(BUILDERS) == TABLE_KINDS
    command = [sys.executable, "-X", "importtime", "-m", "mmft_hf", "prepare", "--help"]
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "mmft_hf.cli" in imported and "pyarrow" not in imported and "numpy" not in imported
