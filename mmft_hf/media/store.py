"""Extracted features and words on disk.

    store.json                      the format version
    tables/<fingerprint>.json       the state in which each of a table's videos was last seen
    appearance-<hash>/shelf.json    how everything in this folder was made
    appearance-<hash>/<part>.f16    arrays, end to end
    appearance-<hash>/<part>.jsonl  a line for each value: video, span, the file's state, and its place or its cues
    appearance-<hash>/checked.json  for each part from a release that could guess a normalisation, whether it is right
    appearance-<hash>/misread.txt   for each video in a part from an earlier reader, whether that read it wrongly

Each writer appends to a part of its own, so none needs a lock. A value exists once its line is whole, and the line is
written last, so a kill loses nothing that was finished.
"""

import json
import math
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mmft_hf.files import read_json, write_json
from mmft_hf.media.provenance import digest
from mmft_hf.modeling.formats import Cue, Span, check_format_version

FORMAT_VERSION = 1
IMPORTED = "imported"
"""The revision of features that came from someone else's files."""

Value = np.ndarray | list[Cue]
_DTYPE = np.dtype("<f2")
_NEVER_GUESSED = "-declared"  # ends the name of a part whose model got the normalisation that it declares
_READER = "-r2"  # in the name of a part whose videos were read as they are now; raise it with `InputKind.was_misread`


@dataclass(slots=True)
class Entry:
    """One line of a part: an array's place, or cues, or why the video gave neither."""

    part: str
    source: str | None
    offset: int = 0
    shape: list[int] | None = None
    cues: list[Cue] | None = None
    error: str | None = None


class FeatureCache:
    """All the values that were made in one way, by video and span."""

    def __init__(self, store: Path, settings: dict[str, Any], revision: str) -> None:
        self.revision, self.label = revision, {"settings": settings, "revision": revision}
        self.folder = store / f"{settings['input']}-{digest(self.label)}"
        if (label := self.folder / "shelf.json").exists() and read_json(label) != self.label:
            raise ValueError(f"{self.folder} was not made as its name says. Delete it, and it will be made again.")
        self._maps: dict[str, np.ndarray] = {}
        self._views: dict[tuple[str, int], np.ndarray] = {}
        self._entries: dict[tuple[str, Span], list[Entry]] = {}
        self._bytes_read: dict[str, int] = {}
        self._unknown: set[str] = set()  # parts that could not be checked this time
        self._checked: dict[str, bool] = read_json(file) if (file := self.folder / "checked.json").exists() else {}
        verdicts = file.read_text().splitlines() if (file := self.folder / "misread.txt").exists() else []
        self._misread = {line[:-2]: line.endswith("1") for line in verdicts}
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been written since the last look."""
        for index in sorted(self.folder.glob("*.jsonl")):
            part, arrays = index.stem, index.with_suffix(".f16")
            with index.open("rb") as file:
                file.seek(self._bytes_read.get(part, 0))
                lines = file.read()
            lines = lines[: lines.rfind(b"\n") + 1]
            self._bytes_read[part] = self._bytes_read.get(part, 0) + len(lines)
            self._maps.pop(part, None)
            size = arrays.stat().st_size // _DTYPE.itemsize if arrays.exists() else 0
            for line in lines.splitlines():
                try:
                    fields = json.loads(line)
                except ValueError:
                    continue  # torn by a power cut; its value counts as not made
                key = fields.pop("video"), Span(*fields.pop("span"))
                entry = Entry(part, **fields)
                if entry.shape is None or entry.offset + math.prod(entry.shape) <= size:
                    self._entries.setdefault(key, []).append(entry)

    def find(self, video_id: str, span: Span, source: str) -> Entry | None:
        """The newest entry from this source, which is a video's state or an import's benchmark, or from none."""
        entries = (it for it in reversed(self._entries.get((video_id, span), ())) if self._checked.get(it.part, True))
        entries = (it for it in entries if _READER in it.part or not self._misread.get(digest([it.part, video_id])))
        return next((entry for entry in entries if entry.source in (source, None)), None)

    def needs_review(self, video_id: str, entry: Entry) -> bool:
        """Whether it stems from an earlier reader, and nobody has looked at whether that got this video right."""
        return _READER not in entry.part and digest([entry.part, video_id]) not in self._misread

    def review(self, video_id: str, entry: Entry, was_misread: bool) -> None:
        """Keep or drop what the entry's part holds of this video."""
        self._misread[key := digest([entry.part, video_id])] = was_misread
        with suppress(OSError), (self.folder / "misread.txt").open("a") as file:  # a filled store may be read-only
            file.write(f"{key} {was_misread:d}\n")

    def needs_check(self, entry: Entry) -> bool:
        """Whether an array may stem from a Hub model whose normalisation was not in the cache, and was guessed."""
        from_hub = self.revision not in (IMPORTED, "") and not self.revision.startswith("sha256:")
        known = entry.part.endswith(_NEVER_GUESSED) or entry.part in self._checked or entry.part in self._unknown
        return from_hub and entry.shape is not None and not known

    def check(self, entry: Entry, made_again: np.ndarray | None) -> None:
        """Keep or drop the entry's whole part. Rounding on another machine moves a value by a few percent."""
        if made_again is None:
            self._unknown.add(entry.part)
            return
        stored, expected = (np.asarray(value, np.float32) for value in (self.load(entry), made_again))
        self._checked[entry.part] = bool(np.linalg.norm(stored - expected) <= 0.2 * np.linalg.norm(expected))
        with suppress(OSError):  # a filled store may be read-only
            write_json(self.folder / "checked.json", self._checked)

    def load(self, entry: Entry) -> Value:
        """An entry's cues, or a read-only view of its array: the same object every time."""
        if entry.shape is None:
            return entry.cues or []
        if (key := (entry.part, entry.offset)) not in self._views:
            if entry.part not in self._maps:
                file = self.folder / f"{entry.part}.f16"
                length = file.stat().st_size // _DTYPE.itemsize
                self._maps[entry.part] = np.asarray(np.memmap(file, _DTYPE, "r", shape=length))
            values = self._maps[entry.part][entry.offset : entry.offset + math.prod(entry.shape)]
            self._views[key] = values.reshape(entry.shape)
        return self._views[key]

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """Start a new part."""
        write_json(self.folder.parent / "store.json", {"format_version": FORMAT_VERSION})
        write_json(self.folder / "shelf.json", self.label)
        part = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}{_READER}{_NEVER_GUESSED}"
        arrays, index = part.with_suffix(".f16"), part.with_suffix(".jsonl")
        with arrays.open("xb") as array_file, index.open("xb") as index_file:
            yield Writer(array_file, index_file)
        for file in (arrays, index):
            if not file.stat().st_size:
                file.unlink()


