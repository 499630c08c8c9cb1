"""Answers with no run, and from there to a table."""

import csv
import json
import shutil

import pytest
from tiny import run, write_clip
from transformers import AutoModel

import mmft_hf
from mmft_hf import hub
from mmft_hf.media.extraction import Extractor


@pytest.fixture
def options(frozen):
    return [f"--{name}={folder}" for name, folder in frozen.items()]


def test_a_question_reads_only_what_it_needs_and_a_video_is_read_once(clips, frozen, asked, monkeypatch):
    read, extract = [], Extractor.run
    monkeypatch.setattr(Extractor, "run", lambda self, jobs: read.extend(self.kinds) or extract(self, jobs))
    ask, clip = mmft_hf.load(**frozen), clips / "clips/0.gif"
    assert len(ask(clip, "What does Ann say?", choices=["cat", "goat"])) == 2 and "a cat" in asked[0][1].context
    assert ([name for name, _ in asked], read) == (["EncoderDecoder"], ["outline"])
    clip.with_suffix(".srt").unlink()
    answers = ask(clip, ["What is the dog doing?", "Is there a cat?"])
    assert ([name for name, _ in asked[1:]], read) == (["Blip", "Blip"], ["outline", "vqa_tokens"])
    assert {it["answer"] for it in answers[1]} == {"yes", "no"}
    ask(question="What colour is it?", subtitles="the red hat", choices=["red", "blue"])
    assert asked[-1][1].context == "the red hat"  # there is nothing to see


def test_questions_that_go_different_ways_share_a_batch(clips, frozen):
    ask = mmft_hf.load(**frozen, video=clips / "clips/0.gif", precision="float32")
    questions = ["What does Ann say?", "What is the dog doing?", "What colour did Ann say it is?"]
    rows = [{"question": it, "choices": choices} for it in questions for choices in (["cat", "egg"], list("abc"), [])]
    for together, row in zip(ask(rows), rows, strict=True):
        assert together == [it | {"score": pytest.approx(it["score"], abs=1e-4)} for it in ask(row)]


@pytest.mark.parametrize("task", ["open_ended", "multiple_choice", "count"])
def test_it_is_evaluated_on_any_task(task, table, options, evaluated, clips):
    data = "--dataset", table(task).folder
    report = evaluated("zero-shot", *data, *options)
    assert (report["num_questions"], report["seen_in_training"], list(report["by_prior"])) == (6, 0, ["vqa"])
    assert report["candidates"] == (3 if task == "open_ended" else 0) and report["controls"]["swapped"] is not None
    run("explain", "zero-shot", *data, *options, "--out", clips / "page.html")
    (clips / "clips/15.gif").write_text("broken")
    with pytest.raises(SystemExit, match=r"1 of 6 videos are missing or unreadable"):
        evaluated("zero-shot", *data, *options)


def test_a_table_of_dialogue_alone_needs_no_video(tvqa_table, options, evaluated):
    report = evaluated("zero-shot", "--dataset", tvqa_table, *options)
    assert report["coverage"] == 1 and list(report["by_prior"]) == ["overlap", "reader"]
    assert report["without_input"]["frames"] == 7  # those that ask what is shown


def test_saving_makes_an_ordinary_run(clips, frozen, table, options, capsys):
    ask, asking = mmft_hf.load(**frozen), (clips / "clips/0.gif", "What is the dog doing?")
    ask.save_pretrained(folder := clips / "saved")
    assert mmft_hf.load(folder)(*asking) == ask(*asking) and AutoModel.from_pretrained(folder).config.priors
    run("evaluate", folder, "--dataset", table().folder, "--record")
    assert "| test | 6 |" in (folder / "README.md").read_text() and "model.safetensors" in hub._run_files(folder)
    with pytest.raises(ValueError, match="would replace"):
        ask.save_pretrained(folder)
    for arguments in ([*asking, *options], [folder, "--top-k", 5, *asking]):
        capsys.readouterr()
        run("ask", *arguments, "--json")
        assert json.loads(capsys.readouterr().out)["answers"] == ask(*asking)
    with pytest.raises(SystemExit, match="Give a VIDEO and a QUESTION"):
        run("ask", folder, asking[0])


def rows_of(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.parametrize("way", ["ask", "evaluate"])
def test_its_answers_are_corrected_and_given_back(way, clips, options, capsys):
    (questions := clips / "ask.txt").write_text("Is there a cat?\r\n\r\n")
    answers = clips / "answers.csv"
    if way == "ask":
        (clips / "clips/broken.mp4").write_text("broken")
        (clips / "clips").rename(clips / "-clips")
        run("ask", clips / "-clips", "--questions", questions, "--out", answers, *options)
        assert "cannot be decoded" in rows_of(answers)[-1]["error"]
    else:
        rows = [{"video": f"clips/{number}.gif", "question": "Is there a cat?"} for number in range(21)]
        unlabelled = mmft_hf.prepare(rows, clips / "unlabelled", videos=clips, columns={"answer": ""})
        run("evaluate", "zero-shot", "--dataset", unlabelled.folder, "--predictions", answers, *options)
    rows = rows_of(answers)[:21]
    rows[0]["answer"] = "perhaps"
    with answers.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])

    run("prepare", "custom", answers, "--out", clips / "data", "--split", "train")
    assert "21 questions on 21 videos, 20 model-labelled" in capsys.readouterr().err
    assert [row.answer for row in mmft_hf.Table.open(clips / "data").questions("train")].count("perhaps") == 1
    assert "20 are model-labelled" in (clips / "data/README.md").read_text()


@pytest.mark.parametrize("splits", [[""], ["Train", "val"]])
def test_clips_in_folders_by_class_are_a_table(tmp_path, splits):
    for number, (split, name) in enumerate((split, name) for split in splits for name in ["0", "no fight"] * 5):
        write_clip(tmp_path / "raw" / split / name / f"{number}.GIF", "red", number)
    (tmp_path / "raw/metadata.json").write_text('{"fps": 2}')
    table = mmft_hf.prepare(tmp_path / "raw", tmp_path / "data")
    rows = [row for split in table.splits for row in table.questions(split)]
    assert len(rows) == 10 * len(splits) and len(table.splits) == (2 if splits[0] else 3)
    assert all(
        row.question == "What is shown?" and table.videos.paths[row.video_id].parent.name == row.answer for row in rows
    )
    assert {row.answer for row in table.questions("validation")} == {"0", "no fight"}
    shutil.copy(table.videos.paths[rows[0].video_id], tmp_path / "raw")
    with pytest.raises(SystemExit, match="1 videos lie in no class's folder"):
        run("prepare", "custom", tmp_path / "raw", "--out", tmp_path / "data")


@pytest.mark.downloads
def test_the_shipped_model_sees_and_reads(tmp_path):
    write_clip(clip := tmp_path / "clip.gif", "red", 255)
    ask = mmft_hf.load()
    assert ask(clip, "What colour is it?", subtitles="The sea is blue.")[0]["answer"] == "red"
    said = "Ann: Where are you going?\nBob: To the market."
    assert "market" in ask(clip, "Where does Bob say that he is going?", subtitles=said)[0]["answer"]
