"""Choose the no-speech threshold on real speech, and time transcription against faster-whisper.

    python benchmarks/speech.py threshold GRID MUSIC --heard heard.jsonl
    python benchmarks/speech.py speed GRID --peer-python VENV/bin/python --peer-model FOLDER

GRID holds `videos/` and `words/`, and MUSIC is a folder of sound files. Clips and pieces are divided between a
part that chooses the threshold and a part that tests it. Whisper hears each window once, with no threshold; its
transcriptions are kept in `--heard`, and each threshold is applied to those.

The peer's folder is made by `ct2-transformers-converter --model MODEL --output_dir FOLDER --copy_files tokenizer.json`.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
import wave
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch

from mmft_hf.media import speech
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.media.sound import SAMPLE_RATE, Sound, audible, audio_tracks
from mmft_hf.modeling.feature_spec import FeatureSpec

PARTS = ("choice", "test")
THRESHOLDS = [step / 20 for step in range(1, 21)]
BACKGROUNDS = [("noise", 10), ("noise", 0), ("music", 10), ("music", 0), ("music", -5)]  # with the speech's dB above it
CLIPS_PER_WINDOW = [1] * 8 + [9] * 3
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
PEER = """
import json, sys, time, wave
import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
file, folder, precision, mode = sys.argv[1:]
model = WhisperModel(folder, device="cpu", compute_type=precision, cpu_threads=1)
model = BatchedInferencePipeline(model) if mode == "batched" else model
start = time.process_time()
samples = np.frombuffer(wave.open(file).readframes(-1), "<i2").astype(np.float32) / 32768
segments, _ = model.transcribe(samples, beam_size=1, temperature=0, condition_on_previous_text=False)
text = " ".join(segment.text for segment in segments)
print(json.dumps([time.process_time() - start, text]))
"""


def spoken(clips: list[Path]) -> tuple[np.ndarray, list[str]]:
    """The clips' sound, joined, and their words."""
    samples = [window.samples for clip in clips for window in audio_tracks(clip)[0].windows()]
    labels = [next(clip.parent.with_name("words").glob(f"{clip.stem}.*")).read_text().split()[2::3] for clip in clips]
    return np.concatenate(samples), [word for words in labels for word in words if word not in ("sil", "sp")]


def words_right(text: str, words: list[str]) -> int:
    """How many of the words the text has, in their order. "F2" counts as "f two"."""
    heard = [DIGITS[int(it)] if it.isdigit() else it for it in re.findall(r"[a-z]+|[0-9]", text.lower())]
    return sum(block.size for block in SequenceMatcher(None, words, heard, autojunk=False).get_matching_blocks())


def background(kind: str, length: int, pieces: list[Path], rng: np.random.Generator) -> np.ndarray:
    """At a loudness of 1. Noise is anything from white to brown."""
    if kind == "music":
        windows = list(islice(audio_tracks(pieces[rng.integers(len(pieces))])[0].windows(), 2))
        piece = np.concatenate([window.samples for window in windows])
        samples = np.resize(np.roll(piece, rng.integers(len(piece))), length)
    else:
        spectrum = np.fft.rfft(rng.normal(size=length))
        samples = np.fft.irfft(
            spectrum / np.maximum(np.fft.rfftfreq(length, 1 / SAMPLE_RATE), 50) ** rng.random(), length
        )
    return samples / samples.std()


