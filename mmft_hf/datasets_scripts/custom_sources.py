"""Where a user's rows come from: a file, a folder of files named by split or of classes, the Hub, or memory."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mmft_hf.datasets_scripts.class_folders import read_class_folders
from mmft_hf.datasets_scripts.records import Record, read_csv_records, read_json_records

logger = logging.getLogger(__name__)

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["validation", "val", "valid", "dev"], "validation")
DELIMITED, JSON, PARQUET = (".csv", ".tsv", ".txt"), (".json", ".jsonl", ".ndjson"), (".parquet",)
SUFFIXES = DELIMITED + JSON + PARQUET
MAX_ROWS = 1_000_000


class Part(NamedTuple):
    """The rows of a file or of a data set's split, and the split that its name gives them."""

    split: str | None
    records: list[Record]
    file: Path | None = None
    are_classes: bool = False


def read_parts(
    raw: Any, is_header: Callable[[list[str]], bool], hub_config: str | None, question: str | None = None
) -> list[Part]:
    """From a path or a Hub id, or a `DataFrame`, `Dataset` or `DatasetDict`. A lone train part has no split."""
    if not isinstance(raw, Path):
        parts = [Part(name, records) for name, records in _read_in_memory(raw)]
        raw = "The data"
    elif raw.is_file():
        return [Part(None, _read_file(raw, is_header), raw)]
    elif raw.is_dir():
        files = sorted(path for path in raw.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
        named = [path for path in files if _split_in(path.stem)]
        has_table = named or any(_is_table(path, is_header) for path in files)
        if (question or not has_table) and (records := read_class_folders(raw, SPLIT_NAMES, question)):
            return [Part(None, records, are_classes=True)]
        if not named and len(files) != 1:
            raise ValueError(
                f"{raw} has neither tables named by split, such as train.csv, nor videos in a folder for each of two "
                "or more classes. Give a table's own path."
            )
        if aside := [path.name for path in files if named and path not in named]:
            logger.warning("Left aside, since their names do not say one split: %s.", ", ".join(aside))
        parts = [Part(path.stem, _read_file(path, is_header), path) for path in named or files]
    elif raw.suffix.lower() in SUFFIXES or len(raw.parts) != 2 or raw.parent.is_dir():
        raise FileNotFoundError(f"There is no file {raw}.")
    else:
        parts = [Part(name, records) for name, records in _read_hub(raw.as_posix(), hub_config)]
    splits = [_split_in(part.split or "") for part in parts]
    if splits in ([None], ["train"]):
        return [parts[0]._replace(split=None)]
    if None in splits:
        unknown = parts[splits.index(None)].split
        raise ValueError(f"{raw} has a split {unknown!r}, which is none of train, validation and test.")
    return [part._replace(split=split) for part, split in zip(parts, splits, strict=True)]


def _is_table(path: Path, is_header: Callable[[list[str]], bool]) -> bool:
    """Beside folders of classes there may be a read-me or a file of metadata."""
    try:
        return any(is_header(list(record.cells)) for record in _read_file(path, is_header)[:1])
    except ValueError:
        return path.suffix.lower() not in (".txt", ".json")


def _split_in(name: str) -> str | None:
    splits = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def _read_file(path: Path, is_header: Callable[[list[str]], bool]) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in DELIMITED:
        return _at_most_max_rows(read_csv_records(path, is_header))
    if suffix in JSON:
        return _at_most_max_rows(read_json_records(path))
    if suffix not in PARQUET:
        raise ValueError(f"{path} is not CSV, TSV, JSON, JSON Lines or Parquet. Save it as one of those.")
    try:
        with pq.ParquetFile(path) as file:
            batches = (batch.to_pylist() for batch in file.iter_batches(1024))
            return _numbered(str(path), file.metadata.num_rows, (row for batch in batches for row in batch))
    except pa.ArrowException as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def _read_hub(name: str, config: str | None) -> list[tuple[str, list[Record]]]:
    import datasets

    try:
        # Left to itself, `datasets` reads the answers "None" and "NA" in a CSV file as missing.
        is_csv = datasets.load_dataset_builder(name, config).name == "csv"
        splits = datasets.load_dataset(name, config, **({"keep_default_na": False} if is_csv else {}))
    except (datasets.exceptions.DatasetsError, RuntimeError, ValueError, OSError) as error:
        raise ValueError(f"{name} is no file, and did not load from the Hub (see also --hub-config): {error}") from None
    return _read_splits(splits, name)


def _read_in_memory(rows: Any) -> list[tuple[str, list[Record]]]:
    if isinstance(rows, Mapping) and all(hasattr(split, "features") for split in rows.values()):
        return _read_splits(rows, "The data set")
    if hasattr(rows, "features"):
        return _read_splits({str(rows.split or "train"): rows}, "The data set")
    if hasattr(rows, "isna"):  # a DataFrame, whose gaps come in several kinds, and whose lists may be arrays
        rows = rows.rename(columns=str).astype(object).mask(rows.isna().to_numpy(), None).to_dict("records")
        rows = [{key: it.tolist() if hasattr(it, "tolist") else it for key, it in row.items()} for row in rows]
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError(f"Questions come as a path, a DataFrame, a Dataset or a list of dicts, not {type(rows)}.")
    return [("", _numbered("The table", len(rows), rows))]


def _read_splits(splits: Mapping[str, Any], name: str) -> list[tuple[str, list[Record]]]:
    parts = []
    for split, rows in splits.items():
        labels = {key: feature.names for key, feature in rows.features.items() if hasattr(feature, "names")}
        undecoded = (row for batch in rows.with_format("arrow").iter(1024) for row in batch.to_pylist())
        parts.append((split, _numbered(f"{name}, split {split}", len(rows), (_named(r, labels) for r in undecoded))))
    return parts


def _named(row: dict[str, Any], labels: dict[str, list[str]]) -> dict[str, Any]:
    """Put each `ClassLabel`'s name for its number, which is -1 in an unlabelled row."""
    return row | {key: None if row[key] in (None, -1) else names[row[key]] for key, names in labels.items()}


def _numbered(source: str, count: int, rows: Iterable[dict[str, Any]]) -> list[Record]:
    if count > MAX_ROWS:
        raise ValueError(f"{source} has {count:,} rows, and the limit is {MAX_ROWS:,}.")
    return [
        Record(f"{source}, row {number}", {key: _without_bytes(value) for key, value in row.items()})
        for number, row in enumerate(rows, 1)
    ]


def _without_bytes(value: Any) -> Any:
    """`datasets` stores a video as its path and perhaps its bytes. The path is what a table needs."""
    return value["path"] if isinstance(value, dict) and value.keys() == {"bytes", "path"} else value


def _at_most_max_rows(records: Iterable[Record]) -> list[Record]:
    kept: list[Record] = []
    for record in records:
        if len(kept) == MAX_ROWS:
            raise record.error(f"the limit is {MAX_ROWS:,} rows.")
        kept.append(record)
    return kept
