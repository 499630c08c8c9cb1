"""From a call's arguments to replies: check each question, find its moments, read them and answer."""

import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import constants

from mmft_hf.inference import Predictor
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.opening import open_frames
from mmft_hf.media.reader import Job, VideoReader
from mmft_hf.modeling.formats import Span
from mmft_hf.moments.base import as_clock
from mmft_hf.moments.finding import Search, find_moments, timed
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.replies import Reply, reply

logger = logging.getLogger(__name__)

ASKING = ("video", "question", "choices", "subtitles", "start", "end")  # what each question may have of its own
READING = ("allow_substitutes", "motion_weights", "index")
_ROUNDING = 1.0  # seconds by which a typed end may pass the video's, whose length players round
Row = Mapping[str, Any]


class Request(NamedTuple):
    """One question. Unless it `is_typed`, it is a table's row, whose span may overshoot its video a little."""

    video: Any
    question: str
    choices: list[str]
    subtitles: Any
    span: Span
    is_typed: bool


def rows_of(video: Any, question: Any) -> tuple[Row | Iterable[Row], bool]:
    """A call's one question, or its several; and whether they are plainly about one video."""
    paths = isinstance(video, list | tuple) and len(video) and all(isinstance(it, str | os.PathLike) for it in video)
    if question is None and isinstance(video, Iterable) and not (paths or isinstance(video, str)):
        return video, isinstance(video, Mapping)
    if not isinstance(question, list | tuple):
        if not paths:
            return {"video": video, "question": question}, True
        question = [question] * len(video)
    if paths and len(video) != len(question):
        raise ValueError(
            f"There are {len(video)} videos for {len(question)} questions, which are paired one to one. To ask each "
            "question of each video, use `ask_all`."
        )
    return [{"video": video[at] if paths else video, "question": text} for at, text in enumerate(question)], not paths


def videos_of(videos: Any) -> list[Path]:
    """Those in a folder, or those of a list."""
    from mmft_hf.datasets_scripts.video_files import videos_in

    if not isinstance(videos, str | os.PathLike):
        return list(map(Path, videos))
    if not (found := videos_in(Path(videos)) if Path(videos).is_dir() else [Path(videos)]):
        raise ValueError(f"{videos} holds no videos.")
    return found


def request_of(row: Row, defaults: Row) -> Request:
    if not isinstance(row, Mapping):
        raise ValueError("Pass a video and a question, or dicts that each hold a `video` and a `question`.")
    given = (defaults.get(name) if row.get(name) is None else row[name] for name in ASKING)
    video, question, choices, subtitles, start, end = given
    if isinstance(video, Mapping):  # a cell of a `datasets.Video(decode=False)` column
        video = video.get("path")
    if not isinstance(question, str) or not question.strip():
        raise ValueError("Ask a `question`, as text.")
    if video is None and subtitles is None:
        raise ValueError(f"The question {question!r} has no `video`.")
    if choices is not None and (isinstance(choices, str) or not all(map(np.isscalar, choices))):
        raise ValueError("`choices` must be one list of texts. To give each question its own, pass a list of dicts.")
    choices, span = [] if choices is None else list(map(str, choices)), Span.of(as_seconds(start), as_seconds(end))
    return Request(video, question, choices, subtitles, span, is_typed="video_id" not in row)


def as_seconds(time: float | str | None) -> float | None:
    from mmft_hf.datasets_scripts.custom_cells import parse_time  # on first use, so that the models import quickly

    if not isinstance(time, str):
        return time
    return parse_time(time.strip()) if time.strip() else None


def answer_requests(
    predictor: Predictor,
    requests: Sequence[Request],
    *,
    evidence: bool = False,
    index: str | Path | None = None,
    **reading: Any,
) -> list[Reply | Exception]:
    """Each one's reply, or what is wrong with its video."""
    folder = Path(index or Path(constants.HF_ASSETS_CACHE, "mmft_hf", "index"))
    reader = VideoReader(predictor.processor, index=folder, **reading)
    jobs = [_started(reader, request) for request in requests]
    searches = _searched(reader, jobs, FrozenOptions(predictor.dtype))
    parts = [
        [Job(job.video, job.inputs | span, job.asked, job.error) for span in search.spans]
        for job, search in zip(jobs, searches, strict=True)
    ]
    reader.complete([part for own in parts for part in own])
    errors = [next((part.error for part in own if part.error), None) for own in parts]
    good = [at for at, error in enumerate(errors) if not error]
    rows = [part.asked | part.inputs for at in good for part in parts[at]]
    replies = reply(predictor, [searches[at] for at in good], rows, FrozenOptions(), evidence=evidence) if good else []
    for it in replies:
        row = it.readings[0].inputs
        for name in (name for name in it.missing if not isinstance(row.get(name), str)):  # "" is the caller's choice
            logger.warning(
                "There are no %s for %r, or none near its time. The answer goes without.", name, row["question"]
            )
    remaining = iter(replies)
    return [error or next(remaining) for error in errors]


def _searched(reader: VideoReader, jobs: list[Job], options: FrozenOptions) -> list[Search]:
    def fetch(name: str, places: list[int]) -> list[Any]:
        return reader.values(name, [jobs[place] for place in places])

    try:
        return find_moments(reader.processor, [job.asked | job.inputs for job in jobs], fetch, options)
    except OSError as error:  # a model cannot be had, which only some of the videos may need
        if len(jobs) > 1:
            return [search for job in jobs for search in _searched(reader, [job], options)]
        jobs[0].error = error
        return [Search()]


def _started(reader: VideoReader, request: Request) -> Job:
    job = reader.start(request.video, request.subtitles, request.span)
    job.asked = {"question": request.question, "choices": request.choices}
    if request.is_typed and request.span != Span() and request.video is not None and not job.error:
        try:
            length = open_frames(request.video, reader.processor.feature_spec.folder_frame_rate).duration
        except UnreadableVideo:  # a model that needs its frames will say so
            return job
        (start, end), last = (
            request.span.bounds,
            max((it["end"] for it in timed(job.inputs.get("subtitles"))), default=0),
        )
        if start >= max(length, last) or max(length, last) + _ROUNDING < end < math.inf:
            late = start if start >= length else end
            job.fail(f"{as_clock(late)} is past its end. It is {as_clock(length)} long ({length:.4g} s)")
    return job
