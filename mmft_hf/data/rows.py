"""A table as `datasets` rows that carry their video's path and words, and such rows as a table again."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from mmft_hf.datasets_scripts.records import Record
from mmft_hf.datasets_scripts.release import About, Config, Release, first_word
from mmft_hf.datasets_scripts.table import CUES, QUESTION_SCHEMA, WORDS, Table
from mmft_hf.media.provenance import content_id, digest
from mmft_hf.media.subtitles import read_subtitles
from mmft_hf.questions import Question

Row = Mapping[str, Any]


def as_dataset(table: Table) -> Any:
    """A `DatasetDict`. The questions on one video share the memory of its words."""
    import datasets

    origin: dict[str, Any] = {"folder": str(table.folder), "config": table.config, "store": str(table.default_store)}
    origin |= {"videos": table.video_root and str(table.video_root), "fingerprint": table.fingerprint}
    words: dict[str, dict[str, pa.Array]] = {kind: {} for kind in WORDS}
    edited = {}
    for video_id in table.videos:
        for kind in WORDS:
            words[kind][video_id] = pa.repeat(table.videos.words(video_id, kind), 1)
        if file := table.current_subtitles(video_id):
            words["subtitles"][video_id], edited[video_id] = pa.array([read_subtitles(file)], CUES), content_id(file)
    splits = {}
    for split in table.splits:
        rows = pa.Table.from_pylist([asdict(question) for question in table.questions(split)], QUESTION_SCHEMA)
        video_ids = rows["video_id"].to_pylist()
        paths = [str(path) if (path := table.videos.paths.get(video_id)) else None for video_id in video_ids]
        rows = rows.append_column("video", pa.array(paths, pa.string()))
        for kind, by_video in words.items():
            given = any(cues.null_count == 0 for cues in by_video.values())
            column = pa.chunked_array(map(by_video.get, video_ids), CUES) if given else pa.nulls(len(rows), CUES)
            rows = rows.append_column(kind, column)
        rows = rows.append_column("table", pa.repeat(json.dumps(origin), len(rows)))
        splits[split] = datasets.Dataset(rows, split=split, fingerprint=digest([origin, split, paths, edited]))
    return datasets.DatasetDict(splits)


def question_of(row: Row, number: int = 0) -> Question:
    """A row needs only its `question`. An `answer` that was edited wins over the `label` that came with it."""
    choices, answer, label = list(row.get("choices") or ()), row.get("answer"), row.get("label")
    answer = None if answer is None else str(answer)
    if choices and label is not None and answer in (None, choices[label]):
        answer = choices[label]
    elif choices and answer is not None:
        if answer not in choices:
            raise ValueError(f"The answer {answer!r} to {row['question']!r} is none of its choices, {choices}.")
        label = choices.index(answer)
    return Question(
        id=str(row.get("id", number)),
        video_id=row.get("video_id") or str(row.get("video")),
        group=row.get("group"),
        question=row["question"],
        question_type=row.get("question_type") or first_word(row["question"]),
        choices=choices,
        answer=answer,
        label=label if choices else None,
        start=row.get("start"),
        end=row.get("end"),
    )


def table_of(row: Row) -> Table | None:
    """The table that `as_dataset` took a row from, if that is still there and has the row's video."""
    table = _opened(row["table"]) if row.get("table") else None
    if table is None or row.get("video_id") not in table.videos:
        return None
    path = table.videos.paths.get(row["video_id"])
    return table if row.get("video") == (path and str(path)) else None


@lru_cache(maxsize=8)
def _opened(origin: str) -> Table | None:
    about = json.loads(origin)
    if not Path(about["folder"]).is_dir():
        return None
    videos = about["videos"] if about["videos"] and Path(about["videos"]).is_dir() else None
    return Table(about["folder"], Path(about["folder"]), Path(about["store"]), about["config"], videos)


def as_release(splits: Mapping[str, Any], table: Table) -> Release:
    """Rows of `table`, perhaps filtered or edited, with its name and terms."""
    about = About(table.name, table.name, "", table.redistributable)
    release = Release(about, {table.config: Config(table.task)}, video_root=table.video_root)
    for split, rows in splits.items():
        words = rows.select_columns([kind for kind in WORDS if kind in rows.column_names]).with_format("arrow")
        for number, row in enumerate(rows.remove_columns(words.column_names).with_format(None)):
            if table_of(row) is not table:
                raise ValueError(
                    f"The video of row {number} of {split} is not that of its table. Remove the column `table`."
                )
            question, is_new = question_of(row, number), row["video_id"] not in release.videos
            release.add(Record(f"{split}, row {number}", row), question, split, table.config)
            if is_new:
                video = release.videos[question.video_id]
                video.path, video.found = table.videos.relative_paths[question.video_id], bool(row["video"])
                video.content = table.content_of(question.video_id)
                for kind in words.column_names:
                    cues = words[number][kind][0]
                    setattr(video, kind, cues.as_py if cues.is_valid else None)
    return release
