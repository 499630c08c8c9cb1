"""The demo's steps. Each is a command that a user could have typed, and is shown as one."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

from mmft_hf.demo.samples import COLOURS, write_samples
from mmft_hf.files import replacing_folder, write_text
from mmft_hf.names import ZERO_SHOT
from mmft_hf.run_folder import has_run

RunCommand = Callable[[list[str]], None]

SIZES = {"train": 140, "validation": 15, "test": 45}

_MARK = ".mmft-hf-demo"


def run_demo(
    folder: Path, run_command: RunCommand, sizes: Mapping[str, int] = SIZES, settings: Mapping[str, Sequence[str]] = {}
) -> None:
    """Draw, ask, prepare, train, evaluate and ask. What an earlier demo left in `folder` is not made again.

    Args:
        sizes: the number of videos in each split.
        settings: further arguments of `train`, for "gnnm" and for "mmft"; and of `ask`, for "zero-shot".
    """
    if folder.exists() and not (folder / _MARK).exists() and (folder.is_file() or any(folder.iterdir())):
        raise ValueError(f"{folder} holds files that are not the demo's. Choose a new or empty folder with --out.")
    write_text(folder / _MARK, "")
    samples = folder / "samples"
    _say(f"Drawing {sum(sizes.values())} short videos with subtitles, and two tables of questions, in {samples}.")
    if not samples.exists():
        with replacing_folder(samples) as draft:
            write_samples(draft, sizes)

    unseen, step = samples / "test-0.mp4", partial(_step, run_command)
    _say("With no training at all, frozen models answer from the picture or from the dialogue.", heading=True)
    for question in ("What colour is it?", "Where do they say that they are going?"):
        step("Ask about a video file.", "ask", unseen, question, "--top-k", 3, *settings.get(ZERO_SHOT, ()))

    _say("GNNM-VQA watches the frames, and answers in its own words.", heading=True)
    gnnm = _train(step, folder, "gnnm", samples / "open.csv", settings.get("gnnm", ()))
    step("Ask about a video file.", "ask", gnnm, unseen, "What does it turn into?", "--top-k", 3)

    _say("MMFT-BERT reads the subtitles and the names of detected things, and picks among choices.", heading=True)
    mmft = _train(step, folder, "mmft", samples / "choices.csv", settings.get("mmft", ()))
    step("Ask about a video file.", "ask", mmft, unseen, "What colour is it?", "--choice", *COLOURS)

    _say(f"Both models are in {mmft.parent}, and know only these cartoons.", heading=True)
    print(f"To ask in a browser, run `{_typed('app', mmft)}` and drop in a video and its .srt from {samples}.")
    print("For your own videos, run the same commands on your table, with the recipe gnnm-small or mmft-small.")


def _train(step: Callable[..., None], folder: Path, name: str, questions: Path, settings: Sequence[str]) -> Path:
    """From a table of questions to an evaluated run."""
    recipe, data, run = folder / f"{name}.yaml", folder / "data" / questions.stem, folder / "runs" / name
    if not recipe.exists():
        write_text(recipe, files(__package__).joinpath(recipe.name).read_text(encoding="utf-8"))
    preparing = "prepare", "custom", questions, "--out", data
    step("Prepare a table of videos, questions and answers.", *preparing, done=data.exists())
    training = "train", recipe, "--dataset", data, "--output_dir", run, *settings
    step("Read the videos, once, and train.", *training, done=has_run(run))
    step(
        "Score it on videos that it has never seen.", "evaluate", run, "--dataset", data, "--split", "test", "--record"
    )
    return run


def _step(run_command: RunCommand, purpose: str, *arguments: object, done: bool = False) -> None:
    _say(f"{purpose}\n$ {_typed(*arguments)}")
    if done:
        print("An earlier demo has done this.")
    else:
        run_command(list(map(str, arguments)))


def _typed(*arguments: object) -> str:
    return shlex.join(["mmft-hf", *map(str, arguments)])


def _say(text: str, heading: bool = False) -> None:
    print(f"\n\n=== {text}" if heading else f"\n{text}", flush=True)
