"""Reading videos that belong to no table, for answering and for showing."""

import glob
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from mmft_hf.media import memory, sampling
from mmft_hf.media.frames import Size, UnreadableVideo, VideoLike, as_path
from mmft_hf.media.kinds import InputKind, input_kind
from mmft_hf.media.opening import open_frames
from mmft_hf.media.provenance import RESNEXT, file_state
from mmft_hf.media.store import Value
from mmft_hf.media.subtitle_files import UNREAD_SUFFIXES
from mmft_hf.media.subtitles import SUFFIXES, find_subtitles, read_subtitles
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Cue, Span

logger = logging.getLogger(__name__)

Subtitles = str | os.PathLike[str] | Sequence[Cue] | None


def extract(
    video: VideoLike,
    processor: Any,
    *,
    start: float | None = None,
    end: float | None = None,
    subtitles: Subtitles = None,
    allow_substitutes: bool = False,
    motion_weights: str | Path | None = None,
    question: str | None = None,
    choices: Sequence[str] = (),
) -> dict[str, Any]:
    """What a processor needs of a video, read as in training.

    ```python
    batch = processor("What happens first?", **mmft_hf.extract("clip.mp4", processor, start=3, end=8))
    ```

    Further calls on an unchanged video return the same objects from a cache, so the arrays are read-only.

    Args:
        video: a file, a folder of frames, or decoded frames (PIL images, arrays or tensors).
        start, end: the seconds that the question is about.
        subtitles: a file, cues or plain text. By default a file beside the video, a track in it, or its speech.
        allow_substitutes: let a model that was trained on imported features answer from ones made here.
        motion_weights: the weight file of the motion backbone "resnext101".
        question, choices: with these, `zero-shot` reads only what that question needs.

    Returns:
        The processor's keyword arguments: each of its `video_inputs`, and any `start` and `end`.
    """
    reader = VideoReader(processor, allow_substitutes, motion_weights)
    job = reader.start(video, subtitles, Span.of(start, end))
    job.asked = {"question": question, "choices": choices} if question else {}
    reader.complete([job])
    if job.error:
        raise job.error
    return job.inputs


@dataclass
class Job:
    """One part of one video, and the processor's keyword arguments that are known so far; or why there are none."""

    video: VideoLike | None
    inputs: dict[str, Any]
    asked: dict[str, Any] = field(default_factory=dict)
    error: Exception | None = None

    def fail(self, cause: object) -> None:
        self.error = UnreadableVideo(f"{as_path(self.video) or 'The video'}: {cause}.")


class VideoReader:
    """`extract`, for many questions at once. `index` is as for `memory.made`."""

    def __init__(
        self,
        processor: Any,
        allow_substitutes: bool = False,
        motion_weights: str | Path | None = None,
        index: Path | None = None,
    ):
        self.processor, self.index, spec = processor, index, processor.feature_spec
        self.kinds = {name: input_kind(name, spec, motion_weights) for name in processor.video_inputs}
        if not allow_substitutes:
            _refuse_substitutes([kind for kind in self.kinds.values() if kind.name in spec.imported])

    def start(self, video: VideoLike | None, subtitles: Subtitles, span: Span) -> Job:
        """A job with what needs no decoding: its span, and the subtitles given or beside the video."""
        job = Job(video, {name: time for name, time in span._asdict().items() if time is not None})
        dialogue, path = next((name for name, kind in self.kinds.items() if kind.is_dialogue), None), as_path(video)
        if path and not path.exists():
            job.error = FileNotFoundError(f"{path}: there is no such video.")
        elif subtitles is not None and not dialogue:
            logger.warning("This model reads no subtitles, so those given are left aside.")
        elif dialogue:
            try:
                cues = _dialogue_at_hand(path, subtitles)
            except (ValueError, OSError) as error:  # this video's fault alone
                job.error = error
            else:
                job.inputs |= {} if cues is None else {dialogue: cues}
        return job

    def values(self, name: str, jobs: Sequence[Job]) -> list[Any]:
        """Any kind of input for each job, or None where its video gives none."""
        kind = self.kinds.get(name) or input_kind(name, self.processor.feature_spec)
        wanted = [job for job in jobs if name not in job.inputs and not job.error and _can_give(job, kind)]
        made = dict(
            zip(map(id, wanted), memory.made([self._request(job, kind) for job in wanted], self.index), strict=True)
        )
        values = (job.inputs.get(name, made.get(id(job))) for job in jobs)
        return [None if isinstance(value, UnreadableVideo) else value for value in values]

    def complete(self, jobs: Sequence[Job]) -> None:
        """Give each job the inputs that it lacks, or its error."""
        on_demand = getattr(self.processor, "reads_on_demand", False)
        while wanted := [(job, name) for job in jobs if not job.error for name in self._next(job, on_demand)]:
            for job, name in wanted:
                job.inputs[name] = None
            wanted = [(job, name) for job, name in wanted if not on_demand or _can_give(job, self.kinds[name])]
            values = memory.made([self._request(job, self.kinds[name]) for job, name in wanted], self.index)
            for (job, name), value in zip(wanted, values, strict=True):
                if isinstance(value, UnreadableVideo):
                    job.fail(value)
                job.inputs[name] = value

    def _next(self, job: Job, on_demand: bool) -> list[str]:
        if on_demand and job.asked:
            return list(filter(None, [self.processor.next_input(job.asked | job.inputs)]))
        return [name for name in self.kinds if name not in job.inputs]

    def _request(self, job: Job, kind: InputKind) -> memory.Request:
        span = Span.of(job.inputs.get("start"), job.inputs.get("end"))
        return memory.Request(job.video, kind, kind.span_for(span, self.processor.use_time_spans))  # type: ignore[arg-type]


