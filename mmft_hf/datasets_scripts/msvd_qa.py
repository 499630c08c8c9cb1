"""MSVD-QA and MSRVTT-QA (Xu et al., 2017): open-ended questions on web videos, released in one layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmft_hf.datasets_scripts.records import MAX_FILE_BYTES
from mmft_hf.datasets_scripts.release import About, Config, Release, find_in_release, first_word
from mmft_hf.files import read_text
from mmft_hf.questions import Question

TERMS = (
    "From https://github.com/xudejing/video-question-answering (Xu et al., 2017), which states no terms for the data."
)
QUESTION_FILES = {"train": "train_qa.json", "validation": "val_qa.json", "test": "test_qa.json"}
MSVD_ROWS = {"train": [30_933], "validation": [6_415], "test": [13_157]}
MSRVTT_ROWS = {"train": [158_581], "validation": [12_278], "test": [72_821]}


def read_msvd(raw: Path, videos: Path | None = None) -> Release:
    """Videos may have their YouTube names, as downloaded, or be renamed to `vid<N>` as the authors' code wants."""
    release = _read_questions(raw, About("msvd-qa", "MSVD-QA", TERMS), MSVD_ROWS)
    mapping, clips = find_in_release(raw, "youtube_mapping.txt"), find_in_release(raw, "YouTubeClips")
    youtube_names = _read_mapping(mapping) if mapping else {}

    def names(video_id: str) -> list[str]:
        stems = filter(None, [youtube_names.get(video_id), f"vid{video_id}"])
        return [stem + suffix for stem in stems for suffix in (".avi", "")]

    release.find_videos(videos or clips or raw, names)
    if (videos or clips) and not mapping and not any(video.found for video in release.videos.values()):
        raise ValueError(f"{raw} has no youtube_mapping.txt, which tells the videos in {videos or clips} apart.")
    return release


def read_msrvtt(raw: Path, videos: Path | None = None) -> Release:
    release = _read_questions(raw, About("msrvtt-qa", "MSRVTT-QA", TERMS), MSRVTT_ROWS)
    release.find_videos(videos or raw, lambda video_id: [f"video{video_id}.mp4", f"video{video_id}"])
    return release


def _read_questions(raw: Path, about: About, official_rows: Mapping[str, Sequence[int]]) -> Release:
    release = Release(about, {"default": Config("open_ended", official_rows)})
    for split, record in release.read_questions(raw, QUESTION_FILES):
        question = Question(
            id=record.text("id"),
            video_id=str(record.integer("video_id")),
            group=None,
            question=record.text("question"),
            question_type=first_word(record.text("question")),
            choices=[],
            answer=record.text("answer"),
            label=None,
            start=None,
            end=None,
        )
        release.add(record, question, split)
    return release


def _read_mapping(path: Path) -> dict[str, str]:
    names = {}
    for number, line in enumerate(read_text(path, MAX_FILE_BYTES).split("\n"), 1):
        if match := re.fullmatch(r"(\S+)\s+vid(\d+)", line.strip()):
            names[match[2]] = match[1]
        elif line.strip():
            raise ValueError(f"{path}, line {number}: expected a clip's name and 'vid<N>', and found {line[:60]!r}.")
    return names
