"""One training run, from a recipe and a table to a finished run folder."""

import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from torch.nn import functional as F
from transformers import set_seed

from mmft_hf.data.examples import count_empty_inputs, encode_questions, gather_for
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.data.seen import SeenVideos
from mmft_hf.datasets_scripts.table import CUSTOM, Table
from mmft_hf.evaluation.findings import CROSS_VALIDATION
from mmft_hf.evaluation.records import as_record, read_metrics
from mmft_hf.evaluation.report import Report, cross_validated, evaluate_predictor
from mmft_hf.evaluation.subsets import read_ids, with_ids
from mmft_hf.evaluation.wording import headline
from mmft_hf.files import write_json, write_text
from mmft_hf.hub import open_repository, push
from mmft_hf.media.provenance import digest
from mmft_hf.modeling.processing import Example
from mmft_hf.processes import is_main_process
from mmft_hf.questions import Question
from mmft_hf.run_folder import METRICS_FILE, RECIPE_FILE, locked, replacing_run, save_model
from mmft_hf.tasks import Task
from mmft_hf.training.batches import EncodedQuestions
from mmft_hf.training.build import Builder
from mmft_hf.training.card import write_card
from mmft_hf.training.checkpoints import Checkpoints
from mmft_hf.training.cross_validation import answers_of_folds, predict_folds
from mmft_hf.training.priors import HeldOut, weigh, weigh_proposals
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.selection import folds, split_for_training
from mmft_hf.training.settings import FREE_TO_CHANGE, Selection, Sources, VideoQAArguments
from mmft_hf.training.trainer import VideoQATrainer
from mmft_hf.training.trust import calibrate

logger = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    table: Table,
    output_dir: Path,
    *,
    store: str | Path | None = None,
    skip_missing: bool = False,
    overwrite: bool = False,
    push_to_hub: bool | None = None,
    hub_model_id: str | None = None,
    public: bool = False,
    trainer_class: type[VideoQATrainer] = VideoQATrainer,
    **trainer_options: Any,
) -> None:
    """Train, or go on from the last whole checkpoint in `output_dir`. See `mmft_hf.train`."""
    args = VideoQAArguments(**recipe.of(VideoQAArguments), output_dir=str(output_dir))
    if args.first_stage_epochs and not recipe.family.first_stage:
        raise ValueError(f"{recipe.family.name} has no first stage. For a rising learning rate, set warmup_steps.")
    if args.first_stage_epochs >= args.num_train_epochs:
        logger.warning("All epochs are in the warm-up stage, so this model will ignore the question.")
    if (hub_model_id or public) and push_to_hub is None:
        raise ValueError("--hub-model-id and --public need --push-to-hub.")
    repo_id = None
    if push_to_hub and is_main_process():  # now, so that a refusal costs no training
        repo_id, _ = open_repository(hub_model_id or output_dir.resolve().name, public=public)
    with locked(output_dir) if is_main_process() else nullcontext():
        run = _Run(recipe, table, args, overwrite)
        run.gather(store, skip_missing)
        make_trainer = partial(_make_trainer, trainer_class, **trainer_options)
        run.train(make_trainer)
        run.fit_on_held_out(make_trainer)
        run.save()
    if repo_id:
        push(output_dir, repo_id, public=public)


