"""Look-ups in `benchmarks.yaml`, which holds all that evaluation knows of particular benchmarks."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.questions import Question

OTHERS = "others"


@cache
def about(name: str) -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath("benchmarks.yaml").read_bytes()).get(name, {})


def question_families(table: Table, questions: Sequence[Question]) -> list[str]:
    """Each question's type, or "others" where the benchmark's papers do not report that type."""
    families = about(table.name).get("families")
    return [row.question_type if not families or row.question_type in families else OTHERS for row in questions]


def server_files(table: Table) -> dict[str, str]:
    """The name of the file that the benchmark's test server takes, by split."""
    if not (names := about(table.name).get("server")):
        raise ValueError(f"No test server is known for a {table.name} table. --predictions writes the answers by id.")
    return names
