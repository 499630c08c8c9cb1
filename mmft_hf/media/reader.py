"""One video at a time, for answering and for showing."""

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..modeling.feature_spec import FeatureSpec
from ..modeling.formats import Cue, VideoInput
from . import sampling
from .frames import Size, Stills, UnreadableVideo, VideoLike, as_path, open_frames
from .provenance import RESNEXT, digest, fingerprint, model_of, settings_of, span_of
from .store import Value
from .subtitles import SUFFIXES, find_subtitles, read_subtitles

logger = logging.getLogger(__name__)

CACHE_BYTES = 256 * 2**20


class _Cache:
    """The values used last, up to `CACHE_BYTES`."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable) -> Value | None:
        if key not in self._values:
            return None
        self._values.move_to_end(key)
        return self._values[key][0]

    def put(self, key: Hashable, value: Value) -> Value:
        size = 1024 + (value.nbytes if isinstance(value, np.ndarray) else sum(400 + len(cue["text"]) for cue in value))
        self._values[key] = value, size
        self._bytes += size
        while self._bytes > CACHE_BYTES:
            self._bytes -= self._values.popitem(last=False)[1][1]
        return value


_cache, _lock = _Cache(), threading.Lock()


def extract(
    video: VideoLike,
    processor: Any,
    *,
    start: float | None = None,
    end: float | None = None,
    subtitles: str | os.PathLike[str] | Sequence[Cue] | None = None,
    allow_substitutes: bool = False,
    motion_weights: str | Path | None = None,
) -> dict[str, Any]:
    """What a processor needs of a video, read as in training: `processor(question=..., **extract(video, processor))`.

    Further calls on an unchanged video return the same objects from a cache, so the arrays are read-only.

    Args:
        video: a file, a folder of frames, or decoded frames (PIL images, arrays or tensors).
        start, end: the seconds that the question is about.
        subtitles: a file, cues or plain text. By default a file beside the video, a track in it, or its speech.
        allow_substitutes: let a model that was trained on imported features answer from ones made here.
        motion_weights: the weight file of the motion backbone "resnext101".
    """
    spec: FeatureSpec = processor.feature_spec
    needs: list[VideoInput] = list(processor.video_inputs)
    if not allow_substitutes:
        _refuse_substitutes(spec, needs)
    span = sampling.as_span(start, end)
    inputs: dict[str, Any] = {name: time for name, time in zip(("start", "end"), span, strict=True) if time is not None}
    path = as_path(video)
    if path and not path.exists():
        raise FileNotFoundError(f"{path}: there is no such video.")

    if subtitles is not None and "subtitles" not in needs:
        logger.warning("This model reads no subtitles, so those given are left aside.")

    with _lock:
        if "subtitles" in needs:
            given = find_subtitles(path) if subtitles is None and path else subtitles
            if given is not None:
                inputs["subtitles"] = _given_subtitles(given)
        items = [(name, span_of(name, span, processor.use_time_spans)) for name in needs if name not in inputs]
        try:
            return inputs | _made(video, spec, items, motion_weights)
        except UnreadableVideo as error:
            raise UnreadableVideo(f"{path or 'The video'}: {error}.") from None


def _refuse_substitutes(spec: FeatureSpec, needs: list[VideoInput]) -> None:
    if imported := [name for name in needs if name in spec.imported]:
        models = ", ".join(model_of(spec, name) for name in imported)
        weights = ", and --motion-weights" if "motion" in imported and spec.motion_backbone == RESNEXT else ""
        raise ValueError(
            f"This model was trained on {' and '.join(imported)} inputs that came with its data and cannot be made "
            f"from a video. To answer from substitutes ({models}), which may be less accurate, pass "
            f"--allow-substitutes (allow_substitutes=True){weights}."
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
    cues = _cache.get(key := ("subtitle file", _identity(file)))
    return _cache.put(key, read_subtitles(file)) if cues is None else cues


def _identity(video: VideoLike) -> Hashable:
    """What tells a video from others, and from itself before a change: a file's state, or the frames' content."""
    if path := as_path(video):
        status = path.stat()
        return str(path.absolute()), status.st_ino, status.st_ctime_ns, fingerprint(path)
    return Stills(video, rate=1).content_hash()


def _made(
    video: VideoLike,
    spec: FeatureSpec,
    items: list[tuple[VideoInput, sampling.Span]],
    motion_weights: str | Path | None,
) -> dict[str, Any]:
    """The items by name: from the cache, or extracted and put there."""
    if not items:
        return {}
    identity, weights = _identity(video), motion_weights and fingerprint(Path(motion_weights))
    keys = {
        (name, span): (
            identity,
            span,
            digest(settings_of(spec, name)),
            spec.revisions.get(model_of(spec, name)),
            weights,
        )
        for name, span in items
    }
    values = {item: _cache.get(key) for item, key in keys.items()}
    if lacking := [item for item in items if values[item] is None]:
        from .extraction import Extractor  # the models' code is slow to import

        (results,) = Extractor(spec, [name for name, _ in lacking], motion_weights).run([(video, lacking)])
        for item, value in results.items():
            if isinstance(value, UnreadableVideo):
                raise value
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            values[item] = _cache.put(keys[item], value)
    return {name: value for (name, _), value in values.items()}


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
        indices = sampling.spread(frames, sampling.as_span(start, end), count).tolist()
        pixels = frames.read({shape: set(indices)})[shape]
    except UnreadableVideo as error:
        raise UnreadableVideo(f"{as_path(video) or 'The video'}: {error}.") from None
    return [(float(frames.times[index]), Image.fromarray(pixels[index])) for index in indices]
