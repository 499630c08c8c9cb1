"""Which parts of its video a question is answered from."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from mmft_hf.media.index import Outline, PictureIndex, Pictures
from mmft_hf.media.kinds import INPUT_KINDS, Subtitles
from mmft_hf.modeling.formats import Cue, Span
from mmft_hf.modeling.processing import Inputs, VideoQAProcessor
from mmft_hf.moments.base import LONGEST_MOMENT, MOST_MOMENTS, Candidate, Moment, moment
from mmft_hf.moments.dialogue import DialogueIndex
from mmft_hf.moments.picture import GENERIC_TEXTS, as_caption, search_pictures
from mmft_hf.priors import routing
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.matching import embed_texts
from mmft_hf.priors.reader import MAX_WORDS

Fetch = Callable[[str, list[int]], list[Any]]
"""From an input's name and the places of some questions, each one's value, or None where its video gives none."""

_USUAL_CLIP, _USUAL_SCENE, _SHORTEST_SCENE = 60.0, 12.0, 6.0  # seconds
_LEAST_ODDS, _LEAST_ODDS_OF_SCENE = 0.05, 0.25  # against the best moment, to be read; frames cost more than words
_AT_AN_END = re.compile(
    r"\b(?:at|in) the (?:very )?(start|beginning|end)(?: of the (?:video|recording))?\s*(?:[?,.]|$)", re.I
)


@dataclass
class Search:
    """One question's.

    Attributes:
        outline: that of the part asked about, if it is known.
        candidates: the moments found, best first.
        to_read: those of them that are read in place of the part asked about.
        is_fruitless: the part is too long to read closely, and nothing in it matches the question.
    """

    outline: Cue | None = None
    candidates: list[Candidate] = field(default_factory=list)
    to_read: list[Candidate] = field(default_factory=list)
    is_fruitless: bool = False

    @property
    def spans(self) -> list[dict[str, float]]:
        """For each reading, what replaces the question's own `start` and `end`."""
        return [{"start": it.moment["start"], "end": it.moment["end"]} for it in self.to_read] or [{}]

    def moments(self, processor: VideoQAProcessor, row: Inputs, by_dialogue: bool) -> list[Moment]:
        """Without a search, what was read in `row`: whole, or of a longer clip the pieces that match best."""
        if self.candidates:
            return [candidate.moment for candidate in self.candidates]
        cues = timed(row.get(Subtitles.name)) if by_dialogue else []
        start, end = _bounds(processor, row, self.outline, cues)
        if math.isinf(end) or self.is_fruitless:
            return []
        if end - start > LONGEST_MOMENT and cues:
            found = DialogueIndex(cues).search(row["question"], row["choices"], start, end)
            return [it.moment for it in found] or _pieces(start, end, cues)
        return _pieces(start, end, cues)


def _pieces(start: float, end: float, cues: list[Cue]) -> list[Moment]:
    edges = np.linspace(start, end, max(math.ceil((end - start) / LONGEST_MOMENT), 1) + 1)
    return [
        moment(first, last, " ".join(cue["text"] for cue in cues if cue["start"] < last and cue["end"] > first))
        for first, last in pairwise(edges[: MOST_MOMENTS + 1])
    ]


def timed(dialogue: Any) -> list[Cue]:
    """Its cues; of plain text, none."""
    return [] if dialogue is None or not len(dialogue) or isinstance(dialogue[0], str) else list(dialogue)


def _bounds(processor: VideoQAProcessor, row: Inputs, outline: Cue | None, cues: list[Cue]) -> tuple[float, float]:
    """Of the part asked about. Its end is infinite if nothing tells it."""
    start, end = (processor.span(row) or Span()).bounds
    known = [*([outline["end"]] if outline else []), *(cue["end"] for cue in cues if math.isinf(end) or outline)]
    return start, max(start, min(end, max(known, default=end)))


def sees(processor: VideoQAProcessor) -> bool:
    """Whether a model looks at a video's own frames."""
    own = set(processor.video_inputs) - set(processor.feature_spec.imported)
    return any(not INPUT_KINDS[name].is_dialogue for name in own)


