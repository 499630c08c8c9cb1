"""Whatever a user passes as data, as a table."""

import logging
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import cached_assets_path

from mmft_hf.data.rows import as_release, table_of
from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES
from mmft_hf.datasets_scripts.local_files import LOCAL_FILE
from mmft_hf.datasets_scripts.prepare import kind_of, read_release, write_release
from mmft_hf.datasets_scripts.release import Release
from mmft_hf.datasets_scripts.table import CUSTOM, INFO_FILE, Table
from mmft_hf.files import file_hash
from mmft_hf.media.provenance import digest

logger = logging.getLogger(__name__)


def open_table(
    data: Any,
    config: str | None = None,
    videos: str | Path | None = None,
    *,
    kind: str | None = None,
    skip_missing: bool = False,
    undivided: str | None = None,
    **options: Any,
) -> Table:
    """A prepared table as it is. Raw files and rows in memory are prepared first, in the Hugging Face cache.

    Args:
        undivided: the split for a user's rows that name none, which are otherwise divided by video.
    """
    if isinstance(data, Table):
        same = config in (None, data.config) and videos is None
        return data if same else Table(data.source, data.folder, data.default_store, config or data.config, videos)
    if isinstance(data, str | os.PathLike) and not (kind or options) and not _is_raw(Path(data)):
        return open_prepared(Path(data) if Path(data).exists() else os.fspath(data), config, videos)
    splits = _splits_of(data)
    if splits and (origin := table_of(next(iter(splits.values()))[0])):
        return _prepared_in_cache(as_release(splits, origin), origin.config, origin.default_store, skip_missing)
    if (kind := kind or kind_of(data)) == CUSTOM and undivided:
        options["undivided"] = undivided
    release = read_release(kind, data, videos, **options)
    store = cached_assets_path("mmft_hf", "stores", digest([release.about.name, str(release.video_root)]))
    return _prepared_in_cache(release, config, store, skip_missing)


def open_prepared(source: str | Path, config: str | None, videos: str | Path | None) -> Table:
    table = Table.open(source, config, videos)
    for file in table.local.changed_sources("questions"):
        logger.warning("%s has changed since %s was prepared. Prepare it again to use it.", file, table.source)
    return table


def _is_raw(path: Path) -> bool:
    return path.exists() and not (path / INFO_FILE).exists()


def _splits_of(data: Any) -> dict[str, Any]:
    """A `Dataset` or a `DatasetDict` by split, and anything else as none."""
    if hasattr(data, "features"):
        data = {str(data.split or "train"): data}
    if not (isinstance(data, Mapping) and all(hasattr(rows, "features") for rows in data.values())):
        return {}
    return {SPLIT_NAMES.get(split) or split: rows for split, rows in data.items() if len(rows)}


def _prepared_in_cache(release: Release, config: str | None, store: Path, skip_missing: bool) -> Table:
    """The folder is named by its content, so processes that prepare the same at once do each other no harm."""
    tables = cached_assets_path("mmft_hf", "tables")
    draft = Path(tempfile.mkdtemp(dir=tables)).resolve()
    try:
        logger.info("\n".join(["Prepared the questions", *write_release(release, draft, skip_missing)]))
        folder = draft.with_name(digest([file_hash(draft / name) for name in (INFO_FILE, LOCAL_FILE)]))
        with suppress(OSError):  # it is there already
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Table("the data", folder, store, config, None)
