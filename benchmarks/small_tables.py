"""The tables of docs/results.md that take more than `mmft-hf prepare`.

python benchmarks/small_tables.py fights FOLDER OUT               OUT/8 and OUT/32, by clips a class
python benchmarks/small_tables.py captions VAL.csv CAPTIONS.json OUT    NExT-QA, with a caption a second as subtitles
"""

import json
import sys
import tempfile
from pathlib import Path

import datasets
import pysubs2

import mmft_hf

TRAINING_CLIPS, SCORED_CLIPS = (8, 32), 22


def fights(folder: Path, out: Path) -> None:
    """Neighbouring clips are often cut from one recording, so a class's first clips train and its last are scored."""
    classes = {it.name: sorted(it.resolve().glob("*.*")) for it in sorted(folder.iterdir())}
    for size in TRAINING_CLIPS:
        rows = [
            {"video": str(clip), "question": "What is shown?", "answer": name, "split": split}
            for name, clips in classes.items()
            for split, own in (("train", clips[:size]), ("test", clips[-SCORED_CLIPS:]))
            for clip in own
        ]
        mmft_hf.prepare(datasets.Dataset.from_list(rows), out / str(size))


def captions(questions: Path, captioned: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for video, texts in json.loads(captioned.read_text()).items():
            cues = pysubs2.SSAFile()
            for second, text in enumerate(texts):
                cues.append(pysubs2.SSAEvent(1000 * second, 1000 * (second + 1), text))
            cues.save(Path(folder, f"{video}.srt"))
        mmft_hf.prepare(questions, out, subtitles=Path(folder))


if __name__ == "__main__":
    {"fights": fights, "captions": captions}[sys.argv[1]](*map(Path, sys.argv[2:]))
