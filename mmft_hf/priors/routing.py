"""Whether a question is about the picture or about the dialogue, from its English wording and from what is said."""

import re
from collections.abc import Sequence

from mmft_hf.priors.wording import stems

# Words that tell nothing of a subject, roughly the commonest first.
FUNCTION_WORDS = """the a to what of is was he she and in did it his her when that on for with why who at they after
before does do i you him about an be has had have are were not how where because from as by this them their there s t
we me my your so up out if but or no yes can could would will which while then into some one two get got go going
something someone man woman person people thing""".split()  # noqa: SIM905

_SAYING = re.compile(
    r"\b(sa(y|ys|id|ying)|t(ell|ells|elling|old)(?! me)|ask(s|ed|ing)?|mention\w*|according|(talk|speak)\w* about"
    r"|discuss\w*|explain\w*|suggest\w*|claim\w*|promis\w*|repl(y|ies|ied)|respon\w*|announc\w*|recommend\w*"
    r"|agree\w*|decid\w*|why|topic|dialogue|conversation|speaker|narrator|h(ear|eard))\b",
    re.IGNORECASE,
)
_LOOKING = re.compile(
    r"\b(colou?rs?|w(ear|ears|earing|ore)|h(old|olds|olding|eld)|shirt|hair|visible|shown|seen|background|looks? like"
    r"|on (the )?screen|in the (picture|frame|scene|image))\b",
    re.IGNORECASE,
)
_HAPPENING = re.compile(
    r"\b(is|are)\b.*\b(?!going|being|\w*thing|during|morning|evening|meeting)\w{2,}ing\b"
    r"|\b(is|are) there\b|\bthere (is|are)\b"
    r"|\bhow many (people|persons|men|women|\w+ are)\b|\bwhat (is this|animal|happens)\b|\bdescribe\b",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(
    r"\s*(is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)(n't)?\b"
    r"(?! you\b)(?!.*\b(or|wh(at|o|ere|y)|how)\b)",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=\w )(?!I\b|TV\b)[A-Z]\w+")
_LEAST_SHARED = 0.5


def names_in(question: str) -> list[str]:
    return [] if question.isupper() or question.istitle() else _NAME.findall(question)


def without_saying(question: str) -> str:
    return _SAYING.sub("", question)


def is_yes_or_no(question: str) -> bool:
    return bool(_YES_OR_NO.match(question))


def is_about_looks(question: str) -> bool:
    return bool(_LOOKING.search(question))


def _is_visual(question: str) -> bool:
    return bool(is_about_looks(question) or _HAPPENING.search(question))


def is_plainly_visual(question: str) -> bool:
    """If so, nothing need be heard."""
    return _is_visual(question) and not is_plainly_spoken(question)


def is_plainly_spoken(question: str) -> bool:
    """A picture does not show what is said, nor who has which name."""
    return bool(_SAYING.search(question)) or bool(names_in(question))


def needs_dialogue(question: str, choices: Sequence[str], lines: Sequence[str]) -> bool:
    """Where the wording leaves it open: whether the dialogue has the question's own words, or those of a choice."""
    if not any(line.strip() for line in lines) or is_plainly_visual(question):
        return False
    said, common = {word for line in lines for word in stems(line)}, set(stems(" ".join(FUNCTION_WORDS)))
    names = {word for name in _NAME.findall(question) for word in stems(name)}
    if _is_visual(question) and not (
        _SAYING.search(question) or names & said
    ):  # a name that the dialogue knows nothing of
        return False
    asked, *offered = (set(stems(text)) - common for text in (question, *choices))
    if is_plainly_spoken(question) or any(words - asked and words <= said for words in offered):
        return True
    if not asked:
        return question.lstrip().casefold().startswith(("where", "when"))
    return len(asked & said) >= _LEAST_SHARED * len(asked)
