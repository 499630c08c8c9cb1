"""Long videos, made by joining clips: how well moments are found, what the answers lose, and how long it takes.

python benchmarks/moments.py fit TVQA                    the weights of the search in the dialogue, on train
python benchmarks/moments.py join TABLE SPLIT COUNT OUT  a table in which each COUNT clips are one video; score it with
                                                         `mmft-hf evaluate RUN --dataset OUT/table --hide-spans`
python benchmarks/moments.py hour TABLE TVQA OUT         zero-shot on an hour of TABLE's footage with TVQA's subtitles
python benchmarks/moments.py spans RUN OUT               50 spans of a 100-minute video: the pipeline and `evaluate`
"""

import json
import sys
import tempfile
import time
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import psutil
import pysubs2
import torch
from torch.nn.utils.rnn import pad_sequence

import mmft_hf
from mmft_hf.media.frames import Size
from mmft_hf.media.opening import open_frames
from mmft_hf.modeling.overlap import minimize
from mmft_hf.moments import dialogue


def joined_cues(table, videos):
    """Their subtitles end to end, and the second at which each video starts. A TVQA clip lasts a minute or more."""
    cues, starts, clock = [], {}, 0.0
    for video in videos:
        own, starts[video] = table.videos[video].subtitles, clock
        cues += [cue | {"start": cue["start"] + clock, "end": cue["end"] + clock} for cue in own]
        clock += max(60, *(cue["end"] for cue in own))
    return cues, starts


def write_subtitles(cues, path):
    file = pysubs2.SSAFile()
    file.extend(pysubs2.SSAEvent(int(1000 * it["start"]), int(1000 * it["end"]), it["text"]) for it in cues)
    file.save(str(path))


