import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def files_of(package):
    return {file.relative_to(package) for file in package.rglob("*.*") if "__pycache__" not in file.parts}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_wheel_and_a_git_install_work_outside_the_checkout(tmp_path, tvqa_table, tiny_encoder):
    clone = tmp_path / "clone"  # of the files as they are now, committed or not
    shutil.copytree(ROOT / "mmft_hf", clone / "mmft_hf", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "train.py", "modeling", "datasets_scripts"):
        shutil.copy(ROOT / name, clone, follow_symlinks=False)
    git = "git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        call(*git, *step)

    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", tmp_path / "from-git", f"git+{clone.as_uri()}")
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, clone)
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", site := tmp_path / "site", *tmp_path.glob("*.whl"))
    for target in (tmp_path / "from-git", site):
        assert files_of(target / "mmft_hf") == files_of(clone / "mmft_hf")
        assert {it.name for it in target.iterdir() if it.suffix != ".dist-info"} == {"bin", "mmft_hf"}

    code = "import mmft_hf.cli; mmft_hf.cli.main(); print(mmft_hf.__file__)"
    training = "train", "mmft-small", "--dataset", tvqa_table, "--encoder", tiny_encoder, "--max_steps", 1
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = call(sys.executable, "-c", code, *training, "--output_dir", "run", cwd=tmp_path, env=environment)
    assert printed.splitlines()[-1] == str(site / "mmft_hf" / "__init__.py")
    assert (tmp_path / "run" / "README.md").is_file()
