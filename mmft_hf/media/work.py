"""Extraction into the store, shared among the processes of `accelerate launch`."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm.auto import tqdm

from ..modeling.feature_spec import FeatureSpec
from ..modeling.formats import VideoInput
from ..processes import join_processes
from .sampling import Span
from .store import Shelf

logger = logging.getLogger(__name__)

_FRAMES_AT_ONCE = 1024  # bounds the memory for a video with many spans
_VIDEOS_PER_ROUND = 32  # processes meet this often, so that none waits past the collectives' time limit


class Job(NamedTuple):
    """What the store lacks of one video, whose file is in the state `source`."""

    video_id: str
    path: Path
    source: str
    items: list[tuple[VideoInput, Span]]

    def pieces(self, spec: FeatureSpec) -> Iterator["Job"]:
        """Split by spans, keeping neighbours together since they share frames."""
        spans = sorted({span for _, span in self.items}, key=lambda span: span[0] or 0)
        step = max(1, _FRAMES_AT_ONCE // (spec.num_clips * spec.frames_per_clip))
        for first in range(0, len(spans), step):
            chosen = set(spans[first : first + step])
            yield self._replace(items=[item for item in self.items if item[1] in chosen])


def _process_group() -> Any:
    """Accelerate's state if this process is one of several, else None."""
    return join_processes() if torch.distributed.is_initialized() or int(os.environ.get("WORLD_SIZE", 1)) > 1 else None


def progress_bar(description: str, videos: int, hidden: bool = False) -> tqdm:
    """Shown if this package's progress messages are; seldom, when it goes to a log file."""
    hidden = hidden or not logger.isEnabledFor(logging.INFO)
    return tqdm(
        desc=description, total=videos, unit="video", disable=hidden, mininterval=0.5 if sys.stderr.isatty() else 20
    )


def fill_shelves(
    shelves: Mapping[VideoInput, Shelf], jobs: list[Job], spec: FeatureSpec, motion_weights: str | Path | None
) -> None:
    """Do the jobs, each process an equal number, and store every result or failure as soon as it is known."""
    rank, size, meet = 0, 1, lambda: None
    if group := _process_group():
        from accelerate.utils import broadcast_object_list

        rank, size, meet = group.process_index, group.num_processes, group.wait_for_everyone
        meet()  # nobody writes while another still reads the store
        jobs = broadcast_object_list([jobs])[0]
    if not jobs:
        return
    from .extraction import Extractor  # the models' code is slow to import

    names = [name for name in shelves if any(item[0] == name for job in jobs for item in job.items)]
    extractor = Extractor(spec, names, motion_weights)
    with ExitStack() as stack:
        writers = {name: stack.enter_context(shelves[name].writing()) for name in names}
        progress = stack.enter_context(progress_bar(f"Extracting {', '.join(names)}", len(jobs), hidden=rank > 0))
        for first in range(0, len(jobs), _VIDEOS_PER_ROUND * size):
            batch = jobs[first : first + _VIDEOS_PER_ROUND * size]
            pieces = [piece for job in batch[rank::size] for piece in job.pieces(spec)]
            outcomes = extractor.run([(piece.path, piece.items) for piece in pieces])
            for done, (piece, results) in enumerate(zip(pieces, outcomes, strict=True), 1):
                for (name, span), value in results.items():
                    writers[name].add(piece.video_id, span, piece.source, value)
                progress.update(first + len(batch) * done // len(pieces) - progress.n)
            meet()
    meet()
    for shelf in shelves.values():
        shelf.refresh()
