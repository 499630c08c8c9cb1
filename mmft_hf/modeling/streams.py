"""MMFT-BERT's streams. Users, weights and reports know each by the paper's short key."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

StreamKey = Literal["q", "v", "s", "img"]


class Stream(NamedTuple):
    """One view of a question, and the input that it takes from the video."""

    key: str
    name: str
    video_input: str | None = None


QUESTION = Stream("q", "question")
CONCEPTS = Stream("v", "concepts", "concepts")
SUBTITLES = Stream("s", "subtitles", "subtitles")
FRAMES = Stream("img", "frames", "appearance")
FROZEN_STATES = Stream("f", "frozen states")  # of the priors `vqa` and `reader`
OVERLAP_KEY = "w"  # among the scores by stream, those of the prior `overlap`

STREAMS = {stream.key: stream for stream in (QUESTION, CONCEPTS, SUBTITLES, FRAMES)}
CONTEXT_STREAMS = (CONCEPTS, SUBTITLES)


class EncoderPass(NamedTuple):
    """The streams that an encoder reads as one sequence."""

    streams: tuple[Stream, ...]

    @property
    def key(self) -> str:
        return "".join(stream.key for stream in self.streams)

    @property
    def name(self) -> str:
        return " and ".join(stream.name for stream in self.streams)


def encoder_passes(keys: Sequence[StreamKey], single_bert: bool) -> list[EncoderPass]:
    """A pass for each stream of text, or for a single BERT one for them all."""
    streams = tuple(STREAMS[key] for key in keys if STREAMS[key] is not FRAMES)
    return [EncoderPass(streams)] if single_bert else [EncoderPass((stream,)) for stream in streams]


def context_streams(keys: Sequence[StreamKey]) -> list[Stream]:
    """Those that read a video's words."""
    return [stream for stream in CONTEXT_STREAMS if stream.key in keys]
