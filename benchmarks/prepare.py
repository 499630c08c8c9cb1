"""Time and memory of `mmft-hf prepare tvqa` on a generated release of TVQA's size.

    python benchmarks/prepare.py [--subtitles jsonl] [--labels-per-frame 0]

Needs about 2 GB of disk for a while.
"""

import argparse
import json
import pickle
import random
import resource
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

SPLIT_SHARES = {"train": 0.85, "val": 0.10, "test_public": 0.05}
CUES_PER_CLIP = 25
FRAMES_PER_CLIP = 228  # the mean clip lasts 76 s, at 3 frames a second

rng = random.Random(0)
WORDS = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(3, 7))) for _ in range(5000)]


def words(count: int) -> str:
    return " ".join(rng.choices(WORDS, k=count))


def write_questions(raw: Path, clips: Sequence[str], count: int) -> None:
    first = 0
    for split, share in SPLIT_SHARES.items():
        ids = range(first, first + round(share * count))
        first = ids.stop
        with (raw / f"tvqa_{split}.jsonl").open("w") as file:
            for qid in ids:
                row = {"qid": qid, "vid_name": clips[qid * len(clips) // count], "show_name": "Castle"}
                row |= {f"a{index}": words(5) for index in range(5)} | {"q": f"What {words(12)}?", "ts": "20.5-31.2"}
                print(json.dumps(row if split == "test_public" else row | {"answer_idx": qid % 5}), file=file)


def write_srt(raw: Path, clips: Sequence[str]) -> None:
    (raw / "tvqa_subtitles").mkdir()
    for clip in clips:
        cues = (
            f"{index + 1}\n00:00:{2 * index:02},000 --> 00:00:{2 * index + 1:02},900\n(Castle:){words(8)}\n"
            for index in range(CUES_PER_CLIP)
        )
        (raw / "tvqa_subtitles" / f"{clip}.srt").write_text("\n".join(cues))


def write_jsonl(raw: Path, clips: Sequence[str]) -> None:
    with (raw / "tvqa_preprocessed_subtitles.jsonl").open("w") as file:
        for clip in clips:
            cues = [{"text": f" Castle : {words(8)}", "start": 2 * i, "end": 2 * i + 1.9} for i in range(CUES_PER_CLIP)]
            print(json.dumps({"vid_name": clip, "sub": cues}), file=file)


def write_concepts(raw: Path, clips: Sequence[str], labels_per_frame: int) -> None:
    """A dict of lists of strings, opcode by opcode as Python 2 wrote it: every frame a string of its own, memoised."""
    frames = [" , ".join(words(2) for _ in range(labels_per_frame)) for _ in range(50_000)]
    memo = iter(range(2**31))

    def string(text: str) -> bytes:
        size, index = struct.pack("<I", len(text)), struct.pack("<I", next(memo))
        return pickle.BINSTRING + size + text.encode() + pickle.LONG_BINPUT + index

    with (raw / "det_visual_concepts_hq.pickle").open("wb") as file:
        file.write(pickle.PROTO + b"\x02" + pickle.EMPTY_DICT)
        for clip in clips:
            file.write(string(clip) + pickle.EMPTY_LIST + pickle.MARK)
            file.write(b"".join(map(string, rng.choices(frames, k=FRAMES_PER_CLIP))) + pickle.APPENDS + pickle.SETITEM)
        file.write(pickle.STOP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--questions", type=int, default=150_000)
    parser.add_argument("--clips", type=int, default=22_000)
    parser.add_argument("--subtitles", choices=["srt", "jsonl"], default="srt")
    parser.add_argument("--labels-per-frame", type=int, default=15, help="of visual concepts; 0 for no concepts")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "raw")
        raw.mkdir()
        clips = [f"castle_s01e01_seg02_clip_{number:05}" for number in range(args.clips)]
        write_questions(raw, clips, args.questions)
        (write_srt if args.subtitles == "srt" else write_jsonl)(raw, clips)
        if args.labels_per_frame:
            write_concepts(raw, clips, args.labels_per_frame)
        raw_bytes = sum(path.stat().st_size for path in raw.rglob("*"))

        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "mmft_hf", "prepare", "tvqa", raw, "--out", f"{folder}/out"], check=True)
        seconds = time.perf_counter() - start

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    result = vars(args) | {"raw_gb": raw_bytes / 1e9, "seconds": seconds}
    result |= {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_gb": peak_bytes / 1e9}
    print(json.dumps({key: round(value, 2) if isinstance(value, float) else value for key, value in result.items()}))


if __name__ == "__main__":
    main()
