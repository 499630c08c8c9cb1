"""A run's folder: which files make the run, who may write them, and how a new run takes an old one's place."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from transformers.dynamic_module_utils import get_relative_import_files

from mmft_hf.files import read_json, write_json
from mmft_hf.names import ZERO_SHOT

CONFIG_FILE, PROCESSOR_FILE = "config.json", "processor_config.json"
METRICS_FILE, RECIPE_FILE, SEEN_FILE = "metrics.json", "recipe.yaml", "seen_videos.json"
UNFINISHED_FILE = "unfinished.json"  # there from a training's start to its end, with all that must not change between
WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json")
VOCABULARY = ("tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", "spm.model", "sentencepiece.bpe.model")


_LOCK, _DRAFT, _WHOLE, _OBSOLETE = ".lock", ".saving", ".saved", ".obsolete.json"


def is_zero_shot(run: str | Path) -> bool:
    """Whether a name is that of the shipped model, which has no folder."""
    return str(run) == ZERO_SHOT and not Path(run, CONFIG_FILE).exists()


def has_run(folder: Path) -> bool:
    """Whether a training into this folder has finished, whatever a later one is doing there."""
    if (folder / _WHOLE).exists():
        with locked(folder, timeout=60):
            pass
    return (folder / RECIPE_FILE).is_file() and (folder / CONFIG_FILE).is_file()


def model_files(folder: Path) -> list[Path]:
    """Its weights, vocabulary and code."""
    named = [
        read_json(file).get("auto_map", {}) for name in (CONFIG_FILE, PROCESSOR_FILE) for file in folder.glob(name)
    ]
    modules = {folder / f"{target.rpartition('.')[0]}.py" for classes in named for target in classes.values()}
    code = {module for module in modules if module.is_file()}
    with suppress(FileNotFoundError):
        code |= {Path(file) for module in code for file in get_relative_import_files(module)}
    files = {file for pattern in (*WEIGHTS, *VOCABULARY) for file in folder.glob(pattern)} | code
    return sorted(file for file in files if file.parent == folder)


def save_model(model: Any, processor: Any, folder: Path, **options: Any) -> None:
    """Save both. safetensors would leave the weights readable by their owner alone."""
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / PROCESSOR_FILE, weights)


@contextmanager
def locked(folder: Path, timeout: float = 0) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock when a process dies; a swap that it left is completed."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout)
    except Timeout:
        raise ValueError(f"Another process is writing to {folder}. Wait for it, or choose another folder.") from None
    try:
        _swap(folder)
        yield
    finally:
        lock.release()
        if is_new and all(file.name == _LOCK for file in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing_run(folder: Path) -> Iterator[Path]:
    """Yield an empty draft, whose files become the run in the locked `folder`. Its owner's other files stay."""
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        write_json(draft / _OBSOLETE, [file.name for file in model_files(folder) if not (draft / file.name).exists()])
        draft.rename(folder / _WHOLE)  # from here on, whoever opens the folder next completes the swap
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _swap(folder)


def _swap(folder: Path) -> None:
    """The config goes first and comes last, so nothing can load a mixture. The folder itself may be a mount point."""
    saved = folder / _WHOLE
    if (saved / CONFIG_FILE).exists():
        for name in (CONFIG_FILE, UNFINISHED_FILE, *read_json(saved / _OBSOLETE)):
            (folder / Path(name).name).unlink(missing_ok=True)
        for file in sorted(saved.glob("[!.]*"), key=lambda file: file.name == CONFIG_FILE):
            file.replace(folder / file.name)
    shutil.rmtree(saved, ignore_errors=True)
