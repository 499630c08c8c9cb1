"""Which frames stand for a video, or for a span of it."""

import numpy as np

from mmft_hf.media.frames import Frames, UnreadableVideo
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span

_LATE_START = 5.0  # annotators' spans overshoot a clip by a few seconds; a later one is a mistake
_TIE = 1e-6


def bounds(video: Frames, span: Span) -> tuple[float, float]:
    start, end = span.bounds
    if start > video.duration + _LATE_START:
        raise UnreadableVideo(f"a time span starts at {start:g} s, and the video ends at {video.duration:g} s")
    first, last = np.clip([start, end], video.times[0], video.duration).tolist()
    return first, last


def showing_at(video: Frames, seconds: np.ndarray) -> np.ndarray:
    return (np.searchsorted(video.times, seconds + _TIE) - 1).clip(0)


def spread(video: Frames, span: Span, count: int) -> np.ndarray:
    """The frames on screen in the middle of `count` equal parts of the span, whatever the frame rate does."""
    start, end = bounds(video, span)
    return showing_at(video, start + (np.arange(count) + 0.5) * (end - start) / count)


def clips(video: Frames, span: Span, spec: FeatureSpec, length: int) -> np.ndarray:
    """Frame indices of shape (clips, length). Frames repeat where the span has too few."""
    if spec.sampling == "uniform":
        return spread(video, span, spec.num_clips * length).reshape(spec.num_clips, length)
    start, end = bounds(video, span)
    first, last = showing_at(video, np.array([start, max(start, end - 2 * _TIE)]))
    centres = first + np.linspace(0, last + 1 - first, spec.num_clips + 2).astype(int)[1:-1]
    return (centres[:, None] + np.arange(length) - length // 2).clip(first, last)
