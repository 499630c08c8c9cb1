"""A run's model card, rendered from what its folder holds."""

import re
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import EvalResult, ModelCardData

from mmft_hf.data.seen import SeenVideos
from mmft_hf.datasets_scripts.table import CARD_FILE
from mmft_hf.evaluation.records import read_metrics
from mmft_hf.evaluation.wording import CONTROL_NAMES, METRIC_NAMES, caveats, coverage, figure, lacking_inputs, trust
from mmft_hf.families import FAMILIES
from mmft_hf.files import read_json, write_json, write_text
from mmft_hf.inference import TASK
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.media.provenance import RESNEXT
from mmft_hf.priors.encoding import PRIORS
from mmft_hf.run_folder import CONFIG_FILE, METRICS_FILE, RECIPE_FILE
from mmft_hf.tasks import task_of
from mmft_hf.training.local_paths import is_local, local_models, without_paths

NOTES_MARK = "<!-- Your notes go between this line and the inputs. They are kept when the card is written again. -->"


def write_card(run: Path, home: Path | None = None) -> None:
    """Write the run's README.md anew, keeping the notes that its owner added. `home` is where a draft will go."""
    write_text(run / CARD_FILE, render_card(run, home=home))


def write_untrained_run(run: Path, config: Any) -> None:
    """The records of a saved model that has learnt from nothing, and its card."""
    write_text(run / RECIPE_FILE, yaml.safe_dump({"model_type": config.model_type}))
    write_json(run / METRICS_FILE, {"evaluations": []})
    SeenVideos().write(run)
    write_card(run)


def render_card(run: Path, repo_id: str | None = None, license: str | None = None, home: Path | None = None) -> str:
    """The card for the repository `repo_id`, or for use inside the folder. It holds no path of this machine."""
    family, home = FAMILIES[(settings := read_json(run / CONFIG_FILE))["model_type"]], home or run
    config, processor = family.config_class.from_dict(settings), ModelSource(str(run)).part(family.processor_class)
    spec = processor.feature_spec
    kinds = [input_kind(name, spec) for name in processor.video_inputs]
    makers = {kind.name: None if kind.name in spec.imported else kind.model for kind in kinds}
    recipe = yaml.safe_load((run / RECIPE_FILE).read_bytes())
    frozen = {name: PRIORS[name].frozen_model(processor) for name in config.priors}
    recipe, metrics, makers, frozen = without_paths([recipe, read_metrics(run), makers, frozen], local_models(run))
    training, evaluations = metrics.get("training"), metrics.get("evaluations", [])
    name = repo_id.rpartition("/")[2] if repo_id else home.resolve().name

    parents: list[Any] = [recipe.get("init_from") or recipe.get("encoder")] if training else []
    parents = [it for it in parents if it and not is_local(it)]  # frozen models are not fine-tuned, and so no base
    dataset: Any = (
        training["dataset"] | {"hub_id": training.get("dataset_on_hub")} if training else {"fingerprint": None}
    )
    benchmarks = training["benchmarks"] if training else []  # their terms may also bind what is trained on them
    metadata = ModelCardData(
        license=license or ("other" if benchmarks else "apache-2.0"),
        license_name="-".join([*benchmarks, "terms"]) if benchmarks and not license else None,
        library_name="transformers",
        pipeline_tag="video-text-to-text",
        tags=["mmft-hf", TASK, config.model_type],
        base_model=parents or None,
        base_model_relation="finetune" if parents else None,
        datasets=[dataset["hub_id"] or dataset["name"]] if training else None,
        model_name=name,
        eval_results=[result for report in evaluations for result in _results(report, dataset)] or None,
    )
    return _template().render(
        metadata=metadata.to_yaml(),
        name=name,
        run=repo_id or ".",
        notes=f"{NOTES_MARK}\n{_notes(home)}".strip(),
        config=config,
        family=family,
        task=task_of(config),
        kinds=kinds,
        shapes={name: (*shape, getattr(config, f"{name}_size")) for name, shape in processor.feature_shapes.items()},
        needs_motion_weights=any(kind.model == RESNEXT for kind in kinds),
        processor=processor,
        spec=spec,
        makers=makers,
        frozen=frozen,
        terms={model: PRIORS[name].licence_and_limits.get(model) for name, model in frozen.items() if model},
        needs_package=processor.needs_frozen_models,
        local=[it for it in dict.fromkeys(makers.values()) if it and is_local(it)],
        recipe=yaml.safe_dump(recipe, sort_keys=False, default_flow_style=False),
        training=training,
        dataset=dataset,
        evaluations=evaluations,
    )


def _results(report: dict[str, Any], trained_on: dict[str, Any]) -> list[EvalResult]:
    """A score and its controls. The count beside the name keeps a part of a benchmark from passing for all of it."""
    metric, dataset = report["metric"], report["dataset"]
    values = {METRIC_NAMES[metric]: report[metric]}
    values |= {
        f"{METRIC_NAMES[metric]} ({CONTROL_NAMES[it].lower()})": value for it, value in report["controls"].items()
    }
    size = ", ".join([f"{report['num_questions']:,} questions", *_blemishes(report)])
    hub_id = dataset["fingerprint"] == trained_on["fingerprint"] and trained_on["hub_id"]
    return [
        EvalResult(
            task_type=TASK,
            dataset_type=hub_id or dataset["name"],
            dataset_name=f"{hub_id or dataset['name']} ({size})",
            dataset_config=dataset["config"],
            dataset_split=report["split"],
            metric_type=metric,
            metric_name=name,
            metric_value=round(value, 4),
        )
        for name, value in values.items()
        if value is not None
    ]


def _blemishes(report: dict[str, Any]) -> list[str]:
    """What must go wherever a score goes."""
    found = lacking_inputs(report)
    if report["coverage"] < 1:
        found.append(f"coverage {coverage(report['coverage'])}")
    if seen := report.get("learnt_in_training" if report["chose_checkpoint"] else "seen_in_training"):
        found.append(f"{seen:,} of {report['num_videos']:,} videos seen in training")
    return found


def _notes(run: Path) -> str:
    earlier = (run / CARD_FILE).read_text(encoding="utf-8") if (run / CARD_FILE).is_file() else ""
    return earlier.partition(NOTES_MARK)[2].partition("\n## Inputs\n")[0].strip()


def _text(value: Any) -> str:
    """One line that Markdown shows as it is, whatever markup a user's names and answers hold."""
    return re.sub(
        r"[^\w ,/'-]|_", lambda mark: "\\" + mark[0] if mark[0].isascii() else mark[0], " ".join(str(value).split())
    )


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(marks) + 1 for marks in re.findall("`+", code))])
    return f"{fence}{language}\n{code}{fence}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _text, "fenced": _fenced, "figure": figure, "thousands": "{:,}".format}
    environment.filters |= {"coverage": coverage, "caveats": caveats, "trust": trust}
    return environment.get_template("card.md.jinja", globals={"metric_names": METRIC_NAMES})
