import json
import re
import shutil
import subprocess

import av
import datasets
import numpy as np
import pytest
import torch
from media_samples import numbered, write_video
from tiny import run
from transformers import AutoModel, AutoProcessor, pipeline

import mmft_hf
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.report import evaluate_runs
from mmft_hf.media.extraction import Extractor
from mmft_hf.media.subtitles import SUFFIXES

QUESTION, CHOICES = "What is there?", ["a cat", "the red hat", "egg"]


def asking(folder, **options):
    return pipeline("video-question-answering", model=str(folder), **{"precision": "float32"} | options)


def scores(answers):
    return {answer["answer"]: answer["score"] for answer in answers}


def rows_of(table):
    asked = table.questions("test")
    return [
        {"video": str(table.videos.paths[it.video_id]), "question": it.question, "choices": it.choices} for it in asked
    ]


def test_scores_are_those_of_the_model(mmft, clip):
    model, processor = AutoModel.from_pretrained(mmft), AutoProcessor.from_pretrained(mmft)
    expected = model(**processor(QUESTION, CHOICES, **mmft_hf.extract(clip, processor))).logits[0].softmax(-1)
    answers = asking(mmft)(video=clip, question=QUESTION, choices=CHOICES)
    assert scores(answers) == pytest.approx(dict(zip(CHOICES, expected.tolist(), strict=True)), abs=1e-6)
    assert answers == sorted(answers, key=lambda answer: -answer["score"])


@pytest.mark.parametrize(("name", "data"), [("gnnm", "open"), ("mmft", "choices")])
def test_answers_from_files_are_those_of_evaluate(demo, name, data):
    table, folder = Table.open(demo / "data" / data), demo / "runs" / name
    report = evaluate_runs(folder, table, controls=False, precision="float32")
    pairs = zip(report.questions, report.predicted.answers, strict=True)
    expected = [question.choices[answer] if question.choices else answer for question, answer in pairs]
    assert [answers[0]["answer"] for answers in asking(folder)(rows_of(table))] == expected


def test_every_way_to_ask_gives_the_same(gnnm, demo, clip):
    ask, rows = asking(gnnm, top_k=None), rows_of(Table.open(demo / "data" / "open"))
    alone = [pytest.approx(scores(ask(row)), abs=1e-5) for row in rows]
    videos, questions = ([row[name] for row in rows] for name in ("video", "question"))
    data = datasets.Dataset.from_list(rows)
    ways = [ask(rows), ask(data, batch_size=2), ask(iter(rows)), ask(videos, questions)]
    for answers in [*ways, ask(data.cast_column("video", datasets.Video(decode=False)))]:
        assert list(map(scores, answers)) == alone
    assert list(map(scores, ask(clip, questions[:3]))) == alone[:3]
    assert list(map(scores, ask(videos[::3], questions[0]))) == alone[::3]
    assert ask([]) == []
    with av.open(clip) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert scores(ask(frames, questions[0])) == pytest.approx(scores(ask(clip, questions[0])), abs=0.01)


def test_choices_restrict_an_open_ended_model(gnnm, clip, caplog, monkeypatch):
    monkeypatch.setattr("mmft_hf.serving.pipeline.logger.handlers", [caplog.handler])
    ask = asking(gnnm, top_k=2)
    assert len(ask(clip, QUESTION)) == 2
    everything = scores(ask(clip, QUESTION, top_k=None))
    total = everything["ball"] + everything["kite"]
    expected = {"Ball": everything["ball"] / total, "kite": everything["kite"] / total, "zebra": 0}
    assert scores(ask(clip, QUESTION, choices=list(expected), top_k=3)) == pytest.approx(expected)
    assert "never 'zebra'" in caplog.text
    with pytest.raises(ValueError, match="never 'zebra', 'yak'"):
        ask(clip, QUESTION, choices=["zebra", "yak"])


def test_a_count_is_rounded(counter, clip, capsys):
    (answer,) = asking(counter)(clip, "How many?")
    assert int(answer["answer"]) == max(round(answer["score"]), 0)
    run("ask", counter, clip, "How many?")
    assert "before rounding" in capsys.readouterr().out


def test_subtitles_and_spans_reach_the_model(mmft, clip):
    ask = asking(mmft, choices=CHOICES)
    usual = ask(clip, QUESTION)
    assert ask(clip, QUESTION, subtitles=clip.with_suffix(".srt")) == usual != ask(clip, QUESTION, subtitles="a cat")
    assert ask(clip, QUESTION, start="0:03.5", end="4") == ask(clip, QUESTION, start=3.5, end=4) != usual


def test_a_video_is_read_again_only_when_it_changes(gnnm, clip, tmp_path, monkeypatch):
    ask, video, reads, read = asking(gnnm), shutil.copy(clip, tmp_path), [], Extractor.run
    monkeypatch.setattr(Extractor, "run", lambda self, jobs: reads.append(jobs) or read(self, jobs))
    first = ask(video, QUESTION)
    assert ask(video, ["Who?", QUESTION]) and len(reads) == 2  # its outline, and its features
    shutil.copy(clip.with_stem("test-1"), video)
    assert ask(video, QUESTION) != first and len(reads) == 4


