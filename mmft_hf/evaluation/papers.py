"""Which row of a paper a run may be set beside."""

from collections.abc import Sequence
from dataclasses import Field, fields
from typing import Any

import yaml

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation.benchmarks import about
from mmft_hf.families import FAMILIES
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.run_folder import RECIPE_FILE, is_zero_shot
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.settings import Sources


def paper_figure(table: Table, split: str, runs: Sequence[str]) -> dict[str, Any] | None:
    """The `value` in the paper's `row` that has the settings of these runs' model, and any `by_type`."""
    files = [None if is_zero_shot(run) else ModelSource(run).file(RECIPE_FILE) for run in runs]
    models = [file and _model_of(yaml.safe_load(file.read_bytes())) for file in files]
    if not models[0] or any(model != models[0] for model in models):
        return None
    for recipe, figures in about(table.name).get("figures", {}).items():
        for figure in figures:
            same_data = (figure.get("config", table.config), figure["split"]) == (table.config, split)
            if same_data and figure.get("seeds", 1) == len(runs):
                paper = Recipe.load(recipe, figure.get("with", {}))
                if _model_of(paper.settings | {"model_type": paper.model_type}) == models[0]:
                    return {name: figure[name] for name in ("value", "row", "by_type") if name in figure}
    return None


def _model_of(recipe: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide what a model is and reads, but for defaults. How long it trained is not one."""
    family = FAMILIES[recipe["model_type"]]
    owners = FeatureSpec, family.config_class, family.processor_class
    defaults = {it.name: _default(it) for owner in owners for it in fields(owner) if it.name != "task"}
    defaults |= {name: getattr(Sources, name) for name in ("encoder", "encoder_layer", "init_from")}
    own = {name: value for name, value in recipe.items() if name in defaults and value != defaults[name]}
    warm_up = recipe.get("first_stage_epochs", 0)
    stages = {"two_stage": warm_up > 0, "use_question": warm_up < recipe.get("num_train_epochs", 3)}
    return own | stages | {"model_type": recipe["model_type"]}


def _default(setting: Field[Any]) -> Any:
    return setting.default_factory() if callable(setting.default_factory) else setting.default