def _dialogue_at_hand(video: Path | None, subtitles: Subtitles) -> Any:
    """The subtitles given, or else those beside the video. An empty file there gives way to its track or speech."""
    if subtitles is not None:
        return _given_subtitles(subtitles)
    if video and (file := find_subtitles(video)):
        return cues if len(cues := _given_subtitles(file)) or video.is_dir() else None
    if video:
        _name_unused_subtitles(video, file_state(video))
    return None


@lru_cache(maxsize=64)
def _name_unused_subtitles(video: Path, _state: object) -> None:
    """Those that begin with its name. Said once for a video that has none."""
    for file in video.parent.glob(f"{glob.escape(video.stem)}*"):
        if file.suffix.lower() in SUFFIXES + UNREAD_SUFFIXES and not file.name[len(video.stem)].isalnum():
            logger.warning(
                "%s is left aside. To use it, save it as SRT, WebVTT or ASS, and pass it as --subtitles.", file
            )


def _can_give(job: Job, kind: InputKind) -> bool:
    """Frames alone hold no dialogue."""
    return job.video is not None and (not kind.is_dialogue or bool((path := as_path(job.video)) and path.is_file()))


def _refuse_substitutes(imported: list[InputKind]) -> None:
    if imported:
        models = [str(kind.model) for kind in imported]
        raise ValueError(
            f"This model was trained on {' and '.join(kind.name for kind in imported)} inputs that came with its data "
            f"and cannot be made from a video. To answer from substitutes ({', '.join(models)}), which may be less "
            f"accurate, pass --allow-substitutes (allow_substitutes=True)"
            + (", and --motion-weights." if RESNEXT in models else ".")
        )


def _given_subtitles(subtitles: str | os.PathLike[str] | Sequence[Cue]) -> str | Sequence[Cue] | Value:
    """Cues and text as they are. A string is a file if it is one line that ends as subtitle files do."""
    if isinstance(subtitles, str) and "\n" not in subtitles and subtitles.lower().endswith(SUFFIXES):
        subtitles = Path(subtitles)
    if not isinstance(subtitles, os.PathLike):
        return subtitles
    file = Path(subtitles).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"{file}: there is no such subtitle file.")
    with memory.lock:
        if (key := (file_state(file), "cues")) not in memory.recent:
            memory.recent[key] = read_subtitles(file)
        return memory.recent[key]


def sample_frames(
    video: VideoLike,
    count: int,
    start: float | None = None,
    end: float | None = None,
    size: int = 180,
    folder_frame_rate: float = FeatureSpec.folder_frame_rate,
) -> list[tuple[float, Image.Image]]:
    """`count` upright frames spread evenly over a video or a span, each with the second at which it appears.

    `size` is their shorter side. Frames repeat if there are too few.
    """
    if not (1 <= count <= 1024 and 1 <= size <= 2048):
        raise ValueError(f"Up to 1024 frames of a size up to 2048 can be sampled, not {count} of size {size}.")
    try:
        frames, shape = open_frames(video, folder_frame_rate), Size(size, keep_shape=True)
        indices = sampling.spread(frames, Span.of(start, end), count).tolist()
        pixels = frames.read({shape: set(indices)})[shape]
    except UnreadableVideo as error:
        raise UnreadableVideo(f"{as_path(video) or 'The video'}: {error}.") from None
    return [(float(frames.times[index]), Image.fromarray(pixels[index])) for index in indices]
