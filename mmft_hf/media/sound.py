"""Sound."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmft_hf.media.container import av, opened, origin


def read_sound(path: Path, rate: int) -> Iterator[tuple[float, np.ndarray]]:
    """Short runs of mono samples, each with the second at which it starts. Nothing if the file has no sound."""
    with opened(path) as container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            return
        zero, clock, setup, resampler = origin(container), 0.0, None, None
        for frame in container.decode(stream):
            if resampler is None or setup != (frame.format.name, frame.layout.name, frame.rate):
                setup = frame.format.name, frame.layout.name, frame.rate  # broadcasts change these midway
                resampler = av.AudioResampler("flt", "mono", rate)
            for run in resampler.resample(frame):
                clock = clock if run.time is None else run.time - zero
                yield clock, run.to_ndarray()[0]
                clock += run.samples / rate
