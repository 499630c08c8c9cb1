"""What an Inference Endpoint needs beside a model: a handler, and requirements that install this very code."""

import base64
import hashlib
import io
import zipfile
from importlib.metadata import metadata
from pathlib import Path

HANDLER_FILE, REQUIREMENTS_FILE, WHEELS = "handler.py", "requirements.txt", "wheels"
MARK = b"# Written by mmft-hf push, which leaves this file alone once this line is gone.\n"
_WHEEL = b"Wheel-Version: 1.0\nGenerator: mmft-hf\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_COMMAND = b"[console_scripts]\nmmft-hf = mmft_hf.cli:main\n"


def endpoint_files() -> dict[str, bytes]:
    """By their names in the repository."""
    version, wheel = _wheel()
    return {
        HANDLER_FILE: MARK + b"from mmft_hf.serving.endpoint import EndpointHandler  # noqa: F401\n",
        REQUIREMENTS_FILE: MARK + f"--find-links {WHEELS}\nmmft-hf=={version}\n".encode(),
        f"{WHEELS}/mmft_hf-{version}-py3-none-any.whl": wheel,
    }


def _wheel() -> tuple[str, bytes]:
    """From the installed files. PyPI takes no version with a "+", so no package there can pass for it."""
    package, about = Path(__file__).parent, metadata("mmft-hf")
    sources = (file for file in sorted(package.rglob("*")) if file.suffix in (".py", ".typed", ".yaml", ".jinja"))
    files = {file.relative_to(package.parent).as_posix(): file.read_bytes() for file in sources}
    version = f"{about['Version'].partition('+')[0]}+h{hashlib.sha256(b''.join(files.values())).hexdigest()[:12]}"
    fields = ("Metadata-Version", "Name", "License-Expression", "Requires-Python", "Requires-Dist", "Provides-Extra")
    lines = [*(f"{name}: {value}\n" for name in fields for value in about.get_all(name) or ()), f"Version: {version}\n"]
    info = f"mmft_hf-{version}.dist-info"
    files |= {
        f"{info}/METADATA": "".join(lines).encode(),
        f"{info}/WHEEL": _WHEEL,
        f"{info}/entry_points.txt": _COMMAND,
    }
    record = [f"{name},sha256={_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(
                zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED
            )  # undated, so equal code is equal bytes
    return version, wheel.getvalue()


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
