"""The functions behind the commands, for Python."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from mmft_hf.data.examples import gather_for
from mmft_hf.data.opening import open_table
from mmft_hf.data.rows import as_dataset
from mmft_hf.datasets_scripts import prepare as preparing
from mmft_hf.datasets_scripts.table import INFO_FILE, Table
from mmft_hf.evaluation.report import Report, evaluate_runs
from mmft_hf.files import read_json
from mmft_hf.modeling.base import VideoQAModel
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.names import ZERO_SHOT, Precision
from mmft_hf.questions import labelled
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline

PathLike = str | os.PathLike[str]


def load(run: PathLike = ZERO_SHOT, **options: Any) -> VideoQuestionAnsweringPipeline:
    """Open a model for answering.

    ```python
    ask = mmft_hf.load()  # or "runs/mine"
    ask("clip.mp4", "What is the dog doing?")
    ```

    Args:
        run: a run's folder, a Hub id, or "zero-shot".
        options: `precision`, `device`, and defaults for any keyword of a call. For `zero-shot` also `vqa_model`,
            `reader_model` and `search_model`.

    Returns:
        The pipeline.
    """
    return VideoQuestionAnsweringPipeline.load(os.fspath(run), **options)


def prepare(
    source: Any,
    out: PathLike,
    *,
    kind: str | None = None,
    config: str | None = None,
    videos: PathLike | None = None,
    skip_missing: bool = False,
    **options: Any,
) -> Table | Path:
    """Write a question table, as `mmft-hf prepare` does.

    ```python
    table = mmft_hf.prepare("questions.csv", "data/mine", videos="clips")
    ```

    Args:
        source: a file, a folder, a Hub id, a `DataFrame`, a `Dataset` or a `DatasetDict`.
        out: a new or empty folder, or an earlier table to replace.
        kind: "custom", "tvqa", "tgif-qa", "msvd-qa" or "msrvtt-qa". By default a folder's files tell.
        config: which of TGIF-QA's tasks to return.
        videos: the videos' folder. By default that of `source`, or for rows in memory the working directory.
        skip_missing: leave out the questions whose video, subtitles or concepts are missing.
        options: for a custom table, `columns`, `task`, `answer_format`, `keep_spellings`, `time_unit`, `subtitles`
            (their folder), `split`, `question` and `hub_config`.

    Returns:
        The `Table`; or its folder, if it has several configs and none was named.
    """
    kind, root = kind or preparing.kind_of(source), _path(videos)
    folder = preparing.prepare(kind, source, Path(out), videos=root, skip_missing=skip_missing, **options)
    return Table.open(folder, config) if config or len(read_json(folder / INFO_FILE)["configs"]) == 1 else folder


def load_dataset(data: Any, config: str | None = None, *, videos: PathLike | None = None, **options: Any) -> Any:
    """Questions as `datasets` rows, for a stock `Trainer` or a loop of your own.

    ```python
    rows = mmft_hf.load_dataset("data/mine")
    rows["train"][0]["video"]
    ```

    Args:
        data: a prepared table or its Hub id; or anything that `prepare` takes, such as a benchmark's raw folder.
        config: which of the table's configs.
        videos: the videos' folder, if not the one that the table knows.
        options: those of `prepare`, for data that is not prepared yet.

    Returns:
        A `DatasetDict` with the table's columns, and the video's path as `video`, its `subtitles` and its `concepts`.
        The column `table` tells `VideoQACollator` where the features are.
    """
    return as_dataset(open_table(data, config, _path(videos), **options))


def from_recipe(
    recipe: PathLike, rows: Any, *, store: PathLike | None = None, **settings: Any
) -> tuple[VideoQAModel, VideoQAProcessor]:
    """Build a model that is ready to train. The videos that it needs are read into the store now.

    ```python
    model, processor = mmft_hf.from_recipe("mmft-small", rows["train"], max_length=128)
    ```

    Args:
        recipe: a shipped recipe's name, or a YAML file.
        rows: the training questions, which decide the answers, the vocabulary and all that is fitted. Of a table or a
            `DatasetDict`, the train split is taken.
        store: where features are kept, if not with the table.
        settings: overrides of the recipe's.

    Returns:
        The model, with its pretrained parts loaded, and its processor.
    """
    from mmft_hf.training.build import Builder
    from mmft_hf.training.recipe import Recipe

    table = open_table(rows, undivided="train")
    questions = labelled(table.questions(table.splits[0] if len(table.splits) == 1 else "train"))
    if not questions:
        raise ValueError("A model is built from questions with answers, and these have none.")
    builder = Builder(Recipe.load(os.fspath(recipe), settings), table, questions)
    options: dict[str, Any] = {"store": store, "motion_weights": builder.sources.motion_weights}
    return builder.build_model(questions, gather_for(builder.processor, table, questions, **options)), builder.processor


def train(
    recipe: PathLike,
    data: Any,
    output_dir: PathLike,
    *,
    config: str | None = None,
    videos: PathLike | None = None,
    store: PathLike | None = None,
    skip_missing: bool = False,
    overwrite: bool = False,
    push_to_hub: bool | None = None,
    hub_model_id: str | None = None,
    public: bool = False,
    trainer_class: type | None = None,
    callbacks: Sequence[Any] = (),
    compute_loss_func: Callable[..., Any] | None = None,
    optimizer_cls_and_kwargs: tuple[type, dict[str, Any]] | None = None,
    **settings: Any,
) -> VideoQuestionAnsweringPipeline:
    """Train a model, or resume its training, as `mmft-hf train` does. Under `accelerate launch`, all processes call.

    ```python
    ask = mmft_hf.train("gnnm-small", "data/mine", "runs/mine", num_train_epochs=5)
    ```

    Args:
        recipe: a shipped recipe's name, or a YAML file.
        data, config, videos: as for `load_dataset`, whose rows also serve.
        output_dir: the run's folder.
        store: where features are kept, if not with the table.
        skip_missing: go on without missing or unreadable videos.
        overwrite: replace a finished or different run in that folder.
        push_to_hub, hub_model_id, public: push the finished run, by default privately and under its folder's name.
        trainer_class: a subclass of `VideoQATrainer`.
        callbacks, compute_loss_func, optimizer_cls_and_kwargs: as for a `Trainer`.
        settings: overrides of the recipe's.

    Returns:
        The trained model's pipeline.
    """
    from mmft_hf.training import run
    from mmft_hf.training.recipe import Recipe
    from mmft_hf.training.trainer import VideoQATrainer

    loaded, folder = Recipe.load(os.fspath(recipe), settings), Path(output_dir)
    table = open_table(data, config, _path(videos), skip_missing=skip_missing)
    run.train(
        loaded,
        table,
        folder,
        store=_path(store),
        skip_missing=skip_missing,
        overwrite=overwrite,
        push_to_hub=push_to_hub,
        hub_model_id=hub_model_id,
        public=public,
        trainer_class=trainer_class or VideoQATrainer,
        callbacks=callbacks,
        compute_loss_func=compute_loss_func,
        optimizer_cls_and_kwargs=optimizer_cls_and_kwargs,
    )
    on_cpu = {"device": "cpu"} if loaded.settings.get("use_cpu") else {}
    return load(folder, motion_weights=loaded.settings.get("motion_weights"), **on_cpu)


def evaluate(
    runs: PathLike | Sequence[PathLike],
    data: Any,
    split: str | None = None,
    *,
    config: str | None = None,
    videos: PathLike | None = None,
    ids: Collection[str] | None = None,
    compare: PathLike | Sequence[PathLike] = (),
    controls: bool = True,
    hide_spans: bool = False,
    precision: Precision = "auto",
    store: PathLike | None = None,
    skip_missing: bool = False,
    motion_weights: PathLike | None = None,
    vqa_model: str | None = None,
    reader_model: str | None = None,
    search_model: str | None = None,
) -> Report:
    """Score a run, as `mmft-hf evaluate` does.

    ```python
    report = mmft_hf.evaluate("runs/mine", "data/mine")
    print(report)
    ```

    Args:
        runs: a folder, a Hub id or "zero-shot". Several make an ensemble.
        data, config, videos: as for `load_dataset`. Rows that are not divided into splits are all scored.
        split: by default test, or validation where only that has answers.
        ids: score only these questions.
        compare: another run or ensemble, for a paired comparison.
        controls: false leaves them out, and so halves the work.
        hide_spans: answer without the table's time spans, and score the moments found against them.
        precision: "auto", "float32", "bfloat16" or "float16".
        store, skip_missing, motion_weights: as for `train`.
        vqa_model, reader_model, search_model: for `zero-shot`, frozen models in place of its own.

    Returns:
        The `Report`.
    """
    table = open_table(data, config, _path(videos), skip_missing=skip_missing, undivided="test")
    if hasattr(data, "features") and len(table.splits) == 1:
        split = split or table.splits[0]
    options: dict[str, Any] = {"store": store, "skip_missing": skip_missing, "motion_weights": motion_weights}
    options |= {
        "vqa_model": vqa_model,
        "reader_model": reader_model,
        "search_model": search_model,
        "hide_spans": hide_spans,
    }
    return evaluate_runs(
        runs, table, split, ids=ids, compare=compare, controls=controls, precision=precision, **options
    )


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
