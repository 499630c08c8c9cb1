import shutil
from functools import cache

import pytest
from tiny import make_frames_table, run

QUIET = ["--bf16", "false", "--disable_tqdm"]


@pytest.fixture(scope="session")
def train_mmft(tmp_path_factory, tiny_encoder, tvqa_table):
    """Trains MMFT-BERT for a few steps, once for each list of settings."""

    @cache
    def train(*settings):
        folder = tmp_path_factory.mktemp("mmft") / "run"
        data = ["--dataset", tvqa_table, "--encoder", tiny_encoder, "--output_dir", folder]
        run("train", "mmft-small", *data, "--learning_rate", 1e-2, "--select_on", "holdout", *QUIET, *settings)
        return folder

    return train


@pytest.fixture(scope="session")
def train_gnnm(tmp_path_factory, tiny_backbone):
    """Gives a table of coloured videos for a task, and a GNNM-VQA run on it."""

    @cache
    def train(task, *settings):
        folder = tmp_path_factory.mktemp("gnnm")
        table = make_frames_table(folder, ["red", "green", "blue"], task)
        features = [
            "--appearance_backbone",
            tiny_backbone,
            "--image_size",
            16,
            "--num_clips",
            2,
            "--frames_per_clip",
            2,
        ]
        sizes = [
            "--hidden_size",
            16,
            "--word_size",
            4,
            "--select_on",
            "validation",
            "--num_train_epochs",
            1,
            "--per_device_train_batch_size",
            8,
        ]
        run(
            "train",
            "gnnm-small",
            "--dataset",
            table,
            "--output_dir",
            folder / "run",
            *features,
            *sizes,
            *QUIET,
            *settings,
        )
        return folder / "run", table

    return train


@pytest.fixture
def own_copy(tmp_path):
    """A copy of a shared folder, for a test to change."""
    return lambda folder: shutil.copytree(folder, tmp_path / folder.name)
