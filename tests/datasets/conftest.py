import json

import pytest

from mmft_hf.cli import main
from mmft_hf.datasets_scripts.table import Table


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data" / "table"


@pytest.fixture
def prepared(out):
    """Run `mmft-hf prepare`, and open what it wrote."""

    def run(kind, raw, *options, config=None):
        main(["prepare", kind, str(raw), "--out", str(out), *map(str, options)])
        return Table.open(out, config)

    return run


@pytest.fixture
def refusal(prepared):
    """The message with which `mmft-hf prepare` stops."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            prepared(*arguments)
        return str(stop.value)

    return run


@pytest.fixture
def write(tmp_path):
    """Write a raw file: bytes, text, or a list of objects as JSON or JSON Lines."""

    def run(name, content=""):
        path = tmp_path / "raw" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = json.dumps(content) if path.suffix == ".json" else "\n".join(map(json.dumps, content))
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return run


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    """Plain `datasets.load_dataset`, offline and with a cache of its own."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return lambda folder, *config: datasets.load_dataset(str(folder), *config)
