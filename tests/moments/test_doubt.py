from dataclasses import replace

import numpy as np
import pytest
import torch
from media_samples import numbered, write_video
from tiny import make_clips, write_clip
from transformers import AutoModel, AutoProcessor

import mmft_hf
from mmft_hf.answer_kinds import answer_kinds
from mmft_hf.evaluation.trust import calibration
from mmft_hf.modeling.familiarity import Familiarity
from mmft_hf.rewording import known_wording

QUESTION = "What colour is it?"


def test_each_kind_of_guess_has_its_reason(colours, tmp_path):
    ask, clip = mmft_hf.load(colours), colours.parent / "clips/15.gif"
    assert ask(clip, QUESTION)[0]["doubt"] is None
    assert "question is unlike" in ask(clip, "What is the capital of France?")[0]["doubt"]
    assert "blank" in ask(write_video(tmp_path / "black.mp4", numbered(1).repeat(10, 0)), QUESTION)[0]["doubt"]
    assert "This is a guess" in ask.explain(clip, "Who won?")


def test_other_footage_is_doubted(quick, siglip, tmp_path):
    table = mmft_hf.prepare(make_clips(tmp_path, ("red", "crimson")) / "questions.csv", tmp_path / "table")
    ask = mmft_hf.train("gnnm-small", table, tmp_path / "run", **quick | {"appearance_backbone": siglip})
    write_clip(tmp_path / "other.gif", "aqua", 0)
    own, other = (
        best["doubt"] or "" for best, *_ in ask([tmp_path / "clips/15.gif", tmp_path / "other.gif"], QUESTION)
    )
    assert "video is unlike" in other and "video is unlike" not in own


def test_zero_shot_doubts_what_it_cannot_know(colours, answerers):
    ask = mmft_hf.load(vqa_model=answerers["blip"], reader_model=answerers["t5"])
    assert "no subtitles" in ask(colours.parent / "clips/0.gif", "What does Ann say?", subtitles="")[0]["doubt"]
    assert "nothing in the video" in ask(question="What is the capital of France?", subtitles="a cat")[0]["doubt"]
    assert "nothing" not in str(ask(question="What do they say in the video?", subtitles="a cat")[0]["doubt"])
    assert "stands out" in ask(colours.parent / "clips/0.gif", QUESTION, choices=["plum", "teal"])[0]["doubt"]


@pytest.mark.parametrize(
    ("typed", "understood"),
    [
        ("What does the person do at the end?", "What does the person do last?"),
        ("At the start, what did she do in this video?", "What does the person do first?"),
        ("which action does the man perform prior to jumping", "What does the person do right before jumping?"),
        ("What does the person do second?", None),
        ("What does the dog do first?", None),
        ("What does the right person do first?", None),
        ("What does person 2 do in the t-shirt?", None),
        ("What did person 1 do in the T-shirt?", "What does person 1 do in the t-shirt?"),
        ("What does the person not do last?", None),
        ("What does the person do after jumping?", None),
    ],
)
def test_rewordings_are_understood_or_left_alone(typed, understood):
    familiarity = Familiarity(0)
    familiarity.add_questions(f"What does the person do {it}?" for it in ("first", "last", "right before jumping"))
    familiarity.add_questions(["What does person 1 do in the T-shirt?"])
    wording = known_wording(familiarity, typed)
    assert wording == (understood or typed) and (familiarity.question_novelty(wording) == 0) == bool(understood)


def test_a_reworded_question_gets_the_same_answer(colours):
    ask, clip = mmft_hf.load(colours), colours.parent / "clips/16.gif"
    assert ask(clip, "which color is it in this video") == ask(clip, QUESTION)


def test_scores_are_calibrated_in_the_saved_model(colours):
    model, processor, clip = AutoModel.from_pretrained(colours), AutoProcessor.from_pretrained(colours), "clips/15.gif"
    with torch.no_grad():
        best = (
            model(**processor(QUESTION, **mmft_hf.extract(colours.parent / clip, processor))).logits.softmax(-1).max()
        )
    assert mmft_hf.load(colours, precision="float32")(colours.parent / clip, QUESTION)[0]["score"] == pytest.approx(
        best
    )
    assert 0.7 < best < 0.95  # three right answers on held-out videos prove no more


def test_calibration_error():
    assert calibration(np.array([0.95, 0.95, 0.25, 0.25]), np.array([1, 0, 0, 0]))["error"] == pytest.approx(0.35)


def test_the_report_has_scores_with_and_without_doubt_and_counts_stills(colours, tmp_path):
    write_clip(tmp_path / "a.gif", "red", 99)
    write_video(tmp_path / "still.mp4", numbered(1, 80))
    rows = [
        {"video": "a.gif", "question": QUESTION, "answer": "red"},
        {"video": "still.mp4", "question": "Who won?", "answer": "Ann"},
    ]
    report = mmft_hf.evaluate(colours, mmft_hf.prepare(rows, tmp_path / "table", videos=tmp_path, split="test"))
    assert report.doubt | {"reasons": 0} == {"share": 0.5, "accuracy_doubted": 0, "accuracy_undoubted": 1, "reasons": 0}
    assert all(text in str(report) for text in ("Calibration error", "Doubted: 50.0%", "Stills, of one frame"))
    assert "is a still" in mmft_hf.load(colours).explain(tmp_path / "still.mp4", QUESTION)


def test_in_a_mixed_sheet_each_question_gets_its_own_kind_of_answer(tmp_path, quick):
    lines = (make_clips(tmp_path) / "questions.csv").read_text().splitlines()
    for number, (video, _, colour, split) in enumerate(line.split(",") for line in lines[1:]):
        lines += [f"{video},Is it red?,{'yes' if colour == 'red' else 'no'},{split}"]
        lines += [f"{video},How many dots are there?,{number % 2 + 1},{split}"]
    (tmp_path / "questions.csv").write_text("\n".join(lines))
    table = mmft_hf.prepare(tmp_path / "questions.csv", tmp_path / "table")
    ask = mmft_hf.train("gnnm-small", table, tmp_path / "run", **quick | {"max_steps": 1})
    kinds = {"Was it dark?": {"yes", "no"}, "How many cats?": {"1", "2"}, "Which hue?": {"red", "green", "blue"}}
    for question, answers in kinds.items():
        assert {it["answer"] for it in ask(tmp_path / "clips/0.gif", question)} == answers
    shirt = replace(table.questions("train")[0], question="What number is on the shirt?", answer="7")
    assert answer_kinds([*table.questions("train"), shirt], {})["open"] == ["count", "open"]
    assert mmft_hf.evaluate(tmp_path / "run", table).to_dict()["by_kind"].keys() == {"yes/no", "count", "open"}
