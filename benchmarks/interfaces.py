"""Each way in, at a usual size and at ten times that. Nothing may grow faster than its input.

    python benchmarks/interfaces.py MMFT_RUN

MMFT_RUN is any run with a subtitle stream and no other input from video. The questions are generated.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prepare import write_questions, write_srt
from transformers import AutoModel, AutoProcessor, pipeline

from mmft_hf.cli import main
from mmft_hf.data.examples import encode_questions, gather_for
from mmft_hf.datasets_scripts.table import Table

BUILDS_ON = "from transformers import AutoModel, AutoProcessor, Pipeline, PreTrainedModel, ProcessorMixin"


def seconds(work, *arguments, repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def at_size(run: str, folder: Path, count: int) -> dict[str, float]:
    """`count` questions, of which a tenth are validation."""
    raw, data, clips = folder / "raw", str(folder / "table"), [f"s01e01_clip_{n}" for n in range(count // 7)]
    raw.mkdir(parents=True)
    write_questions(raw, clips, count)
    write_srt(raw, clips)
    times = {"`prepare`": seconds(main, ["prepare", "tvqa", str(raw), "--out", data])}
    table, processor = Table.open(data), AutoProcessor.from_pretrained(run)
    rows = table.questions("train")
    times["the processor, on train"] = seconds(encode_questions, processor, rows, gather_for(processor, table, rows))
    scoring = [run, "--dataset", data, "--split", "validation"]
    times["`evaluate`, with both controls"] = seconds(main, ["evaluate", *scoring])
    times["`explain`"] = seconds(main, ["explain", *scoring, "--out", str(folder / "page.html")])
    ask, lines = (
        pipeline("video-question-answering", model=run),
        "Somebody says a few more words here.\n" * (count // 20),
    )
    question = {"question": "What is said?", "choices": list("abcde"), "subtitles": lines}
    times["one question, on a twentieth as many subtitles"] = seconds(ask, question, repeats=5)
    return times


if __name__ == "__main__":
    run = sys.argv[1]
    print("| work | seconds |\n|---|---|")
    for name, work in {
        "importing the `transformers` classes that we build on": (python, "-c", BUILDS_ON),
        "`import mmft_hf`": (python, "-c", "import mmft_hf"),
        "`mmft-hf --help`": (python, "-m", "mmft_hf", "--help"),
        "`AutoModel.from_pretrained`": (AutoModel.from_pretrained, run),
    }.items():
        print(f"| {name} | {seconds(*work, repeats=3):.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        _, usual, large = (at_size(run, Path(folder, str(count)), count) for count in (100, 500, 5000))
    print("\n| work | 500 questions | 5,000 |\n|---|---|---|")
    for name in usual:
        print(f"| {name} | {usual[name]:.3f} | {large[name]:.3f} |")
