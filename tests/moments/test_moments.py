import json
import random
import re

import huggingface_hub
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media_samples import write_video
from tiny import THINGS, make_clips, make_detector, make_frames_table, run

import mmft_hf
from mmft_hf.media import memory
from mmft_hf.media.index import PictureIndex
from mmft_hf.moments.base import as_clock
from mmft_hf.moments.dialogue import DialogueIndex

GRASS, FIRE = "What colour is the grass?", "What colour is the fire?"


@pytest.fixture(scope="module")
def reader(tvqa_table, tiny_encoder, tmp_path_factory):
    """The folder of a run that reads subtitles."""
    folder = tmp_path_factory.mktemp("reader") / "run"
    mmft_hf.train("mmft-small", tvqa_table, folder, encoder=tiny_encoder, streams="s", max_steps=1, disable_tqdm=True)
    return folder


def meeting():
    """Half an hour of chatter, in which each person once names a thing."""
    cues = [{"start": at, "end": at + 2.5, "text": "hello there, hello"} for at in range(0, 1800, 3)]
    for place, name, thing in ((100, "Zoe", "goat"), (400, "Max", "drum")):
        cues[place]["text"] = f"{name}: there is a {thing}"
    return cues


def covers(moment, second):
    return moment["start"] <= second <= moment["end"] <= moment["start"] + 30


def test_the_dialogue_is_searched(reader):
    ask = mmft_hf.load(reader)
    for name, thing, second in (("Zoe", "goat", 301), ("Max", "drum", 1201)):
        best = ask(question=f"What is said by {name}?", choices=THINGS, subtitles=meeting())[0]
        assert best["answer"] == thing and covers(best["moments"][0], second) and thing in best["moments"][0]["text"]
    lost = ask(question="What is said?", choices=["egg", "hat"], subtitles=meeting())[0]
    assert lost["doubt"] == "nothing in the video matches the question" and lost["moments"] == []
    assert covers(ask(question="What is said at the end?", choices=THINGS, subtitles=meeting())[0]["moments"][0], 1790)


def test_an_end_is_read_only_if_the_subject_is_not_elsewhere(reader):
    for ending in ("in the end", "at the end"):
        best = mmft_hf.load(reader)(question=f"What does Zoe say {ending}?", choices=THINGS, subtitles=meeting())[0]
        assert covers(best["moments"][0], 301)


def test_a_steady_video_is_as_sure_as_a_clip_of_it(quick, siglip, tmp_path):
    table = make_frames_table(tmp_path, ["red", "blue"], "multiple_choice")
    ask = mmft_hf.train("gnnm-small", table, tmp_path / "run", **quick, search_model=siglip)
    video = write_video(tmp_path / "red.mp4", np.broadcast_to(np.uint8([255, 0, 0]), (2000, 16, 16, 3)))
    clip, whole = (ask(video, "What colour is it?", choices=["red", "blue"], end=end)[0] for end in (5, None))
    assert whole["score"] == pytest.approx(clip["score"], abs=0.01) and len(whole["moments"]) == 3


