"""TVQA (Lei et al., 2018): five-way questions on clips of six TV shows, with subtitles and visual concepts."""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa

from mmft_hf.datasets_scripts.plain_pickle import index_string_lists
from mmft_hf.datasets_scripts.records import Record, read_json_records
from mmft_hf.datasets_scripts.release import About, Config, Release, find_in_release, first_word
from mmft_hf.datasets_scripts.table import CUES
from mmft_hf.media.subtitles import clean_text, read_subtitles
from mmft_hf.modeling.formats import Cue
from mmft_hf.questions import Question

ABOUT = About(
    name="tvqa",
    title="TVQA",
    terms="From https://github.com/jayleicn/TVQA (Lei et al., 2018). For research only; no part may be passed on.",
    redistributable=False,
)
QUESTION_FILES = {"train": "tvqa_train.jsonl", "validation": "tvqa_val.jsonl", "test": "tvqa_test_public.jsonl"}
OFFICIAL_ROWS = {"train": [122_039], "validation": [15_253], "test": [7_623]}
FRAMES_PER_SECOND = 3


def read(raw: Path, videos: Path | None = None) -> Release:
    release = Release(ABOUT, {"default": Config("multiple_choice", OFFICIAL_ROWS)})
    for split, record in release.read_questions(raw, QUESTION_FILES):
        release.add(record, _question(record, labelled=split != "test" or "answer_idx" in record.cells), split)
    release.find_videos(videos or find_in_release(raw, "frames_hq") or raw, lambda clip: [clip])
    _add_subtitles(release, raw)
    if concepts := find_in_release(raw, "det_visual_concepts_hq.pickle"):
        _add_concepts(release, concepts)
    return release


def _question(record: Record, labelled: bool) -> Question:
    choices = [record.choice(f"a{index}") for index in range(5)]
    label = record.integer("answer_idx", below=5) if labelled else None
    start, end = _span(record)
    return Question(
        id=record.text("qid"),
        video_id=record.text("vid_name"),
        group=record.optional("show_name"),
        question=record.text("q"),
        question_type=first_word(record.text("q")),
        choices=choices,
        answer=None if label is None else choices[label],
        label=label,
        start=start,
        end=end,
    )


def _span(record: Record) -> tuple[float, float] | tuple[None, None]:
    span = record.text("ts")
    try:
        start, end = map(float, span.split("-"))
    except ValueError:
        raise record.error(f"'ts' is {span!r}, and should be seconds like '12.5-20.1', or 'NaN-NaN'.") from None
    return (start, end) if math.isfinite(start + end) else (None, None)


def _add_subtitles(release: Release, raw: Path) -> None:
    if folder := find_in_release(raw, "tvqa_subtitles"):
        for clip, video in release.videos.items():
            if (path := folder / f"{clip}.srt").is_file():
                video.subtitles = partial(_read_srt, path)
                release.sources["subtitles"].append(path)
            else:
                video.lacks = f"no subtitle file {path}"
    elif file := find_in_release(raw, "tvqa_preprocessed_subtitles.jsonl"):
        release.sources["subtitles"].append(file)
        subtitles = {record.text("vid_name"): _read_listed_cues(record) for record in read_json_records(file)}
        for clip, video in release.videos.items():
            video.subtitles = subtitles.get(clip)
            if video.subtitles is None:
                video.lacks = f"no subtitles for {clip} in {file}"


def _read_srt(path: Path) -> list[Cue]:
    return _dialogue(read_subtitles(path))


def _read_listed_cues(record: Record) -> Callable[[], list[Cue]]:
    try:
        cues = _dialogue(record.cells["sub"])
    except KeyError, TypeError, ValueError:
        raise record.error("'sub' should be a list of cues, each with 'start', 'end' and 'text'.") from None
    return pa.scalar(cues, CUES).as_py  # far smaller than the dicts


def _dialogue(cues: Iterable[Cue]) -> list[Cue]:
    """The release's JSON Lines form has lost its brackets and padded its colons. Do the same, so that both agree."""
    texts = ((cue, clean_text(re.sub(r"[()]", " ", cue["text"]).replace(":", " : "))) for cue in cues)
    spoken = (Cue(start=float(cue["start"]), end=float(cue["end"]), text=text) for cue, text in texts if text)
    return sorted(spoken, key=lambda cue: cue["start"])


def _add_concepts(release: Release, path: Path) -> None:
    concepts = index_string_lists(path)
    release.sources["concepts"].append(path)
    for clip, video in release.videos.items():
        if clip in concepts:
            video.concepts = partial(_frame_cues, concepts[clip])
        else:
            video.lacks = f"no concepts for {clip} in {path}"


def _frame_cues(read_frames: Callable[[], list[str]]) -> list[Cue]:
    return [
        {"start": index / FRAMES_PER_SECOND, "end": (index + 1) / FRAMES_PER_SECOND, "text": text.strip()}
        for index, text in enumerate(read_frames())
    ]
