import os
from pathlib import Path

import pytest
import torch
from tiny import make_backbone, make_encoder, make_tvqa_table

if "PYTEST_XDIST_WORKER" in os.environ:  # workers, and the processes that they start, would fight over the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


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