def test_serving_leaves_the_model_whole_and_saves_no_pipeline_code(mmft, clip, tmp_path):
    ask = asking(mmft, precision="bfloat16", choices=CHOICES)
    assert all(weight.dtype == torch.float32 and weight.requires_grad for weight in ask.model.parameters())
    ask.save_pretrained(tmp_path)
    assert "custom_pipelines" not in (tmp_path / "config.json").read_text() and not any(tmp_path.glob("pipeline*"))
    exact = asking(mmft, choices=CHOICES)(clip, QUESTION)
    assert asking(tmp_path, choices=CHOICES)(clip, QUESTION) == exact != ask(clip, QUESTION)
    assert scores(ask(clip, QUESTION)) == pytest.approx(scores(exact), abs=0.02)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"choices": None}, "at least two"),
        ({"choices": "a, b"}, "one list of texts"),
        ({"choices": [CHOICES, CHOICES]}, "one list of texts"),
        ({"question": None}, "Ask a `question`"),
        ({"video": None}, "has no `video`"),
        ({"video": "nowhere.mp4"}, "no such video"),
        ({"video": ["a.mp4"], "question": ["Who?", "Why?"]}, "1 videos for 2 questions"),
        ({"subtitles": "nowhere.srt"}, "no such subtitle file"),
        ({"start": "soon"}, "should be seconds"),
        ({"top_k": 0}, "at least 1"),
        ({"batch_size": 0}, "at least 1"),
        ({"subtitle": "hello"}, "subtitle is not one of the options"),
    ],
)
def test_mistakes_are_named(mmft, clip, mistake, message):
    with pytest.raises((ValueError, OSError), match=message):
        asking(mmft)(**{"video": clip, "question": QUESTION, "choices": CHOICES} | mistake)


def test_ask_prints_one_json_object(mmft, clip, capsys):
    run("ask", mmft, clip, QUESTION, "--choice", *CHOICES[:2], "--choice", CHOICES[2], "--json")
    printed = json.loads(capsys.readouterr().out)
    assert printed == printed["answers"][0] | {"answers": printed["answers"]}
    assert scores(printed["answers"]).keys() == set(CHOICES)


def test_imported_concepts_need_consent(tvqa_table, tiny_encoder, tiny_detector, demo, clip, tmp_path):
    settings = "--encoder", tiny_encoder, "--detector", tiny_detector, "--detector_size", 32, "--max_steps", 1
    run("train", demo / "mmft.yaml", "--dataset", tvqa_table, "--output_dir", tmp_path, *settings)
    question = "ask", tmp_path, clip, QUESTION, "--choice", *CHOICES
    with pytest.raises(SystemExit, match="--allow-substitutes"):
        run(*question)
    run(*question, "--allow-substitutes")
    card = (tmp_path / "README.md").read_text()
    assert "allow_substitutes=True" in card and "license: other" in card


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
@pytest.mark.downloads
def test_speech_is_answered_from_what_is_said(mmft, clip, tmp_path):
    subprocess.run(
        ["espeak-ng", "-s", "140", "-w", tmp_path / "say.wav", "Where are you going? To the market."], check=True
    )
    with av.open(clip) as film, av.open(tmp_path / "say.wav") as sound, av.open(tmp_path / "talk.mov", "w") as both:
        streams = [both.add_stream_from_template(source.streams[0]) for source in (film, sound)]
        for source, stream in zip((film, sound), streams, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                both.mux(packet)
    ask = asking(mmft, video=tmp_path / "talk.mov", question=QUESTION, choices=CHOICES)
    assert "to the market" in ask.explain(tmp_path / "talk.mov", "Who?", choices=["a", "b"]).lower()
    heard = mmft_hf.extract(tmp_path / "talk.mov", ask.processor)["subtitles"]
    assert ask() == ask(subtitles=heard) != ask(subtitles="")


def test_every_awkward_file_is_answered(real_data, gnnm, mmft, clip):
    files = sorted((real_data / "awkward").iterdir())
    sound_only = real_data / "awkward" / "input_audio_only_10sec.mp4"
    videos = [file for file in files if file.suffix not in SUFFIXES and file != sound_only]
    assert len(videos) > 10 and all(asking(gnnm)(videos, QUESTION))
    rows = [{"video": video, "subtitles": ""} for video in videos]
    rows += [{"video": clip, "subtitles": file} for file in files if file.suffix in SUFFIXES]
    assert all(asking(mmft, question=QUESTION, choices=CHOICES)(rows))
    with pytest.raises(SystemExit, match=r"^.*input_audio_only_10sec\.mp4.*no video.*$"):
        run("ask", gnnm, sound_only, QUESTION)


def test_a_question_that_finds_no_subtitles_says_so(mmft, demo, tmp_path, capsys):
    (tmp_path / "late.srt").write_text("1\n00:01:00,000 --> 00:01:02,000\nBye.\n")
    asking = "ask", mmft, demo / "samples/test-0.mp4", "Where is it going?", "--choice", "beach", "forest"
    run(*asking)
    assert "no subtitles" not in capsys.readouterr().err
    run(*asking, "--subtitles", tmp_path / "late.srt", "--start", 0, "--end", 4)
    assert "no subtitles" in capsys.readouterr().err


def test_evidence_decodes_a_video_once_and_again_when_it_changes(gnnm, tmp_path, monkeypatch):
    ask, video = mmft_hf.load(gnnm), tmp_path / "clip.mp4"
    write_video(video, numbered(20))
    page = ask.explain(video, "What moves?")
    with monkeypatch.context() as patch:
        patch.setattr("mmft_hf.media.decoding._decoded", lambda *_: pytest.fail("It was decoded again."))
        assert ask.explain(video, "What moves?") == page
    write_video(video, numbered(20, first=100))
    before, after = (set(re.findall('data:image[^"]+', it)) for it in (page, ask.explain(video, "What moves?")))
    assert before and after and not before & after
