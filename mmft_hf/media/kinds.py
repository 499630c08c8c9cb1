"""The kinds of input that a video can be turned into: one class for each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mmft_hf.media import sampling
from mmft_hf.media.frames import Frames, Pixels, Size, UnreadableVideo, VideoLike, as_path
from mmft_hf.media.opening import open_frames
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.media.provenance import DIFFERENCE, RESNEXT
from mmft_hf.media.store import Value
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Cue, Span

_SAMPLING = ("num_clips", "frames_per_clip", "sampling", "image_size", "folder_frame_rate")


@dataclass
class DecodedVideo:
    """A video, and the frames that were selected, by size and index. `spans` are those of `compute`'s selections."""

    source: VideoLike
    stills_rate: float
    pixels: dict[Size, Pixels] = field(default_factory=dict)
    spans: Sequence[Span] = ()
    shared: dict[Any, Any] = field(default_factory=dict)  # work that one kind leaves for another

    @property
    def path(self) -> Path | None:
        return as_path(self.source)

    @cached_property
    def frames(self) -> Frames:
        return open_frames(self.source, self.stills_rate)


class InputKind:
    """How to make one input from a video. The store, `extract`, the pipeline and the cards all ask this.

    ```python
    @mmft_hf.register_input
    class Colours(mmft_hf.InputKind):
        name, description = "colours", "each frame's mean colour"
        frame_size = Size(8)

        def compute(self, video, selections):
            pixels = video.pixels[self.frame_size]
            return [np.array([[pixels[i].mean((0, 1)) for i in clip] for clip in it]) for it in selections]
    ```

    Attributes:
        name: the processor's keyword.
        description, example: for the model's card. Only cues need an example.
        is_array: it is stored as float16, and by default belongs to a time span. Otherwise it is cues, and by default
            the whole video's.
        spec_fields: those of the `FeatureSpec` that decide it. A stored value is reused only while they are the same.
        model_field: the one of them that names a model, whose revision is then pinned.
        is_dialogue: a subtitle file or a table's words serve as well as what is made, so a model may get either.
        is_slow: it takes the whole of a long video, and so is kept on disk even where there is no table.
        frame_size: of the frames that `compute` takes, or None if it takes none.
    """

    name: ClassVar[str]
    description: ClassVar[str] = ""
    example: ClassVar[str] = ""
    is_array: ClassVar[bool] = True
    spec_fields: ClassVar[tuple[str, ...]] = _SAMPLING
    model_field: ClassVar[str | None] = None
    is_dialogue: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False
    frame_size: Size | None = None

    def __init__(self, spec: FeatureSpec, motion_weights: str | Path | None = None) -> None:
        self.spec, self.motion_weights = spec, motion_weights

    @property
    def model(self) -> str | None:
        return getattr(self.spec, self.model_field) if self.model_field else None

    @property
    def settings(self) -> dict[str, Any]:
        """What decides a value, its model's revision aside."""
        values = {key: getattr(self.spec, key) for key in self.spec_fields}
        numbers = {key: int(value) for key, value in values.items() if isinstance(value, float) and value.is_integer()}
        return {"input": self.name, "model": self.model, **values, **numbers}  # 3.0 and 3 must hash alike

    def span_for(self, asked: Span, use_time_spans: bool) -> Span:
        """The part of a video that a value is made from, for a question about the part `asked`."""
        return asked if use_time_spans and self.is_array else Span()

    def load(self) -> None:
        """Load any model and settle `frame_size`. It is called only when there is something to make."""

    def select(self, frames: Frames, span: Span) -> np.ndarray:
        """The indices of the frames that a span needs, by default as (clips, frames)."""
        return sampling.clips(frames, span, self.spec, self.spec.frames_per_clip)

    def shown(self, frames: Frames, span: Span) -> np.ndarray:
        """Those that evidence shows as read. `load` has not been called."""
        return np.array([], int) if self.is_dialogue else self.select(frames, span)

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Value]:
        """A value for each result of `select`. Raise `UnreadableVideo` if the fault is this video's alone."""
        raise NotImplementedError

    def was_misread(self, path: Path, value: Value) -> bool:
        """Whether a value that an earlier release stored comes from a wrong reading of this video."""
        return not open_frames(path, self.spec.folder_frame_rate).is_plain()

    def source(self) -> ModelSource:
        """This kind's model, at its pinned revision."""
        assert self.model
        return ModelSource.pinned(self.model, self.spec, self.motion_weights)

    def load_model(self, wrapper: Callable[[ModelSource], Any]) -> Any:
        """`wrapper` of this kind's model. It is made once in a process, and shared."""
        return _loaded(wrapper, self.source())


@lru_cache(maxsize=6)
def _loaded(wrapper: Callable[[ModelSource], Any], source: ModelSource) -> Any:
    source.announce_download()
    return wrapper(source)


INPUT_KINDS: dict[str, type[InputKind]] = {}


def register_input[Kind: type[InputKind]](kind: Kind) -> Kind:
    """Let processors name this kind among their `video_inputs`. Returns the class, as a decorator does.

    ```python
    mmft_hf.register_input(Colours)
    ```
    """
    INPUT_KINDS[kind.name] = kind
    return kind


def input_kind(name: str, spec: FeatureSpec, motion_weights: str | Path | None = None) -> InputKind:
    if name not in INPUT_KINDS:
        raise ValueError(f"{name!r} is not one of a video's inputs: {', '.join(INPUT_KINDS)}. See `register_input`.")
    return INPUT_KINDS[name](spec, motion_weights)


