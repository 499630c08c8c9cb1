"""Video files and tables for the tests to read."""

import csv
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.datasets_scripts.prepare import prepare
from mmft_hf.datasets_scripts.table import Table

FEATURES = ("appearance", "motion")


def numbered(count, first=0):
    """Frames that show their own index, as eight black or white bars."""
    bits = np.unpackbits(np.arange(first, first + count, dtype=np.uint8)[:, None], axis=1)
    return np.broadcast_to(255 * bits.repeat(8, axis=1)[:, None, :, None], (count, 32, 64, 3)).copy()


def number_of(frame):
    row = np.asarray(frame)[len(np.asarray(frame)) // 2, :, 1]
    return int(np.packbits(row[len(row) // 16 :: len(row) // 8] > 127)[0])


def write_video(path, frames, *, codec="libx264", options=None, milliseconds=None, rotation=0, hflip=False, sound=None):
    """Ten frames a second, unless `milliseconds` gives each one's time. `sound` is mono, at 16 kHz."""
    if path.suffix == ".gif":
        first, *rest = map(Image.fromarray, frames)
        first.save(path, save_all=True, append_images=rest, duration=100)
        return path
    tick = Fraction(1, 10 if milliseconds is None else 1000)
    with av.open(path, "w") as container:
        video = container.add_stream(codec, 10, options, width=frames.shape[2], height=frames.shape[1])
        video.codec_context.time_base = tick
        if rotation or hflip:
            video.set_display_rotation(rotation, hflip=hflip)
        audio = None if sound is None else container.add_stream("alac", 16_000, layout="mono")
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = index if milliseconds is None else milliseconds[index], tick
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            samples = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "fltp", "mono")
            samples.sample_rate, samples.pts = 16_000, 0
            container.mux([*audio.encode(samples), *audio.encode()])
    return path


def make_table(folder, rows):
    """A table of one question for each video name, or (name, start, end), and its questions."""
    with (folder / "questions.csv").open("w", newline="") as file:
        lines = [(*(row if isinstance(row, tuple) else (row, "", "")), "what?", "this", "train") for row in rows]
        csv.writer(file).writerows([("video", "start", "end", "question", "answer", "split"), *lines])
    table = Table.open(prepare("custom", folder / "questions.csv", folder / "table"))
    return table, table.questions("train")


def gather_inputs(table, questions, spec, needs, skip_missing=False, **options):
    return VideoInputs(table, spec, needs, **options).add(questions, skip_missing=skip_missing)


def processor_for(spec, needs=FEATURES, use_time_spans=True):
    return SimpleNamespace(feature_spec=spec, video_inputs=tuple(needs), use_time_spans=use_time_spans)
