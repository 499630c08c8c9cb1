import pytest
from tiny import make_clips, run

import mmft_hf


@pytest.fixture
def project(tmp_path):
    """A folder of coloured clips, their `questions.csv`, and its table as `data`."""
    folder = make_clips(tmp_path / "project")
    run("prepare", "custom", folder / "questions.csv", "--out", folder / "data")
    return folder


@pytest.fixture
def train(quick):
    """Trains `gnnm-small` briefly, and returns its folder."""

    def train(data, folder, **settings):
        mmft_hf.train("gnnm-small", data, folder, **quick | settings)
        return folder

    return train
