"""From a video to its inputs: the one path behind both the store and `mmft_hf.extract`."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

import numpy as np

from mmft_hf.media.frames import Size, UnreadableVideo, VideoLike
from mmft_hf.media.kinds import DecodedVideo, InputKind
from mmft_hf.media.store import Value
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span

_FRAMES_AT_ONCE = 1024


class Item(NamedTuple):
    """One input of one part of a video."""

    name: str
    span: Span


Results = dict[Item, Value | UnreadableVideo]


def in_parts(items: Sequence[Item], spec: FeatureSpec) -> Iterator[list[Item]]:
    """One video's items, split by spans so that memory is bounded. Neighbours share frames, and stay together."""
    spans = sorted({item.span for item in items}, key=lambda span: span.bounds)
    step = max(1, _FRAMES_AT_ONCE // (spec.num_clips * spec.frames_per_clip))
    for chosen in map(set, batched(spans, step)):
        yield [item for item in items if item.span in chosen]


class _Decoding(NamedTuple):
    video: DecodedVideo
    selections: dict[Item, np.ndarray]
    failures: Results


class Extractor:
    """Makes inputs of these kinds, decoding each video once for them all."""

    def __init__(self, kinds: Iterable[InputKind]) -> None:
        self.kinds = {kind.name: kind for kind in kinds}
        for kind in self.kinds.values():
            kind.load()
            self.stills_rate = kind.spec.folder_frame_rate

    def run(self, jobs: Sequence[tuple[VideoLike, Sequence[Item]]]) -> Iterator[Results]:
        """Yield each job's results in turn, decoding the next video meanwhile. A video's fault is a result too."""
        with ThreadPoolExecutor(1) as decoder:
            yield from map(self._compute, decoder.map(lambda job: self._decode(*job), jobs, buffersize=1))

    def _decode(self, source: VideoLike, items: Sequence[Item]) -> _Decoding:
        video, selections, failures = decoding = _Decoding(DecodedVideo(source, self.stills_rate), {}, {})
        wanted: dict[Size, set[int]] = {}
        try:
            for item in items:
                kind = self.kinds[item.name]
                if kind.frame_size is None:
                    selections[item] = np.array([], int)
                    continue
                frames = video.frames
                try:
                    selections[item] = kind.select(frames, item.span)
                    wanted.setdefault(kind.frame_size, set()).update(selections[item].ravel().tolist())
                except UnreadableVideo as error:  # a span past the end costs the other spans nothing
                    failures[item] = error
            if wanted:
                video.pixels = video.frames.read(wanted)
        except (UnreadableVideo, PermissionError) as error:
            return _Decoding(video, {}, dict.fromkeys(items, UnreadableVideo(str(error))))
        return decoding

    def _compute(self, decoding: _Decoding) -> Results:
        results = dict(decoding.failures)
        for name, kind in self.kinds.items():
            if items := [item for item in decoding.selections if item.name == name]:
                try:
                    decoding.video.spans = [item.span for item in items]
                    values = kind.compute(decoding.video, [decoding.selections[item] for item in items])
                    for item, value in zip(items, values, strict=True):
                        results[item] = np.array(value, np.float16) if kind.is_array else value
                except (UnreadableVideo, PermissionError) as error:
                    results |= dict.fromkeys(items, UnreadableVideo(str(error)))
        return results
