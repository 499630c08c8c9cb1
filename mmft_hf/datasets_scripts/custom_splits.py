"""The split of each of a user's rows: by its cell, by its file's name, or else by its video."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from mmft_hf.datasets_scripts.records import Record
from mmft_hf.files import VIDEO_SUFFIXES
from mmft_hf.questions import in_hash_order, together

logger = logging.getLogger(__name__)

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["validation", "val", "valid", "dev"], "validation")
HELD_OUT_SHARE = 0.1  # of the videos, for validation and again for test


def split_in(name: str) -> str | None:
    """The one split that a file, sheet or folder is named for."""
    words = map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def assign_splits(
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