def test_what_is_not_searched(quick, long_video, answerers, tmp_path):
    """No search model is at hand here."""
    lines = (make_clips(tmp_path) / "questions.csv").read_text() + "\nlong.mp4,What colour is it?,blue,validation"
    (tmp_path / "questions.csv").write_text(lines)
    mmft_hf.train("gnnm-small", tmp_path / "questions.csv", tmp_path / "run", **quick | {"max_steps": 1})
    ask, zero_shot = mmft_hf.load(tmp_path / "run"), mmft_hf.load(reader_model=answerers["t5"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
        assert ask(np.zeros((300, 16, 16, 3), np.uint8), GRASS)[0]["moments"] == []
        assert zero_shot(long_video, "What does Ann say?", subtitles="Ann: a boat", choices=THINGS)[0]["moments"] == []
        long, short = (best for best, *_ in ask([long_video, tmp_path / "clips/0.gif"], GRASS))
    assert "siglip2" in long["error"] and short["answer"]


def test_evidence_shows_only_the_lines_that_were_read_with_their_times(reader):
    page = mmft_hf.load(reader).explain(None, "What is said by Max?", choices=["drum", "egg"], subtitles=meeting())
    times = re.findall(r'<span class="ev-note">(\d+):\d\d</span> (?:hello|Max)', page)
    assert "20:00</span> Max: there is a drum" in page and "Zoe" not in page and set(times) <= {"19", "20"}


def test_the_picture_is_searched_and_indexed_once(colours, long_video, knows_grass_and_fire, monkeypatch, capsys):
    indexed, compute = [], PictureIndex.compute
    monkeypatch.setattr(PictureIndex, "compute", lambda *args: indexed.append(1) or compute(*args))
    grass, fire = (answers[0] for answers in mmft_hf.load(colours)(long_video, [GRASS, FIRE]))
    assert (grass["answer"], fire["answer"]) == ("green", "red")
    assert 40 <= grass["moments"][0]["start"] < grass["moments"][0]["end"] <= 50
    memory.recent.clear()  # as in a new process
    run("ask", colours, long_video, FIRE)
    assert re.search(r"^At 1:3\d to 1:3\d", capsys.readouterr().out, re.MULTILINE) and len(indexed) == 1
    inside = mmft_hf.load(colours)(long_video, FIRE, start=0, end=80)[0]
    assert all(moment["end"] <= 80 for moment in inside["moments"])


def test_evaluate_hides_spans_and_scores_the_moments(colours, long_video, knows_grass_and_fire, evaluated, tmp_path):
    rows = [
        {"video": long_video.name, "question": question, "answer": answer, "start": start, "end": start + 10}
        for question, answer, start in ((GRASS, "green", 40), (FIRE, "red", 90), (GRASS, "blue", 110))
    ]
    table = mmft_hf.prepare(rows, tmp_path / "table", videos=tmp_path, split="test")
    assert evaluated(colours, "--dataset", table.folder)["accuracy"] == 1
    report = evaluated(colours, "--dataset", table.folder, "--hide-spans", "--predictions", tmp_path / "out.json")
    assert report["accuracy"] == report["moments"]["first"] == pytest.approx(2 / 3)
    first = next(iter(json.loads((tmp_path / "out.json").read_text()).values()))
    assert first["moments"] == mmft_hf.load(colours, precision="float32")(long_video, GRASS)[0]["moments"]


def test_a_papers_recipe_keeps_its_own_rule(tvqa_table, tiny_encoder, tmp_path):
    settings = {"encoder": tiny_encoder, "encoder_layer": -1, "streams": "s", "fusion_heads": 2, "max_steps": 1}
    ask = mmft_hf.train("mmft-tvqa", tvqa_table, tmp_path / "run", **settings)
    assert (
        "Max: there" not in ask.explain(None, "Max?", choices=THINGS[:5], subtitles=meeting()).partition("Subtitles")[2]
    )


def test_a_clip_is_its_own_moment_and_typed_times_lie_in_it(colours, long_video):
    ask, question = mmft_hf.load(colours), "What colour is it?"
    assert ask(colours.parent / "clips/0.gif", question)[0]["moments"] == [{"start": 0, "end": 1}]
    assert ask(long_video, question, start="1:55", end=120.6)[0]["moments"] == [{"start": 115, "end": 120}]
    for span in ({"start": 122}, {"start": 100, "end": "2:10"}):
        with pytest.raises(ValueError, match=r"is past its end. It is 2:00 long"):
            ask(long_video, question, **span)
    assert ask({"video": long_video, "video_id": "long", "question": question, "start": 122})[0]["answer"] == "blue"


def test_concepts_are_of_the_span(long_video, tmp_path):
    spec = mmft_hf.FeatureSpec(detector=str(make_detector(tmp_path / "detector")), max_concept_frames=6)
    processor = type("Processor", (), {"feature_spec": spec, "video_inputs": ("concepts",), "use_time_spans": True})
    for start, colour in ((36, "blue"), (40, "green"), (96, "red")):
        cues = mmft_hf.extract(long_video, processor, start=start, end=start + 4)["concepts"]
        assert [cue["text"] for cue in cues] == [f"{colour} ball"] * 4
        assert (cues[0]["start"], cues[-1]["end"]) == (start, start + 4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 80)), min_size=1, max_size=40), st.integers(0, 200))
def test_moments_are_short_apart_and_inside_the_part_asked_about(times, start):
    chance = random.Random(0)
    cues = [{"start": at, "end": at + length, "text": chance.choice(THINGS[:3])} for at, length in times]
    found = DialogueIndex(cues).search("Which apple?", ["boat", "egg"], start, start + 100)
    spans = sorted((it.moment["start"], it.moment["end"]) for it in found)
    assert all(start <= first <= last <= min(first + 30, start + 100) for first, last in spans)
    assert all(one[1] <= other[0] for one, other in zip(spans, spans[1:], strict=False))  # noqa: RUF007
    assert sum(it.probability for it in found) <= 1 + 1e-9


def test_times_read_as_a_player_shows_them():
    assert list(map(as_clock, [0, 7.5, 59.97, 723, 3723])) == ["0:00", "0:07.5", "1:00", "12:03", "1:02:03"]
