"""What a table knows of the files that it was made from. That holds paths, and so never leaves this machine."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from mmft_hf.files import file_hash, read_json, write_json
from mmft_hf.media.provenance import fingerprint

logger = logging.getLogger(__name__)

LOCAL_FILE = "local.json"


@dataclass
class LocalFiles:
    """Paths are kept from the table's folder too, so that they follow a project which is copied or moved.

    Attributes:
        videos, relative_videos: the video root.
        contents: each video's `content_id`.
        sources: for "questions", "subtitles" and "concepts", the state and hash of each file that they were read from.
        follows_sidecars: its subtitles are those of the files beside the videos, whatever these now hold.
        subtitle_files, subtitle_folder: those that a column or `--subtitles` gave, which come first.
    """

    folder: Path
    videos: str | None = None
    relative_videos: str | None = None
    contents: dict[str, str] = field(default_factory=dict)
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    follows_sidecars: bool = True
    subtitle_files: dict[str, str] = field(default_factory=dict)
    subtitle_folder: str | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = folder / LOCAL_FILE
        return cls(folder, **read_json(file)) if file.is_file() else cls(folder, follows_sidecars=False)

    def follow_subtitles(self, files: Mapping[str, Path], folder: Path | None) -> None:
        self.subtitle_files = {video_id: self._relative(file) for video_id, file in files.items()}
        self.subtitle_folder = self._relative(folder) if folder else None

    def write(self, video_root: Path | None, sources: Mapping[str, Iterable[Path]]) -> None:
        if video_root:
            self.videos, self.relative_videos = str(video_root), self._relative(video_root)
        for kind, files in sources.items():
            self.sources[kind] = {self._relative(file): [fingerprint(file), file_hash(file)] for file in files}
        write_json(self.folder / LOCAL_FILE, {it.name: getattr(self, it.name) for it in fields(self)[1:]})

    def _relative(self, path: Path) -> str:
        path = path.resolve()
        same_drive = path.drive == self.folder.drive
        return Path(os.path.relpath(path, self.folder) if same_drive else path).as_posix()

    def video_root(self, paths: Sequence[str]) -> Path | None:
        """The root that moved with the table, unless the videos stayed behind."""
        if self.videos is None:
            return None
        recorded = Path(self.videos).resolve()
        moved = (self.folder / (self.relative_videos or recorded)).resolve()

        def holds_videos(root: Path) -> bool:
            return any((root / path).exists() for path in paths)

        if moved == recorded or holds_videos(moved) or not holds_videos(recorded):
            return moved
        logger.warning("The table has moved without its videos. Reading those in %s; --videos names others.", recorded)
        return recorded

    def changed_sources(self, kind: str) -> list[Path]:
        """Those that are still there, and no longer hold what was read."""
        files = {(self.folder / name).resolve(): seen for name, seen in self.sources.get(kind, {}).items()}
        touched = (file for file, (state, _) in files.items() if fingerprint(file) not in (state, None))
        return [file for file in touched if file_hash(file) != files[file][1]]
