"""One epoch of training on a store that is larger than this machine's memory. For Linux.

    python benchmarks/large_store.py SCRATCH_FOLDER [--gigabytes N]

The features have the papers' shapes and random values. The model is small, so that reading them is most of the work.
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from gnnm import SHAPES

from mmft_hf import FeatureSpec
from mmft_hf.commands.options import parse_settings
from mmft_hf.datasets_scripts.prepare import prepare
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.store import IMPORTED, Store
from mmft_hf.modeling.formats import Span
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.run import train

SETTINGS = "--hidden_size 8 --word_vectors null --num_train_epochs 1 --holdout_fraction 0 --logging_steps 500"


def make_table(folder: Path, videos: int, spec: FeatureSpec) -> Table:
    rows = [{"id": n, "video_id": n, "question": "what is it?", "answer": "ab"[n % 2]} for n in range(videos)]
    (raw := folder / "raw").mkdir()
    (raw / "train_qa.json").write_text(json.dumps(rows))
    table = Table.open(prepare("msrvtt-qa", raw, folder / "table"))
    for name, shape in SHAPES.items():
        features = np.random.default_rng(0).random(shape).astype(np.float16)
        with Store(table.default_store).cache(input_kind(name, spec).settings, IMPORTED).writing() as writer:
            for video_id in table.videos:
                writer.add(video_id, Span(), table.name, features)
    return table


if __name__ == "__main__":
    memory = psutil.virtual_memory().total / 2**30
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--gigabytes", type=float, default=1.25 * memory)
    options = parser.parse_args()
    videos = round(options.gigabytes * 2**30 / sum(2 * np.prod(shape) for shape in SHAPES.values()))
    recipe = Recipe.load("gnnm-msrvtt", parse_settings([*SETTINGS.split(), "--disable_tqdm"]))
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        table = make_table(Path(folder), videos, FeatureSpec(**recipe.of(FeatureSpec)))
        start = time.perf_counter()
        train(recipe, table, Path(folder, "run"))
        own = int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 2**20
    print(
        f"{videos:,} videos, {options.gigabytes:.0f} GB of features, {memory:.0f} GB of memory: "
        f"{time.perf_counter() - start:.0f} s, ending with {own:.1f} GB in use besides the page cache."
    )
