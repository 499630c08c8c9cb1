"""Sending a run or a question table to the Hub, from an allow-list and in one commit."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from itertools import starmap
from pathlib import Path

import yaml
from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token

from mmft_hf.datasets_scripts.table import CARD_FILE, INFO_FILE, Table, split_files
from mmft_hf.endpoint_files import HANDLER_FILE, MARK, REQUIREMENTS_FILE, WHEELS, endpoint_files
from mmft_hf.files import read_json
from mmft_hf.run_folder import (
    CONFIG_FILE,
    METRICS_FILE,
    PROCESSOR_FILE,
    RECIPE_FILE,
    SEEN_FILE,
    VOCABULARY,
    WEIGHTS,
    has_run,
    model_files,
)
from mmft_hf.training.card import render_card
from mmft_hf.training.local_paths import local_models, without_paths

logger = logging.getLogger(__name__)

_SETTINGS = (CONFIG_FILE, PROCESSOR_FILE, "tokenizer_config.json", METRICS_FILE)  # these may hold paths

Files = dict[str, Path | bytes]


def push(
    folder: str | Path, repo_id: str, *, public: bool = False, have_permission: bool = False, license: str | None = None
) -> str:
    """Send a run or a table to the repository `repo_id`. `folder` is only read.

    ```python
    mmft_hf.push("runs/mine", "me/my-model")
    ```

    Args:
        public: make a new repository public, or agree to fill one that is.
        have_permission: confirm that a benchmark may be passed on, although its terms forbid it.
        license: the Hub's name of a model's licence, in place of the card's default.

    Returns:
        The repository's address.
    """
    folder = Path(folder)
    if is_table := (folder / INFO_FILE).is_file():
        if license:
            raise ValueError(f"--license is for models. A table's goes in the metadata of {folder / CARD_FILE}.")
        files = _table_files(folder, have_permission)
    else:
        files = _run_files(folder)
    repo_type = "dataset" if is_table else "model"
    repo_id, address = open_repository(repo_id, repo_type, public)
    if not is_table:
        files[CARD_FILE] = render_card(folder, repo_id, license).encode()
    with _plain_errors(f"The push to {repo_id} failed, and {folder} is as it was. Repeat it with `mmft-hf push`."):
        there = set(HfApi().list_repo_files(repo_id, repo_type=repo_type))
        earlier = _sent_earlier(repo_id, repo_type, there)
        if not is_table:
            edited = _edited(repo_id, there)
            files |= {name: content for name, content in endpoint_files().items() if name not in edited}
            if REQUIREMENTS_FILE not in edited:  # or else it may name an earlier wheel
                earlier |= {name for name in there if name.startswith(f"{WHEELS}/mmft_hf-")}
        withdrawn = sorted(earlier - files.keys())
        operations: list[CommitOperation] = [
            *starmap(CommitOperationAdd, files.items()),
            *map(CommitOperationDelete, withdrawn),
        ]
        HfApi().create_commit(repo_id, operations, commit_message=f"Upload the {repo_type}", repo_type=repo_type)
    logger.info("Pushed %d files to %s", len(files), address)
    if not is_table:
        logger.info(
            "Its answers and its vocabulary went with it. These may hold words of your questions, such as names."
        )
    if withdrawn:
        logger.info("Removed what the folder no longer has: %s.", ", ".join(withdrawn))
    return address


def _edited(repo_id: str, there: set[str]) -> set[str]:
    """The repository's handler and requirements, where they are its owner's."""
    names = there & {HANDLER_FILE, REQUIREMENTS_FILE}
    return {name for name in names if not Path(HfApi().hf_hub_download(repo_id, name)).read_bytes().startswith(MARK)}


def _sent_earlier(repo_id: str, repo_type: str, there: set[str]) -> set[str]:
    """The repository's weights and vocabulary, or the splits of its table."""
    if repo_type == "model":
        return {
            name
            for name in there
            if "/" not in name and any(fnmatch(name, it) for it in (*WEIGHTS, *VOCABULARY, SEEN_FILE))
        }
    if INFO_FILE not in there:
        return set()
    return there & {*split_files(read_json(Path(HfApi().hf_hub_download(repo_id, INFO_FILE, repo_type=repo_type))))}


def open_repository(repo_id: str, repo_type: str = "model", public: bool = False) -> tuple[str, str]:
    """Create a repository if need be, and return its full id and its address. One that exists keeps its visibility."""
    if not get_token():
        raise ValueError("You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN.")
    with _plain_errors(f"The repository {repo_id} cannot be opened for writing."):
        url = HfApi().create_repo(repo_id, repo_type=repo_type, private=not public, exist_ok=True)
        is_private = HfApi().repo_info(url.repo_id, repo_type=repo_type).private
    if not (is_private or public):
        raise ValueError(f"{url.repo_id} exists and is public. Pass --public to push there, or choose another name.")
    if is_private and public:
        logger.warning("%s exists and is private. It stays so until you change that in its settings.", url.repo_id)
    return url.repo_id, str(url)


@contextmanager
def _plain_errors(outcome: str) -> Iterator[None]:
    """The client reports a lost connection by its HTTP library's errors, and a failed upload as a `RuntimeError`."""
    try:
        yield
    except (errors.HTTPError, OSError, RuntimeError) as error:
        cause = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0]
        raise OSError(f"{outcome} The cause: {cause or type(error).__name__}") from error


def _table_files(folder: Path, have_permission: bool) -> Files:
    table = Table.open_any_config(folder)
    if table.redistributable is False and not have_permission:
        raise ValueError(
            f"The terms of {table.name} forbid passing it on, and a push does that. "
            "If its owners have allowed you to, confirm it with --have-permission."
        )
    return {file.relative_to(table.folder).as_posix(): file for file in table.public_files()}


def _run_files(run: Path) -> Files:
    """All of a model's repository but its card."""
    if not has_run(run):
        raise ValueError(f"{run} is neither a finished run nor a table that `mmft-hf prepare` wrote.")
    if not any(run.glob("model*.safetensors")):
        raise ValueError(f"{run} has lost its weights, model.safetensors.")
    files: Files = {file.name: file for file in (*model_files(run), *run.glob(SEEN_FILE))}
    if local := local_models(run):
        logger.warning("Others need your own %s to read videos with this model.", " and ".join(sorted(local)))
    for name in _SETTINGS:
        files[name] = json.dumps(without_paths(read_json(run / name), local), indent=2, ensure_ascii=False).encode()
    recipe = without_paths(yaml.safe_load((run / RECIPE_FILE).read_bytes()), local)
    return files | {RECIPE_FILE: yaml.safe_dump(recipe, sort_keys=False).encode()}
