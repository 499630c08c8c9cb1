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
from mmft_hf.modeling.windows import passages_near
from mmft_hf.moments.base import LONGEST_MOMENT, MOST_MOMENTS, Candidate, Moment, moment
from mmft_hf.moments.dialogue import DialogueIndex
from mmft_hf.moments.picture import GENERIC_TEXTS, as_caption, search_pictures
from mmft_hf.priors import routing
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.matching import embed_texts
from mmft_hf.priors.reader import MAX_WORDS

Fetch = Callable[[str, list[int]], list[Any]]
"""From an input's name and the places of some questions, each one's value, or None where its video gives none."""

_USUAL_CLIP, _USUAL_SCENE, _SHORTEST_SCENE = 60.0, 20.0, 6.0  # seconds
_LEAST_ODDS, _LEAST_ODDS_OF_SCENE = 0.05, 0.5  # against the best moment, to be read; frames cost more than words
_AT_AN_END = re.compile(
    r"\b(?:at|in(?! the end(?! of))) the (?:very )?(start|beginning|end)(?: of the (?:video|recording))?\s*(?:[?,.]|$)",
    re.I,
)
_DOUBT_OF_WINDOWS = 0.25  # a wrong window is often near enough to tell the answer; from the TVQA slice's held-out clips


@dataclass
class Search:
    """One question's.

    Attributes:
        outline: that of the part asked about, if it is known.
        candidates: the moments found, best first.
        to_read: those of them that are read in place of the part asked about.
        chance_of_nothing: that those tell nothing of the answer.
        is_fruitless: the part is too long to read closely, and nothing in it matches the question.
    """

    outline: Cue | None = None
    candidates: list[Candidate] = field(default_factory=list)
    to_read: list[Candidate] = field(default_factory=list)
    chance_of_nothing: float = 0.0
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
    """A part, in moments. Of too many, those in which most is said; if nothing is, none stands out."""
    edges = np.linspace(start, end, max(math.ceil((end - start) / LONGEST_MOMENT), 1) + 1)
    pieces = [
        moment(first, last, " ".join(cue["text"] for cue in cues if cue["start"] < last and cue["end"] > first))
        for first, last in pairwise(edges)
    ]
    if len(pieces) <= MOST_MOMENTS:
        return pieces
    return sorted((it for it in pieces if "text" in it), key=lambda it: -len(it["text"]))[:MOST_MOMENTS]


def timed(dialogue: Any) -> list[Cue]:
    """Its cues; of plain text, none."""
    return [] if dialogue is None or not len(dialogue) or isinstance(dialogue[0], str) else list(dialogue)


def _bounds(processor: VideoQAProcessor, row: Inputs, outline: Cue | None, cues: list[Cue]) -> tuple[float, float]:
    """Of the part asked about. Its end is infinite if nothing tells it."""
    start, end = (processor.span(row) or Span()).bounds
    cues = [] if outline and sees(processor) else cues  # they may run on past the last frame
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
        cues, may_look = timed(dialogue := dialogues.get(at)), looks and bool(search.outline)
        start, end = _bounds(processor, row, search.outline, cues)
        if not longest < end - start < math.inf or (not cues and _is_in_plain_text(row, dialogue)):
            continue
        if cues and id(dialogue) not in indices:
            indices[id(dialogue)] = DialogueIndex(cues)
        index = indices.get(id(dialogue))
        if edge := _edge(row["question"], index, start, end, LONGEST_MOMENT if cues else _scene_length(processor)):
            search.candidates = search.to_read = [Candidate(_pieces(*edge, cues)[0], 1.0)]
        elif index:
            _search_dialogue(search, index, row, start, end, may_look)
        if may_look and not search.candidates:
            looking[at] = start, end

    for at, packed in fetched(PictureIndex.name, list(looking)).items():
        if packed is not None:
            spec, search = processor.feature_spec, searches[at]
            texts = embed_texts(spec.search_model, spec, [as_caption(rows[at]["question"]), *GENERIC_TEXTS], options)
            pictures, length = Pictures.unpacked(packed), _scene_length(processor)
            search.candidates = search_pictures(pictures, texts[0], texts[1:], *looking[at], length)
            search.to_read = _likely(search.candidates, _LEAST_ODDS_OF_SCENE)
    return searches


def _is_in_plain_text(row: Inputs, dialogue: Any) -> bool:
    """Whether the question is about words that have no times, and so are all read."""
    lines = [passage.text for passage in passages_near("" if dialogue is None else dialogue, None, 0)]
    return routing.needs_dialogue(row["question"], row["choices"], lines)


def _edge(
    question: str, index: DialogueIndex | None, start: float, end: float, length: float
) -> tuple[float, float] | None:
    """The first or the last part, if the question names it, and its subject is not spoken of only elsewhere."""
    if not (edge := _AT_AN_END.search(question)):
        return None
    part = (end - length, end) if edge[1].lower() == "end" else (start, start + length)
    subject = routing.without_saying(question.replace(edge[0], ""))
    return None if index and index.search(subject, [], start, end) and not index.search(subject, [], *part) else part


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
        search.chance_of_nothing = _DOUBT_OF_WINDOWS * max(1 - sum(it.probability for it in search.to_read), 0)
