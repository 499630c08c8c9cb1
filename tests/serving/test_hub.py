"""Pushes go to a stand-in on loopback, through the real client."""

import io
import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial

import huggingface_hub
import pytest
import yaml
from launching import python
from stand_in_hub import TOKEN, Repository, StandInHub
from tiny import make_tvqa_table, run

import mmft_hf
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.training.local_paths import without_paths

# Runs each card's snippet for transformers alone, and prints the logits that it ends with.
RUN_SNIPPETS = """
import json, re, sys, torch
logits = []
for card in json.load(sys.stdin):
    torch.manual_seed(0)
    exec(re.findall("```python\\n(.*?)```", card, re.S)[1], names := {})
    logits.append(names["logits"].tolist())
print(json.dumps(logits))
"""


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with StandInHub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr("mmft_hf.hub.HfApi", partial(huggingface_hub.HfApi, endpoint=hub.url))
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.url)
        files = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield hub
        hub.shutdown()


@pytest.fixture
def elsewhere(hub, tmp_path):
    """Runs Python as on another machine, whose Hub is the stand-in. Returns the JSON that it prints last."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path / "home")}
    environment |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}

    def running(code, given=None):
        command = [sys.executable, "-c", code]
        done = subprocess.run(
            command, input=json.dumps(given), env=environment, cwd=tmp_path, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return running


def test_pushed_models_give_the_same_logits_without_this_package(hub, elsewhere, gnnm, mmft, capsys, monkeypatch):
    run("push", gnnm, "me/gnnm")
    run("push", mmft, "mmft")
    cards = [hub.repositories[name].files["README.md"].decode() for name in ("me/gnnm", "me/mmft")]
    theirs = elsewhere("import sys; sys.modules['mmft_hf'] = None" + RUN_SNIPPETS, cards)

    local = [card.replace(f'"me/{it.name}"', repr(str(it))) for card, it in zip(cards, (gnnm, mmft), strict=True)]
    monkeypatch.setattr("sys.stdin", io.StringIO(json.dumps(local)))
    exec(RUN_SNIPPETS, {})
    assert theirs == [pytest.approx(ours, abs=1e-6) for ours in json.loads(capsys.readouterr().out.splitlines()[-1])]


@pytest.mark.parametrize("name", ["gnnm", "mmft"])
def test_nothing_private_goes_with_a_model(hub, demo, name, tmp_path, tmp_path_factory):
    folder = shutil.copytree(demo / "runs" / name, tmp_path / "run")
    strays = [
        "training_args.bin",
        "pytorch_model.bin",
        "predictions.json",
        "mine.py",
        ".env",
        "checkpoint-3/config.json",
    ]
    for stray in strays:
        (folder / stray).parent.mkdir(exist_ok=True)
        (folder / stray).write_text(TOKEN)
    run("push", folder, "me/model")

    repository = hub.repositories["me/model"]
    assert repository.private and not repository.files.keys() & strays
    wanted = {"README.md", "config.json", "model.safetensors", "processor_config.json", "recipe.yaml", "metrics.json"}
    assert repository.files.keys() > wanted and "pipeline.py" not in repository.files
    assert b"custom_pipelines" not in repository.files["config.json"]
    root = str(tmp_path_factory.getbasetemp())
    assert root in (folder / "recipe.yaml").read_text() and root in (folder / "processor_config.json").read_text()
    for secret in (TOKEN, root, "What is it at first", "Where is it going", "test-0"):
        assert not [file for file, content in repository.files.items() if secret.encode() in content], secret


def test_paths_are_cut_and_other_text_is_not():
    settings = yaml.safe_load(r"""
        encoder: /home/me/bert
        word_vectors: C:\Users\me\glove.txt
        init_from: ../runs/first
        detector: facebook/detr-resnet-50
        revisions: {models/dino: "sha256:0"}
        id2label: {0: /dev/null}
    """)
    cut = {
        "encoder": "./bert",
        "word_vectors": "./glove.txt",
        "init_from": "./first",
        "revisions": {"./dino": "sha256:0"},
    }
    assert without_paths(settings, {"models/dino"}) == settings | cut


def test_a_pushed_table_loads_and_trains(hub, elsewhere, tvqa_table, tiny_encoder, demo):
    with pytest.raises(SystemExit, match="--have-permission"):
        run("push", tvqa_table, "me/table")
    assert not hub.repositories
    run("push", tvqa_table, "me/table", "--have-permission")
    assert (
        hub.repositories["datasets/me/table"].private
        and "local.json" not in hub.repositories["datasets/me/table"].files
    )

    training = ["train", demo / "mmft.yaml", "--dataset", "me/table", "--output_dir", "run", "--encoder", tiny_encoder]
    training += ["--streams", "q,s", "--max_steps", 1, "--push_to_hub", "--hub_model_id", "me/model", "--public"]
    asking = ["ask", "me/model", demo / "samples" / "test-0.mp4", "Who?", "--choice", "cat", "hat", "--json"]
    code = """if True:
        import datasets, json, sys
        datasets.config.USE_PARQUET_EXPORT = False  # a service of the real Hub
        ids = datasets.load_dataset("me/table")["validation"]["id"][:]
        from mmft_hf.cli import main
        for command in json.load(sys.stdin):
            main(command)
        print(json.dumps(ids))
    """
    ids = elsewhere(code, [list(map(str, command)) for command in (training, asking)])
    assert ids == [question.id for question in Table.open(tvqa_table).questions("validation")]
    model = hub.repositories["me/model"]
    assert not model.private and huggingface_hub.ModelCard(model.files["README.md"].decode()).data.datasets == [
        "me/table"
    ]


@pytest.mark.parametrize("step", ["/repos/create", "/large/", "/commit/"])
def test_a_failed_push_can_be_repeated(hub, gnnm, step):
    before = {file: file.read_bytes() for file in gnnm.iterdir()}
    hub.refused = step
    with pytest.raises(SystemExit, match=r"^mmft-hf push: .*me/model.*$"):
        run("push", gnnm, "me/model")
    assert not any(repository.files for repository in hub.repositories.values())
    hub.refused = None
    run("push", gnnm, "me/model", "--license", "mit")
    files = hub.repositories["me/model"].files
    assert files["model.safetensors"] == before[gnnm / "model.safetensors"] and b"license: mit" in files["README.md"]
    assert {file: file.read_bytes() for file in gnnm.iterdir()} == before


def test_a_second_push_withdraws_a_split_and_leaves_other_files(hub, tmp_path):
    run("push", make_tvqa_table(tmp_path / "first"), "me/table", "--have-permission")
    files = hub.repositories["datasets/me/table"].files
    files["mine/train.parquet"], before = b"", set(files)
    run("push", make_tvqa_table(tmp_path / "second", [("train", 5), ("val", 5)]), "me/table", "--have-permission")
    assert set(files) == before - {"default/test.parquet"} | {"mine/train.parquet"} and len(files) == len(before)


def test_a_lost_connection_ends_in_one_line(hub, gnnm, monkeypatch):
    monkeypatch.setattr(hub, "verify_request", lambda *_: False)  # it hangs up without a word
    with pytest.raises(SystemExit, match=r"^mmft-hf push: .*me/model.*$"):
        run("push", gnnm, "me/model")


def test_a_public_repository_is_filled_only_on_request(hub, gnnm):
    repository = hub.repositories["me/open"] = Repository(private=False)
    with pytest.raises(SystemExit, match="exists and is public"):
        run("push", gnnm, "me/open")
    assert not repository.files
    run("push", gnnm, "me/open", "--public")
    assert repository.files


def test_mistakes_stop_before_any_work(hub, gnnm, demo, tmp_path, monkeypatch):
    training = "train", demo / "gnnm.yaml", "--dataset", demo / "data" / "open", "--output_dir", tmp_path / "run"
    for arguments, message in [
        (("push", tmp_path, "me/model"), "neither a finished run nor a table"),
        (("push", gnnm, "me/my model"), "my model"),
        ((*training, "--hub_model_id", "me/model"), "need --push-to-hub"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run(*arguments)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(SystemExit, match="Invalid credentials"):
        run(*training, "--push_to_hub", "True")
    monkeypatch.setattr("mmft_hf.hub.get_token", lambda: None)
    with pytest.raises(SystemExit, match="hf auth login"):
        run("push", gnnm, "me/model")
    assert not hub.repositories and not any(tmp_path.iterdir())


def test_a_pushed_model_serves_as_an_inference_endpoint(hub, mmft, clip, tmp_path, capsys):
    run("push", mmft, "me/served")
    assert "vocabulary" in capsys.readouterr().err
    for name, content in hub.repositories["me/served"].files.items():
        (tmp_path / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repository" / name).write_bytes(content)
    install = "install", "--no-deps", "--no-index", "--no-compile", "--target", tmp_path / "site"
    python("-m", "pip", *install, "-r", tmp_path / "repository/requirements.txt")
    assert "Requires-Dist: av" in next((tmp_path / "site").glob("*/METADATA")).read_text()
    shutil.copy(mmft / "processor_config.json", tmp_path / "repository")  # its detector is a folder of this machine
    code = """
import base64, json, pathlib, runpy, sys
folder, clip = map(pathlib.Path, sys.argv[1:])
sys.path.insert(0, str(folder / "site"))
handler = runpy.run_path(str(folder / "repository/handler.py"))["EndpointHandler"](str(folder / "repository"))
assert sys.modules["mmft_hf"].__file__.startswith(str(folder))
inputs = {"question": "Where?", "choices": ["cat", "hat"], "subtitles": clip.with_suffix(".srt").read_text()}
video = base64.b64encode(clip.read_bytes()).decode()
print(json.dumps(handler({"inputs": inputs | {"video": video}, "parameters": {"top_k": 1}})))
try:
    handler({"inputs": inputs | {"video": str(clip)}})
except ValueError as error:
    print(error)
"""
    answers, refusal = python("-c", code, tmp_path, clip).splitlines()
    assert json.loads(answers) == mmft_hf.load(mmft)(clip, "Where?", choices=["cat", "hat"], top_k=1)
    assert "Base64" in refusal

    hub.repositories["me/served"].files["handler.py"] = b"# mine"
    run("push", mmft, "me/served")
    assert hub.repositories["me/served"].files["handler.py"] == b"# mine"
