"""Every row of docs/reproducing.md trains the model that its options describe, from tiny pretrained ones."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from PIL import Image
from tiny import make_encoder, make_frames_table, make_tvqa_table, run
from transformers import AutoModel

from mmft_hf.commands.options import parse_settings
from mmft_hf.evaluation.papers import paper_figure
from mmft_hf.inference import load_run
from mmft_hf.training.recipe import Recipe

PAGE = (Path(__file__).parents[2] / "docs/reproducing.md").read_text()
MMFT_ROWS = re.findall(r"\| `(mmft-tvqa[^`]*)` \|", PAGE)
GNNM_RECIPES = re.findall(r"`(gnnm-[\w-]+)`", PAGE)
GNNM_OPTIONS = re.findall(r"^\| [^|]+ \| (?:`(--[^`]+)`)? \| [\d-]", PAGE, re.MULTILINE)
TASKS = {"action": "multiple_choice", "transition": "multiple_choice", "count": "count"}


def train_and_score(capsys, folder, table, split, *settings):
    run("train", *settings, "--dataset", table, "--output_dir", folder, "--disable_tqdm")
    capsys.readouterr()
    run("evaluate", folder, "--dataset", table, "--split", split, "--json")
    return json.loads(capsys.readouterr().out), *load_run(folder)


def options_of(row):
    return {name: value or True for name, value in re.findall(r"--(\w+) ?([^-\s]*)", row)}


def paper_row(table, split, folder, settings, config="default"):
    """What `evaluate` would set beside a run of these settings."""
    recipe = Recipe.load(settings.split()[0], parse_settings(settings.split()[1:]))
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"model_type": recipe.model_type, **recipe.settings}))
    return paper_figure(SimpleNamespace(name=table, config=config), split, [str(folder)])


@pytest.fixture(scope="module")
def features(tiny_backbone):
    return ["--appearance_backbone", tiny_backbone, "--image_size", 16, "--num_clips", 2, "--frames_per_clip", 2]


@pytest.fixture(scope="module")
def tvqa(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tvqa")
    table = make_tvqa_table(folder, (("train", 12), ("val", 4)))
    for subtitles in (folder / "raw/tvqa_subtitles").iterdir():
        (frames := folder / "frames" / subtitles.stem).mkdir(parents=True)
        for number in range(12):
            Image.new("RGB", (16, 16), "red").save(frames / f"{number:05}.jpg")
    run("prepare", "tvqa", folder / "raw", "--out", table, "--videos", folder / "frames")
    return table, make_encoder(folder / "encoder", num_hidden_layers=4)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    tasks = {"open_ended", *TASKS.values()}
    return {task: make_frames_table(tmp_path_factory.mktemp(task), ["red", "blue"], task) for task in tasks}


def test_the_page_has_all_its_rows():
    assert (len(MMFT_ROWS), len(GNNM_RECIPES), len(GNNM_OPTIONS)) == (25, 6, 9)


@pytest.mark.parametrize("row", MMFT_ROWS)
def test_mmft_bert(row, tvqa, features, tmp_path, capsys):
    (table, encoder), given = tvqa, options_of(row)
    settings = *row.split(), "--encoder", encoder, *features, "--max_steps", 2
    report, model, processor = train_and_score(capsys, tmp_path, table, "validation", *settings)
    streams, fusion = given.get("streams", "q,v,s").split(","), given.get("fusion", "transformer")
    is_lone = len(streams) == 1 or "single_bert" in given
    assert set(report["by_stream"]) == (set() if is_lone else set(streams))
    assert len(model.encoders) == (1 if is_lone else len(set(streams) - {"img"}))

    lines = ["hello " * 600, "cat"]
    cues = [{"start": at, "end": at + 1, "text": text} for at, text in zip((0, 50), lines, strict=True)]
    words = {"subtitles": cues, "concepts": "apple, boat, cat, drum, egg", "start": 49, "end": 52}
    batch = processor("what?", list("aaaaa"), **words, appearance=torch.randn(2, 2, 16))
    text, longest = processor.tokenizer.decode(batch.input_ids), max(map(sum, batch.lengths[-1]))
    assert ("apple boat cat drum egg" in text) == ("v" in streams and "shuffle_concepts" not in given)
    assert longest < 20 if "s" not in streams else 0 <= int(given.get("max_length", 256)) - longest < 5
    last_pass = processor.tokenizer.decode(batch.input_ids[-sum(batch.lengths[-1][-1]) :])
    assert last_pass.startswith("[CLS] what") == ("use_time_spans" in given or streams == ["q"])

    output = model(**batch, labels=torch.tensor([0]), output_attentions=True)
    joint_loss = torch.nn.functional.cross_entropy(output.logits, torch.tensor([0]))
    assert (output.loss == joint_loss) == (is_lone or "objective" in given)
    *sources, fused = model(**batch, output_hidden_states=True).hidden_states
    product = torch.stack(sources).prod(0)
    assert torch.allclose(fused[..., -24:], product, atol=1e-5) == (
        is_lone or fusion in ("product", "gated_and_product")
    )
    if fusion == "transformer" and not is_lone:
        assert len(output.attentions) == int(given.get("fusion_layers", 1))
        assert model.fusion.layers[0].self_attn.num_heads == int(given.get("fusion_heads", 12))
        assert model.fusion.skip == ("fusion_skip" in given)
    elif fusion.startswith("gated"):
        assert len(model.fusion.gates) == 3 and (model.fusion.merge is None) == (fusion == "gated_product")
    untrained = AutoModel.from_pretrained(encoder).get_input_embeddings().weight
    assert torch.equal(model.get_input_embeddings().weight, untrained) == ("freeze_encoders" in given)


@pytest.mark.parametrize("options", GNNM_OPTIONS)
@pytest.mark.parametrize("recipe", GNNM_RECIPES)
def test_gnnm(recipe, options, tables, features, tmp_path, capsys):
    task = TASKS.get(recipe.rpartition("-")[2], "open_ended")
    options = re.sub(r"(?<=epochs )\d+", lambda epochs: {"10": "1", "25": "1", "35": "2"}[epochs[0]], options)
    small = ["--hidden_size", 8, "--motion_backbone", "difference", "--word_vectors", "null", "--num_train_epochs", 1]
    _, model, _ = train_and_score(capsys, tmp_path, tables[task], "test", recipe, *small, *features, *options.split())
    given, training = options_of(options), json.loads((tmp_path / "metrics.json").read_text())["training"]
    epochs, warm_up = int(given.get("num_train_epochs", 1)), int(given.get("first_stage_epochs", 0))
    assert (training["best_step"], training["first_stage_steps"]) == (epochs, warm_up)  # an epoch is one step
    assert training["batch_size"] == (64 if "msrvtt" in recipe else 128)
    assert (model.config.use_question, model.config.task) == (warm_up < epochs, task)
    assert (model.video.frame_projection.out_features if model.video else 0) == int(given.get("hidden_size", 8))
    if model.video:
        assert len(model.video.clip_level) == (1 if "share_modules" in given else 2 + (task == "multiple_choice"))


def test_a_run_is_set_beside_the_row_with_its_own_settings_or_none(tmp_path):
    for row, value in re.findall(r"\| `(mmft-tvqa[^`]*)` \| (\d\d\.\d\d) ", PAGE):
        assert paper_row("tvqa", "validation", tmp_path, f"{row} --seed 3")["value"] == pytest.approx(
            float(value) / 100
        )
    assert paper_row("tgif-qa", "test", tmp_path, "gnnm-tgif-action --share_modules", "action")["value"] == 0.9077
    for other in ("mmft-small", "mmft-tvqa --fusion gated_concat", "mmft-tvqa --encoder other/bert"):
        assert paper_row("tvqa", "validation", tmp_path, other) is None
    assert paper_row("msvd-qa", "test", tmp_path, "gnnm-msvd --hidden_size 64") is None


def test_a_subset_gets_curves_of_its_own(tvqa, tmp_path):
    table, encoder = tvqa
    (tmp_path / "ids.txt").write_text("13")
    settings = "--encoder", encoder, "--max_steps", 2, "--subset_ids", tmp_path / "ids.txt"
    run("train", "mmft-tvqa", "--dataset", table, "--output_dir", tmp_path / "run", *settings)
    history = json.loads((tmp_path / "run/metrics.json").read_text())["training"]["history"]
    assert {entry["eval_subset_accuracy_v"] for entry in history if "eval_accuracy" in entry} in ({0}, {1})
    run("explain", tmp_path / "run", "--dataset", table, "--out", tmp_path / "page.html")
    assert "validation, listed ids" in (tmp_path / "page.html").read_text()
