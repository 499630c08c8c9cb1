"""Extraction against a plain program with the same backbone, at the paper's sampling; and what it costs in memory.

    python benchmarks/extraction.py speed VIDEO... [--backbone microsoft/resnet-50]
    python benchmarks/extraction.py memory [--inputs appearance motion subtitles concepts]

The plain program works as HCRN's does: it decodes every frame, resizes the sampled ones one by one, and encodes each
clip in float32. Both sides write their features to disk, and neither is charged for loading its model.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

from mmft_hf.media.extraction import Item
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.provenance import fingerprint
from mmft_hf.media.reader import extract
from mmft_hf.media.store import Store
from mmft_hf.media.work import Job, fill_caches
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span

CLIPS, FRAMES, SIDE = 8, 16, 224


def plain(videos: Sequence[Path], model, folder: Path) -> list[np.ndarray]:
    import torch

    mean, deviation = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    results = []
    for number, video in enumerate(videos):
        with av.open(video) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        clips = []
        for centre in np.linspace(0, len(frames), CLIPS + 2).astype(int)[1:-1]:
            indices = np.arange(centre - FRAMES // 2, centre + FRAMES // 2).clip(0, len(frames) - 1)
            images = [Image.fromarray(frames[i]).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for i in indices]
            pixels = (np.array(images, np.float32) / 255 - mean) / deviation
            with torch.no_grad():
                batch = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()
                clips.append(model(pixel_values=batch).pooler_output.flatten(1).numpy())
        results.append(np.stack(clips))
        np.save(folder / f"{number}.npy", results[-1])
    return results


def ours(videos: Sequence[Path], spec: FeatureSpec, folder: Path) -> list[np.ndarray]:
    kind = input_kind("appearance", spec)
    cache = Store(folder).cache(kind.settings, "benchmark")
    jobs = [Job(str(video), video, fingerprint(video), [Item("appearance", Span())]) for video in videos]
    fill_caches({kind: cache}, jobs)
    entries = [cache.find(job.video_id, Span(), job.source) for job in jobs]
    if failures := [f"{video}: {entry.error}" for video, entry in zip(videos, entries, strict=True) if entry.error]:
        raise ValueError("\n".join(failures))
    return [np.array(cache.load(entry)) for entry in entries]


def compare(videos: Sequence[str | Path], backbone: str = "microsoft/resnet-50") -> dict[str, float]:
    """Seconds a video for each side, their ratio, and the cosine between the two sides' features of a frame.

    The sides take turns, four videos at a time, which evens out a noisy machine.
    """
    from transformers import AutoModel

    spec = FeatureSpec(
        num_clips=CLIPS, frames_per_clip=FRAMES, sampling="consecutive", image_size=SIDE, appearance_backbone=backbone
    )
    model, paths = AutoModel.from_pretrained(backbone).float().eval(), [Path(video) for video in videos]
    seconds, cosines = {"plain": 0.0, "ours": 0.0}, []
    with tempfile.TemporaryDirectory() as folder:
        ours(paths[:1], spec, Path(folder, "warm-up"))
        for first in range(0, len(paths), 4):
            turn, start = paths[first : first + 4], time.perf_counter()
            expected, middle = np.stack(plain(turn, model, Path(folder))), time.perf_counter()
            found = np.stack(ours(turn, spec, Path(folder, str(first)))).astype(np.float32)
            seconds["plain"] += middle - start
            seconds["ours"] += time.perf_counter() - middle
            norms = np.linalg.norm(expected, axis=-1) * np.linalg.norm(found, axis=-1)
            cosines.extend(((expected * found).sum(-1) / norms).ravel().tolist())
    return {
        "videos": len(paths),
        "plain_seconds_per_video": seconds["plain"] / len(paths),
        "our_seconds_per_video": seconds["ours"] / len(paths),
        "ratio": seconds["plain"] / seconds["ours"],
        "mean_cosine": float(np.mean(cosines)),
        "least_cosine": min(cosines),
    }


def render_minute(path: Path) -> None:
    """A minute of 320 x 240 H.264 at 25 frames a second, with a silent sound track."""
    picture = np.asarray(Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50).convert("RGB"))
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=320, height=240)
        sound = container.add_stream("aac", 16_000, layout="mono")
        for number in range(60 * 25):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.roll(picture, number, 1))))
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 640), np.float32), "fltp", "mono")
            silence.sample_rate = 16_000
            container.mux(sound.encode(silence))
        container.mux([*video.encode(), *sound.encode()])


def repeat_minute(minute: Path, path: Path, times: int) -> None:
    with av.open(minute) as template, av.open(path, "w") as container:
        streams = [container.add_stream_from_template(stream) for stream in template.streams]
        for repeat in range(times):
            with av.open(minute) as source:
                for packet in source.demux():
                    if packet.size and 0 <= packet.pts * packet.time_base < 60:
                        packet.pts = packet.dts = packet.pts + int(60 * repeat / packet.time_base)
                        packet.stream = streams[packet.stream.index]
                        container.mux(packet)


def _read_twice(video: Path, inputs: Sequence[str]) -> dict[str, float]:
    processor = SimpleNamespace(feature_spec=FeatureSpec(), video_inputs=inputs, use_time_spans=True)
    figures = {}
    for call in ("first_seconds", "second_seconds"):
        start = time.perf_counter()
        extract(video, processor)
        figures[call] = time.perf_counter() - start
    return figures | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def memory(inputs: Sequence[str] = ("appearance", "motion")) -> dict[str, object]:
    """Peak memory of a fresh process that reads a minute-long video, and of one that reads an hour-long one."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        minute, hour = Path(folder, "minute.mp4"), Path(folder, "hour.mp4")
        render_minute(minute)
        repeat_minute(minute, hour, 60)
        for video in (minute, hour):
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
                figures[video.stem] = process.submit(_read_twice, video, inputs).result()
    return figures | {"ratio": figures["hour"]["peak_mb"] / figures["minute"]["peak_mb"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    speed = commands.add_parser("speed")
    speed.add_argument("videos", nargs="+", type=Path)
    speed.add_argument("--backbone", default="microsoft/resnet-50", help="one with ImageNet's normalisation")
    commands.add_parser("memory").add_argument("--inputs", nargs="+", default=["appearance", "motion"])
    args = parser.parse_args()
    print(json.dumps(compare(args.videos, args.backbone) if args.command == "speed" else memory(args.inputs), indent=2))
