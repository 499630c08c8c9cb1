"""Reading text, and writes that either happen whole or leave what was there."""

import hashlib
import io
import json
import math
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import charset_normalizer

ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]  # the first two only after a byte-order mark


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
    """The text of a file in Unicode or Windows-1252, with `\\n` for every line end."""
    if (size := path.stat().st_size) > max_bytes:
        raise ValueError(f"{path} has {size / 2**20:,.0f} MB, and the limit for such a file is {max_bytes >> 20} MB.")
    # Left to rank the encodings that fit, the detector garbles short files, even some in valid UTF-8.
    fitting = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > 0.2):  # nearly any bytes fit Windows-1252
        raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return io.StringIO(str(match), newline=None).read()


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
