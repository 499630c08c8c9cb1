"""Whether scores, doubts and moments can be taken at their word."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmft_hf.modeling.formats import Span
from mmft_hf.moments.base import Moment

_BINS = 10


def calibration(scores: np.ndarray, right: np.ndarray) -> dict[str, float]:
    """The expected calibration error of the best answers over ten equal ranges of score, and their mean score."""
    gaps = np.bincount(np.minimum(scores * _BINS, _BINS - 1).astype(int), scores - right)
    return {"error": float(np.abs(gaps).sum() / len(scores)), "mean_score": float(scores.mean())}


def doubts(reasons: Sequence[str | None], scores: np.ndarray, metric: str) -> dict[str, Any]:
    """The share of answers that are doubted, the metric on those and on the rest, and each reason's count."""
    is_doubted = np.array([reason is not None for reason in reasons])
    parts = {"doubted": scores[is_doubted], "undoubted": scores[~is_doubted]}
    means = {f"{metric}_{name}": float(own.mean()) if len(own) else None for name, own in parts.items()}
    return {"share": float(is_doubted.mean()), **means, "reasons": dict(Counter(filter(None, reasons)).most_common())}


def moment_recall(found: Sequence[tuple[Sequence[Moment], Span]]) -> dict[str, Any]:
    """How often the first moment overlaps the true span, and how often any does."""
    hits = [[it["start"] <= span.bounds[1] and it["end"] > span.bounds[0] for it in moments] for moments, span in found]
    recalls = {
        name: float(np.mean([any(own[:count]) for own in hits])) for name, count in (("first", 1), ("any", None))
    }
    return recalls | {"num_questions": len(hits)}
