"""Every row of docs/reproducing.md trains and evaluates, with tiny models in place of the pretrained ones."""

import json
import re
from pathlib import Path

import pytest
from PIL import Image
from tiny import make_encoder, make_frames_table, make_tvqa_table, run

PAGE = (Path(__file__).parents[2] / "docs/reproducing.md").read_text()
MMFT_ROWS = re.findall(r"\| `(mmft-tvqa[^`]*)` \|", PAGE)
GNNM_RECIPES = re.findall(r"`(gnnm-[\w-]+)`", PAGE)
GNNM_OPTIONS = re.findall(r"^\| [^|]+ \| (?:`(--[^`]+)`)? \| [\d-]", PAGE, re.MULTILINE)
TASKS = {"action": "multiple_choice", "transition": "multiple_choice", "count": "count"}


def train_and_score(capsys, folder, table, split, *settings):
    run("train", *settings, "--dataset", table, "--output_dir", folder, "--max_steps", 2, "--disable_tqdm")
    capsys.readouterr()
    run("evaluate", folder, "--dataset", table, "--split", split, "--json")
    report = json.loads(capsys.readouterr().out)
    assert report["num_questions"] > 0 and report[report["metric"]] >= 0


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
    assert (len(MMFT_ROWS), len(GNNM_RECIPES), len(GNNM_OPTIONS)) == (24, 6, 9)


@pytest.mark.parametrize("row", MMFT_ROWS)
def test_mmft_bert(row, tvqa, features, tmp_path, capsys):
    table, encoder = tvqa
    train_and_score(capsys, tmp_path, table, "validation", *row.split(), "--encoder", encoder, *features)


@pytest.mark.parametrize("options", GNNM_OPTIONS)
@pytest.mark.parametrize("recipe", GNNM_RECIPES)
def test_gnnm(recipe, options, tables, features, tmp_path, capsys):
    table = tables[TASKS.get(recipe.rpartition("-")[2], "open_ended")]
    small = ["--hidden_size", 8, "--motion_backbone", "difference", "--word_vectors", "null", *features]
    train_and_score(capsys, tmp_path, table, "test", recipe, *small, *options.split())
