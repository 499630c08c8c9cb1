"""The frames that a model read, as pictures for its evidence."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from mmft_hf.families.base import Evidence
from mmft_hf.media.frames import Frames, Size, VideoLike
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.opening import open_frames
from mmft_hf.modeling.formats import Span
from mmft_hf.modeling.processing import Inputs, VideoQAProcessor

_MOST_FRAMES, _SIZE = 8, Size(144, keep_shape=True)
_shown: WeakKeyDictionary[Frames, dict[int, str]] = WeakKeyDictionary()


@dataclass
class Shot:
    """A frame. Where it stands for a clip, it has the weights of that clip and of its frames."""

    seconds: float | None = None
    picture: str | None = None
    weight: float | None = None
    frame_weights: Sequence[float] = ()


@dataclass
class Strip:
    title: str
    shots: list[Shot] = field(default_factory=list)
    note: str = ""


def strips(processor: VideoQAProcessor, inputs: Inputs, evidence: Evidence, video: VideoLike | None) -> list[Strip]:
    """One for each input that was made from frames. The first has any weights over clips."""
    weighed = _weighed(evidence)
    if video is None or not processor.uses_picture(inputs):
        return [weighed] if weighed else []
    spec, found = processor.feature_spec, list[Strip]()
    try:
        frames = open_frames(video, spec.folder_frame_rate)
        for kind in (input_kind(name, spec) for name in processor.video_inputs):
            span = kind.span_for(Span.of(inputs.get("start"), inputs.get("end")), processor.use_time_spans)
            if not (indices := kind.shown(frames, span)).size or (kind.name in spec.imported and not kind.is_array):
                continue
            if weighed and not found:
                strip, clips = weighed, indices.reshape(len(weighed.shots), -1)
                chosen = [
                    clip[np.argmax(shot.frame_weights or [0])] for clip, shot in zip(clips, strip.shots, strict=True)
                ]
            else:
                read = np.unique(indices)
                chosen = read[np.linspace(0, len(read) - 1, min(len(read), _MOST_FRAMES)).round().astype(int)].tolist()
                note = f"{len(chosen)} of the {len(read)} that were read." if len(chosen) < len(read) else ""
                strip = Strip("Frames", [Shot() for _ in chosen], note)
            if len(frames.times) == 1:
                strip.note = "This video is a still, of one frame."
            for shot, index, picture in zip(strip.shots, chosen, _pictures(frames, chosen), strict=True):
                shot.seconds, shot.picture = float(frames.times[index]), picture
            found.append(strip)
    except ValueError, OSError:  # its message holds a path, and a page gets passed on
        strip = weighed or Strip("Frames")
        strip.note = "The video could not be read, so there are no frames."
        return [strip]
    return found


def _weighed(evidence: Evidence) -> Strip | None:
    if (clips := evidence.clip_weights) is None:
        return None
    within = [[]] * len(clips) if evidence.frame_weights is None else evidence.frame_weights.tolist()
    shots = [Shot(weight=weight, frame_weights=it) for weight, it in zip(clips.tolist(), within, strict=True)]
    return Strip("Weights over clips", shots, "Each shows its heaviest frame, and under it the weights of its frames.")


def _pictures(frames: Frames, indices: Sequence[int]) -> list[str]:
    """They are kept while the video is open, since decoding it takes far longer than a further question does."""
    known = _shown.setdefault(frames, {})
    pixels = frames.read({_SIZE: set(indices) - known.keys()})[_SIZE]
    known |= {index: _as_data_url(frame) for index, frame in pixels.items()}
    return [known[index] for index in indices]


def _as_data_url(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
