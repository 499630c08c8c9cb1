"""One mechanism for five priors and both models."""

import numpy as np
import pytest
import torch
from launching import python, two_processes
from tiny import run
from transformers import AutoModel, AutoProcessor

import mmft_hf
from mmft_hf.files import read_json
from mmft_hf.priors.answerer import Answerer

ALL = ["overlap", "matching", "probe", "vqa", "reader"]
QUESTION = "What colour is it?"


@pytest.mark.parametrize(
    ("recipe", "task"),
    [("gnnm-small", it) for it in ("open_ended", "multiple_choice", "count")] + [("mmft-small", "multiple_choice")],
)
def test_every_prior_serves_both_models(recipe, task, table, clips, frozen, quick, siglip, tiny_encoder, asked):
    data, priors, folder = table(task), ALL[3:] if task == "count" else ALL, clips / "run"
    settings = quick if recipe == "gnnm-small" else {"encoder": tiny_encoder, "streams": "q,s", "image_size": 16}
    settings = settings | frozen | {"priors": priors, "appearance_backbone": siglip, "select_on": "validation"}
    ask = mmft_hf.train(recipe, data, folder, **settings | {"bf16": None})
    assert len({(name, *query[:2], id(query.context)) for name, query in asked if name == "Blip"}) <= 2 * 15 + 3
    assert (folder / "model.safetensors").stat().st_size < 10**6 and str(clips.parent.parent) not in (
        folder / "README.md"
    ).read_text()

    report = mmft_hf.evaluate(folder, data, precision="float32")
    assert {*report.to_dict()["by_prior"], "overlap"} == {"network", "overlap", *priors}  # no colour is ever said
    assert "frozen reader, alone" in str(report)
    if task != "count":
        assert (
            report.score.value == report.breakdowns["prior"]["probe"].value == report.controls["probe"].score.value == 1
        )
    asked.clear()
    mmft_hf.evaluate(folder, data, precision="float32")
    assert not asked  # the store has every response

    model, processor, clip = (
        AutoModel.from_pretrained(folder),
        AutoProcessor.from_pretrained(folder),
        clips / "clips/15.gif",
    )
    choices = ["red", "green", "blue"] if task == "multiple_choice" else None
    output, origin = (
        model(**processor(QUESTION, choices, **mmft_hf.extract(clip, processor))),
        getattr(model.config, "count_mean", 0),
    )
    parts = [model.config.prior_weights[name] * (logits - origin) for name, logits in output.prior_logits.items()]
    torch.testing.assert_close(output.logits * model.config.temperature, origin + sum(parts))
    assert ask(clip, QUESTION, choices=choices)[0]["answer"] == str(report.predictions()[0]["prediction"])
    assert all(name.upper() in ask.explain(clip, QUESTION, choices=choices) for name in priors[3:])


def test_training_starts_from_the_frozen_answers(table, quick, frozen):
    rows = mmft_hf.load_dataset(table())["train"]
    model, processor = mmft_hf.from_recipe("gnnm-small", rows, **quick, priors=["vqa"], vqa_model=frozen["vqa_model"])
    output = model(**mmft_hf.VideoQACollator(processor)(rows.to_list()))
    assert not output.prior_logits["network"].any() and model.config.prior_states_size == 48


def test_a_trained_model_is_not_shut_inside_its_answers(table, clips, quick, frozen, tiny_encoder, monkeypatch):
    settings, clip = {"priors": ["probe", "vqa"], "vqa_model": frozen["vqa_model"]}, clips / "clips/15.gif"
    ask = mmft_hf.train("gnnm-small", table(), clips / "run", **quick | settings)
    assert ask(clip, "Is there a cat?")[0]["answer"] in ("yes", "no")
    red, goat, green = (it["score"] for it in ask(clip, QUESTION, choices=["green", "red", "goat"]))
    assert red + goat + green == pytest.approx(1) and 5 * green < goat
    reading = {"priors": "reader", "reader_model": frozen["reader_model"], "encoder": tiny_encoder, "streams": "s"}
    mmft = mmft_hf.train("mmft-small", table("multiple_choice"), clips / "mmft", select_on="validation", **reading)

    monkeypatch.setattr(Answerer, "answers", lambda _, __, rows, ___: [{"a zebra": np.log(0.9)}] * len(rows))
    assert ask(clip, "Which animal runs past?")[0]["answer"] == "a zebra"
    assert ask(clip, QUESTION)[0]["answer"] == "red"
    assert mmft(clip, "What is said?")[0]["score"] == pytest.approx(0.9)


