"""From a video to its inputs: the one path behind both the store and `mmft_hf.extract`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..modeling.feature_spec import FeatureSpec
from ..modeling.formats import Cue, VideoInput
from . import sampling
from .backbones import Backbone, ImageBackbone, ResNeXtBackbone, VideoBackbone, difference_motion
from .concepts import Detector
from .frames import Frames, Pixels, Size, UnreadableVideo, VideoLike, as_path, open_frames
from .pretrained import Checkpoint
from .provenance import DIFFERENCE, RESNEXT, model_of, revision_of
from .sampling import Span
from .speech import SAMPLE_RATE, Transcriber, audible_windows
from .store import Value

Item = tuple[VideoInput, Span]
Results = dict[Item, Value | UnreadableVideo]


@lru_cache(maxsize=6)
def _loaded(kind: Callable[[Checkpoint], Any], checkpoint: Checkpoint) -> Any:
    return kind(checkpoint)


@dataclass
class _Decoded:
    """A video's sampled frames, and which of them each item takes."""

    frames: Frames | None = None
    pixels: dict[Size, Pixels] = field(default_factory=dict)
    indices: dict[Item, np.ndarray] = field(default_factory=dict)
    failures: dict[Item, UnreadableVideo] = field(default_factory=dict)


class Extractor:
    """Makes the inputs `names` as a spec describes them. Models are loaded once in a process, and shared."""

    def __init__(
        self, spec: FeatureSpec, names: Iterable[VideoInput], motion_weights: str | Path | None = None
    ) -> None:
        self.spec, self.motion_weights = spec, motion_weights
        self.backbones: dict[VideoInput, Backbone] = {}
        self.sizes: dict[VideoInput, Size] = {}
        for name in names:
            if name == "concepts":
                self.detector: Detector = self._load(Detector, name)
                self.sizes[name] = self.detector.size(spec.detector_size)
            elif name != "subtitles":
                self.backbones[name] = self._load(self._backbone_class(name), name)
                self.sizes[name] = Size(self.backbones[name].side or spec.image_size)

    def _backbone_class(self, name: VideoInput) -> Callable[[Checkpoint], Backbone]:
        if name == "appearance" or self.spec.motion_backbone == DIFFERENCE:
            return ImageBackbone
        return ResNeXtBackbone if self.spec.motion_backbone == RESNEXT else VideoBackbone

    def _load(self, kind: Callable[[Checkpoint], Any], name: VideoInput) -> Any:
        model = model_of(self.spec, name)
        weights = Path(self.motion_weights) if model == RESNEXT and self.motion_weights else None
        return _loaded(kind, Checkpoint(model, revision_of(model, self.spec.revisions.get(model), weights), weights))

    def _select(self, frames: Frames, name: VideoInput, span: Span) -> np.ndarray:
        spec = self.spec
        if name == "concepts":
            count = min(math.ceil(frames.duration / spec.concept_interval), spec.max_concept_frames)
            return np.unique(sampling.spread(frames, span, max(1, count)))
        if isinstance(self.backbones[name], ImageBackbone):
            return sampling.clips(frames, span, spec, spec.frames_per_clip)[..., None]
        return sampling.clips(frames, span, spec, self.backbones[name].length)

    def _decode(self, video: VideoLike, items: Sequence[Item]) -> _Decoded:
        decoded, seen = _Decoded(), [item for item in items if item[0] != "subtitles"]
        if not seen:
            return decoded
        try:
            decoded.frames = open_frames(video, self.spec.folder_frame_rate)
            wanted: dict[Size, set[int]] = {}
            for name, span in seen:
                try:
                    indices = decoded.indices[name, span] = self._select(decoded.frames, name, span)
                    wanted.setdefault(self.sizes[name], set()).update(indices.ravel().tolist())
                except UnreadableVideo as error:  # a span past the end costs the other spans nothing
                    decoded.failures[name, span] = error
            decoded.pixels = decoded.frames.read(wanted)
        except (UnreadableVideo, PermissionError) as error:
            return _Decoded(failures=dict.fromkeys(items, UnreadableVideo(str(error))))
        return decoded

    def _encode(self, video: VideoLike, items: Sequence[Item], decoded: _Decoded) -> Results:
        results: Results = {**decoded.failures}
        for backbone in dict.fromkeys(self.backbones.values()):
            own = [item for item in decoded.indices if self.backbones.get(item[0]) is backbone]
            if own:
                runs = np.stack([decoded.indices[item] for item in own])
                for item, features in zip(
                    own, backbone.encode(decoded.pixels[self.sizes[own[0][0]]], runs), strict=True
                ):
                    derived = item[0] == "motion" and self.spec.motion_backbone == DIFFERENCE
                    results[item] = difference_motion(features) if derived else features.copy()
        for item in items:
            if item not in results:
                try:
                    results[item] = self._subtitles(video) if item[0] == "subtitles" else self._concepts(decoded, item)
                except UnreadableVideo as error:
                    results[item] = error
        return results

    def _concepts(self, decoded: _Decoded, item: Item) -> list[Cue]:
        """A cue for each sampled frame, which holds until halfway to the next."""
        assert decoded.frames is not None
        indices, pixels = decoded.indices[item], decoded.pixels[self.sizes["concepts"]]
        times = decoded.frames.times[indices]
        edges = np.round([0, *(times[:-1] + times[1:]) / 2, decoded.frames.duration], 3).tolist()
        texts = [", ".join(self.detector.describe(pixels[index])) for index in indices]
        return [Cue(start=edges[i], end=edges[i + 1], text=text) for i, text in enumerate(texts) if text]

    def _subtitles(self, video: VideoLike) -> list[Cue]:
        """A track inside the file, or else what is said in it."""
        path = as_path(video)
        if path is None or path.is_dir():
            raise UnreadableVideo("frames alone hold no speech, and no subtitles came with them")
        from .decoding import read_sound, read_subtitle_track

        return read_subtitle_track(path) or [
            cue
            for start, samples in audible_windows(read_sound(path, SAMPLE_RATE))
            for cue in self._load(Transcriber, "subtitles").transcribe(samples, start)
        ]

    def run(self, jobs: Sequence[tuple[VideoLike, Sequence[Item]]]) -> Iterator[Results]:
        """Yield each job's results in turn, decoding the next video meanwhile. A video's fault is a result too."""
        with ThreadPoolExecutor(1) as decoder:
            pending = [decoder.submit(self._decode, *job) for job in jobs[:1]]
            for number, job in enumerate(jobs, 1):
                pending += [decoder.submit(self._decode, *following) for following in jobs[number : number + 1]]
                yield self._encode(*job, pending.pop(0).result())
