"""A user's own table of questions."""

import itertools
import logging
import os
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from mmft_hf.datasets_scripts.custom_cells import check_clock_times, read_choices, read_labels, read_span
from mmft_hf.datasets_scripts.custom_columns import is_header, match_columns
from mmft_hf.datasets_scripts.custom_sources import SPLIT_NAMES, read_parts
from mmft_hf.datasets_scripts.records import Record, as_integer
from mmft_hf.datasets_scripts.release import About, Config, Release, first_word
from mmft_hf.datasets_scripts.table import CUSTOM
from mmft_hf.datasets_scripts.video_files import VIDEO_SUFFIXES, locate_videos
from mmft_hf.media.provenance import content_id
from mmft_hf.media.subtitles import find_subtitles, read_subtitles
from mmft_hf.modeling.formats import TaskName
from mmft_hf.questions import Question, in_hash_order, together

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.1  # of the videos, for validation and again for test


def read(
    raw: Any,
    videos: Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    task: TaskName | None = None,
    answer_format: str | None = None,
    split: str | None = None,
    hub_config: str | None = None,
    question: str | None = None,
    undivided: str | None = None,
) -> Release:
    """Read a file, a folder of files named by split, a data set on the Hub, or a table in memory.

    Args:
        columns: Column names by role, for those that are not matched by themselves: `{"video": "Clip file"}`.
        task: Needed where all answers are integers.
        answer_format: "text", "letter", "index0" or "index1". Needed where more than one fits all answers.
        split: One split to put all rows in.
        hub_config: Which config of a Hub data set to read.
        question: What the clips in folders by class are asked.
        undivided: The split for rows that name none, which are otherwise divided by video.
    """
    given = columns or {}
    parts = read_parts(raw, partial(is_header, given=given), hub_config, question)
    if parts[0].are_classes:
        task = task or "open_ended"
    elif question:
        raise ValueError(f"--question is for clips in folders by class, and {raw} is not such a folder.")
    records = [record for part in parts for record in part.records]
    title, beside = "Questions", Path()
    if isinstance(raw, Path):
        title, beside = raw.resolve().stem, raw if raw.is_dir() else raw.parent
    else:
        raw = "the table"
    if not records:
        raise ValueError(f"There are no questions in {raw}.")
    header = list(dict.fromkeys(name for record in records for name in record.cells if name))
    matched = match_columns(header, given, str(raw))
    logger.info("Columns: %s", matched)
    roles = matched.roles
    if "model_answer" in roles:
        records = list(map(_unescaped, records))

    suggested = [record.optional(roles.get("model_answer")) for record in records]
    fallback = "prediction" if "model_answer" in roles else None  # where `evaluate --predictions` put the answers
    answers = [record.optional(roles.get("answer")) or record.optional(fallback) for record in records]
    by_model = [bool(own) and own == answer for own, answer in zip(suggested, answers, strict=True)]
    if any(suggested) and not task and not matched.choices:  # a model's "2" does not make a table one of counts
        task = "open_ended"
    choices = [read_choices(record, matched.choices) if matched.choices else [] for record in records]
    labels: list[int | None] = [None] * len(records)
    if matched.choices:
        labels = read_labels(records, answers, choices, answer_format)
        answers = [None if label is None else among[label] for label, among in zip(labels, choices, strict=True)]
    task = _task(task, answers, bool(matched.choices), raw)
    if task == "count":
        answers = [_count(record, answer) for record, answer in zip(records, answers, strict=True)]
    elif task == "open_ended":
        answers = _in_one_case(answers)
    if "end" in roles:
        check_clock_times(records, roles["end"])

    root, names = _video_names(records, roles["video"], videos, beside)
    paths = locate_videos(root, {name: [name] for name in names})
    relative = {name: path.relative_to(root).as_posix() for name, path in paths.items()}
    video_ids = [relative.get(name, name) for name in names]
    if not (split or "split" in roles or any(answers)):
        split = "test"
    if "split" in roles:
        undivided = None
    sidecars = {video_id: find_subtitles(root / video_id) for video_id in set(video_ids)}
    contents = {it: content_id(root / it) or content_id(sidecar) for it, sidecar in sidecars.items()}
    known = [split or part.split or undivided for part in parts for _ in part.records]
    classes = dict(zip(video_ids, answers, strict=True)) if parts[0].are_classes else {}
    splits = _splits(records, roles.get("split"), known, video_ids, contents, classes)
    ids = _ids(records, roles.get("id"), splits, names)

    about = About(CUSTOM, title, "Its terms are not recorded.")
    release = Release(about, {"default": Config(task)}, follows_sidecars=True)
    release.sources["questions"] = [part.file for part in parts if part.file]
    for row, record in enumerate(records):
        start, end = read_span(record, roles.get("start"), roles.get("end"))
        asked = Question(
            id=ids[row],
            video_id=video_ids[row],
            group=record.optional(roles.get("group")),
            question=record.text(roles["question"]),
            question_type=record.optional(roles.get("question_type")) or first_word(record.text(roles["question"])),
            choices=choices[row] if task == "multiple_choice" else [],
            answer=answers[row],
            label=labels[row] if task == "multiple_choice" else None,
            start=start,
            end=end,
        )
        release.add(record, asked, splits[row])
        if by_model[row]:
            release.configs["default"].model_labelled.add((splits[row], asked.id))
    release.find_videos(root, lambda video_id: [video_id])
    for video_id, video in release.videos.items():
        video.content = contents[video_id]
        if sidecar := sidecars[video_id]:
            video.subtitles = partial(read_subtitles, sidecar)
    return release


