import pytest
from tiny import make_detector, make_frames_table, run

from mmft_hf.cli import main
from mmft_hf.demo.tour import run_demo


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    return make_detector(tmp_path_factory.mktemp("detector"))


@pytest.fixture(scope="session")
def tiny_demo(tiny_encoder, tiny_backbone, tiny_detector, answerers):
    """Runs the demo in a folder, on a few videos and with models of random weights."""
    briefly = ["--num_train_epochs", "1", "--disable_tqdm"]
    settings = {
        "zero-shot": ["--vqa-model", answerers["blip"], "--reader-model", answerers["t5"]],
        "gnnm": [*briefly, f"--appearance_backbone={tiny_backbone}", "--hidden_size=16", "--word_size=8"],
        "mmft": [*briefly, f"--encoder={tiny_encoder}", f"--detector={tiny_detector}", "--detector_size=32"],
    }
    return lambda folder: run_demo(folder, main, {"train": 6, "validation": 2, "test": 3}, settings)


@pytest.fixture(scope="session")
def demo(tiny_demo, tmp_path_factory):
    """The folder of a finished tiny demo."""
    tiny_demo(folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.fixture(scope="session")
def gnnm(demo):
    """An open-ended run."""
    return demo / "runs" / "gnnm"


@pytest.fixture(scope="session")
def mmft(demo):
    """A multiple-choice run that reads concepts and subtitles."""
    return demo / "runs" / "mmft"


@pytest.fixture(scope="session")
def counter(demo, tiny_backbone, tmp_path_factory):
    """A run that counts."""
    folder = tmp_path_factory.mktemp("counter")
    table = make_frames_table(folder, ["red", "green", "blue"], "count")
    settings = "--appearance_backbone", tiny_backbone, "--hidden_size", 8, "--max_steps", 1
    run("train", demo / "gnnm.yaml", "--dataset", table, "--output_dir", folder / "run", *settings)
    return folder / "run"


@pytest.fixture(scope="session")
def clip(demo):
    """A video with a subtitle file beside it."""
    return demo / "samples" / "test-0.mp4"
