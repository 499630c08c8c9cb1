"""Strangers' videos: kept for a while, under names that they do not choose."""

import hashlib
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from mmft_hf.media import memory
from mmft_hf.media.container import check_self_contained
from mmft_hf.media.frames import UnreadableVideo

MOST_VIDEOS, MOST_BYTES, LIFETIME = 200, 20 * 2**30, 3600  # the last in seconds since a video was last asked about
_VIDEO, _SUBTITLES = "video", "words.srt"  # subtitles are told apart by their content


@dataclass
class Upload:
    id: str
    folder: Path
    size: int
    last_used: float = 0.0
    users: int = 0

    def arguments(self) -> dict[str, Any]:
        """For the pipeline. The index goes with the video, and so is deleted with it."""
        subtitles = self.folder / _SUBTITLES
        return {
            "video": self.folder / _VIDEO,
            "subtitles": subtitles if subtitles.exists() else None,
            "index": self.folder / "index",
        }

    def without_paths(self, message: str) -> str:
        message = message.replace(str(self.folder / _VIDEO), "The video")
        return message.replace(str(self.folder / _SUBTITLES), "The subtitle file")


class Uploads:
    """An upload's id is the hash of its files, so the same again costs no further work."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="mmft-hf-", ignore_cleanup_errors=True)
        self._kept: dict[str, Upload] = {}
        self._lock = threading.RLock()

    @contextmanager
    def adding(self, video: BinaryIO, subtitles: BinaryIO | None) -> Iterator[Upload]:
        """`using`, for files that may be new."""
        files: dict[str, Any] = {name: file for name, file in {_VIDEO: video, _SUBTITLES: subtitles}.items() if file}
        hashes = b"".join(hashlib.file_digest(file, "sha256").digest() for file in files.values())
        name = hashlib.sha256(hashes).hexdigest()
        with self._lock:
            upload = self._hold(name) if name in self._kept else None
        if not upload:
            new = self._saved(name, files)
            with self._lock:
                if self._kept.setdefault(name, new) is not new:
                    shutil.rmtree(new.folder)
                upload = self._hold(name)
        yield from self._held(upload)

    @contextmanager
    def using(self, name: str) -> Iterator[Upload]:
        """Meanwhile it is not deleted. Raises `KeyError` if there is none of that id."""
        yield from self._held(self._hold(name))

    def _hold(self, name: str) -> Upload:
        with self._lock:
            self._kept[name].users += 1
            return self._kept[name]

    def _held(self, upload: Upload) -> Iterator[Upload]:
        try:
            yield upload
        finally:
            with self._lock:
                upload.users, upload.last_used = upload.users - 1, time.monotonic()
                is_unwanted = self._kept.get(upload.id) is not upload and not upload.users
            if is_unwanted:
                _delete(upload)
            self.prune()

    def _saved(self, name: str, files: dict[str, BinaryIO]) -> Upload:
        folder = Path(tempfile.mkdtemp(dir=self._folder.name)).resolve()
        try:
            for own_name, file in files.items():
                file.seek(0)
                with (folder / own_name).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            check_self_contained(folder / _VIDEO)
        except (UnreadableVideo, OSError) as error:
            shutil.rmtree(folder)
            raise UnreadableVideo(f"The video: {error}.") if isinstance(error, UnreadableVideo) else error from None
        return Upload(name, folder, sum(file.stat().st_size for file in folder.iterdir()))

    def remove(self, name: str) -> None:
        """If it is being asked about, its files go once that is done."""
        with self._lock:
            upload = self._kept.pop(name)
            is_idle = not upload.users
        if is_idle:
            _delete(upload)

    def prune(self) -> None:
        """Delete those that are past their time; and past the limits, those that were used longest ago."""
        with self._lock:
            size, unwanted = sum(it.size for it in self._kept.values()), []
            for it in sorted((it for it in self._kept.values() if not it.users), key=lambda it: it.last_used):
                if it.last_used > time.monotonic() - LIFETIME and len(self._kept) <= MOST_VIDEOS and size <= MOST_BYTES:
                    break
                unwanted.append(self._kept.pop(it.id))
                size -= it.size
        for it in unwanted:
            _delete(it)

    def close(self) -> None:
        self._folder.cleanup()


def _delete(upload: Upload) -> None:
    memory.forget(upload.folder)
    shutil.rmtree(upload.folder, ignore_errors=True)
