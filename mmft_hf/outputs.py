"""Files that an output option names. One is replaced only while it holds exactly what this package wrote."""

import errno
import hashlib
import os
from contextlib import suppress
from pathlib import Path

from huggingface_hub import cached_assets_path

from mmft_hf.files import file_hash, write_text


def _receipt(content_hash: str) -> Path:
    """An empty file in the Hugging Face cache, which says that such a content was written here."""
    return cached_assets_path("mmft_hf", "outputs") / content_hash


def check_output(path: Path) -> None:
    """Refuse a path that cannot be written, or at which something would be lost. Call it before the work."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    if not os.access(folder := next(filter(Path.exists, path.absolute().parents)), os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    if path.exists() and (not path.is_file() or (path.stat().st_size and not _receipt(file_hash(path)).exists())):
        raise ValueError(f"{path} exists, and is not as mmft-hf wrote it. Choose another name, or delete it first.")


def write_output(path: Path, text: str) -> None:
    check_output(path)
    write_text(path, text)
    with suppress(OSError):  # with a read-only cache the file is merely protected like any other
        _receipt(hashlib.sha256(text.encode()).hexdigest()).touch()
