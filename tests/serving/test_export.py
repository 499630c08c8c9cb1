import json
import shutil

import pytest
from launching import python
from media_samples import numbered, write_video
from safetensors import safe_open
from tiny import make_clips, run
from transformers import pipeline

import mmft_hf

QUESTION = "What colour is it?"


def towers(exported):
    [weights] = exported.glob("frozen/*/model.safetensors")
    return {name.partition("_model.")[0] for name in safe_open(weights, "pt").keys() if "_model." in name}  # noqa: SIM118


def test_an_export_answers_without_its_frozen_models_and_can_move(siglip, quick, tmp_path):
    model = shutil.copytree(siglip, tmp_path / "model")
    table = mmft_hf.prepare(make_clips(tmp_path) / "questions.csv", tmp_path / "table")
    settings = quick | {"appearance_backbone": model, "search_model": model, "priors": ["matching"], "max_steps": 2}
    ask = mmft_hf.train("gnnm-small", table, tmp_path / "run", **settings)
    videos = [tmp_path / "clips/0.gif", write_video(tmp_path / "long.mp4", numbered(40).repeat(10, 0))]
    expected, score = ask(videos, QUESTION), mmft_hf.evaluate(tmp_path / "run", table).score
    run("export", tmp_path / "run", "--out", tmp_path / "first")
    small = mmft_hf.export(tmp_path / "first", tmp_path / "small", clips_only=True)
    assert towers(tmp_path / "first") == {"vision", "text"} and towers(small) == {"vision"}
    with pytest.raises(SystemExit, match="Choose an empty or new folder"):
        run("export", tmp_path / "run", "--out", small)

    assert mmft_hf.load(small)(videos, QUESTION) == expected  # by the model itself, which is still there
    shutil.rmtree(model)
    shutil.rmtree(table.default_store)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    videos = [shutil.copy(it, it.with_stem(f"copy-{it.stem}")) for it in videos]
    assert pipeline("video-question-answering", model=str(moved))(videos, QUESTION) == expected
    assert mmft_hf.load(small)(videos[0], QUESTION)[0]["answer"] == expected[0][0]["answer"]
    assert mmft_hf.evaluate(small, table).score == score
    assert "moved" not in json.dumps(mmft_hf.load(moved).processor.to_dict()["feature_spec"])


@pytest.mark.downloads
def test_zero_shot_answers_with_an_empty_cache_and_no_network(answerers, siglip, clip, tmp_path, monkeypatch):
    models = {"vqa_model": answerers["blip"], "reader_model": answerers["t5"], "search_model": siglip}
    exported = mmft_hf.export("zero-shot", tmp_path / "run", **models)
    assert len(list(exported.glob("frozen/whisper-base-*/model.safetensors"))) == 1
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    code = """
import sys, numpy, mmft_hf
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.speech import Transcriber
ask = mmft_hf.load(sys.argv[1])
input_kind("subtitles", ask.processor.feature_spec).load_model(Transcriber)
print([len(it) > 0 for it in ask(sys.argv[2], ["What colour is it?", "What do they say?"])])
try:
    mmft_hf.load()(sys.argv[2], "What colour is it?")
except OSError as error:
    print(error)
"""
    answered, refusal = python("-c", code, exported, clip).splitlines()
    assert answered == "[True, True]" and "The model Salesforce/blip-vqa-base is not wholly in the cache" in refusal
