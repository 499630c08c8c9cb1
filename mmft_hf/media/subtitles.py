"""Subtitle files (SRT, WebVTT, ASS) as cues of plain text."""

import html
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import pysubs2

from mmft_hf.files import read_text
from mmft_hf.media.subtitle_files import SUFFIXES, find_subtitles
from mmft_hf.modeling.formats import Cue

__all__ = ["SUFFIXES", "clean_text", "find_subtitles", "read_subtitles"]

MAX_FILE_BYTES = 20 * 2**20  # a long film takes 0.2 MB

_VOICE = re.compile(r"(?<!\w)<v(?:\.[^\s<>]*)? ([^<>]+)>")
_ATTRIBUTES = r"""(?:\.[^\s<>]+)? (?:\s+ [\w:-]+ \s*=\s* (?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+))* \s*/?"""
_MARKUP = re.compile(
    rf"""<(?:[ibuscvp]|font|span|ruby|rt|em|strong|div) {_ATTRIBUTES}>
       | <([a-z]\w*)\b [^<>]*> (?=.{{0,1000}}?</\1>)  # any other tag that is closed
       | <lang\ [\w-]+> | </[a-z][\w.]*\s*>
       | <\d+:[\d:.]+>                                # a word's time
       | \{{(?:\\|[a-z]:)[^{{}}]*\}}                  # ASS and MicroDVD styles
       | [\ufeff\u200b\u200e\u200f\u202a-\u202e\x00]""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_SPACE = re.compile(r"\\[Nnh]|(?i:<br\s*/?>)")
_PADDED_COLON = re.compile(r" :(?:(?<=\d :) (?=\d)|(?= |$))")  # "8 : 30" or "Name : words"
_SPEAKER = re.compile(r"\(([^():]+):\)")
_TIME = r"(?:\d+:)?\d+:\d+[.,]\d+"
_TIMING = re.compile(rf"\s*({_TIME})\s*(?:--?|[\u2013\u2014])>\s*({_TIME})")
_MEANT_AS_TIMING = re.compile(rf"\s*(?:\d+:\S*\s*--?>|{_TIME}\W+{_TIME}\s*$)|.*-->\s*{_TIME}")
_WEBVTT_BLOCK = re.compile(r"(NOTE|STYLE|REGION|WEBVTT)(\s|$)")
_MOMENT = 0.05  # seconds: too short to read, or to count as a pause


class _Caption(NamedTuple):
    """What is on the screen from `start` to `end` seconds."""

    start: float
    end: float
    lines: list[str]


def clean_text(text: str) -> str:
    """One line without markup. A speaker, as `(Name:)`, `Name :` or `<v Name>`, comes out as `Name: words`."""
    text = _MARKUP.sub("", _VOICE.sub(lambda voice: f"{voice[1]}: ", text))
    text = html.unescape(_SPACE.sub(" ", text))
    text = " ".join(_SPEAKER.sub(lambda speaker: f" {speaker[1]}: ", text).split())
    return _PADDED_COLON.sub(":", text)


def read_subtitles(path: str | Path) -> list[Cue]:
    """The cues that hold words, in order of time. A file without any gives an empty list."""
    path = Path(path)
    text = read_text(path, MAX_FILE_BYTES).replace("\ufeff", "").rstrip("\x1a")
    if not text.strip():
        return []
    captions = _read_ass(text, path) if re.search(r"^ *\[Events]", text, re.MULTILINE) else _read_blocks(text, path)
    captions = sorted((it for it in captions if _words(it.lines)), key=lambda caption: caption.start)
    cues = (Cue(start=it.start, end=it.end, text=words) for it, words in zip(captions, _new(captions), strict=True))
    return [cue for cue in cues if cue["text"]]


def _words(lines: list[str]) -> str:
    return clean_text("\n".join(lines))


def _read_ass(text: str, path: Path) -> list[_Caption]:
    try:
        events = pysubs2.SSAFile.from_string(text).get_text_events()
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise ValueError(f"{path} is not valid ASS: {error}") from None
    return [_Caption(event.start / 1000, event.end / 1000, event.plaintext.split("\n")) for event in events]


def _read_blocks(text: str, path: Path) -> list[_Caption]:
    """SRT and WebVTT. pysubs2 drops a last line of digits, and takes notes, cue names and a bad timing for dialogue."""
    is_webvtt = text.lstrip().startswith("WEBVTT")
    head: list[str] = []
    captions: list[_Caption] = []
    for number, line in enumerate(text.split("\n"), 1):
        if timing := _TIMING.match(line):
            captions.append(_Caption(_seconds(timing[1]), _seconds(timing[2]), []))
        elif _MEANT_AS_TIMING.match(line):
            raise ValueError(f"{path}, line {number}: {line.strip()!r} is no timing like 00:01:02,500 --> 00:01:04,000")
        else:
            (captions[-1].lines if captions else head).append(line.strip())
    if not captions and not is_webvtt:
        raise ValueError(f"{path} has no timed cues. Subtitles must be SRT, WebVTT or ASS.")
    is_numbered = "\n".join(head).strip().rpartition("\n")[2].isdigit()
    for caption in captions[:-1]:
        _drop_next_label(caption.lines, is_numbered, is_webvtt)
    return [it._replace(lines=_without_notes(it.lines)) for it in captions] if is_webvtt else captions


def _seconds(time: str) -> float:
    parts = reversed(time.replace(",", ".").split(":"))
    return round(sum(float(part) * 60**place for place, part in enumerate(parts)), 3)


def _drop_next_label(lines: list[str], is_numbered: bool, is_webvtt: bool) -> None:
    """Of the lines between two timings, the last may be the next cue's number or name."""
    last = max((index for index, line in enumerate(lines) if line), default=None)
    if last is None:
        return
    follows_blank, touches_timing = last > 0 and not lines[last - 1], last == len(lines) - 1
    if is_numbered and lines[last].isdigit():
        is_label = follows_blank or touches_timing
    else:
        is_label = follows_blank and touches_timing and (is_webvtt or lines[last].isdigit())
    if is_label:
        del lines[last:]


def _without_notes(lines: list[str]) -> list[str]:
    blocks = (index for index, line in enumerate(lines) if index and not lines[index - 1] and _WEBVTT_BLOCK.match(line))
    return lines[: next(blocks, None)]


def _new(captions: list[_Caption]) -> list[str]:
    """The words that each caption adds. Only where most of them roll is a repeated line not said again."""
    texts = [_words(caption.lines) for caption in captions]
    added, rolled = texts[:1], 0
    for (before, caption), text in zip(itertools.pairwise(captions), texts[1:], strict=True):
        tails = (_words(before.lines[first:]) for first in range(len(before.lines)))
        carried = next((tail for tail in tails if f"{text} ".startswith(f"{tail} ")), "")
        if carried == text and caption.start - before.end > _MOMENT:
            carried = ""
        added.append(text.removeprefix(carried).strip())
        rolled += bool(carried) and (carried != text or caption.end - caption.start < _MOMENT)
    is_rolling = rolled >= (len(captions) - 1) / 2 and (rolled > 1 or not all(added))
    return added if is_rolling else texts
