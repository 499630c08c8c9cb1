"""Matching a frozen model's words with a table's: "riding horse" names the answer "ride", and "2" names "two"."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905

_ARTICLE = re.compile(r"^(an?|the)\s+(?=\S)", re.IGNORECASE)
_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "lying": "lie", "grey": "gray"}
_UNNAMED = -11.0  # about the log-probability of the likeliest token that is not kept
_OTHER_FORM, _PART_OF_WORD = -0.5, -2.0


def without_article(text: str) -> str:
    return _ARTICLE.sub("", text.strip())


def as_digits(word: str) -> str:
    return str(NUMBERS.index(word)) if word in NUMBERS else word


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """Equal for the forms of an English word, and for a number's digits and name."""
    word = as_digits(_IRREGULAR.get(word, word))
    if not word.isalpha():
        return word
    bare = re.sub(r"(?<=\w\w[aeiouy]|\w[aeiouy]\w|[aeiouy]\w\w)(ing|ed)$|(?<=\w\w[^s])s$", "", word)
    return re.sub(r"(?<=\w\w)e$", "", re.sub(r"(?<=\w)([^aeiou])\1$", r"\1", bare))


def stems(text: str) -> list[str]:
    return [stem(word) for word in re.findall(r"\w+", without_article(text).casefold())]


class Vocabulary:
    """A model's answers, by their first words."""

    def __init__(self, answers: Sequence[str]) -> None:
        self.size, self.phrases = len(answers), {tuple(stems(answer)) for answer in answers}
        self.by_stem: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self.by_beginning: dict[str, list[int]] = defaultdict(list)
        for index, answer in enumerate(answers):
            for word in re.findall(r"\w+", without_article(answer).casefold())[:1]:
                self.by_stem[stem(word)].append((index, word))
                for length in range(3, len(word)):
                    self.by_beginning[word[:length]].append(index)

    def scores(self, first_tokens: Mapping[str, float]) -> np.ndarray:
        """Each answer's log-probability, from those of the tokens that name its first word or begin it."""
        total = np.full(self.size, np.exp(_UNNAMED))
        for token, score in first_tokens.items():
            for index, word in self.by_stem.get(stem(token), ()):
                total[index] += np.exp(score if word == token else score + _OTHER_FORM)
            total[self.by_beginning.get(token, [])] += np.exp(score + _PART_OF_WORD)
        return np.log(total, dtype=np.float32)

    def covers(self, answer: str) -> bool:
        """Whether a frozen model's answer is one of these in other words, or holds one."""
        words = stems(answer)
        return any(tuple(words[first:last]) in self.phrases for last in range(len(words) + 1) for first in range(last))


@lru_cache(maxsize=4)
def vocabulary_of(answers: tuple[str, ...]) -> Vocabulary:
    return Vocabulary(answers)


def expected_count(first_tokens: Mapping[str, float]) -> float:
    """The mean of the small numbers among them; 1 if there are none."""
    counts = {token: int(stem(token)) for token in first_tokens if stem(token).isdecimal() and len(stem(token)) < 3}
    weights = np.exp([first_tokens[token] for token in counts])
    return float(np.average(list(counts.values()), weights=weights)) if weights.sum() else 1.0