@dataclass
class Writer:
    arrays: BinaryIO
    index: BinaryIO

    def add(self, video_id: str, span: Span, source: str, value: Value | Exception) -> None:
        line: dict[str, Any] = {"video": video_id, "span": span, "source": source}
        if isinstance(value, np.ndarray):
            line |= {"offset": self.arrays.tell() // _DTYPE.itemsize, "shape": value.shape}
            self.arrays.write(value.astype(_DTYPE, copy=False).tobytes())
            self.arrays.flush()
        else:
            line |= {"error": str(value)} if isinstance(value, Exception) else {"cues": value}
        self.index.write(json.dumps(line).encode() + b"\n")
        self.index.flush()


class Store:
    """A cache for each way of making an input. Opening one writes nothing, so a filled store may be read-only."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        if self.folder.is_file():
            raise NotADirectoryError(f"The store must be a folder, and {folder} is a file.")
        if (marker := self.folder / "store.json").exists():
            if not isinstance(about := read_json(marker), dict) or about.keys() != {"format_version"}:
                raise ValueError(f"{marker} is not a store's, and would be replaced. Choose another --store.")
            check_format_version(f"The store {folder}", about["format_version"], FORMAT_VERSION)

    def labels(self, name: str) -> list[dict[str, Any]]:
        """The settings and revision of each cache of an input, the one last written to first."""
        files = sorted(self.folder.glob(f"{name}-*/shelf.json"), key=lambda file: -file.stat().st_mtime_ns)
        return [read_json(file) for file in files]

    def last_seen(self, table: str, sources: dict[str, str | None]) -> dict[str, str]:
        """Note the state of the videos that are at hand, and add the last known state of the table's others.

        So a store serves without its videos, and yet never gives one table what was made from another's of that name.
        """
        file = self.folder / "tables" / f"{table}.json"
        earlier = read_json(file) if file.exists() else {}
        seen = earlier | {video: source for video, source in sources.items() if source}
        if seen != earlier:
            with suppress(OSError):  # a filled store may be read-only
                write_json(file, seen)
        return seen

    def revisions(self, settings: dict[str, Any]) -> list[str]:
        return [label["revision"] for label in self.labels(settings["input"]) if label["settings"] == settings]

    def cache(self, settings: dict[str, Any], revision: str) -> FeatureCache:
        return FeatureCache(self.folder, settings, revision)
