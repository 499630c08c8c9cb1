"""A model that learnt a fixed set of English questions is asked in their words: "at the end" becomes "last"."""

from collections.abc import Iterator
from itertools import pairwise

from mmft_hf.modeling.familiarity import Familiarity, Phrase, whole, words_of

# Any phrase of a line may stand for any other. A line that ends in a comma may be left out.
_ALIKE = """
last, lastly, finally, at the end, in the end, at the very end, at last, to finish, final
first, firstly, initially, at first, at the start, at the beginning, in the beginning, to start, to begin with
after, right after, just after, immediately after, directly after, straight after, following, immediately following
before, right before, just before, immediately before, directly before, prior to, just prior to, preceding
in the video, in this video, in the clip, in this clip, in the scene, in this scene, here,
please, exactly, tell me, of all,
what, which, what action, which action, what activity, what kind of, which kind of, what sort of, what type of
what is, what's
does, did, do
is, was
are, were
do, perform, carry out
the, this, that, a, an
the person, this person, someone, somebody, the subject, the performer, the actor
colour, color
video, clip, footage
shown, seen, visible
turn into, become, change into
happens, occurs, goes on, takes place
happening, going on, occurring
many, many total
"""
_SOMEBODY = ("he", "she", "they", "the man", "the woman", "the guy")  # these may be "the person", and not the other way
_MOST_WORDS, _MOST_TRIES = 30, 2000


def _alternatives() -> dict[Phrase, list[Phrase]]:
    groups = [[tuple(phrase.split()) for phrase in line.split(",")] for line in _ALIKE.strip().splitlines()]
    table: dict[Phrase, list[Phrase]] = {tuple(phrase.split()): [("the", "person")] for phrase in _SOMEBODY}
    for group in groups:
        for phrase in filter(None, group):
            table.setdefault(phrase, []).extend(other for other in group if other != phrase)
    return table


_ALTERNATIVES = _alternatives()


def known_wording(familiarity: Familiarity, question: str) -> str:
    """The question as training had it, or else as it is."""
    words = words_of(question)
    if len(words) > _MOST_WORDS or familiarity.knows([whole(words)]).all():
        return question
    opening, comma, rest = question.partition(",")  # "After that, what…" is also tried as "What… after that"
    for order in [words, words_of(f"{rest} {opening}")] if comma else [words]:
        for wording in _wordings(familiarity, order):
            return " ".join(wording).capitalize() + "?"
    return question


def _wordings(familiarity: Familiarity, words: list[str]) -> Iterator[Phrase]:
    """Depth first, with the question's own words first, and giving up at any pair of words that training lacks."""
    stack: list[tuple[Phrase, int]] = [(("",), 0)]
    for _ in range(_MOST_TRIES):
        if not stack:
            return
        begun, place = stack.pop()
        if place == len(words):
            if familiarity.knows([whole(begun[1:])]).all():
                yield begun[1:]
            continue
        steps: list[tuple[Phrase, int]] = [((words[place],), place + 1)]
        for end in range(min(place + 4, len(words)), place, -1):
            steps += [(phrase, end) for phrase in _ALTERNATIVES.get(tuple(words[place:end]), ())]
        steps += [(("the", *phrase), end) for phrase, end in steps if phrase]
        known = (it for it in reversed(steps) if familiarity.knows(pairwise((begun[-1], *it[0]))).all())
        stack += [((*begun, *phrase), end) for phrase, end in known]
