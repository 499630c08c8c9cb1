"""Reading text, and writes that either happen whole or leave what was there."""

import hashlib
import io
import json
import logging
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv"}
VIDEO_SUFFIXES |= {".ts", ".webm", ".wmv"}
# With the Greek and Thai code pages among them, a short file's "café" is read as Greek or Thai.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"]


def _sibling(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}")


def write_text(path: Path, text: str) -> None:
    """As UTF-8, with the line ends that `text` has on every system."""
    draft = _sibling(path)
    try:
        draft.write_bytes(text.encode())
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def write_json(path: Path, content: Any) -> None:
    write_text(path, as_json(content))


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a file in one of the `ENCODINGS`, with `\\n` for every line end."""
    if (size := path.stat().st_size) > max_bytes:
        raise ValueError(f"{path} has {size / 2**20:,.0f} MB, and the limit for such a file is {max_bytes >> 20} MB.")
    import chardet  # here, so that `--help` is quick

    content = path.read_bytes()
    found = chardet.detect(content, max_bytes=size + 1, include_encodings=ENCODINGS)
    if encoding := found["encoding"]:
        with suppress(UnicodeError):
            text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
            if not (text.isascii() or encoding.lower().startswith("utf")):
                logger.warning(
                    "%s is read as %s, which is a guess. If letters look wrong, save it as UTF-8.", path, encoding
                )
            return text
    raise ValueError(f"{path} is not text in a known encoding, or is cut short. Save it as UTF-8.")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block ends without an error."""
    path = path.resolve()
    draft, earlier = _sibling(path), _sibling(path)
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            path.rename(earlier)
        draft.rename(path)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
