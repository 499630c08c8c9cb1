"""No default loses a user's file or a finished run."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors
import transformers
from tiny import run

import mmft_hf
from mmft_hf import hub
from mmft_hf.files import file_hash

QUESTION = "What colour is it?"


def test_an_output_replaces_only_what_this_package_wrote(project, train):
    scoring = train(project / "data", project / "run"), "--dataset", project / "data"
    (project / "notes.html").write_text("mine")
    for command, option, name in [("evaluate", "--predictions", "questions.csv"), ("explain", "--out", "notes.html")]:
        before = (project / name).read_bytes()
        with pytest.raises(SystemExit, match="is not as mmft-hf wrote it"):
            run(command, *scoring, option, project / name)
        assert (project / name).read_bytes() == before

    for _ in range(2):
        run("evaluate", *scoring, "--predictions", answers := project / "answers.csv")
    assert answers.read_bytes().count(b"\r\n") == answers.read_bytes().count(b"\r") == 7
    answers.write_bytes(answers.read_bytes().replace(b"red", b"pink"))
    with pytest.raises(SystemExit, match="is not as mmft-hf wrote it"):
        run("evaluate", *scoring, "--predictions", answers)


def test_files_are_written_as_bytes_so_that_windows_adds_no_blank_lines(project, train, monkeypatch):
    scoring, open_file = (train(project / "data", project / "run"), "--dataset", project / "data"), Path.open

    def as_on_windows(path, mode="r", buffering=-1, encoding=None, errors=None, newline=None):
        newline = "\r\n" if newline is None and mode == "w" else newline
        return open_file(path, mode, buffering, encoding, errors, newline)

    monkeypatch.setattr(Path, "open", as_on_windows)
    run("evaluate", *scoring, "--predictions", project / "answers.csv")
    assert b"\r\r" not in (project / "answers.csv").read_bytes()


def run_files(folder):
    return {name: file_hash(file) for name, file in hub._run_files(folder).items() if isinstance(file, Path)}


@pytest.mark.parametrize("stage", ["saving", "swapping"])
def test_an_overwrite_that_is_cut_short_leaves_one_whole_run(project, train, monkeypatch, stage):
    folder, clip = train(project / "data", project / "run"), project / "clips/0.gif"
    before, answers, replace = run_files(folder), mmft_hf.load(folder)(clip, QUESTION), Path.replace
    rows = [{"video": f"{n}.gif", "question": "Which shade?", "answer": f"shade {n % 2}"} for n in range(21)]
    other = mmft_hf.prepare(rows, project / "other", videos=project / "clips")

    def cut(path, target=None, *_):
        if stage == "saving" or (Path(target).parent == folder and Path(target).name == "tokenizer.json"):
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*((mmft_hf.GNNMProcessor, "save_pretrained") if stage == "saving" else (Path, "replace")), cut)
        train(other, folder, overwrite=True)
    if stage == "saving":
        assert run_files(folder) == before and mmft_hf.load(folder)(clip, QUESTION) == answers
        return
    with pytest.raises((OSError, ValueError)):  # not a mixture
        transformers.AutoModel.from_pretrained(folder)
    ask = mmft_hf.load(folder)
    assert "shade" in ask.processor.tokenizer.get_vocab() and "shade" in ask(clip, "Which shade?")[0]["answer"]


def test_a_second_training_cannot_share_the_folder(project, train):
    arguments = ["train", "gnnm-small", "--dataset", project / "data", "--output_dir", project / "run", "--overwrite"]
    second = []

    class StartAnother(transformers.TrainerCallback):
        def on_train_begin(self, *_, **__):
            second.append(subprocess.run([sys.executable, "-m", "mmft_hf", *arguments], capture_output=True, text=True))

    train(project / "data", project / "run", callbacks=[StartAnother()])
    assert second[0].returncode == 1 and "Another process is writing" in second[0].stderr


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_ctrl_c_ends_in_one_line(project, quick):
    settings = [f"--{name}={value}" for name, value in (quick | {"num_train_epochs": 10**5}).items()]
    command = [sys.executable, "-m", "mmft_hf", "train", "gnnm-small", "--dataset", "data", "--output_dir", "run"]
    options = {"cwd": project, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, *settings], **options) as process:
        next(line for line in process.stderr if line.startswith("Training on"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130 and "Traceback" not in said and "repeat the command" in said.splitlines()[-1]


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "Free some space"),
        (safetensors.SafetensorError("I/O error: No space left on device (os error 28)"), "Free some space"),
        (RuntimeError("[enforce fail at inline_container.cc:668] . unexpected pos 64 vs 0"), "Free some space"),
        (OSError(errno.EROFS, "Read-only file system", "runs"), "runs: Read-only.* a folder that you can write to"),
        (PermissionError(errno.EACCES, "Permission denied", "runs"), "Change the permissions"),
    ],
)
def test_a_full_or_read_only_disk_gets_one_line(project, quick, monkeypatch, error, advice):
    def fail(*_):
        raise error

    monkeypatch.setattr("mmft_hf.training.trainer.save_file", fail)
    settings = [f"--{name}={value}" for name, value in quick.items()]
    with pytest.raises(SystemExit, match=f"^mmft-hf train: [^\n]*{advice}[^\n]*$"):
        run("train", "gnnm-small", "--dataset", project / "data", "--output_dir", project / "run", *settings)


def test_weights_have_the_file_mode_of_the_rest(project, train):
    mmft_hf.load(train(project / "data", project / "run")).save_pretrained(project / "copy")
    for folder in ("run", "copy"):
        assert len({file.stat().st_mode for file in (project / folder).glob("[!.]*")}) == 1