def trials(clips: list[Path], pieces: list[Path], seed: int) -> Iterator[tuple[str, np.ndarray, list[str]]]:
    """Each window's condition, samples and words. No clip is used twice."""
    rng = np.random.default_rng(seed)
    unused = iter(rng.permutation(clips))
    for count in CLIPS_PER_WINDOW:
        yield "speech", *spoken(list(islice(unused, count)))
        for kind, decibels in BACKGROUNDS:
            samples, words = spoken(list(islice(unused, count)))
            under = background(kind, len(samples), pieces, rng) * samples.std() / 10 ** (decibels / 20)
            yield f"speech, {decibels} dB above {kind}", samples + under, words
    for kind, count in (("music", 30), ("noise", 10)):
        for seconds in np.resize([3, 10, 27], count):
            yield kind, background(kind, seconds * SAMPLE_RATE, pieces, rng) * 10 ** rng.uniform(-2, -0.8), []
    for count in (3, 10, 27) * 2:  # the room, before the speaker begins
        yield "silence", np.concatenate([spoken([clip])[0][: SAMPLE_RATE // 4] for clip in islice(unused, count)]), []


def listen(options: argparse.Namespace, clips: list[Path]) -> Iterator[dict]:
    transcriber = speech.Transcriber(ModelSource(options.model), no_speech_threshold=1)
    pieces = sorted(options.music.iterdir())
    for index, part in enumerate(PARTS):
        for condition, samples, words in trials(clips[index::2], pieces[index::2], seed=index):
            windows = audible([Sound(0, samples.astype(np.float32))])
            transcriptions = [transcription for window in windows for transcription in transcriber.transcribe([window])]
            heard = [(it.no_speech, " ".join(cue["text"] for cue in it.cues)) for it in transcriptions]
            yield {"part": part, "condition": condition, "words": words, "transcriptions": heard}


def text_at(row: dict, threshold: float) -> str:
    return " ".join(text for _, text in takewhile(lambda it: it[0] <= threshold, row["transcriptions"])).strip()


def scores(rows: list[dict], threshold: float) -> tuple[float, float]:
    """The shares of the spoken words that are heard, and of the windows without speech that stay empty."""
    right = sum(words_right(text_at(row, threshold), row["words"]) for row in rows)
    empty = [not text_at(row, threshold) for row in rows if not row["words"]]
    return right / max(1, sum(len(row["words"]) for row in rows)), sum(empty) / max(1, len(empty))


def threshold(options: argparse.Namespace, clips: list[Path]) -> None:
    if not options.heard.exists():
        options.heard.write_text("\n".join(map(json.dumps, listen(options, clips))))
    rows = list(map(json.loads, options.heard.read_text().splitlines()))
    choice, test = ([row for row in rows if row["part"] == part] for part in PARTS)
    for value in THRESHOLDS:
        print("{:.2f}: {:.1%} of words, {:.1%} of silences".format(value, *scores(choice, value)))
    # The most words, then the most silences. Of equals the highest, since other voices may be less clear than GRID's.
    best = max(THRESHOLDS, key=lambda value: (*scores(choice, value), value))
    shown = sorted({0.05, best, speech.NO_SPEECH, 0.6, 1.0})
    print(f"Best: {best}\n\n| test part | count |", " | ".join(map(str, shown)), "|")
    groups = {row["condition"]: [it for it in test if it["condition"] == row["condition"]] for row in test}
    groups["all speech"] = [row for row in test if row["words"]]
    groups["all without speech"] = [row for row in test if not row["words"]]
    for name, group in groups.items():
        words = sum(len(row["words"]) for row in group)
        cells = (f"{scores(group, value)[0 if words else 1]:.1%}" for value in shown)
        print(f"| {name} | {f'{words} words' if words else f'{len(group)} windows'} |", " | ".join(cells), "|")


def speed(options: argparse.Namespace, clips: list[Path]) -> None:
    """CPU seconds on one thread, from a file to its text. Loading the model is not counted."""
    samples, words = spoken(clips[:: len(clips) // options.clips][: options.clips])
    transcriber = speech.Transcriber(ModelSource(options.model))

    def report(name: str, seconds: float, text: str) -> None:
        print(f"| {name} | {seconds:.1f} | {words_right(text, words) / len(words):.1%} |", flush=True)

    print(f"| {len(samples) / SAMPLE_RATE:.0f} s of speech | CPU seconds | words right |")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "speech.wav"
        with wave.open(str(file), "wb") as writer:
            writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            writer.writeframes((samples / abs(samples).max() * 32767).astype("<i2").tobytes())
        start = time.process_time()
        cues = speech.transcribe_file(file, lambda: transcriber)
        report(f"ours, {transcriber.model.dtype}", time.process_time() - start, " ".join(cue["text"] for cue in cues))
        for setting in (("float32", "plain"), ("int8", "plain"), ("int8", "batched")) if options.peer_python else ():
            command = [options.peer_python, "-c", PEER, file, options.peer_model, *setting]
            report(", ".join(["faster-whisper", *setting]), *json.loads(subprocess.check_output(command)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    choosing, timing = commands.add_parser("threshold"), commands.add_parser("speed")
    for command, run in ((choosing, threshold), (timing, speed)):
        command.add_argument("grid", type=Path)
        command.add_argument("--model", default=FeatureSpec.speech_model)
        command.set_defaults(run=run)
    choosing.add_argument("music", type=Path)
    choosing.add_argument("--heard", type=Path, required=True)
    timing.add_argument("--peer-python")
    timing.add_argument("--peer-model")
    timing.add_argument("--clips", type=int, default=27)
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.run(options, sorted((options.grid / "videos").iterdir()))


if __name__ == "__main__":
    main()
