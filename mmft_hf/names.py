"""Names that users type. This imports nothing heavy, so that `--help` is quick."""

from pathlib import Path
from typing import Literal, get_args

ZERO_SHOT = "zero-shot"
Precision = Literal["auto", "float32", "bfloat16", "float16"]
PRECISIONS = get_args(Precision)
TABLE_KINDS = ("tvqa", "tgif-qa", "msvd-qa", "msrvtt-qa", "custom")
RECIPES = Path(__file__).parent / "recipes"


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))
