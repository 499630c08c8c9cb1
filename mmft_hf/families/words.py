"""The word vocabulary of GNNM-VQA's BiLSTM, and its GloVe vectors."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

_UNKNOWN = "[UNK]"


def word_tokenizer(texts: Iterable[str], known: Mapping[str, int] | None = None) -> PreTrainedTokenizerFast:
    """A tokenizer of the lower-case words in `texts`, numbered after those `known` already."""
    normalizer, splitter = normalizers.BertNormalizer(strip_accents=False), pre_tokenizers.BertPreTokenizer()
    words = {word for text in set(texts) for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))}
    vocabulary = dict(known or {_UNKNOWN: 0})
    vocabulary |= {word: index for index, word in enumerate(sorted(words - set(vocabulary)), start=len(vocabulary))}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=_UNKNOWN))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token=_UNKNOWN)


def read_word_vectors(source: str, vocabulary: Mapping[str, int], width: int) -> dict[int, np.ndarray]:
    """The vectors that a GloVe file has for `vocabulary`, by index. The file is read as a stream."""
    wanted = {word.encode(): index for word, index in vocabulary.items()}
    vectors = {}
    for line in _lines(_locate(source), width):
        word, _, numbers = line.partition(b" ")
        if word in wanted and len(values := numbers.split()) == width:
            vectors[wanted.pop(word)] = np.array(values, dtype=np.float32)
    if not vectors:
        raise ValueError(f"{source} has no vector of {width} numbers for any of the words. Set word_size to its width.")
    return vectors


def _locate(source: str) -> Path:
    if Path(source).is_file():
        return Path(source)
    *repository, file = source.split("/", 2)
    try:
        return Path(hf_hub_download("/".join(repository), file))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"The word vectors {source} are neither a file nor one that you can reach on the Hub. "
            "Give --word_vectors a GloVe file, or null to learn them from scratch."
        ) from error


def _lines(path: Path, width: int) -> Iterator[bytes]:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            yield from file
        return
    members = zipfile.Path(path).iterdir()  # glove.6B.zip holds one file per width
    with max(members, key=lambda member: f".{width}d." in member.name).open("rb") as member:
        yield from member