class _Run:
    """The stages of a run, and what each leaves for the next."""

    def __init__(self, recipe: Recipe, table: Table, args: VideoQAArguments, overwrite: bool) -> None:
        self.recipe, self.table, self.args, self.overwrite = recipe, table, args, overwrite
        self.checkpoints = Checkpoints(Path(args.output_dir))
        self.identity = {name: value for name, value in recipe.settings.items() if name not in FREE_TO_CHANGE}
        self.identity |= {"model_type": recipe.model_type, "dataset": table.fingerprint}
        self.identity["batch size"] = args.questions_per_step
        self.checkpoints.check(self.identity, overwrite)
        selection = Selection(**recipe.of(Selection))
        self.train_rows, self.selection_rows, self.selected_on = split_for_training(table, selection)
        self.subset: list[Question] = []
        if selection.subset_ids:
            if not self.selection_rows:
                raise ValueError("subset_ids would do nothing here: no questions choose the checkpoint.")
            self.subset = with_ids(self.selection_rows, read_ids(Path(selection.subset_ids)), str(self.selected_on))
        self.builder = Builder(recipe, table, self.train_rows)

    def gather(self, store: str | Path | None, skip_missing: bool) -> None:
        """Read the videos, and keep the questions that have theirs."""
        table, asked = self.table, (self.train_rows, self.selection_rows)
        options: dict[str, Any] = {"store": store, "motion_weights": self.builder.sources.motion_weights}
        self.inputs: VideoInputs = gather_for(
            self.builder.processor, table, asked[0] + asked[1], skip_missing=skip_missing, **options
        )
        self.train_rows, self.selection_rows = ([row for row in rows if row in self.inputs] for rows in asked)
        if not self.train_rows:
            raise ValueError(f"No training question of {table.source} has its video.")
        self.coverage = table.coverage("train") * len(self.train_rows) / len(asked[0])
        prepared = table.coverage("validation" if self.selected_on == "validation" else "train")
        self.selection_coverage = prepared * len(self.selection_rows) / max(len(asked[1]), 1)

    def train(self, make_trainer: Callable[..., VideoQATrainer]) -> None:
        args, processor = self.args, self.builder.processor
        set_seed(args.seed)
        model = self.builder.build_model(self.train_rows, self.inputs)
        train, selection = (
            EncodedQuestions(processor, rows, encode_questions(processor, rows, self.inputs))
            for rows in (self.train_rows, self.selection_rows)
        )
        self.without_input = count_empty_inputs(train.examples)
        for name, count in self.without_input.items():
            logger.warning("%s of %s training questions have no %s.", f"{count:,}", f"{len(train):,}", name)
        videos = sorted({row.video_id for row in self.train_rows + self.selection_rows})
        self.identity["inputs"] = {
            "the questions that have their video": digest([row.id for row in self.train_rows + self.selection_rows]),
            "the videos": digest([self.table.content_of(video) for video in videos]),
            "the words that the model reads": _tokens_hash([*train.examples, *selection.examples]),
            "the models that read the videos": digest([processor.feature_spec.revisions, self.inputs.spec.imported]),
        }
        self.checkpoints.check(self.identity, self.overwrite)

        self.trainer = trainer = make_trainer(model, args, train_dataset=train, eval_dataset=selection)
        choosing = f"{len(selection):,} of {self.selected_on} choose the" if selection else "keeping the last"
        size = f"{len(trainer.train_dataset):,} questions, {args.questions_per_step:,} in a step"
        logger.info("Training on %s; %s checkpoint.", size, choosing)
        trainer.subset_ids = {question.id for question in self.subset}
        trainer.accelerator.wait_for_everyone()
        if args.should_save:
            self.checkpoints.start(self.identity)
        trainer.accelerator.wait_for_everyone()
        if latest := self.checkpoints.latest():
            logger.info("Resuming from %s.", latest)
        started = time.perf_counter()
        trainer.train(resume_from_checkpoint=str(latest) if latest else None)
        self.seconds = round(time.perf_counter() - started, 1)

    def fit_on_held_out(self, make_trainer: Callable[..., VideoQATrainer]) -> None:
        config, parts = self.trainer.model.config, []
        self.cross_validation: Report | None = None
        if self.selected_on == CROSS_VALIDATION:
            parts = folds(self.table, self.train_rows, Selection(**self.recipe.of(Selection)))
        held_out: list[HeldOut] = []
        if len(parts) > 1:
            predicted = predict_folds(self.builder, self.args, parts, self.inputs, make_trainer)
            held_out = [it for fold in predicted for it in fold]
            questions, answers = [it.question for it in held_out], answers_of_folds(config, predicted)
            self.cross_validation = cross_validated(
                self.trainer.predictor(), self.inputs, questions, answers, self._inherited_seen()
            )
            self.cross_validation.coverage = self.coverage
            logger.info("%s", headline(self.cross_validation))
        elif self.builder.family.takes_priors:
            held_out = HeldOut.of(self.trainer.predictor(), self.selection_rows, self.inputs)
        if config.priors and held_out:
            config.prior_weights, config.open_bias = weigh(config, held_out), weigh_proposals(held_out)
            logger.info(
                "Weights: %s.", ", ".join(f"{name} {it:.2f}" for name, it in config.prior_weights.items()) or "all 1"
            )
        if self.builder.family.takes_priors:  # its `add_priors` applies the temperature
            calibrate(config, held_out)

    def _inherited_seen(self) -> SeenVideos:
        return SeenVideos.read(*filter(None, [self.builder.sources.init_from]))

    def save(self) -> None:
        trainer, table, folder, parent = (
            self.trainer,
            self.table,
            self.checkpoints.folder,
            self.builder.sources.init_from,
        )
        learnt: Sequence[Question] = trainer.train_dataset.questions
        seen = SeenVideos.of(table, *([row.video_id for row in rows] for rows in (learnt, self.selection_rows)))
        seen |= self._inherited_seen()
        benchmarks = {table.name} - {CUSTOM}  # those that the model has learnt from, here or in an earlier run
        if parent:
            benchmarks |= {*read_metrics(parent).get("training", {}).get("benchmarks", [])}
        record = {
            "recipe": self.recipe.name,
            "dataset": table.identity,
            "dataset_on_hub": table.hub_id,
            "benchmarks": sorted(benchmarks),
            "num_questions": len(learnt),
            "coverage": self.coverage,
            "without_input": self.without_input,
            "model_labelled": table.model_labelled("train"),
            "selected_on": self.selected_on if self.selection_rows else None,
            "best_step": trainer.best_step(),
            "first_stage_steps": trainer.first_stage_steps,
            "batch_size": self.args.questions_per_step,
            "processes": self.args.world_size,
            "seconds": self.seconds,
            "history": trainer.state.log_history,
        }
        evaluations = [as_record(self.cross_validation)] if self.cross_validation else []
        if self.selected_on and self.selection_rows:
            predictor = trainer.predictor()
            predictor.processor = copy(predictor.processor)
            predictor.processor.find_moments = False  # they are read as when they chose the checkpoint
            scoring = predictor, self.inputs, table, self.selected_on, self.selection_rows, learnt
            report = evaluate_predictor(*scoring, progress=not self.args.disable_tqdm, seen=seen)
            report.coverage, report.chose_checkpoint = self.selection_coverage, True
            evaluations.append(as_record(report))
        trainer.accelerator.wait_for_everyone()
        if self.args.should_save:
            with replacing_run(folder) as draft:
                save_model(trainer.model, self.builder.processor, draft)
                seen.write(draft)
                write_text(draft / RECIPE_FILE, self._recipe_to_repeat())
                write_json(draft / METRICS_FILE, {"training": record, "evaluations": evaluations})
                write_card(draft, home=folder)
            self.checkpoints.remove(self.checkpoints.all())
            logger.info("Saved the model of step %d in %s.", record["best_step"], folder)
        trainer.accelerator.wait_for_everyone()

    def _recipe_to_repeat(self) -> str:
        recipe = self.recipe
        settings: dict[str, Any] = {"model_type": recipe.model_type, **recipe.applied()}
        for name, source in recipe.of(Sources).items():  # a relative path would pass for a Hub id from anywhere else
            if name in settings and isinstance(source, str) and Path(source).exists():
                settings[name] = str(Path(source).resolve())
        return yaml.safe_dump(settings | self.builder.settled, sort_keys=False)


def _tokens_hash(examples: Sequence[Example]) -> str:
    content = hashlib.sha256()
    for tokens in (tokens for example in examples for tokens in example.tokens):
        content.update(tokens.tobytes())
    return content.hexdigest()[:16]


def _make_trainer(trainer_class: type[VideoQATrainer], model: Any, args: Any, **options: Any) -> VideoQATrainer:
    trainer = trainer_class(model, args, **options)
    trainer.compute_loss_func = trainer.compute_loss_func or _sparing_loss(
        trainer.task, trainer.train_dataset.questions
    )
    return trainer


def _sparing_loss(task: Task, questions: Sequence[Question]) -> Callable[..., torch.Tensor] | None:
    """A loss that leaves alone the inherited answers which these questions lack. It would train them away."""
    present = {question.answer for question in questions}
    if present.issuperset(task.answers):
        return None
    absent = torch.tensor([answer not in present for answer in task.answers])

    def loss(outputs: Any, labels: torch.Tensor, **_: Any) -> torch.Tensor:
        return F.cross_entropy(outputs.logits.masked_fill(absent.to(labels.device), -torch.inf), labels)

    return loss
