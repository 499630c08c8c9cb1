"""The rows of one of a user's files, in any of the formats."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mmft_hf.datasets_scripts import workbooks
from mmft_hf.datasets_scripts.custom_columns import ColumnFinder
from mmft_hf.datasets_scripts.custom_parts import Part
from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES, split_in
from mmft_hf.datasets_scripts.nesting import unnest
from mmft_hf.datasets_scripts.records import Record, read_csv_records, read_json_records

DELIMITED, JSON, PARQUET = (".csv", ".tsv", ".txt"), (".json", ".jsonl", ".ndjson"), (".parquet",)
SUFFIXES = DELIMITED + JSON + PARQUET + workbooks.SUFFIXES
MAX_ROWS = 1_000_000


def read_file(path: Path, finder: ColumnFinder) -> list[Part]:
    """One part, or one for each sheet of a workbook."""
    is_metadata = path.stem == "metadata"
    split = SPLIT_NAMES.get(path.absolute().parent.name.lower()) if is_metadata else split_in(path.stem)
    if path.suffix.lower() in workbooks.SUFFIXES:
        sheets = workbooks.read_sheets(path, finder.is_header)
        return [
            Part(f"{path.name}, sheet {name}", _at_most_max_rows(records), split_in(name) or split, (path,))
            for name, records in sheets.items()
        ]
    return [Part(path.name, _records(path, finder), split, (path,), is_metadata=is_metadata)]


def _records(path: Path, finder: ColumnFinder) -> list[Record]:
    suffix = path.suffix.lower()
    if suffix in DELIMITED:
        return _at_most_max_rows(read_csv_records(path, finder.is_header))
    if suffix in JSON:
        return _at_most_max_rows(row for it in read_json_records(path, unwrap=False) for row in unnest(it, finder))
    if suffix not in PARQUET:
        raise ValueError(f"{path} is not CSV, TSV, Excel, JSON, JSON Lines or Parquet. Save it as one of those.")
    try:
        with pq.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            return as_records(str(path), file.metadata.num_rows, rows, finder)
    except pa.ArrowException as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def as_records(source: str, count: int, rows: Iterable[dict[str, Any]], finder: ColumnFinder) -> list[Record]:
    if count > MAX_ROWS:
        raise ValueError(f"{source} has {count:,} rows, and the limit is {MAX_ROWS:,}.")
    records = (
        Record(f"{source}, row {number}", {key: _without_bytes(value) for key, value in row.items()})
        for number, row in enumerate(rows, 1)
    )
    return [row for record in records for row in unnest(record, finder)]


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
