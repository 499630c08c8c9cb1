"""What each format version's own code stored still opens. That code comes from git, so no weights are committed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from make_stored import logits

REPOSITORY = Path(__file__).parents[2]
FORMAT_COMMITS = {1: "a36119e772d7", 2: "d60b81189a49"}  # each released version's first commit


@pytest.mark.parametrize("commit", FORMAT_COMMITS.values())
def test_models_tables_and_stores_give_the_logits_that_they_gave(commit, tmp_path):
    shallow = subprocess.run(["git", "rev-parse", "--is-shallow-repository"], cwd=REPOSITORY, capture_output=True)
    if shallow.stdout.strip() != b"false":
        pytest.skip("needs a clone with its history")
    subprocess.run(["git", "archive", "--output", tmp_path / "code.tar", commit], cwd=REPOSITORY, check=True)
    code = tmp_path / "code"
    code.mkdir()
    subprocess.run(["tar", "-xf", tmp_path / "code.tar", "-C", code], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(code), str(code / "tests")])}
    environment["CUDA_VISIBLE_DEVICES"] = ""  # on a GPU, those releases could not save GNNM-VQA
    subprocess.run([sys.executable, code / "tests/formats/make_stored.py", tmp_path], env=environment, check=True)

    for video in tmp_path.glob("gnnm/clip*"):  # so the features can only come from the store
        shutil.rmtree(video)
    for folder in (tmp_path / "mmft", tmp_path / "gnnm"):
        np.testing.assert_allclose(logits(folder), np.load(folder / "logits.npy"), atol=1e-4)
