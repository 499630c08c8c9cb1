"""`mmft-hf evaluate`, on tiny runs."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from launching import python, two_processes
from tiny import make_tvqa_table, run

from mmft_hf.data.examples import encode_questions, gather_for
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation import ensemble
from mmft_hf.evaluation.benchmarks import question_families
from mmft_hf.evaluation.exports import write_predictions
from mmft_hf.evaluation.papers import paper_figure
from mmft_hf.evaluation.records import as_record
from mmft_hf.evaluation.report import evaluate_runs
from mmft_hf.evaluation.subsets import read_ids, with_ids
from mmft_hf.evaluation.wording import as_text
from mmft_hf.files import read_json, write_json
from mmft_hf.inference import Predictor
from mmft_hf.names import RECIPES
from mmft_hf.tasks import probabilities

LEARNT = ("--num_train_epochs", 8, "--learning_rate", 1e-2, "--dropout", 0)


def probabilities_of(folder, table, split):
    predictor, questions = Predictor.load(folder, "float32"), table.questions(split)
    examples = encode_questions(predictor.processor, questions, gather_for(predictor.processor, table, questions))
    return probabilities(np.array([prediction.logits for prediction in predictor.predict(examples)]))


def test_a_report_agrees_with_its_parts_and_its_predictions(train_mmft, tvqa_table, evaluated, tmp_path):
    report = evaluated(train_mmft(), "--dataset", tvqa_table, "--predictions", tmp_path / "answers.json")
    assert (report["split"], report["num_questions"], report["coverage"]) == ("validation", 13, 1)
    assert report["interval"][0] <= report["accuracy"] <= report["interval"][1]
    assert all(0 <= report["controls"][name] <= 1 for name in ("no_video", "swapped"))
    assert (list(report["by_stream"]), report["paper"]) == (["q", "v", "s", "w"], None)
    groups = report["by_group"].values()
    assert sum(it["accuracy"] * it["num_questions"] for it in groups) == pytest.approx(13 * report["accuracy"])

    answers, questions = read_json(tmp_path / "answers.json"), Table.open(tvqa_table).questions("val")
    assert np.mean([answers[row.id]["label"] == row.label for row in questions]) == report["accuracy"]
    assert evaluated(train_mmft(), "--dataset", tvqa_table) == report


def test_a_model_that_watches_fails_on_swapped_videos(train_gnnm, evaluated):
    folder, table = train_gnnm("open_ended", *LEARNT)
    report = evaluated(folder, "--dataset", table)
    assert (report["split"], report["accuracy"], report["chose_checkpoint"]) == ("test", 1, False)
    assert report["controls"] == {"no_video": pytest.approx(1 / 3), "swapped": 0, "probe": 1}
    assert evaluated(folder, "--dataset", table, "--split", "val")["chose_checkpoint"]


def test_the_text_names_the_split_the_controls_and_the_count_convention(train_gnnm, capsys):
    folder, table = train_gnnm("count", "--count_range", "[1, 10]")
    run("evaluate", folder, "--dataset", table)
    printed = capsys.readouterr().out
    for part in ("test: 9 questions on 3 videos, coverage 100%", "squared error", "No video", "Swapped", "to 1-10"):
        assert part in printed


def test_the_no_video_control_is_never_fitted_on_the_scored_split(train_mmft, tvqa_table, evaluated, tmp_path):
    without_train = make_tvqa_table(tmp_path, sizes=[("val", 4)])
    for arguments, reason in [([without_train], "no labelled train"), ([tvqa_table, "--split", "train"], "scored")]:
        report = evaluated(train_mmft(), "--dataset", *arguments)
        assert report["controls"]["no_video"] is None
        assert reason in report["control_details"]["no_video"]["reason"]


def test_an_ensemble_averages_probabilities_and_a_comparison_is_paired(train_mmft, tvqa_table, monkeypatch):
    monkeypatch.setattr(ensemble, "_QUESTIONS_AT_ONCE", 5)
    table, runs = Table.open(tvqa_table), [train_mmft(), train_mmft("--streams", "[q, s]")]
    report = evaluate_runs(runs, table, compare=runs[:1], precision="float32")
    each = [probabilities_of(folder, table, "val") for folder in runs]
    assert report.predicted.answers == np.mean(each, axis=0).argmax(axis=1).tolist()
    assert report.predicted.scores == pytest.approx(np.mean(each, axis=0).max(axis=1), abs=1e-4)
    assert list(report.breakdowns["stream"]) == ["q", "s"] and list(report.breakdowns["prior"]) == [
        "network",
        "overlap",
    ]

    other = report.comparison
    assert other.score.value == np.mean(each[0].argmax(axis=1) == [row.label for row in report.questions])
    assert other.difference.value == pytest.approx(report.score.value - other.score.value)
    assert other.difference.value == pytest.approx((other.better - other.worse) / 13)
    itself = evaluate_runs(runs[0], table, compare=runs[:1], controls=False).comparison
    assert itself.difference.value == 0 and itself.within_noise


def test_an_ensemble_joins_open_answers_by_their_text(train_gnnm, own_copy):
    folder, table = train_gnnm("open_ended", *LEARNT, "--priors", "[]")
    config = read_json((renamed := own_copy(folder)) / "config.json")
    names = {index: {"red": "blue", "blue": "navy"}.get(name, name) for index, name in config["id2label"].items()}
    write_json(renamed / "config.json", config | {"id2label": names, "label2id": None})
    alone, both = (evaluate_runs(runs, Table.open(table), controls=False) for runs in ([folder], [renamed, folder]))
    assert set(both.task.answers) == {"red", "green", "blue", "navy"}
    green = alone.predicted.answers.index("green")
    assert both.predicted.answers[green] == "green"
    assert both.predicted.scores[green] == pytest.approx(alone.predicted.scores[green])
    assert both.predicted.scores[alone.predicted.answers.index("blue")] <= 0.5


def test_missing_videos_are_refused_or_lower_the_coverage(train_gnnm, evaluated, own_copy, tmp_path):
    folder, table = train_gnnm("open_ended", *LEARNT)
    shutil.rmtree((videos := own_copy(table.parent)) / "clip14")
    arguments = [folder, "--dataset", table, "--videos", videos, "--store", tmp_path / "store"]
    with pytest.raises(SystemExit, match="clip14"):
        evaluated(*arguments)
    report = evaluated(*arguments, "--skip-missing")
    assert (report["num_questions"], report["coverage"]) == (6, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "46\r\n\r\n 50 \r\n46\r\n".encode("utf-16")),
        ("commas.txt", b"# visual questions\n46, 50,"),
        ("spaces.txt", b"46 50"),
        ("numbers.csv", b"46.0\n'50\n"),
        ("sheet.csv", "\ufeffMy subset\nnote;QID\nçà;46\n;\nx;50\n".encode()),
        ("list.json", b'[46, "50"]'),
        ("named.json", b'{"ids": [46, 50]}'),
        ("keys.json", b'{"46": {"label": 1}, "50": {"label": 0}}'),
        ("rows.jsonl", b'{"qid": 46, "q": "?"}\n{"qid": 50, "q": "?"}\n'),
    ],
)
def test_id_lists_as_people_save_them(name, content, tvqa_table, tmp_path):
    (tmp_path / name).write_bytes(content)
    chosen = with_ids(Table.open(tvqa_table).questions("val"), read_ids(tmp_path / name), "validation")
    assert [row.id for row in chosen] == ["46", "50"]


def test_the_papers_figure_stands_only_beside_a_whole_official_split(train_mmft, tvqa_table, tmp_path, monkeypatch):
    monkeypatch.setattr(Table, "is_official", lambda *_: True)
    table = Table.open(tvqa_table)
    assert evaluate_runs(train_mmft(), table, controls=False).paper is None  # it is not the paper's model
    papers = shutil.copytree(train_mmft(), tmp_path / "run")
    shutil.copy(RECIPES / "mmft-tvqa.yaml", papers / "recipe.yaml")
    whole, part = (evaluate_runs(papers, table, ids=ids, controls=False) for ids in (None, ["46", "50"]))
    assert (whole.paper["value"], whole.paper["by_type"]["why"]) == (0.7355, 0.7692)
    assert "73.55" in as_text(whole)
    assert (part.paper, part.subset, part.score.num_questions) == (None, True, 2)

    assert paper_figure(table, "validation", [str(papers)] * 7)["value"] == 0.7497
    assert paper_figure(table, "train", [str(papers)]) is None
    questions = [replace(whole.questions[0], question_type=word) for word in ("why", "which")]
    assert question_families(table, questions) == ["why", "others"]


def test_the_servers_files_come_from_an_unlabelled_split(train_mmft, tvqa_table, evaluated, tmp_path):
    write_json(tmp_path / "meta.json", {"author": "Ann"})
    report = evaluated(train_mmft(), "--dataset", tvqa_table, "--split", "test", "--submission", tmp_path)
    assert (report["accuracy"], report["num_questions"]) == (None, 5)
    table = Table.open(tvqa_table)
    for split, name in [("test", "prediction_test_public.json"), ("val", "prediction_val.json")]:
        labels = probabilities_of(train_mmft(), table, split).argmax(axis=1)
        assert read_json(tmp_path / name) == dict(zip([row.id for row in table.questions(split)], labels, strict=True))
    assert read_json(tmp_path / "meta.json").items() >= {"author": "Ann", "with_ts": True, "is_ensemble": False}.items()


def test_a_question_stays_text_in_a_spreadsheet_and_out_of_the_record(train_mmft, tvqa_table, tmp_path):
    report = evaluate_runs(train_mmft(), Table.open(tvqa_table), controls=False)
    report.questions = [replace(row, question='=Secret(1,\n"é")') for row in report.questions]
    write_predictions(report, tmp_path / "answers.csv")
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["question"] for row in csv.DictReader(file)} == {'\'=Secret(1,\n"é")'}
    assert read_ids(tmp_path / "answers.csv") == [row.id for row in report.questions]

    report.breakdowns["type"] = dict.fromkeys(["secret", "what", "causal"], report.score)
    assert list(as_record(report)["by_type"]) == ["what", "causal"]


def test_training_and_record_keep_one_entry_for_each_split(train_mmft, tvqa_table, evaluated, own_copy):
    folder = own_copy(train_mmft())
    for _ in range(2):
        report = evaluated(folder, "--dataset", tvqa_table, "--record")
    metrics = read_json(folder / "metrics.json")
    held_out, validation = metrics["evaluations"]
    assert (held_out["split"], held_out["chose_checkpoint"]) == ("held-out train", True)
    assert held_out["accuracy"] == max(entry.get("eval_accuracy", 0) for entry in metrics["training"]["history"])
    assert validation.items() <= report.items() and not validation["chose_checkpoint"]
    assert str(folder.parent.parent) not in json.dumps(metrics["evaluations"])
    assert "split: validation" in (folder / "README.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--split", "dev"], "has no split 'dev'"),
        (["--split", "test"], "no answers to score"),
        (["--ids", "ids.txt"], "1 of the 2 ids are not in the validation split.*'999'"),
        (["--ids", "empty.txt"], "lists no question ids"),
        (["--ids", "absent.txt"], "absent.txt"),
        (["--ids", "ids.txt", "--record"], "whole split"),
        (["--ids", "ids.txt", "--submission", "out"], "whole splits"),
        (["--predictions", "answers.xlsx"], ".json, .jsonl, .csv"),
    ],
)
def test_mistakes_end_in_one_message(arguments, message, train_mmft, tvqa_table, tmp_path, monkeypatch):
    folder = train_mmft()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ids.txt").write_text("46\n999\n")
    (tmp_path / "empty.txt").write_text("\n")
    with pytest.raises(SystemExit, match=message):
        run("evaluate", folder, "--dataset", tvqa_table, *arguments)


def test_a_run_must_fit_the_tables_task(train_mmft, train_gnnm):
    _, table = train_gnnm("open_ended", *LEARNT)
    with pytest.raises(SystemExit, match="trained for the multiple_choice task"):
        run("evaluate", train_mmft(), "--dataset", table)
    with pytest.raises(SystemExit, match="No test server"):
        run("evaluate", train_mmft(), "--dataset", table, "--submission", "out")


def test_two_processes_print_one_report_and_the_same_answers(train_mmft, tvqa_table, evaluated, tmp_path):
    (script := tmp_path / "two.py").write_text(
        "import atexit, launching, torch, mmft_hf.cli, mmft_hf.inference\n"
        "atexit.register(launching.fail_if_gloo_still_runs)\n"
        "mmft_hf.inference._BATCH_COST['cpu'] = 400\n"  # several batches, which do not divide evenly
        "mmft_hf.cli.main()\n"
        "assert torch.distributed.get_world_size() == 2\n"
    )
    arguments = [train_mmft(), "--dataset", tvqa_table, "--predictions"]
    options = [tmp_path / "two.json", "--json", "--precision", "float32"]
    printed = python(*two_processes(), script, "evaluate", *arguments, *options)

    assert json.loads(printed) == evaluated(*arguments, tmp_path / "one.json")
    one, two = (read_json(tmp_path / name) for name in ("one.json", "two.json"))
    assert two == {name: row | {"score": pytest.approx(row["score"], abs=1e-4)} for name, row in one.items()}
