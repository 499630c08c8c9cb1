"""Searching the dialogue: BM25 over windows of 30 seconds, for the question and for its best-matching choice."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from mmft_hf.modeling.formats import Cue
from mmft_hf.moments.base import LONGEST_MOMENT, MOST_MOMENTS, Candidate, moment
from mmft_hf.priors.routing import FUNCTION_WORDS, names_in
from mmft_hf.priors.wording import stem
from mmft_hf.tasks import probabilities

# One for each of `measures`. Fitted on the TVQA slice's training clips, joined, by `benchmarks/moments.py fit`.
WEIGHTS = np.array([0.51, -0.44, 0.23, 1.95, 0.39, 0.25, 0.1])
_SATURATION = 0.5  # BM25's k1


def _terms(text: str) -> list[str]:
    """Words' stems. In scripts without spaces, each character."""
    return [
        stem(word)
        for word in re.findall(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+", text.casefold())
    ]


_COMMON = set(_terms(" ".join(FUNCTION_WORDS)))


def content_words(text: str) -> set[str]:
    return set(_terms(text)) - _COMMON


class DialogueIndex:
    """A window begins with each cue, and holds those that end within `LONGEST_MOMENT`."""

    def __init__(self, cues: Sequence[Cue]) -> None:
        self.cues = sorted(cues, key=lambda cue: cue["start"])
        self.starts = np.array([cue["start"] for cue in self.cues], float)
        self._own_ends = np.clip([cue["end"] for cue in self.cues], self.starts, self.starts + LONGEST_MOMENT)
        ends = np.maximum.accumulate(self._own_ends)
        self._stops = np.searchsorted(ends, self.starts + LONGEST_MOMENT, "right")
        self.ends = ends[np.maximum(self._stops - 1, 0)]
        self._places: dict[Hashable, list[int]] = defaultdict(list)
        for place, cue in enumerate(self.cues):
            for term in {*(words := _terms(cue["text"])), *pairwise(words)}:
                self._places[term].append(place)

    def _matches(self, terms: Iterable[Hashable], by_rarity: bool = True) -> np.ndarray:
        total = np.zeros(len(self.cues))
        for places in sorted(self._places[term] for term in set(terms) & self._places.keys()):
            counts = np.searchsorted(places, self._stops) - np.searchsorted(places, np.arange(len(total)))
            rarity = np.log((len(total) + 1) / max(int(np.count_nonzero(counts)), 1)) if by_rarity else 1
            total += rarity * counts * (1 + _SATURATION) / (counts + _SATURATION)
        return total

    def measures(self, question: str, choices: Sequence[str]) -> np.ndarray:
        """(windows, 7): the question's words by rarity and by count, its pairs of words and its names; and of the best
        choice the words, pairs and names."""
        asked = _terms(question)
        measures = [self._matches(asked), self._matches(asked, by_rarity=False), self._matches(pairwise(asked))]
        measures.append(self._matches(_terms(" ".join(names_in(question)))))
        offered = [_terms(choice) for choice in choices] or [[]]
        for own in (
            [set(words) - set(asked) for words in offered],
            [set(pairwise(words)) - set(pairwise(asked)) for words in offered],
            [set(_terms(" ".join(names_in(f"a {choice}")))) - set(asked) for choice in choices or [""]],
        ):
            measures.append(np.max([self._matches(terms) for terms in own], axis=0))
        return np.stack(measures, axis=1)

    def search(self, question: str, choices: Sequence[str], start: float, end: float) -> list[Candidate]:
        """The best windows that do not overlap, of those between two times that have any telling word of the query."""
        telling = self._matches(content_words(" ".join([question, *choices])), by_rarity=False) > 0
        is_inside = (self.starts < end) & (self._own_ends > start)
        if not (is_left := telling & is_inside).any():
            return []
        shares = probabilities(np.where(is_left, self.measures(question, choices) @ WEIGHTS, -np.inf))
        found: list[Candidate] = []
        while is_left.any() and len(found) < MOST_MOMENTS:
            best = int((shares * is_left).argmax())
            overlaps = is_left & (self.starts < self.ends[best]) & (self.ends > self.starts[best])
            equals = np.flatnonzero(overlaps & np.isclose(shares, shares[best], atol=0))
            best = int(equals[len(equals) // 2]) if len(equals) else best  # the words then lie in its middle
            overlaps = is_left & (self.starts < self.ends[best]) & (self.ends > self.starts[best])
            overlaps[best] = True
            text = " ".join(cue["text"] for cue in self.cues[best : self._stops[best]] if cue["start"] < end)
            span = max(self.starts[best], start), min(self.ends[best], end)
            found.append(Candidate(moment(*span, text), float(shares[overlaps].sum())))
            is_left &= ~overlaps
        return found
