"""A run's folder while it trains: nothing finished is overwritten, and nothing half-written or stale is resumed."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmft_hf.files import read_json, write_json
from mmft_hf.run_folder import UNFINISHED_FILE, has_run

_WHOLE = "whole"  # put into a checkpoint once every process has written its part


class Checkpoints:
    def __init__(self, folder: Path):
        self.folder = folder

    @property
    def _identity(self) -> dict[str, Any] | None:
        """That of the unfinished run in the folder, if there is one."""
        marker = self.folder / UNFINISHED_FILE
        return read_json(marker) if marker.is_file() else None

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def all(self) -> set[int]:
        numbers = (path.name.removeprefix("checkpoint-") for path in self.folder.glob("checkpoint-*"))
        return {int(number) for number in numbers if number.isdigit()}

    def whole(self) -> set[int]:
        return {step for step in self.all() if (self.path(step) / _WHOLE).exists()}

    def latest(self) -> Path | None:
        return self.path(max(steps)) if (steps := self.whole()) else None

    def check(self, identity: dict[str, Any], overwrite: bool) -> None:
        """Refuse a folder in which training would destroy something. The identity's "inputs" are known only later."""
        earlier = self._identity
        if earlier is None and not has_run(self.folder) and any(self.folder.glob("[!.]*")):
            raise ValueError(f"{self.folder} holds files that are not a run's. Choose an empty or new --output_dir.")
        changed = _differences(earlier, identity) if earlier else []
        if overwrite or (earlier and not changed):
            return
        if earlier and self.latest():
            raise ValueError(
                f"{self.folder} holds an unfinished run that differs in {', '.join(changed)}. Repeat its command on "
                "its data to resume it, or choose another --output_dir, or pass --overwrite."
            )
        if has_run(self.folder):
            raise ValueError(f"{self.folder} holds a finished run. Choose another --output_dir, or pass --overwrite.")

    def start(self, identity: dict[str, Any]) -> None:
        """Keep the whole checkpoints of this same run, and no others."""
        self.remove(self.all() - self.whole() if self._identity == identity else self.all())
        write_json(self.folder / UNFINISHED_FILE, identity)

    def mark_whole(self, step: int) -> None:
        (self.path(step) / _WHOLE).touch()

    def remove(self, steps: Iterable[int]) -> None:
        for step in steps:
            (self.path(step) / _WHOLE).unlink(missing_ok=True)
            shutil.rmtree(self.path(step))


def _differences(earlier: dict[str, Any], identity: dict[str, Any]) -> list[str]:
    inputs = identity.get("inputs", earlier.get("inputs", {}))
    before, now = earlier | earlier.get("inputs", {}), identity | inputs
    return [name for name in sorted((before | now).keys() - {"inputs"}) if before.get(name) != now.get(name)]
