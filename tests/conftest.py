import json
import os
from pathlib import Path

import huggingface_hub
import pytest
import torch
from tiny import make_answerer, make_backbone, make_encoder, make_siglip, make_tvqa_table, run

OFFLINE = huggingface_hub.constants.HF_HUB_OFFLINE

# httpcore2 2.19 raises OverflowError if it is told to wait for more than 24 days.
huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT = min(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)

if "PYTEST_XDIST_WORKER" in os.environ:  # workers, and the processes that they start, would fight over the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_runtest_setup(item):
    """Only marked tests may download, so that the others pass offline. That holds for the processes they start, too."""
    downloads = item.get_closest_marker("downloads")
    if downloads and OFFLINE:
        pytest.skip("needs a model from the Hub")
    huggingface_hub.constants.HF_HUB_OFFLINE = not downloads
    os.environ["HF_HUB_OFFLINE"] = "0" if downloads else "1"


@pytest.fixture(scope="session", autouse=True)
def assets(tmp_path_factory):
    """The folder for tables, stores and receipts that would go to the user's cache."""
    folder = tmp_path_factory.mktemp("assets")
    os.environ["HF_ASSETS_CACHE"] = str(folder)
    huggingface_hub.cached_assets_path.__globals__["HF_ASSETS_CACHE"] = folder  # it was read at import
    huggingface_hub.constants.HF_ASSETS_CACHE = str(folder)
    return folder


@pytest.fixture(scope="session")
def real_data():
    """The folder of real benchmark files, which may not be passed on and so is not in the repository."""
    folder = os.environ.get("MMFT_HF_TEST_DATA")
    if not folder:
        pytest.skip("set MMFT_HF_TEST_DATA to a folder of real benchmark files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with a two-layer BERT of random weights, and a tokenizer of `WORDS`."""
    return make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tvqa_table(tmp_path_factory):
    """A prepared TVQA release in which the subtitles or the concepts name each answer."""
    return make_tvqa_table(tmp_path_factory.mktemp("tvqa"))


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A folder with a one-layer image model of random weights."""
    return make_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    """A folder with a text tower and a vision tower of random weights."""
    return make_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def quick(tiny_backbone):
    """The settings with which `gnnm-small` learns colours in a moment."""
    features = {"appearance_backbone": tiny_backbone, "image_size": 16, "num_clips": 2, "frames_per_clip": 2}
    sizes = {"hidden_size": 16, "num_train_epochs": 12, "per_device_train_batch_size": 4}
    steady = {"dropout": 0, "scene_noise": 0, "feature_dropout": 0, "bf16": False, "disable_tqdm": True}
    return features | sizes | steady | {"learning_rate": 1e-2, "select_on": "validation"}


@pytest.fixture
def evaluated(capsys):
    """What `mmft-hf evaluate --json` prints."""

    def evaluate(*arguments):
        capsys.readouterr()
        run("evaluate", *arguments, "--json", "--precision", "float32")
        return json.loads(capsys.readouterr().out)

    return evaluate


@pytest.fixture(scope="session")
def answerers(tmp_path_factory):
    """Folders of frozen models with random weights, by kind."""
    return {kind: make_answerer(tmp_path_factory.mktemp(kind), kind) for kind in ("blip", "t5", "llama", "smolvlm")}