def test_the_earlier_switches_name_priors(table, quick, siglip, tvqa_table, tiny_encoder):
    def priors(recipe, data, **settings):
        return mmft_hf.from_recipe(recipe, data, **settings)[0].config.priors

    assert priors("mmft-small", tvqa_table, encoder=tiny_encoder, word_overlap=False) == []
    matching = {"answer_matching": 50, "appearance_backbone": siglip}
    assert priors("gnnm-small", table(), **quick | matching) == ["probe", "matching"]
    assert mmft_hf.GNNMConfig(answer_matching=50).prior_weights == {"matching": 50}
    assert priors("gnnm-small", table("count"), **quick) == priors("gnnm-small", table(), hidden_size=0) == []
    with pytest.raises(ValueError, match="`probe` would do nothing here"):
        priors("gnnm-small", table("count"), **quick, priors=["probe"])
    with pytest.raises(ValueError, match="`vqa` would do nothing here: it reads vqa_tokens"):
        priors("mmft-small", tvqa_table, encoder=tiny_encoder, priors=["vqa"])


def test_a_tiny_table_is_cross_validated_and_its_probe_carries_an_untrained_network(table, clips, quick):
    data = table()
    mmft_hf.train("gnnm-small", data, clips / "run", **quick | {"select_on": "auto", "learning_rate": 0})
    [folds] = (metrics := read_json(clips / "run/metrics.json"))["evaluations"]
    assert (folds["split"], folds["num_videos"], folds["accuracy"]) == ("cross-validation", 15, 1)
    assert metrics["training"]["num_questions"] == 15 and folds["by_prior"]["network"]["accuracy"] < 0.8
    report = mmft_hf.evaluate(clips / "run", data)
    assert (report.score.value, report.seen_in_training) == (1, 0) and "Cross-validation on 15 others" in str(report)
    assert QUESTION not in "".join(file.read_text() for file in (clips / "run").glob("*.json"))


def test_a_saved_probe_keeps_each_questions_rows_and_leaves_other_questions_to_the_network(clips, quick):
    rows, colours = [], ["red", "green", "blue"]
    for number in range(21):
        row = {"video": f"clips/{number}.gif", "split": "train" if number < 15 else "test"}
        for first, question in enumerate(["What is it?", "Which is it?", "Who is it?", "How is it?"]):
            rows += [row | {"question": question, "answer": f"{colours[number % 3]} {first}"}] * (number >= first)
    data = mmft_hf.prepare(rows, clips / "data", videos=clips)
    ask = mmft_hf.train(
        "gnnm-small", data, clips / "run", **quick | {"learning_rate": 0, "select_on": "auto", "max_steps": 1}
    )
    assert mmft_hf.evaluate(clips / "run", data, controls=False).score.value == 1
    inputs = ask.processor("Why is it?", **mmft_hf.extract(clips / "clips/0.gif", ask.processor))
    output = ask.model(**inputs.to(ask.model.device))
    assert ask.model.config.prior_weights["network"] < 1 and torch.equal(output.logits, output.prior_logits["network"])


def test_fine_tuning_fits_no_probe_that_would_rule_out_an_inherited_answer(table, clips, quick):
    mmft_hf.train("gnnm-small", table(), clips / "run", **quick, priors=[])
    rows = mmft_hf.load_dataset(clips / "open_ended").filter(lambda row: row["answer"] != "blue")
    ask = mmft_hf.train("gnnm-small", rows, clips / "tuned", init_from=clips / "run", priors=["probe"], max_steps=2)
    assert ask(clips / "clips/17.gif", QUESTION)[0]["answer"] == "blue"
    [folds] = read_json(clips / "tuned/metrics.json")["evaluations"]
    assert folds["seen_in_training"] == folds["num_videos"]  # by the parent


def test_two_processes_share_the_frozen_work_and_the_folds(table, clips, quick, frozen):
    settings = quick | frozen | {"priors": "probe,vqa,reader", "select_on": "auto", "num_train_epochs": 2}
    options = ["gnnm-small", "--dataset", table().folder, *(f"--{name}={it}" for name, it in settings.items())]
    python(*two_processes(), "-m", "mmft_hf", "train", *options, "--output_dir", clips / "two")
    run("train", *options, "--output_dir", clips / "one")
    one, two = (read_json(clips / name / "config.json")["prior_weights"] for name in ("one", "two"))
    assert one.keys() == two.keys() and one["probe"] == pytest.approx(two["probe"], abs=0.2)