def write_joined(paths, out, size=(480, 360), rate=10):
    """The clips end to end, in H.264. Returns the second at which each starts, and the last one's end."""
    edges = [0.0]
    with av.open(out, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast"}, width=size[0], height=size[1])
        for path in paths:
            video = open_frames(path, 3)
            shown = (np.searchsorted(video.times, np.arange(0, video.duration, 1 / rate), "right") - 1).clip(0)
            indices, repeats = np.unique(shown, return_counts=True)
            for pixels, count in zip(video.stream(indices.tolist(), Size(size[1], True)), repeats, strict=True):
                frame = av.VideoFrame.from_ndarray(pixels).reformat(*size, "yuv420p")
                for _ in range(count):
                    frame.pts = None
                    container.mux(stream.encode(frame))
            edges.append(edges[-1] + len(shown) / rate)
        container.mux(stream.encode())
    return edges


def write_looped(piece, out, seconds):
    """One file's packets over and over, without encoding them again."""
    length = Fraction(open_frames(piece, 3).duration).limit_denominator(1000)
    with av.open(out, "w") as container:
        for turn in range(round(seconds / length)):
            with av.open(piece) as source:
                stream = container.streams[0] if turn else container.add_stream_from_template(source.streams[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift = int(turn * length / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    container.mux(packet)


def groups(table, split, count):
    videos = sorted({question.video_id for question in table.questions(split)})
    return [videos[first : first + count] for first in range(0, len(videos) - count + 1, count)]


def fit(data):
    table, measures, hits = mmft_hf.Table.open(data), [], []
    for videos in groups(table, "train", 28):
        cues, starts = joined_cues(table, videos)
        index = dialogue.DialogueIndex(cues)
        for it in table.questions("train"):
            if it.video_id in starts and it.start is not None:
                hit = (index.starts < it.end + starts[it.video_id]) & (index.ends > it.start + starts[it.video_id])
                if hit.any():
                    measures.append(torch.tensor(index.measures(it.question, it.choices), dtype=torch.float32))
                    hits.append(torch.tensor(hit))
    is_window = pad_sequence([torch.ones_like(hit) for hit in hits], batch_first=True)
    measures, hits = pad_sequence(measures, batch_first=True), pad_sequence(hits, batch_first=True)

    def loss(weights):
        logits = (measures @ weights).masked_fill(~is_window, -1e4)
        return (logits.logsumexp(1) - logits.masked_fill(~hits, -1e4).logsumexp(1)).mean()

    weights = minimize(loss, torch.full(measures.shape[-1:], 0.1))
    first = hits.gather(1, (measures @ weights).argmax(1, keepdim=True)).float().mean()
    print(f"{weights.double().numpy().round(2).tolist()}: first for {first:.1%} of {len(hits):,} questions")


def join(data, split, count, out):
    """Clips with files are joined once; those with only subtitles, as often as there are enough of them."""
    table, out, rows = mmft_hf.Table.open(data), Path(out), []
    out.mkdir(parents=True, exist_ok=True)
    for number, videos in enumerate(groups(table, split, int(count))[: 1 if table.videos.paths else None]):
        path, spans = out / f"{number}.mp4", {}
        if table.videos.paths:
            edges = write_joined([table.videos.paths[video] for video in videos], path)
            starts, spans = dict(zip(videos, edges, strict=False)), dict(zip(videos, np.diff(edges), strict=True))
        else:
            cues, starts = joined_cues(table, videos)
            write_subtitles(cues, path.with_suffix(".srt"))
        for it in table.questions(split):
            if it.video_id in starts and (spans or it.start is not None):
                start, end = (
                    starts[it.video_id] + at for at in ((0, spans[it.video_id]) if spans else (it.start, it.end))
                )
                row = {"id": it.id, "video": path.name, "question": it.question, "start": start, "end": end}
                rows.append(row | ({"choices": it.choices, "label": it.label} if it.choices else {"answer": it.answer}))
    rows = [row | {"split": "test"} for row in rows]
    if table.task != "multiple_choice":  # zero-shot chooses among the train split's answers
        train = [{"id": it.id, "question": it.question, "answer": it.answer} for it in table.questions("train")]
        (out / "train.mp4").write_bytes(table.videos.paths[table.questions("train")[0].video_id].read_bytes())
        rows += [row | {"video": "train.mp4", "split": "train", "start": None, "end": None} for row in train]
    options = {"answer_format": "index0"} if table.task == "multiple_choice" else {"keep_spellings": True}
    (out / "questions.json").write_text(json.dumps(rows))
    mmft_hf.prepare(out / "questions.json", out / "table", **options)


def timed(label, work):
    start = time.perf_counter()
    work()
    print(
        f"{label}: {time.perf_counter() - start:.1f} s, with {psutil.Process().memory_info().rss / 2**30:.1f} GB after"
    )


def hour(data, tvqa, out):
    table, words, video = mmft_hf.Table.open(data), mmft_hf.Table.open(tvqa), Path(out, "hour.mp4")
    if not video.exists():
        video.parent.mkdir(parents=True, exist_ok=True)
        write_joined(islice(table.videos.paths.values(), 12), piece := video.with_stem("piece"), (1280, 720), 25)
        write_looped(piece, video, 3600)
    clips = groups(words, "train", 56)[0]
    write_subtitles(joined_cues(words, clips)[0], video.with_suffix(".srt"))
    spoken = [it for it in words.questions("train") if it.video_id in clips][::60]
    with tempfile.TemporaryDirectory() as index:
        ask = mmft_hf.load(index=index)
        timed("loading, indexing and the first question", lambda: ask(video, "What is the animal eating?"))
        for text in ("What is the woman cutting?", "What is the man playing?", "What colour is the car?"):
            timed("a question about the picture", lambda text=text: ask(video, text))
        for it in spoken:
            timed("a question about the dialogue", lambda it=it: ask(video, it.question, choices=it.choices))


def spans(run, out):
    video, ask = Path(out, "long.mp4"), mmft_hf.load(run)
    if not video.exists():
        write_looped(Path(out, "piece.mp4"), video, 6000)
    ask(Path(out, "piece.mp4"), "What?", end=5)
    rows = [{"video": str(video), "question": "What?", "start": at, "end": at + 5} for at in range(7, 5900, 118)]
    timed("the pipeline", lambda: ask(rows))
    with tempfile.TemporaryDirectory() as folder:
        answered = [row | {"answer": answer} for row, answer in zip(rows, cycle(["this", "that"]))]
        table = mmft_hf.prepare(answered, Path(folder, "table"), split="test")
        timed("evaluate", lambda: mmft_hf.evaluate(run, table, controls=False))


if __name__ == "__main__":
    {"fit": fit, "join": join, "hour": hour, "spans": spans}[sys.argv[1]](*sys.argv[2:])
