"""What a model remembers of its training, to tell when a question or a video is unlike it. It holds no text."""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

_BITS, _COMPONENTS = 2**20, 16
Phrase = tuple[str, ...]


def words_of(question: str) -> list[str]:
    """In lower case, and without the punctuation between them."""
    return re.findall(r"\w+(?:[-'./:]\w+)*", question.casefold().replace("\u2019", "'"))


def phrases_of(words: Sequence[str], length: int) -> list[Phrase]:
    """The runs of so many words, in which "" stands for the question's start and end."""
    padded = ["", *words, ""] if length > 1 else words
    return [tuple(padded[first : first + length]) for first in range(len(padded) - length + 1)]


def whole(words: Sequence[str]) -> Phrase:
    return ("", *words, "")


def _places(phrases: Iterable[Phrase]) -> np.ndarray:
    texts = [" ".join(phrase).encode(errors="replace") for phrase in phrases]
    return np.array([[zlib.crc32(text), zlib.crc32(text[::-1] + b".")] for text in texts], int).reshape(-1, 2) % _BITS


class Familiarity(nn.Module):
    """A Bloom filter of the questions' phrases, and the mean and principal components of the videos' mean features."""

    def __init__(self, width: int):
        super().__init__()
        self.phrases = nn.Buffer(torch.zeros(_BITS // 8, dtype=torch.uint8))
        self.mean, self.components = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.zeros(_COMPONENTS, width))

    def add_questions(self, questions: Iterable[str]) -> None:
        phrases: set[Phrase] = set()
        for words in map(words_of, set(questions)):
            phrases.update(phrases_of(words, 1), phrases_of(words, 2), [whole(words)])
        bits = np.unpackbits(self.phrases.cpu().numpy())
        bits[_places(phrases)] = 1
        self.phrases.copy_(torch.from_numpy(np.packbits(bits)))

    def knows(self, phrases: Iterable[Phrase]) -> np.ndarray:
        places = _places(phrases)
        return (self.phrases.cpu().numpy()[places // 8] >> (7 - places % 8) & 1).all(axis=1)

    def question_novelty(self, question: str) -> float:
        """0 for a question that was asked in training, and 1 for one of which no word was."""
        if not (words := words_of(question)):
            return 1.0
        known = (self.knows(it).mean() for it in (phrases_of(words, 1), phrases_of(words, 2), [whole(words)]))
        return round(1 - float(np.dot(list(known), [0.6, 0.39, 0.01])), 6)

    def fit_videos(self, features: Tensor) -> None:
        """`features` are (videos, width)."""
        self.mean.copy_(features.mean(dim=0))
        components = torch.linalg.svd(features - self.mean, full_matrices=False).Vh[
            : min(len(features) // 4, _COMPONENTS)
        ]
        self.components.zero_()[: len(components)] = components

    def video_novelty(self, features: Tensor) -> Tensor:
        """How far each video lies from the space in which those of training vary most."""
        centred, components = features - self.mean.cpu().float(), self.components.cpu().float()
        return (centred - centred @ components.T @ components).norm(dim=-1)
