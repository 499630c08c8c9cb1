"""A run's folder while it trains: nothing finished is overwritten, and nothing half-written is resumed."""

import shutil
from pathlib import Path
from typing import Any

from mmft_hf.files import read_json, write_json
from mmft_hf.run_files import RECIPE_FILE, UNFINISHED_FILE

QUESTIONS = "the questions that have their video"
_WHOLE = "whole"  # put into a checkpoint once every process has written its part


class Checkpoints:
    def __init__(self, folder: Path):
        self.folder = folder

    @property
    def _has_model(self) -> bool:
        return (self.folder / RECIPE_FILE).is_file() and (self.folder / "config.json").is_file()

    @property
    def _identity(self) -> dict[str, Any] | None:
        """That of the unfinished run in the folder, if there is one."""
        marker = self.folder / UNFINISHED_FILE
        return read_json(marker) if marker.is_file() else None

    @property
    def finished(self) -> bool:
        return self._has_model and self._identity is None

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def latest(self) -> Path | None:
        steps = [int(mark.parent.name.rpartition("-")[2]) for mark in self.folder.glob(f"checkpoint-*/{_WHOLE}")]
        return self.path(max(steps)) if steps else None

    def check(self, identity: dict[str, Any], overwrite: bool) -> None:
        """Refuse a folder in which training would destroy something. `QUESTIONS` is known only later."""
        earlier = self._identity
        if earlier and QUESTIONS not in identity:
            del earlier[QUESTIONS]
        if earlier is None and not self._has_model and any(self.folder.glob("[!.]*")):
            raise ValueError(f"{self.folder} holds files that are not a run's. Choose an empty or new --output_dir.")
        changed = (
            [name for name in sorted(earlier | identity) if earlier.get(name) != identity.get(name)] if earlier else []
        )
        if overwrite or (earlier and not changed):
            return
        if earlier and self.latest():
            raise ValueError(
                f"{self.folder} holds an unfinished run that differs in {', '.join(changed)}. Repeat its command "
                "to resume it, or choose another --output_dir, or pass --overwrite."
            )
        if self._has_model:
            raise ValueError(f"{self.folder} holds a finished run. Choose another --output_dir, or pass --overwrite.")

    def start(self, identity: dict[str, Any]) -> None:
        """Keep the whole checkpoints of this same run, and no others."""
        resuming = self._identity == identity
        self.keep({mark.parent for mark in self.folder.glob(f"checkpoint-*/{_WHOLE}") if resuming})
        write_json(self.folder / UNFINISHED_FILE, identity)

    def mark_whole(self, step: int) -> None:
        (self.path(step) / _WHOLE).touch()

    def keep(self, kept: set[Path]) -> None:
        ours = {path for path in self.folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdigit()}
        for checkpoint in ours - kept:
            (checkpoint / _WHOLE).unlink(missing_ok=True)
            shutil.rmtree(checkpoint)

    def finish(self) -> None:
        (self.folder / UNFINISHED_FILE).unlink()
        self.keep(set())
