"""The manual's examples run, on tiny data that stands where they expect the real thing."""

import json
import re
import runpy
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from PIL import Image
from tiny import make_clips, make_frames_table, run
from transformers import AutoModel, AutoProcessor

import mmft_hf
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.families.zero_shot import zero_shot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "docs/make_reference.py"))
STAND_INS = {
    r"\b(RUN|SEED\d|NEW|OLD)\b|mmft-demo/runs/gnnm": "runs/actions",
    r"\bDATA\b|data/tgif-qa": "data/actions",
    r"mmft-demo/samples/test-0\.mp4": "clip.mp4",
    r', config="action", videos="gifs"|, \.\.\.(?=\]\))': "",
    r"accelerate launch train\.py": "mmft-hf train",
}
TESTED_ELSEWHERE = re.compile(
    r"\b(demo|app|serve|push|from-hcrn|priors)\b|me/my-|gnnm-modern"
)  # with a browser, a stand-in Hub and so on


def created(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def examples(page, language):
    for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL):
        for pattern, stand_in in STAND_INS.items():
            block = re.sub(pattern, stand_in, block)
        yield block.replace("\\\n", "")


@pytest.fixture(scope="module")
def tiny_models(tiny_encoder, tiny_backbone):
    return {"encoder": tiny_encoder, "appearance_backbone": tiny_backbone, "image_size": 16, "max_steps": 2}


@pytest.fixture(scope="module")
def command(tiny_models):
    """Runs a command line, with tiny models in place of a recipe's."""

    def command(line):
        arguments = shlex.split(line, comments=True)[1:]
        if arguments[0] in ("train", "extract") and "--init-from" not in arguments:
            arguments += [f"--{name}={value}" for name, value in tiny_models.items()]
        run(*arguments, *["--max_steps", 2, "--overwrite"] * (arguments[0] == "train"))

    return command


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, tvqa_table, command):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(tvqa_table, folder / "data/tvqa")
    shutil.copytree(tvqa_table.with_name("raw"), folder / "downloads/tvqa")
    shutil.copytree(make_frames_table(folder / "colours", ["red", "blue"]), folder / "data/actions")
    first, *others = (Image.new("RGB", (16, 16), (25 * second, 0, 0)) for second in range(10))
    for name in ("clip", "a", "b", *"cdefghijkl"):
        first.save(folder / f"{name}.mp4", "GIF", save_all=True, append_images=others, duration=1000, comment=name)
    shutil.copytree(make_clips(folder / "project") / "clips", folder / "clips")
    for number in range(21):
        shutil.copy(folder / f"clips/{number}.gif", created(folder / "classes" / "ab"[number % 2]))
    files = {
        "questions.txt": ["Is there a cat?"],
        "questions.csv": ["video,question,answer", *(f"{name}.mp4,What is it?,a {name}" for name in "abcdefghijkl")],
        "counts.csv": ["Film,question,answer", "a.mp4,How often?,2"],
        "fragen.csv": ["Film,Frage,Ja,Nein,Richtig", "a.mp4,Rot?,ja,nein,ja"],
        "visual.txt": [Table.open(folder / "data/actions").questions("test")[0].id],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines))
    for recipe, name in (("mmft-small", "tvqa"), ("gnnm-small", "actions")):
        command(f"mmft-hf train {recipe} --dataset {folder}/data/{name} --output_dir {folder}/runs/{name}")
    return folder


@pytest.fixture
def in_workspace(workspace, tiny_models, answerers, monkeypatch):
    tiny_frozen = {"vqa_model": str(answerers["blip"]), "reader_model": str(answerers["t5"])}
    monkeypatch.chdir(workspace)
    monkeypatch.setattr("mmft_hf.inference.zero_shot", lambda _: zero_shot(tiny_frozen))
    for name in ("train", "from_recipe"):
        monkeypatch.setattr(mmft_hf, name, partial(getattr(mmft_hf, name), **tiny_models), raising=False)


def test_the_tutorial_runs(in_workspace):
    names = {}
    for cell in json.loads((ROOT / "docs/tutorial.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["reply"].json()["answer"] == names["ask"](names["clip"], "What colour is it?")[0]["answer"]


@pytest.mark.parametrize("page", [it for it in PAGES if it.name not in REFERENCE["PAGES"]], ids=lambda page: page.name)
def test_examples_run(page, in_workspace, command):
    for block in examples(page, "sh"):
        for line in block.splitlines():
            if line.startswith("mmft-hf") and not TESTED_ELSEWHERE.search(line) and page.name != "hub.md":
                command(line)
    given = {"mmft_hf": mmft_hf, "AutoModel": AutoModel, "AutoProcessor": AutoProcessor, "run": "runs/actions"}
    given["torch"] = torch
    given |= {
        "model": AutoModel.from_pretrained("runs/actions"),
        "processor": AutoProcessor.from_pretrained("runs/actions"),
    }
    given["dataset"] = Dataset.from_list([{"video": "a.mp4", "question": "What is it?"}])
    for block in examples(page, "python"):
        if not TESTED_ELSEWHERE.search(block):
            exec(block, given)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], (target, anchor)


@pytest.mark.parametrize("name", REFERENCE["PAGES"])
def test_the_reference_is_that_of_the_docstrings(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == REFERENCE["render"](name), "run docs/make_reference.py"
