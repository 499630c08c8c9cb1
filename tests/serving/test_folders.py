import csv
import json
import os
import shutil

import pytest
from launching import python, two_processes
from tiny import run

import mmft_hf

QUESTIONS = ["What colour is it?", "=1+1"]


@pytest.fixture
def job(gnnm, demo, tmp_path):
    """The arguments of a job on five videos, of which one is broken."""
    (tmp_path / "videos").mkdir()
    for number in range(4):
        shutil.copy(demo / f"samples/train-{number}.mp4", tmp_path / f"videos/{number}.mp4")
    (tmp_path / "videos/1b.mp4").write_text("no video")
    (tmp_path / "questions.txt").write_text("\n".join(QUESTIONS))
    return "ask", gnnm, tmp_path / "videos", "--questions", tmp_path / "questions.txt", "--out", tmp_path / "out.csv"


def rows_of(job):
    with job[-1].open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_stopped_job_goes_on_and_processes_share_it(job, demo, tmp_path, monkeypatch):
    asked, answer = [], mmft_hf.VideoQuestionAnsweringPipeline.ask_all

    def stopping(ask, videos, *args, **options):
        asked.append(videos[0].name)
        if len(asked) == 4:
            raise KeyboardInterrupt
        return answer(ask, videos, *args, **options)

    monkeypatch.setattr(mmft_hf.VideoQuestionAnsweringPipeline, "ask_all", stopping)
    with pytest.raises(SystemExit):
        run(*job)
    shutil.copy(demo / "samples/test-0.mp4", tmp_path / "videos/0.mp4")
    run(*job)
    assert asked[4:] == ["0.mp4", "1b.mp4", "2.mp4", "3.mp4"] and not list(tmp_path.glob(".*"))
    rows = rows_of(job)
    assert list(rows[0])[:6] == ["video", "question", "answer", "score", "moments", "doubt"]
    assert [bool(row["error"]) for row in rows] == [False] * 4 + [True] * 2 + [False] * 4
    assert rows[1]["question"] == "'=1+1" and json.loads(rows[0]["moments"]) == [{"start": 0, "end": 4}]

    job[-1].unlink()
    python(*two_processes(), "-m", "mmft_hf", *job)
    assert [(it["video"], it["answer"]) for it in rows_of(job)] == [(it["video"], it["answer"]) for it in rows]


def test_a_name_in_no_encoding_stops_nothing(job):
    (job[2] / "0.mp4").rename(job[2] / os.fsdecode(b"caf\xe9.mp4"))
    run(*job)
    assert rows_of(job)[-1]["video"] == "videos/caf?.mp4" and rows_of(job)[-1]["answer"]


def test_in_python_a_bad_file_stops_nothing_else(job):
    ask, videos = mmft_hf.load(job[1]), sorted(job[2].iterdir())
    answers = ask([*videos, "absent.mp4"], QUESTIONS[0])
    assert ["error" in best for best, *_ in answers] == [False, False, True, False, False, True]
    assert answers[2][0]["answer"] is None and "1b.mp4" in answers[2][0]["error"]
    rows = ask.ask_all(job[2], QUESTIONS)
    assert [(row["video"], row["question"]) for row in rows] == [(str(it), text) for it in videos for text in QUESTIONS]
    with pytest.raises(ValueError, match=r"paired one to one.*ask_all"):
        ask(videos, QUESTIONS)
    with pytest.raises(ValueError, match="--questions"):
        ask(job[2], QUESTIONS[0])
