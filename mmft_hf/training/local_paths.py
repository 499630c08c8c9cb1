"""Keeps this machine's paths out of what gets published."""

import re
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import Any

from mmft_hf.files import read_json
from mmft_hf.media.provenance import RESNEXT
from mmft_hf.run_folder import PROCESSOR_FILE

_SOURCES = (  # the settings that take a Hub id or a path
    *("encoder", "word_vectors", "motion_weights", "init_from"),
    *("appearance_backbone", "motion_backbone", "speech_model", "detector", "vqa_model", "reader_model"),
    *("search_model", "subset_ids"),
)
_ROOTED = re.compile(r"(\.{1,2}|~\w*|[A-Za-z]:|file:)?[/\\].")


def is_local(name: str) -> bool:
    """Whether a name is plainly a path. A bare `models/bert` could as well be a Hub id."""
    return bool(_ROOTED.match(name))


def local_models(run: Path) -> set[str]:
    """The feature models that a run read from folders, which its spec marks by a hash in place of a commit."""
    revisions = read_json(run / PROCESSOR_FILE)["feature_spec"]["revisions"]
    return {name for name, revision in revisions.items() if revision.startswith("sha256:")} - {RESNEXT}


def without_paths(content: Any, known: Collection[str] = (), key: str = "") -> Any:
    """Settings with every path, and every name in `known`, cut down to `./` and its last part.

    That is never taken for a Hub id, and whoever has the same folder can put it there.
    """
    if key in ("id2label", "label2id", "holdout_pattern"):  # these may look like anything
        return content
    if isinstance(content, dict):
        return {without_paths(name, known): without_paths(value, known, name) for name, value in content.items()}
    if isinstance(content, list):
        return [without_paths(value, known, key) for value in content]
    if isinstance(content, str) and content:
        names_source = key in _SOURCES or key.endswith(("name_or_path", "_file", "_dir"))
        if is_local(content) or content in known or (names_source and "/" in content and Path(content).exists()):
            return f"./{PureWindowsPath(content).name}"
    return content
