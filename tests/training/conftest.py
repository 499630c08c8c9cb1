import pytest
from tiny import make_frames_table


@pytest.fixture(scope="session")
def mmft(tiny_encoder, tvqa_table):
    """The arguments of a quick MMFT-BERT run."""
    return [
        "mmft-small",
        "--dataset",
        tvqa_table,
        "--encoder",
        tiny_encoder,
        "--bf16",
        "false",
        "--disable_tqdm",
        "--select_on",
        "holdout",
    ]


@pytest.fixture(scope="session")
def gnnm(tmp_path_factory, tiny_backbone):
    """The arguments of a quick GNNM-VQA run."""
    table = make_frames_table(tmp_path_factory.mktemp("colours"), ["red", "green", "blue"])
    features = ["--appearance_backbone", tiny_backbone, "--image_size", 16, "--num_clips", 2, "--frames_per_clip", 2]
    sizes = ["--hidden_size", 8, "--num_train_epochs", 2, "--per_device_train_batch_size", 8]
    return [
        "gnnm-small",
        "--dataset",
        table,
        *features,
        *sizes,
        "--select_on",
        "validation",
        "--bf16",
        "false",
        "--disable_tqdm",
    ]
