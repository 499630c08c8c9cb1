"""Extraction into the store, shared among the processes of `accelerate launch`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from mmft_hf.media.extraction import Extractor, Item, in_parts
from mmft_hf.media.kinds import InputKind
from mmft_hf.media.store import FeatureCache
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.progress import progress_bar

_VIDEOS_PER_ROUND = 32  # processes meet this often, so that none waits past the collectives' time limit


class Job(NamedTuple):
    """What the store lacks of one video, whose file is in the state `source`."""

    video_id: str
    path: Path
    source: str
    items: list[Item]

    def parts(self, spec: FeatureSpec) -> Iterator[Job]:
        return (self._replace(items=items) for items in in_parts(self.items, spec))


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
