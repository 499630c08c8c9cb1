"""Subtitle files (SRT, WebVTT, ASS) as cues of plain text."""

import functools
import html
import re
from pathlib import Path

import pysubs2

from mmft_hf.files import read_text
from mmft_hf.modeling.formats import Cue

SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
MAX_FILE_BYTES = 20 * 2**20  # a long film takes 0.2 MB

_VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]+)>")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{(?:\\|[a-zA-Z]:)[^{}]*\}|\ufeff|\u200b|\u200e|\u200f|\x00")
_INLINE_TIME = re.compile(r"<[\d:.]+>")
_ASS_SPACE = re.compile(r"\\[Nnh]")
_PADDED_COLON = re.compile(r" :(?:(?<=\d :) (?=\d)|(?= |$))")  # "8 : 30" or "Name : words"
_SPEAKER = re.compile(r"\(([^():]+):\)")
_TIME = r"(?:\d+:)?\d+:\d+[.,]\d+"
_TIMING = re.compile(rf"\s*({_TIME})\s*--?>\s*({_TIME})")
_MEANT_AS_TIMING = re.compile(r"\s*\d+:\S*\s*--?>")
_SIDECAR = re.compile(r"(?P<video>.+?)(?:\.(?P<language>eng|[a-z]{2}(?:-\w+)?))?\.(?:srt|vtt|ass|ssa)", re.IGNORECASE)


def clean_text(text: str) -> str:
    """One line without markup. A speaker, as `(Name:)`, `Name :` or `<v Name>`, comes out as `Name: words`."""
    text = _MARKUP.sub("", _VOICE.sub(lambda voice: f"{voice[1]}: ", text))
    text = html.unescape(_ASS_SPACE.sub(" ", text))
    text = " ".join(_SPEAKER.sub(lambda speaker: f" {speaker[1]}: ", text).split())
    return _PADDED_COLON.sub(":", text)


def read_subtitles(path: str | Path) -> list[Cue]:
    """The cues that hold words, in order of time. A file without any gives an empty list."""
    path = Path(path)
    text = read_text(path, MAX_FILE_BYTES).rstrip("\x1a")
    if not text.strip():
        return []
    if "\n[Events]" in text:
        try:
            events = pysubs2.SSAFile.from_string(text).get_text_events()
        except (pysubs2.Pysubs2Error, ValueError) as error:
            raise ValueError(f"{path} is not valid ASS: {error}") from None
        timed = [(event.start, event.end, event.plaintext) for event in events]
    else:
        events = pysubs2.SSAFile.from_string(_as_srt(text, path), "srt", keep_html_tags=True).events
        timed = [(event.start, event.end, event.text) for event in events]
    cues = (Cue(start=start / 1000, end=end / 1000, text=clean_text(words)) for start, end, words in timed)
    return sorted((cue for cue in cues if cue["text"]), key=lambda cue: cue["start"])


def _as_srt(text: str, path: Path) -> str:
    """Keep only timings and words: pysubs2 takes WebVTT's notes and cue names, and a broken timing, for dialogue."""
    is_webvtt = text.lstrip().startswith("WEBVTT")
    kept, in_cue = [], False
    for number, line in enumerate(text.split("\n"), 1):
        if timing := _TIMING.match(line):
            start, end = (time if time.count(":") == 2 else f"0:{time}" for time in timing.groups())
            kept.append(f"{start} --> {end}")
            in_cue = True
        elif _MEANT_AS_TIMING.match(line):
            raise ValueError(f"{path}, line {number}: {line.strip()!r} is no timing like 00:01:02,500 --> 00:01:04,000")
        elif is_webvtt and not line:
            in_cue = False
        elif in_cue:
            kept.append(_INLINE_TIME.sub("", line).strip())
    if not kept and not is_webvtt:
        raise ValueError(f"{path} has no timed cues. Subtitles must be SRT, WebVTT or ASS.")
    return "\n".join(kept) + "\n"


def find_subtitles(video_path: str | Path) -> Path | None:
    """The subtitles beside `clip.mp4`: `clip.srt`, `clip.mp4.srt` or `clip.en.srt`, and likewise in the other formats.

    Of several languages, English is taken.
    """
    video = Path(video_path)
    names = (video.name,) if video.is_dir() else (video.stem, video.name)
    for name in names:
        for suffix in SUFFIXES:
            if (path := video.parent / (name + suffix)).is_file():
                return path
    if not video.parent.is_dir():
        return None
    listed = _list_subtitles(video.parent.absolute(), video.parent.stat().st_mtime_ns)
    return next((video.parent / listed[name] for name in names if name in listed), None)


@functools.lru_cache(maxsize=64)
def _list_subtitles(folder: Path, _modified: int) -> dict[str, str]:
    """Subtitle file names by video name. A folder is listed again only when it has changed."""
    matches = [match for path in sorted(folder.iterdir()) if (match := _SIDECAR.fullmatch(path.name))]
    matches.sort(key=lambda match: (match["language"] or "en").lower().startswith("en"))
    return {match["video"]: match.string for match in matches}
