"""One video at a time, for answering and for showing."""

import logging
import os
import threading
from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from PIL import Image

from mmft_hf.media import sampling
from mmft_hf.media.extraction import Extractor, Item
from mmft_hf.media.frames import Size, Stills, UnreadableVideo, VideoLike, as_path
from mmft_hf.media.kinds import InputKind, input_kind
from mmft_hf.media.opening import open_frames
from mmft_hf.media.provenance import RESNEXT, digest, fingerprint
from mmft_hf.media.store import Value
from mmft_hf.media.subtitles import SUFFIXES, find_subtitles, read_subtitles
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Cue, Span

logger = logging.getLogger(__name__)


def _size_of(value: Value) -> int:
    return 1024 + (value.nbytes if isinstance(value, np.ndarray) else sum(400 + len(cue["text"]) for cue in value))


_cache: LRUCache[Hashable, Value] = LRUCache(256 * 2**20, getsizeof=_size_of)
_lock = threading.Lock()


def extract(
    video: VideoLike,
    processor: Any,
    *,
    start: float | None = None,
    end: float | None = None,
    subtitles: str | os.PathLike[str] | Sequence[Cue] | None = None,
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
    kinds = [input_kind(name, processor.feature_spec, motion_weights) for name in processor.video_inputs]
    if not allow_substitutes:
        _refuse_substitutes([kind for kind in kinds if kind.name in kind.spec.imported])
    span = Span.of(start, end)
    inputs: dict[str, Any] = {name: time for name, time in span._asdict().items() if time is not None}
    path = as_path(video)
    if path and not path.exists():
        raise FileNotFoundError(f"{path}: there is no such video.")
    dialogue = next((kind.name for kind in kinds if kind.is_dialogue), None)
    if subtitles is not None and not dialogue:
        logger.warning("This model reads no subtitles, so those given are left aside.")

    with _lock:
        if dialogue and subtitles is not None:
            inputs[dialogue] = _given_subtitles(subtitles)
        elif dialogue and path and (file := find_subtitles(path)):
            try:
                cues = _given_subtitles(file)
            except ValueError as error:  # this video's fault alone
                raise UnreadableVideo(str(error)) from None
            if len(cues) or path.is_dir():  # an empty file gives way to the video's track or speech
                inputs[dialogue] = cues
        spans = {kind: kind.span_for(span, processor.use_time_spans) for kind in kinds if kind.name not in inputs}
        try:
            if not getattr(processor, "reads_on_demand", False):
                return inputs | _made(video, spans)
            makers = {kind.name: partial(_made_if_possible, video, kind, span) for kind, span in spans.items()}
            if question is None:
                return inputs | {name: make() for name, make in makers.items()}
            while name := processor.next_input({"question": question, "choices": choices} | inputs):
                inputs[name] = makers[name]()
            return inputs
        except UnreadableVideo as error:
            raise UnreadableVideo(f"{path or 'The video'}: {error}.") from None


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
    if (key := ("subtitle file", _identity(file))) not in _cache:
        _cache[key] = read_subtitles(file)
    return _cache[key]


def _identity(video: VideoLike) -> Hashable:
    """What tells a video from others, and from itself before a change: a file's state, or the frames' content."""
    if path := as_path(video):
        status = path.stat()
        return str(path.absolute()), status.st_ino, status.st_ctime_ns, fingerprint(path)
    return Stills(video, rate=1).content_hash()


def _made(video: VideoLike, spans: dict[InputKind, Span]) -> dict[str, Any]:
    """Each kind's value for its span, by name: from the cache, or extracted and put there."""
    if not spans:
        return {}
    identity, keys = _identity(video), {}
    for kind, span in spans.items():
        weights = kind.motion_weights and fingerprint(Path(kind.motion_weights))
        keys[kind.name] = identity, span, digest(kind.settings), kind.spec.revisions.get(str(kind.model)), weights
    values = {name: _cache[key] for name, key in keys.items() if key in _cache}
    if lacking := [kind for kind in spans if kind.name not in values]:
        (results,) = Extractor(lacking).run([(video, [Item(kind.name, spans[kind]) for kind in lacking])])
        for item, value in results.items():
            if isinstance(value, UnreadableVideo):
                raise value
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            values[item.name] = _cache[keys[item.name]] = value
    return values


def _made_if_possible(video: VideoLike | None, kind: InputKind, span: Span) -> Value | None:
    """None without a video, and for the dialogue of one that is only frames."""
    if video is None or (kind.is_dialogue and not ((path := as_path(video)) and path.is_file())):
        return None
    return _made(video, {kind: span})[kind.name]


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