def _task(task: TaskName | None, answers: Sequence[str | None], has_choices: bool, raw: Path | str) -> TaskName:
    if task not in (None, *get_args(TaskName)):
        raise ValueError(f"There is no task {task!r}. Choose from: {', '.join(get_args(TaskName))}.")
    if task == "multiple_choice" and not has_choices:
        raise ValueError(f"{raw} has no columns of choices. Pass --column choices=NAME,NAME,...")
    if task or has_choices:
        return task or "multiple_choice"
    if any(answers) and all(as_integer(answer) is not None for answer in answers if answer):
        raise ValueError(
            f"All answers in {raw} are integers. Pass --task count if they are amounts, --task open_ended if they "
            "are classes, or --column choices=NAME,NAME,... if they point at choices."
        )
    return "open_ended"


def _unescaped(record: Record) -> Record:
    """Without the apostrophes with which this package keeps a spreadsheet from running text as a formula."""
    cells = {key: re.sub(r"^'(?=\s*[-=+@])", "", it) if isinstance(it, str) else it for key, it in record.cells.items()}
    return Record(record.place, cells)


def _in_one_case(answers: Sequence[str | None]) -> list[str | None]:
    """Answers that differ only in letter case are one answer, written as it most often is."""
    counts = Counter(filter(None, answers))
    usual = {answer.casefold(): answer for answer in sorted(counts, key=lambda answer: (counts[answer], answer))}
    return [answer and usual[answer.casefold()] for answer in answers]


def _count(record: Record, answer: str | None) -> str | None:
    return answer and str(Record(record.place, {"answer": answer}).integer("answer"))


def _video_names(records: Sequence[Record], column: str, videos: Path | None, beside: Path) -> tuple[Path, list[str]]:
    """The video root, and each row's path relative to it: a table that may be shared holds no absolute path."""
    names = []
    for record in records:
        name = record.path(column).replace("\\", "/")
        if "://" in name:
            raise record.error(f"{name} is an address. Download the videos, and give their paths.")
        names.append(posixpath.normpath(Path(name).expanduser().as_posix() if name.startswith("~/") else name))
    root = (videos or beside).resolve()
    absolute = {name for name in names if re.match("/|[A-Za-z]:/", name)}
    if not absolute:
        return root, names
    levels = zip(*(name.split("/")[:-1] for name in absolute), strict=False)
    common = "".join(f"{level[0]}/" for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels))
    base = Path(common).resolve()
    if not (common and base.is_dir()) or (videos and not base.is_relative_to(root)):
        base = root  # the videos have moved since the table was written
    elif not base.is_relative_to(root):
        if not absolute.issuperset(names):  # the way from one to the other would tell of this machine's folders
            raise ValueError(
                f"Some videos are named from {root}, and others by full paths outside it, such as {min(absolute)}. "
                "Give full paths for all of them, or put them under one folder."
            )
        root = base
    relative = {name: os.path.relpath(base / name.removeprefix(common).lstrip("/"), root) for name in absolute}
    return root, [Path(relative[name]).as_posix() if name in absolute else name for name in names]


def _splits(
    records: Sequence[Record],
    column: str | None,
    known: Sequence[str | None],
    video_ids: Sequence[str],
    contents: Mapping[str, str | None],
    classes: Mapping[str, str | None],
) -> list[str]:
    """Each row's split: the one that is `known` from an option or a file's name, its cell's, or else its video's."""
    if column is None and None in known:
        return list(map(_split_by_video(contents, classes).__getitem__, video_ids))
    splits = []
    for record, name in zip(records, known, strict=True):
        name = name or record.text(column or "")
        if name.lower() not in SPLIT_NAMES:
            raise record.error(
                f"the split {name!r} is none of train, validation and test. Pass --column split= to split by video."
            )
        splits.append(SPLIT_NAMES[name.lower()])
    return splits


def _split_by_video(contents: Mapping[str, str | None], classes: Mapping[str, str | None]) -> dict[str, str]:
    """Each video's split, which its copies share. Neither the order of rows nor a few more videos changes much."""

    def bare_name(video_id: str) -> str:  # the same before the file is found and after
        path = PurePosixPath(video_id)
        return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name

    unit_of = together({video_id: video_id for video_id in contents}, contents)
    units = in_hash_order(unit_of.values(), key=bare_name)
    held_out: dict[str, str] = {}
    for name in {classes.get(unit) for unit in units}:  # each class gives its share
        own = [unit for unit in units if classes.get(unit) == name]
        count = max(1, round(HELD_OUT_SHARE * len(own)))
        held_out.update(zip(own[:-1], ["test"] * count + ["validation"] * count, strict=False))
    logger.info("There is no split column, so the rows are split by video.")
    if copies := len(unit_of) - len(units):
        logger.info("%s videos are copies of others, and stay in one split with them.", f"{copies:,}")
    return {video_id: held_out.get(unit, "train") for video_id, unit in unit_of.items()}


def _ids(records: Sequence[Record], column: str | None, splits: Sequence[str], names: Sequence[str]) -> list[str]:
    """The user's ids, each after its video's name if they repeat between videos; without any, the rows' numbers."""
    if column is None:
        return [str(number) for number in range(1, len(records) + 1)]
    ids = [re.sub(r"^(\d+)\.0$", r"\1", record.text(column)) for record in records]  # a spreadsheet's 7.0
    if len(set(zip(splits, ids, strict=True))) == len(ids):
        return ids
    return [f"{name}_{own}" for name, own in zip(names, ids, strict=True)]
