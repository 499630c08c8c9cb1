"""The library from Python, with our trainer and with the ecosystem's tools."""

import html
import inspect

import datasets
import pandas as pd
import peft
import pytest
import torch
from tiny import make_clips
from transformers import AutoModel, Trainer, TrainerCallback, TrainingArguments

import mmft_hf

QUIET = {"report_to": [], "disable_tqdm": True, "use_cpu": True}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return make_clips(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="module")
def table(clips):
    return mmft_hf.prepare(clips / "questions.csv", clips / "data")


@pytest.fixture(params=["gnnm-small", "mmft-small"])
def built(request, table, quick, tvqa_table, tiny_encoder):
    """A model, its processor and its rows."""
    torch.manual_seed(0)
    data, settings = (table, quick) if request.param == "gnnm-small" else (tvqa_table, {"encoder": tiny_encoder})
    rows = mmft_hf.load_dataset(data)
    return *mmft_hf.from_recipe(request.param, rows["train"], **settings), rows


def test_from_a_dataframe_to_answers_and_a_report(clips, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("mmft_hf.acceleration.process.ctypes", None)  # a library call leaves the allocator alone
    threads, frame = torch.get_num_threads(), pd.read_csv(clips / "questions.csv")
    table = mmft_hf.prepare(frame, str(tmp_path / "data"), videos=str(clips))
    ask = mmft_hf.train("gnnm-small", table, str(tmp_path / "run"), **quick)
    assert ask(clips / "clips/15.gif", "What colour is it?")[0]["answer"] == "red"
    assert torch.get_num_threads() == threads

    report = mmft_hf.evaluate(tmp_path / "run", table)
    assert (report.to_dict()["accuracy"], len(report.predictions())) == (1, 6) and "Swapped videos" in str(report)
    page = html.unescape(report._repr_html_())
    assert all(part in page for part in ("Confusion matrix", "Training loss", "<svg"))
    unprepared = mmft_hf.evaluate(tmp_path / "run", frame.drop(columns="split"), videos=clips)
    assert (unprepared.score.num_questions, unprepared.seen_in_training) == (21, 15)
    red = mmft_hf.load_dataset(table)["test"].filter(lambda row: row["answer"] == "red")
    assert mmft_hf.evaluate(tmp_path / "run", red).score.num_questions == 2


def test_a_datasets_class_names_are_kept(clips, tmp_path):
    rows = datasets.Dataset.from_pandas(pd.read_csv(clips / "questions.csv")).class_encode_column("answer")
    assert mmft_hf.prepare(rows, tmp_path / "data", videos=clips).questions("train")[0].answer == "red"


def test_rows_come_straight_from_a_raw_release(tvqa_table):
    raw, prepared = (mmft_hf.load_dataset(it)["validation"] for it in (tvqa_table.with_name("raw"), tvqa_table))
    assert raw.remove_columns("table").to_list() == prepared.remove_columns("table").to_list()
    assert "there is a" in raw[0]["subtitles"][0]["text"] and raw[0]["concepts"]


@pytest.mark.parametrize("lora", [False, True])
def test_a_stock_trainer_trains_from_rows_and_lora_merges_exactly(built, lora, tmp_path):
    model, processor, rows = built
    collator = mmft_hf.VideoQACollator(processor)
    batch = collator(rows["train"].to_list())
    before = model.eval()(**batch).loss
    if lora:
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
    args = TrainingArguments(tmp_path, learning_rate=3e-3, num_train_epochs=6, save_strategy="no", **QUIET)
    trainer = Trainer(model, args, train_dataset=rows["train"], data_collator=collator)
    trainer.train()
    output = model.eval()(**batch)
    assert output.loss < before
    assert trainer.predict(rows["train"]).metrics["test_loss"] == pytest.approx(output.loss.item(), rel=0.3)
    if lora:
        idle = [name for name, weight in model.named_parameters() if "lora_B" in name and not weight.any()]
        assert all("motion_projection" in name for name in idle)  # nothing moves in these clips
        model = model.merge_and_unload()
    model.save_pretrained(tmp_path / "saved")
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path / "saved")(**batch).logits, output.logits)


def test_our_trainer_honours_a_loss_callbacks_and_an_optimizer(built, tmp_path):
    model, processor, rows = built
    weight, seen = model.get_input_embeddings().weight, []
    start = {name: it.detach().clone() for name, it in model.named_parameters()}

    class Mine(mmft_hf.VideoQATrainer):
        def compute_loss(self, model, inputs, **_):
            return 0 * model(**inputs).loss + weight.sum()

    class Watching(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            seen.append(state.global_step)

    args = TrainingArguments(tmp_path, max_steps=2, max_grad_norm=0, lr_scheduler_type="constant", **QUIET)
    own = {"callbacks": [Watching()], "optimizers": (torch.optim.SGD(model.parameters(), 0.5), None)}
    Mine(model, args, train_dataset=rows["train"], processing_class=processor, **own).train()
    assert seen == [1, 2]
    for name, found in model.named_parameters():
        torch.testing.assert_close(found, start[name] - (found is weight) * 1.0)


def test_train_takes_the_same_hooks(table, quick, tmp_path):
    made = []

    class Recorded(torch.optim.SGD):
        def step(self, *arguments):
            made.append(type(self))

    hooks = {"optimizer_cls_and_kwargs": (Recorded, {"lr": 1.0})}
    hooks["compute_loss_func"] = lambda output, labels, **_: made.append("loss") or output.logits.sum()
    mmft_hf.train("gnnm-small", table, tmp_path, **quick | hooks, max_steps=1)
    assert made == ["loss", Recorded]


@pytest.mark.parametrize("name", mmft_hf.__all__)
def test_each_public_name_has_an_example(name):
    public = getattr(mmft_hf, name)
    assert "```python" in public.__doc__
    assert not inspect.isfunction(public) or "Returns" in public.__doc__
