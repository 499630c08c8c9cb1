"""A run with copies of what it needs of its frozen models, so that it answers with no Hub and an empty cache."""

import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file

from mmft_hf.datasets_scripts.table import CARD_FILE
from mmft_hf.files import read_json, replacing_folder
from mmft_hf.inference import load_run
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.pretrained import ModelSource, exported_name
from mmft_hf.modeling.feature_spec import EXPORTED_FOLDER
from mmft_hf.moments.finding import searches_videos, sees
from mmft_hf.priors.encoding import PRIORS
from mmft_hf.run_folder import CONFIG_FILE, METRICS_FILE, RECIPE_FILE, SEEN_FILE, VOCABULARY, is_zero_shot, save_model
from mmft_hf.training.card import write_untrained_run

logger = logging.getLogger(__name__)

_WEIGHTS = "model.safetensors"
_SETTINGS = (CONFIG_FILE, "generation_config.json", "preprocessor_config.json")
_TOKENIZER = (
    *(*VOCABULARY, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "normalizer.json"),
    *("spiece.model", "tokenizer.model", "chat_template.jinja", "chat_template.json"),
)
_TEXT_TOWER = ("text_model.", "text_projection.")


@dataclass
class _Use:
    """What a run needs of one model."""

    sees: bool = False
    reads_text: bool = False
    only_searches: bool = False


def export(
    run: str | Path,
    out: str | Path,
    *,
    clips_only: bool = False,
    motion_weights: str | Path | None = None,
    **frozen_models: str | None,
) -> Path:
    """Write a run that needs no network. It serves wherever a run does, and may be moved.

    ```python
    mmft_hf.export("runs/mine", "shipped/mine")
    ```

    Args:
        run: a folder, a Hub id or "zero-shot".
        out: a new or empty folder.
        clips_only: leave out the model by which a long video's picture is searched.
        motion_weights: the weight file of the motion backbone "resnext101".
        frozen_models: for `zero-shot`, any `vqa_model`, `reader_model` and `search_model` in place of its own.

    Returns:
        That folder.
    """
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"{out} holds files that the export would replace. Choose an empty or new folder.")
    model, processor = load_run(run, **frozen_models)
    spec, revisions = processor.feature_spec, {}
    with replacing_folder(out) as draft:
        (draft / EXPORTED_FOLDER).mkdir()
        for name, use in _uses(processor, clips_only).items():
            source = ModelSource.pinned(name, spec, motion_weights, for_text=use.reads_text)
            revisions[name] = source.revision
            _copy(source, use, copy := draft / EXPORTED_FOLDER / exported_name(name, source.revision, use.reads_text))
            size = sum(file.stat().st_size for file in (copy, *copy.glob("*"))) / 1e6
            purpose = ", to search long videos (--clips-only leaves it out)" if use.only_searches else ""
            logger.info("%s: %s MB%s.", name, f"{size:,.0f}", purpose)
        processor.feature_spec = replace(spec, revisions=spec.revisions | revisions)
        save_model(model, processor, draft)
        if is_zero_shot(run):
            write_untrained_run(draft, model.config)
        for name in () if is_zero_shot(run) else (RECIPE_FILE, METRICS_FILE, SEEN_FILE, CARD_FILE):
            if file := ModelSource(str(run)).file(name):
                shutil.copyfile(file, draft / name)
    logger.info("Wrote %s, which answers without the Hub.", out)
    return out


def _uses(processor: Any, clips_only: bool) -> dict[str, _Use]:
    spec, uses = processor.feature_spec, dict[str, _Use]()
    for kind in (input_kind(name, spec) for name in processor.video_inputs if name not in spec.imported):
        if kind.model:
            uses[kind.model] = _Use(sees=not kind.is_dialogue, reads_text=kind.is_dialogue)
    for name in processor.priors:
        if PRIORS[name].runs_to_answer(processor) and (model := PRIORS[name].frozen_model(processor)):
            uses.setdefault(model, _Use()).reads_text = True
    if searches_videos(processor) and sees(processor) and not clips_only:
        uses.setdefault(spec.search_model, _Use(sees=True, only_searches=True)).reads_text = True
    return uses


def _copy(source: ModelSource, use: _Use, target: Path) -> None:
    if source.weights:
        shutil.copyfile(source.weights, target)
        return
    source.announce_download()
    source.settings()  # which fails plainly if the model cannot be had
    target.mkdir()
    names = [*_SETTINGS, *(_TOKENIZER if use.reads_text else ())]
    if weights := source.file(_WEIGHTS):
        _copy_weights(weights, use, target / _WEIGHTS)
    elif index := source.file(f"{_WEIGHTS}.index.json"):
        names += [index.name, *{Path(it).name for it in read_json(index)["weight_map"].values()}]
    elif source.file("pytorch_model.bin"):
        names.append("pytorch_model.bin")
    else:
        raise OSError(f"The weights of {source.name} are not in this machine's cache, and cannot be had from the Hub.")
    for name in names:
        if file := source.file(name):
            shutil.copyfile(file, target / name)
    if use.sees:  # as it was worked out from wherever the model keeps it
        source.image_processor().save_pretrained(target)
    with suppress(FileNotFoundError):
        shutil.copymode(target / CONFIG_FILE, target / _WEIGHTS)


def _copy_weights(file: Path, use: _Use, target: Path) -> None:
    """A search only ranks scenes, and half precision serves for that."""
    with safe_open(file, "pt") as stored:
        names = [name for name in stored.keys() if use.reads_text or not name.startswith(_TEXT_TOWER)]  # noqa: SIM118
        if len(names) == len(stored.keys()) and not use.only_searches:
            shutil.copyfile(file, target)
            return
        weights = {name: stored.get_tensor(name) for name in names}
    halved = {name: it.bfloat16() for name, it in weights.items() if use.only_searches and it.is_floating_point()}
    save_file(weights | halved, target, metadata={"format": "pt"})
