"""What the files of some benchmarks leave unsaid, so that they go through `prepare custom` as released."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mmft_hf.datasets_scripts.custom_parts import Part
from mmft_hf.datasets_scripts.records import Record, read_json_records

_STAR_ID = re.compile(r"(Interaction|Sequence|Prediction|Feasibility)_T\d+_\d+")
_MVBENCH_TASKS = {  # by the folder of their videos
    "star/Charades_v1_480": ["action_sequence", "action_prediction", "object_interaction"],
    "clevrer/video_validation": [
        *("object_existence", "moving_direction", "moving_count", "moving_attribute", "counterfactual_inference"),
    ],
    "perception/videos": ["object_shuffle", "action_count", "state_change", "character_order"],
    "ssv2_video": ["action_antonym"],
    "Moments_in_Time_Raw/videos": ["fine_grained_action"],
    "FunQA_test/test": ["unexpected_action"],
    "sta/sta_video": ["action_localization"],
    "scene_qa/video": ["scene_transition"],
    "nturgbd": ["fine_grained_pose"],
    "vlnqa": ["egocentric_navigation"],
    "tvqa/frames_fps3_hq": ["episodic_reasoning"],
}


@dataclass(frozen=True)
class KnownRelease:
    """Defaults, which the user's options override. This class's own are those of any other table.

    Attributes:
        fits: whether a table's first row is one of this release's.
        columns: by role, where the table has them.
        adapt: a row with what it only implies, or None for one of some other task.
        videos, subtitles: their folder, in the release's.
        keeps_spellings: its official score is by exact match.
    """

    name: str = ""
    fits: Callable[[Record], bool] = lambda _: True
    columns: Mapping[str, str] = field(default_factory=dict)
    adapt: Callable[[Record], Record | None] = lambda record: record
    answer_format: str | None = None
    videos: str | None = None
    subtitles: str | None = None
    keeps_spellings: bool = False


def released_folder(name: str | None, beside: Path) -> Path | None:
    """A release's folder of this name, from its root or from the subfolder that holds its questions."""
    folders = [parent / name for parent in (beside.resolve(), beside.resolve().parent)] if name else []
    return next(filter(Path.is_dir, folders), None)


def _has(*names: str) -> Callable[[Record], bool]:
    return lambda record: record.cells.keys() >= set(names)


def _star_type(record: Record) -> str | None:
    match = _STAR_ID.fullmatch(str(record.cells.get("question_id")))
    return match[1] if match else None


_RELEASES = [
    KnownRelease(
        "ActivityNet-QA",
        lambda it: "video_name" in it.cells and bool(re.fullmatch(r"v_.+_\d+", str(it.cells.get("question_id")))),
        keeps_spellings=True,
    ),
    KnownRelease(
        "STAR",
        lambda record: bool(_star_type(record)),
        adapt=lambda record: Record(record.place, {"question_type": _star_type(record), **record.cells}),
    ),
    KnownRelease(
        "Perception Test",
        lambda record: ", mc_question " in record.place or ", grounded_question " in record.place,
        columns={"question_type": "reasoning", "group": "area"},
        adapt=lambda record: None if ", grounded_question " in record.place else record,
        answer_format="index0",
    ),
    KnownRelease(
        "MVBench", _has("mvbench_task"), columns={"question_type": "mvbench_task"}, answer_format="text", videos="video"
    ),
    KnownRelease(
        "Video-MME",
        _has("video_id", "videoID", "options"),
        columns={"video": "videoID", "group": "duration"},
        videos="data",
        subtitles="subtitle",
    ),
]


def known_release(first: Record) -> KnownRelease:
    return next((release for release in _RELEASES if release.fits(first)), KnownRelease())


def read_mvbench(raw: Path) -> Iterator[Part]:
    """A file for each task, all of them test. Tasks draw on several sources, whose videos may share a name."""
    for folder, tasks in _MVBENCH_TASKS.items():
        for task in tasks:
            for file in filter(Path.is_file, [raw / f"{task}.json", raw / f"json/{task}.json"]):
                records = [Record(it.place, {**it.cells, "mvbench_task": task}) for it in read_json_records(file)]
                if records and "candidates" in records[0].cells:
                    yield Part(file.name, records, "test", (file,), folder)