# The models' code is slow to import, and PyAV may be absent, so each kind imports what it needs when it is used.


@register_input
class Subtitles(InputKind):
    """A track inside the file, or else what is said in it."""

    name, description, example = "subtitles", "the dialogue, as text or timed cues", "Throw me the red ball!"
    is_array, is_dialogue, is_slow = False, True, True
    spec_fields, model_field = ("speech_model",), "speech_model"

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Value]:
        if video.path is None or video.path.is_dir():
            raise UnreadableVideo("frames alone hold no speech, and no subtitles came with them")
        from mmft_hf.media.container import read_subtitle_track
        from mmft_hf.media.speech import Transcriber, transcribe_file

        return [read_subtitle_track(video.path) or transcribe_file(video.path, lambda: self.load_model(Transcriber))]

    def was_misread(self, path: Path, value: Any) -> bool:
        from mmft_hf.media.container import read_subtitle_track
        from mmft_hf.media.speech import was_misheard

        return track != value if (track := read_subtitle_track(path)) else was_misheard(path, value)


@register_input
class Concepts(InputKind):
    """A cue for each sampled frame, which holds until halfway to the next."""

    name, description = "concepts", 'the things in view, such as "red ball", as text or timed cues'
    is_array, example = False, "red sports ball, brown dog"
    spec_fields = ("detector", "detector_size", "concept_interval", "max_concept_frames", "folder_frame_rate")
    model_field = "detector"

    def load(self) -> None:
        from mmft_hf.media.concepts import Detector

        self.detector = self.load_model(Detector)
        self.frame_size = self.detector.size(self.spec.detector_size)

    def span_for(self, asked: Span, use_time_spans: bool) -> Span:
        return asked if use_time_spans else Span()

    def select(self, frames: Frames, span: Span) -> np.ndarray:
        """Those of the whole video's rate that lie in the span, so that spans which overlap share them."""
        interval, most = self.spec.concept_interval, self.spec.max_concept_frames
        start, end = sampling.bounds(frames, span)
        count = max(1, math.ceil(frames.duration / interval))
        times = frames.times[0] + (np.arange(count) + 0.5) * (frames.duration - frames.times[0]) / count
        inside = times[(start <= times) & (times < end)]
        if not 0 < len(inside) <= most:
            return np.unique(sampling.spread(frames, span, most if len(inside) else 1))
        return np.unique(sampling.showing_at(frames, inside))

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Value]:
        assert self.frame_size
        pixels = video.pixels[self.frame_size]
        seen = {index: ", ".join(self.detector.describe(pixels[index])) for index in set(np.concatenate(selections))}
        values: list[Value] = []
        for span, indices in zip(video.spans, selections, strict=True):
            times, last = video.frames.times[indices], sampling.bounds(video.frames, span)[1]
            edges = np.round([min(span.bounds[0], last), *(times[:-1] + times[1:]) / 2, last], 3).tolist()
            cues = [Cue(start=edges[i], end=edges[i + 1], text=seen[index]) for i, index in enumerate(indices)]
            values.append([cue for cue in cues if cue["text"]])
        return values


@register_input
class Appearance(InputKind):
    name, description = "appearance", "features of the frames"
    spec_fields, model_field = ("appearance_backbone", *_SAMPLING), "appearance_backbone"

    def load(self) -> None:
        from mmft_hf.media import backbones

        wrapper: Any = backbones.ImageBackbone
        if not self.by_frame:
            wrapper = backbones.ResNeXtBackbone if self.model == RESNEXT else backbones.VideoBackbone
        self.backbone = self.load_model(wrapper)
        self.frame_size = Size(self.backbone.side or self.spec.image_size)

    @property
    def by_frame(self) -> bool:
        """Whether the backbone takes single frames, and not clips."""
        return True

    def select(self, frames: Frames, span: Span) -> np.ndarray:
        if self.by_frame:
            return super().select(frames, span)[..., None]
        return sampling.clips(frames, span, self.spec, self.backbone.length)

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Any]:
        assert self.frame_size
        runs = np.stack(selections)
        if (key := (self.backbone, runs.tobytes())) not in video.shared:
            video.shared[key] = self.backbone.encode(video.pixels[self.frame_size], runs)
        return list(video.shared[key])


@register_input
class Motion(Appearance):
    name, description = "motion", "features of the movement in each clip"
    spec_fields, model_field = ("motion_backbone", *_SAMPLING), "motion_backbone"

    @property
    def by_frame(self) -> bool:
        return self.spec.motion_backbone == DIFFERENCE

    @property
    def model(self) -> str:
        return self.spec.appearance_backbone if self.by_frame else self.spec.motion_backbone

    def shown(self, frames: Frames, span: Span) -> np.ndarray:
        return np.array([], int)  # the frames of the appearance stand for the same clips

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Any]:
        features = super().compute(video, selections)
        return list(map(difference_motion, features)) if self.by_frame else features


def difference_motion(appearance: np.ndarray) -> np.ndarray:
    """Motion from appearance, (clips, frames, width) to (clips, 2 * width).

    The mean step between neighbouring frames says which way things changed. The mean size of the steps says how much
    they moved, even if they came back. Clips of one frame take the step from the clip before.
    """
    features = appearance.astype(np.float32)
    steps = np.diff(features, axis=1) if features.shape[1] > 1 else np.diff(features, axis=0, prepend=features[:1])
    return np.concatenate([steps.mean(1), np.abs(steps).mean(1)], axis=-1).astype(np.float16)
