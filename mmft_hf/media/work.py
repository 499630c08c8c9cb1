"""Extraction into the store, shared among the processes of `accelerate launch`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from mmft_hf.media.extraction import Extractor, Item
from mmft_hf.media.kinds import InputKind
from mmft_hf.media.store import FeatureCache
from mmft_hf.modeling.feature_spec import FeatureSpec

_FRAMES_AT_ONCE = 1024  # bounds the memory for a video with many spans
_VIDEOS_PER_ROUND = 32  # processes meet this often, so that none waits past the collectives' time limit


class Job(NamedTuple):
    """What the store lacks of one video, whose file is in the state `source`."""

    video_id: str
    path: Path
    source: str
    items: list[Item]

    def parts(self, spec: FeatureSpec) -> Iterator["Job"]:
        """Split by spans, keeping neighbours together since they share frames."""
        spans = sorted({item.span for item in self.items}, key=lambda span: span.bounds)
        step = max(1, _FRAMES_AT_ONCE // (spec.num_clips * spec.frames_per_clip))
        for first in range(0, len(spans), step):
            chosen = set(spans[first : first + step])
            yield self._replace(items=[item for item in self.items if item.span in chosen])


def progress_bar(description: str, total: int, hidden: bool = False, unit: str = "video") -> tqdm:
    """Shown once the work has taken two seconds; seldom, when it goes to a log file."""
    interval = 0.5 if sys.stderr.isatty() else 20
    return tqdm(desc=description, total=total, unit=unit, disable=hidden, delay=2, mininterval=interval)


def fill_caches(caches: Mapping[InputKind, FeatureCache], jobs: list[Job], group: Any = None) -> None:
    """Do the jobs, and store every result or failure as soon as it is known.

    Args:
        group: Accelerate's state, if all its processes make this call. Each then takes an equal number of the jobs.
    """
    rank, size, meet = 0, 1, lambda: None
    if group:
        from accelerate.utils import broadcast_object_list

        rank, size, meet = group.process_index, group.num_processes, group.wait_for_everyone
        meet()  # nobody writes while another still reads the store
        jobs = broadcast_object_list([jobs])[0]
    if not jobs:
        return
    names = {item.name for job in jobs for item in job.items}
    kinds = [kind for kind in caches if kind.name in names]
    extractor = Extractor(kinds)
    with ExitStack() as stack:
        writers = {kind.name: stack.enter_context(caches[kind].writing()) for kind in kinds}
        progress = stack.enter_context(progress_bar(f"Extracting {', '.join(writers)}", len(jobs), hidden=rank > 0))
        for first in range(0, len(jobs), _VIDEOS_PER_ROUND * size):
            batch = jobs[first : first + _VIDEOS_PER_ROUND * size]
            parts = [part for job in batch[rank::size] for part in job.parts(kinds[0].spec)]
            outcomes = extractor.run([(part.path, part.items) for part in parts])
            for done, (part, results) in enumerate(zip(parts, outcomes, strict=True), 1):
                for item, value in results.items():
                    writers[item.name].add(part.video_id, item.span, part.source, value)
                progress.update(first + len(batch) * done // len(parts) - progress.n)
            meet()
    meet()
    for cache in caches.values():
        cache.refresh()
