"""One training run, from a recipe and a table to a finished run folder."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import set_seed

from mmft_hf.datasets_scripts.table import Question, Table
from mmft_hf.evaluation.records import as_record, read_metrics
from mmft_hf.evaluation.report import evaluate_predictor
from mmft_hf.evaluation.scoring import true_answers
from mmft_hf.examples import encode_questions, gather_for
from mmft_hf.files import write_json, write_text
from mmft_hf.media.provenance import digest
from mmft_hf.modeling.base import VideoQAConfig
from mmft_hf.processes import keep_freed_memory
from mmft_hf.run_files import METRICS_FILE, RECIPE_FILE
from mmft_hf.training.batches import TrainingSet, features_on
from mmft_hf.training.build import Builder
from mmft_hf.training.card import write_card
from mmft_hf.training.checkpoints import QUESTIONS, Checkpoints
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.selection import split_for_training
from mmft_hf.training.settings import Selection, Sources, VideoQAArguments
from mmft_hf.training.trainer import VideoQATrainer

logger = logging.getLogger(__name__)

_FREE_TO_CHANGE = (  # beginnings of the settings that leave the weights as they are, so a resumed run may change them
    *("logging_", "log_", "save_", "report_to", "disable_tqdm", "dataloader_", "ddp_", "run_name"),
    *("per_device_train_batch_size", "gradient_accumulation_steps"),
    *("gradient_checkpointing", "activation_checkpointing"),
)


def train(
    recipe: Recipe,
    table: Table,
    output_dir: Path,
    *,
    store: Path | None = None,
    skip_missing: bool = False,
    overwrite: bool = False,
) -> None:
    """Train, or go on from the last whole checkpoint in `output_dir`. Under `accelerate launch`, all processes call."""
    args = VideoQAArguments(**recipe.of(VideoQAArguments), output_dir=str(output_dir))
    if args.first_stage_epochs and recipe.model_type != "gnnm-vqa":
        raise ValueError("first_stage_epochs is GNNM-VQA's warm-up. For a rising learning rate, set warmup_steps.")
    if args.first_stage_epochs >= args.num_train_epochs:
        logger.warning("All epochs are in the warm-up stage, so this model will ignore the question.")
    identity = {name: value for name, value in recipe.settings.items() if not name.startswith(_FREE_TO_CHANGE)}
    identity |= {"model_type": recipe.model_type, "dataset": table.fingerprint, "batch size": args.total_batch_size}
    checkpoints = Checkpoints(output_dir)
    checkpoints.check(identity, overwrite)

    train_rows, selection_rows, selected_on = split_for_training(table, Selection(**recipe.of(Selection)))
    builder = Builder(recipe, table, train_rows)
    processor = builder.processor
    inputs = gather_for(
        processor,
        table,
        train_rows + selection_rows,
        store=store,
        skip_missing=skip_missing,
        motion_weights=builder.sources.motion_weights,
    )
    processor.feature_spec = inputs.spec
    asked, asked_to_select = len(train_rows), len(selection_rows)
    train_rows, selection_rows = ([row for row in rows if row in inputs] for rows in (train_rows, selection_rows))
    if not train_rows:
        raise ValueError(f"No training question of {table.source} has its video.")
    coverage = table.coverage("train") * len(train_rows) / asked

    identity[QUESTIONS] = digest([row.id for row in train_rows + selection_rows])
    checkpoints.check(identity, overwrite)

    set_seed(args.seed)
    model = builder.build_model(train_rows, inputs)
    train_rows, labels = _learnable(model.config, train_rows)
    examples = encode_questions(processor, train_rows, inputs)
    if args.device.type == "cuda" and not args.dataloader_num_workers:
        examples = list(features_on(args.device, examples, room=torch.cuda.mem_get_info(args.device)[0] // 2))
    selection = selection_rows, encode_questions(processor, selection_rows, inputs)
    trainer = VideoQATrainer(model, args, TrainingSet(processor, examples, labels), selection)
    choosing = f"{len(selection_rows):,} of {selected_on} choose the" if selection_rows else "keeping the last"
    logger.info("Training on %s questions; %s checkpoint.", f"{len(train_rows):,}", choosing)

    trainer.accelerator.wait_for_everyone()
    if args.should_save:
        checkpoints.start(identity)
    trainer.accelerator.wait_for_everyone()
    if latest := checkpoints.latest():
        logger.info("Resuming from %s.", latest)
    keep_freed_memory()
    started = time.perf_counter()
    trainer.train_to_best()

    record = {
        "recipe": recipe.name,
        "dataset": table.identity,
        "dataset_on_hub": None if Path(table.source).exists() else table.source,
        "benchmarks": _benchmarks_behind(table, builder.sources.init_from),
        "num_questions": len(train_rows),
        "coverage": coverage,
        "selected_on": selected_on if selection_rows else None,
        "best_step": trainer.best_step(),
        "first_stage_steps": trainer.first_stage_steps,
        "processes": args.world_size,
        "seconds": round(time.perf_counter() - started, 1),
        "history": trainer.state.log_history,
    }
    evaluations = []
    if selected_on and selection_rows:
        report = evaluate_predictor(
            trainer.predictor(), inputs, table, selected_on, selection_rows, train_rows, progress=not args.disable_tqdm
        )
        prepared = table.coverage(selected_on if selected_on in table.splits else "train")
        report.coverage, report.chose_checkpoint = prepared * len(selection_rows) / asked_to_select, True
        evaluations.append(as_record(report))
    trainer.accelerator.wait_for_everyone()
    if args.should_save:
        model.save_pretrained(output_dir)
        processor.save_pretrained(output_dir)
        _write_recipe(output_dir, recipe, model.config)
        write_json(output_dir / METRICS_FILE, {"training": record, "evaluations": evaluations})
        write_card(output_dir)
        checkpoints.finish()
        logger.info("Saved the model of step %d in %s.", record["best_step"], output_dir)
    trainer.accelerator.wait_for_everyone()


def _learnable(config: VideoQAConfig, questions: Sequence[Question]) -> tuple[list[Question], list[int]]:
    """The questions whose answers the model can give, and their labels."""
    answers = true_answers(config, questions)
    if config.task != "open_ended":
        return list(questions), list(map(int, answers))
    known = [
        (row, config.label2id[answer])
        for row, answer in zip(questions, answers, strict=True)
        if answer in config.label2id
    ]
    if len(known) < len(questions):
        logger.info("%d training questions have answers too rare for max_answers.", len(questions) - len(known))
    return [row for row, _ in known], [label for _, label in known]


def _benchmarks_behind(table: Table, parent: str | None) -> list[str]:
    """Those that the model has learnt from, here or in an earlier run."""
    earlier = read_metrics(parent).get("training", {}).get("benchmarks", []) if parent else []
    return sorted({*earlier, table.name} - {"custom"})


def _write_recipe(folder: Path, recipe: Recipe, config: VideoQAConfig) -> None:
    """A recipe that repeats the run."""
    settings: dict[str, Any] = {"model_type": recipe.model_type, **recipe.applied()}
    for name, source in recipe.of(Sources).items():  # a relative path would pass for a Hub id from anywhere else
        if name in settings and isinstance(source, str) and Path(source).exists():
            settings[name] = str(Path(source).resolve())
    if hasattr(config, "streams"):
        settings["streams"] = config.streams
    write_text(folder / RECIPE_FILE, yaml.safe_dump(settings, sort_keys=False))
