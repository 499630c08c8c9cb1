"""What is noted of a video before any answer: its outline, and for a long one an index of its pictures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from mmft_hf.media import sampling
from mmft_hf.media.frames import Frames, Size, Stills, UnreadableVideo
from mmft_hf.media.kinds import DecodedVideo, InputKind, register_input
from mmft_hf.media.store import Value
from mmft_hf.modeling.formats import Cue, Span
from mmft_hf.progress import progress_bar

BLANK, STILL = "blank", "still"
_THUMBNAIL, _BLANK_RANGE, _BLANK_FRAMES = Size(32), 16, 8
_STEPS, _FRAMES_WANTED = (2.0, 4.0), 900  # seconds between indexed frames: the first up to 30 minutes, then more
_FRAMES_AT_ONCE = 16
_CHANGED_LEVELS, _CHANGED_SHARE = 24, 0.002  # a frame in which less has changed shares the vector of the one before


@register_input
class Outline(InputKind):
    """One cue: the bounds of the span, cut to the video, and as its text any of `BLANK` and `STILL`."""

    name, is_array, spec_fields = "outline", False, ("folder_frame_rate",)

    def span_for(self, asked: Span, use_time_spans: bool) -> Span:
        return asked if use_time_spans else Span()

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Value]:
        frames, outlines = video.frames, []
        for span in video.spans:
            start, end = (round(min(time, frames.duration), 3) for time in span.bounds)
            text = BLANK if _is_blank(frames, Span(start, end)) else STILL if len(frames.times) == 1 else ""
            outlines.append([Cue(start=start, end=end, text=text)])
        return outlines


def _is_blank(frames: Frames, span: Span) -> bool:
    """Whether it is all black, grey or white. Nearly always its first frame settles that."""
    indices = np.union1d(
        sampling.spread(frames, Span(span.start, span.start), 1), sampling.spread(frames, span, _BLANK_FRAMES)
    )
    return all(np.ptp(pixels) < _BLANK_RANGE for pixels in frames.stream(indices.tolist(), _THUMBNAIL))


class Pictures(NamedTuple):
    """Frames' seconds, and their unit vectors."""

    times: np.ndarray
    vectors: np.ndarray

    def packed(self) -> np.ndarray:
        """As the store's float16, of which the first two columns hold a time's float32 bits."""
        return np.hstack([self.times.astype("<f4")[:, None].view("<f2"), self.vectors.astype("<f2")])

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> Self:
        return cls(packed[:, :2].copy().view("<f4")[:, 0].astype(float), packed[:, 2:].astype(np.float32))


@register_input
class PictureIndex(InputKind):
    """The whole video's `Pictures`, packed. Its frames are streamed, so memory does not grow with its length."""

    name, spec_fields, model_field = "picture_index", ("search_model", "folder_frame_rate"), "search_model"
    is_slow = True

    def span_for(self, asked: Span, use_time_spans: bool) -> Span:
        return Span()

    def compute(self, video: DecodedVideo, selections: Sequence[np.ndarray]) -> Sequence[Value]:
        from mmft_hf.media.backbones import ImageBackbone

        if isinstance(frames := video.frames, Stills):
            raise UnreadableVideo("frames alone have no times, by which to tell a long video from a clip")
        backbone = self.load_model(ImageBackbone)
        indices, size = list(_indexed_frames(frames)), Size(backbone.model.config.image_size)
        vectors, waiting, rows, last = list[np.ndarray](), list[np.ndarray](), [], None
        with progress_bar(f"Indexing {video.path and video.path.name}", len(indices), unit="frame") as progress:
            for pixels in frames.stream(indices, size):
                if last is None or (np.abs(pixels - last) > _CHANGED_LEVELS).mean() > _CHANGED_SHARE:
                    waiting.append(pixels)
                    last = pixels.astype(np.int16)
                rows.append(len(vectors) + len(waiting) - 1)
                if waiting and (len(waiting) == _FRAMES_AT_ONCE or len(rows) == len(indices)):
                    vectors.extend(backbone.encode(dict(enumerate(waiting)), np.arange(len(waiting))[:, None]))
                    waiting.clear()
                progress.update()
        joined = np.array(vectors, np.float32)[rows]
        return [Pictures(frames.times[indices], joined / np.linalg.norm(joined, axis=1, keepdims=True)).packed()]


def _indexed_frames(frames: Frames) -> Iterator[int]:
    """One every few seconds. A key frame near that time is preferred: it decodes alone, and often opens a shot."""
    step, key_times, index = np.clip(frames.duration / _FRAMES_WANTED, *_STEPS), frames.times[frames.key_frames], 0
    while index < len(frames.times):
        yield index
        due = frames.times[index] + step
        near = np.arange(*np.searchsorted(key_times, [due - step / 2, due + step / 2]))
        nearest = frames.key_frames[near[np.abs(key_times[near] - due).argmin()]] if len(near) else None
        index = int(np.searchsorted(frames.times, due) if nearest is None else nearest)
