"""Look-ups in `benchmarks.yaml`, which holds all that evaluation knows of particular benchmarks."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.inference import Predictor
from mmft_hf.questions import Question

OTHERS = "others"


@cache
def _about(name: str) -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath("benchmarks.yaml").read_bytes()).get(name, {})


def question_families(table: Table, questions: Sequence[Question]) -> list[str]:
    """Each question's type, or "others" where the benchmark's papers do not report that type."""
    families = _about(table.name).get("families")
    return [row.question_type if not families or row.question_type in families else OTHERS for row in questions]


def server_files(table: Table) -> dict[str, str]:
    """The name of the file that the benchmark's test server takes, by split."""
    if not (names := _about(table.name).get("server")):
        raise ValueError(f"No test server is known for a {table.name} table. --predictions writes the answers by id.")
    return names


def paper_figure(table: Table, split: str, predictors: Sequence[Predictor]) -> dict[str, Any] | None:
    """The `value` in the `row` of the model's paper that comes nearest these runs, and any `by_type`."""
    first = predictors[0]
    facts: dict[str, Any] = vars(first.processor) | vars(first.config) | {"ensemble": len(predictors) > 1}

    def holds(name: str, wanted: Any) -> bool:
        return set(facts[name]) == set(wanted) if isinstance(wanted, list) else facts[name] == wanted

    for figure in _about(table.name).get("figures", {}).get(first.config.model_type, []):
        same_data = (figure.get("config", table.config), figure["split"]) == (table.config, split)
        if same_data and all(holds(*condition) for condition in figure.get("when", {}).items()):
            return {name: figure[name] for name in ("value", "row", "by_type") if name in figure}
    return None
