import pytest
import third_model
from tiny import make_clips, run
from transformers import AutoModel, AutoProcessor

import mmft_hf


def test_it_trains_evaluates_explains_and_reloads(tmp_path):
    table = mmft_hf.prepare(make_clips(tmp_path) / "questions.csv", tmp_path / "data")
    (recipe := tmp_path / "toy.yaml").write_text("model_type: toy\nlearning_rate: 0.1\nnum_train_epochs: 20\n")
    ask = mmft_hf.train(recipe, table, folder := tmp_path / "run", width=4, bf16=False, disable_tqdm=True)
    clip, question = tmp_path / "clips/16.gif", "What colour is it?"
    assert ask(clip, question)[0]["answer"] == "green" and list(table.default_store.glob("colours-*/*.f16"))

    report = mmft_hf.evaluate(folder, table)
    assert report.score.value == 1 > report.controls["swapped"].score.value
    run("explain", folder, "--dataset", table.folder, "--out", tmp_path / "page.html")
    assert "data:image/jpeg" in (tmp_path / "page.html").read_text() and "green" in ask.explain(clip, question)
    assert "each frame's mean colour" in (folder / "README.md").read_text()

    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    assert isinstance(model, third_model.ToyModel) and model.config.width == 4
    scores = model(**processor(question, **mmft_hf.extract(clip, processor))).logits.softmax(dim=-1)
    assert scores.max().item() == pytest.approx(ask(clip, question)[0]["score"], abs=0.02)
