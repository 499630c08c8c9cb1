"""Where a user's rows come from: a file, a folder, a data set on disk or on the Hub, or memory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.custom_columns import ColumnFinder
from mmft_hf.datasets_scripts.custom_files import SUFFIXES, as_records, read_file
from mmft_hf.datasets_scripts.custom_folders import choose, read_folder
from mmft_hf.datasets_scripts.custom_parts import Part
from mmft_hf.datasets_scripts.custom_splits import split_in
from mmft_hf.datasets_scripts.known_releases import read_mvbench


def read_parts(raw: Any, finder: ColumnFinder, hub_config: str | None, question: str | None = None) -> list[Part]:
    """From a path or a Hub id, or a `DataFrame`, `Dataset` or `DatasetDict`. A lone train part has no split."""
    if not isinstance(raw, Path):
        parts = _read_in_memory(raw, finder)
    elif raw.is_file():
        parts = choose(read_file(raw, finder), finder, raw)
    elif is_saved_dataset(raw):
        parts = _read_saved(raw, finder)
    elif raw.is_dir():
        parts = list(read_mvbench(raw)) or read_folder(raw, finder, question)
    elif raw.suffix.lower() in SUFFIXES or len(raw.parts) != 2 or raw.parent.is_dir():
        raise FileNotFoundError(f"There is no file {raw}.")
    else:
        parts = _read_splits(_load_from_hub(raw.as_posix(), hub_config), raw.as_posix(), finder)
    return [replace(parts[0], split=None)] if [part.split for part in parts] == ["train"] else parts


def is_saved_dataset(folder: Path) -> bool:
    """Whether `save_to_disk` wrote it."""
    return (folder / "dataset_dict.json").is_file() or (
        (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    )


def _read_saved(folder: Path, finder: ColumnFinder) -> list[Part]:
    import datasets

    saved = datasets.load_from_disk(str(folder))
    splits = saved if isinstance(saved, Mapping) else {split_in(folder.name) or str(saved.split or "train"): saved}
    files = {name: tuple(Path(file["filename"]) for file in rows.cache_files) for name, rows in splits.items()}
    return [replace(part, files=files[part.name]) for part in _read_splits(splits, str(folder), finder)]


def _load_from_hub(name: str, config: str | None) -> Any:
    import datasets

    try:
        # Left to itself, `datasets` reads the answers "None" and "NA" in a CSV file as missing.
        is_csv = datasets.load_dataset_builder(name, config).name == "csv"
        return datasets.load_dataset(name, config, **({"keep_default_na": False} if is_csv else {}))
    except (datasets.exceptions.DatasetsError, RuntimeError, ValueError, OSError) as error:
        raise ValueError(f"{name} is no file, and did not load from the Hub (see also --hub-config): {error}") from None


def _read_in_memory(rows: Any, finder: ColumnFinder) -> list[Part]:
    if isinstance(rows, Mapping) and all(hasattr(split, "features") for split in rows.values()):
        return _read_splits(rows, "The data set", finder)
    if hasattr(rows, "features"):
        return _read_splits({str(rows.split or "train"): rows}, "The data set", finder)
    if hasattr(rows, "isna"):  # a DataFrame, whose gaps come in several kinds, and whose lists may be arrays
        rows = rows.rename(columns=str).astype(object).mask(rows.isna().to_numpy(), None).to_dict("records")
        rows = [{key: it.tolist() if hasattr(it, "tolist") else it for key, it in row.items()} for row in rows]
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError(f"Questions come as a path, a DataFrame, a Dataset or a list of dicts, not {type(rows)}.")
    return [Part("The table", as_records("The table", len(rows), rows, finder))]


def _read_splits(splits: Mapping[str, Any], name: str, finder: ColumnFinder) -> list[Part]:
    parts = []
    for split, rows in splits.items():
        if len(splits) > 1 and not split_in(split):
            raise ValueError(f"{name} has a split {split!r}, which is none of train, validation and test.")
        labels = {key: feature.names for key, feature in rows.features.items() if hasattr(feature, "names")}
        undecoded = (row for batch in rows.with_format("arrow").iter(1024) for row in batch.to_pylist())
        records = as_records(f"{name}, split {split}", len(rows), (_named(row, labels) for row in undecoded), finder)
        parts.append(Part(split, records, split_in(split)))
    return parts


def _named(row: dict[str, Any], labels: dict[str, list[str]]) -> dict[str, Any]:
    """Put each `ClassLabel`'s name for its number, which is -1 in an unlabelled row."""
    return row | {key: None if row[key] in (None, -1) else names[row[key]] for key, names in labels.items()}
