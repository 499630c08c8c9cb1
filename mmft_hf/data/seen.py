"""The videos that a run has seen, remembered by hashes and not by name."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Self

from mmft_hf.datasets_scripts.table import CUSTOM, Table
from mmft_hf.files import read_json, write_json
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.media.provenance import digest
from mmft_hf.run_folder import SEEN_FILE, is_zero_shot


def video_hashes(table: Table, video_id: str) -> set[str]:
    """A video's content. A benchmark's is also known by its id, since its files may be absent or encoded anew."""
    content = table.content_of(video_id)
    if table.name == CUSTOM:
        return {content or digest([table.fingerprint, video_id])}
    return {digest([table.name, video_id]), *([content] if content else [])}


@dataclass
class SeenVideos:
    """Those that a run learnt from, and those that chose its checkpoint.

    Attributes:
        complete: false if the run, or one that it was fine-tuned from, kept no such record.
    """

    learnt: set[str] = field(default_factory=set)
    chose_on: set[str] = field(default_factory=set)
    complete: bool = True

    @classmethod
    def of(cls, table: Table, learnt: Iterable[str], chose_on: Iterable[str]) -> Self:
        def hashes(video_ids: Iterable[str]) -> set[str]:
            return {it for video_id in set(video_ids) for it in video_hashes(table, video_id)}

        return cls(hashes(learnt), hashes(chose_on))

    @classmethod
    def read(cls, *runs: str | Path) -> Self:
        """What any of these folders or Hub models has seen."""
        seen = cls()
        for run in filterfalse(is_zero_shot, runs):
            file = ModelSource(str(run)).file(SEEN_FILE)
            seen |= cls(**read_json(file)) if file else cls(complete=False)
        return seen

    def write(self, folder: Path) -> None:
        lists = {"learnt": sorted(self.learnt), "chose_on": sorted(self.chose_on)}
        write_json(folder / SEEN_FILE, lists | {"complete": self.complete})

    def __or__(self, other: Self) -> Self:
        learnt, chose_on = self.learnt.union(other.learnt), self.chose_on.union(other.chose_on)
        return type(self)(learnt, chose_on, self.complete and other.complete)

    def overlap(self, table: Table, video_ids: Iterable[str]) -> tuple[set[str], set[str]]:
        """Those of a table's videos that were learnt from, and those that were seen in either way."""
        hashes = {video_id: video_hashes(table, video_id) for video_id in set(video_ids)}
        learnt = {video_id for video_id, own in hashes.items() if own & self.learnt}
        return learnt, learnt | {video_id for video_id, own in hashes.items() if own & self.chose_on}
