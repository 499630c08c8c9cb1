"""The ablations of docs/results.md: python benchmarks/ablations.py STUDY DATA RUNS

Each change is trained with seed 1, and paired with the unchanged run question by question. RUNS is a folder
in which runs are kept, so that a second call goes on where the first stopped.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mmft_hf
from mmft_hf.evaluation.intervals import mean_by_video
from mmft_hf.run_folder import METRICS_FILE


class Study(NamedTuple):
    base: str
    changes: list[str]


STUDIES = {
    "tvqa": Study("mmft-small", ["--use_time_spans false", "--layout paper", "--share_encoder false"]),
    "actions": Study(
        "gnnm-small",
        [
            "--learned_positions false",
            "--learned_positions false --residual inside",
            "--learned_positions false --middle_attention components",
        ],
    ),
    "msvd": Study(
        "gnnm-modern --train_fraction 0.2013",
        ["--use_prior_states false", "--priors matching,probe", "--priors probe"],
    ),
}


def trained(options: str, data: str, runs: Path) -> Path:
    run = runs / re.sub(r"\W+", "-", options)
    if not (run / METRICS_FILE).exists():
        command = [sys.executable, "-m", "mmft_hf", "train", *options.split(), "--dataset", data, "--output_dir", run]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return run


def scores(options: str, data: str, runs: Path) -> tuple[np.ndarray, list[str]]:
    """Each scored question's 0 or 1, and its video."""
    report = mmft_hf.evaluate(trained(f"{options} --seed 1", data, runs), data, controls=False)
    task = report.ensemble.task
    right = task.question_scores(report.predicted.answers, list(map(task.true_label, report.questions)))
    return np.array(right, float), [question.video_id for question in report.questions]


def main(study: Study, data: str, runs: Path) -> None:
    base, videos = scores(study.base, data, runs)
    print(f"| `{study.base}`, from {100 * base.mean():.1f} | | |", flush=True)
    for change in study.changes:
        changed, _ = scores(f"{study.base} {change}", data, runs)
        gain = mean_by_video(100 * (changed - base), videos, (-100, 100))
        print("| | `{}` | {:+.1f} ({:.1f} to {:.1f}) |".format(change, gain.value, *gain.interval), flush=True)


if __name__ == "__main__":
    main(STUDIES[sys.argv[1]], sys.argv[2], Path(sys.argv[3]))