def searches_videos(processor: VideoQAProcessor) -> bool:
    is_wanted = not processor.follows_a_paper if processor.find_moments is None else processor.find_moments
    has_whole_arrays = any(INPUT_KINDS[name].is_array for name in processor.feature_spec.imported)
    return is_wanted and processor.use_time_spans and not has_whole_arrays


def find_moments(
    processor: VideoQAProcessor, rows: Sequence[Inputs], fetch: Fetch, options: FrozenOptions
) -> list[Search]:
    """A search for each question, given with its `choices` and any span. Only a long video is indexed."""
    looks, hears = sees(processor), Subtitles.name in processor.video_inputs

    def fetched(name: str, places: list[int]) -> dict[int, Any]:
        return dict(zip(places, fetch(name, places), strict=True)) if places else {}

    open_ended = [at for at, row in enumerate(rows) if looks or (hears and Span.of(None, row.get("end")) == Span())]
    outlines = fetched(Outline.name, open_ended)
    searches = [Search((outlines.get(at) or [None])[0]) for at in range(len(rows))]
    if not searches_videos(processor):
        return searches

    longest = max(1.25 * processor.clip_seconds, LONGEST_MOMENT) if processor.clip_seconds else _USUAL_CLIP
    bounds = {at: _bounds(processor, row, searches[at].outline, []) for at, row in enumerate(rows)}
    listening = [
        at
        for at, (start, end) in bounds.items()
        if hears and not (looks and (end - start <= longest or routing.is_plainly_visual(rows[at]["question"])))
    ]
    dialogues, indices = fetched(Subtitles.name, listening), dict[int, DialogueIndex]()
    looking: dict[int, tuple[float, float]] = {}
    for at, (row, search) in enumerate(zip(rows, searches, strict=True)):
        cues = timed(dialogues.get(at))
        start, end = _bounds(processor, row, search.outline, cues)
        if not longest < end - start < math.inf:
            continue
        if edge := _AT_AN_END.search(row["question"]):
            length = LONGEST_MOMENT if cues else _scene_length(processor)
            first = end - length if edge[1].lower() == "end" else start
            search.candidates = search.to_read = [Candidate(_pieces(first, first + length, cues)[0], 1.0)]
            continue
        if cues:
            if (key := id(dialogues[at])) not in indices:
                indices[key] = DialogueIndex(cues)
            _search_dialogue(search, indices[key], row, start, end, may_look=looks and bool(search.outline))
        if looks and search.outline and not search.candidates:
            looking[at] = start, end

    for at, packed in fetched(PictureIndex.name, list(looking)).items():
        if packed is not None:
            spec = processor.feature_spec
            texts = embed_texts(spec.search_model, spec, [as_caption(rows[at]["question"]), *GENERIC_TEXTS], options)
            pictures, length = Pictures.unpacked(packed), _scene_length(processor)
            searches[at].candidates = search_pictures(pictures, texts[0], texts[1:], *looking[at], length)
            searches[at].to_read = _likely(searches[at].candidates, _LEAST_ODDS_OF_SCENE)
            searches[at].is_fruitless = not searches[at].candidates
    return searches


def _likely(found: list[Candidate], least_odds: float) -> list[Candidate]:
    return [it for it in found if it.probability >= least_odds * found[0].probability]


def _scene_length(processor: VideoQAProcessor) -> float:
    return float(np.clip(processor.clip_seconds or _USUAL_SCENE, _SHORTEST_SCENE, LONGEST_MOMENT))


def _search_dialogue(
    search: Search, index: DialogueIndex, row: Inputs, start: float, end: float, may_look: bool
) -> None:
    found = index.search(row["question"], row["choices"], start, end)
    if may_look and not (found and routing.needs_dialogue(row["question"], row["choices"], [found[0].moment["text"]])):
        return
    search.candidates = found
    words = sum(len(cue["text"].split()) for cue in index.cues if cue["end"] > start and cue["start"] < end)
    if may_look or words > MAX_WORDS:  # fewer are simply read
        search.to_read = _likely(found, _LEAST_ODDS)
        search.is_fruitless = not found
