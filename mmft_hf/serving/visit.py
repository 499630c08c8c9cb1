"""What the web app does for one visitor, as HTML."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from html import escape
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from mmft_hf.evaluation.evidence import render_reply
from mmft_hf.media.container import check_self_contained, opened, video_stream
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.moments.base import span_as_clock
from mmft_hf.progress import watching
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline

_PLAYABLE_SUFFIXES, _PLAYABLE_CODECS = (".mp4", ".m4v", ".mov", ".webm"), ("h264", "vp8", "vp9", "av1")
_MOST_EARLIER = 50


class Superseded(Exception):
    """The visitor has gone on to another video."""


@dataclass
class Visit:
    """
    Attributes:
        video: the one on the page now.
        asked: a line for each question about it.
    """

    video: str | None = None
    asked: list[str] = field(default_factory=list)

    def answer(
        self,
        ask: VideoQuestionAnsweringPipeline,
        video: str,
        question: str,
        progress: Callable[..., Any],
        **options: Any,
    ) -> str:
        """The evidence under any warnings, or why there is none. Raises `Superseded`."""

        def watch(description: str, done: float, total: float) -> None:
            if self.video != video:
                raise Superseded
            if total > 1:
                progress(done / total, desc=description)

        try:
            with watching(watch), _warnings() as warnings:
                check_upload(video)
                reply = ask.reply(video, question, **options)
        except (ValueError, OSError) as error:
            html = notice(_by_name(str(error), video, options["subtitles"]))
        else:
            span = span_as_clock(options["start"], options["end"]) or "the whole video"
            looks: dict[str, Any] = {
                "caption": f"{Path(video).name} · {span}",
                "with_buttons": player_tag(video) == "video",
            }
            html = "".join(notice(_by_name(it, video, options["subtitles"])) for it in dict.fromkeys(warnings))
            html += render_reply(ask.model.config, ask.processor, question, reply, video, **looks)
            [best] = reply.answers(ask.predictor.task, top_k=1)
            if self.video == video:
                guess = " (a guess)" if reply.doubt else ""
                self.asked.insert(0, f"{escape(question)} <b>{escape(best['answer'])}</b>{guess} · {span}")
        if self.video != video:
            raise Superseded
        return html

    def history(self) -> str:
        lines = "".join(f'<li dir="auto">{line}</li>' for line in self.asked[:_MOST_EARLIER])
        return f"<h3>Asked so far</h3><ul>{lines}</ul>" if lines else ""


def notice(text: str) -> str:
    return f'<p role="status" style="padding: .6em 1em">{escape(text)}</p>'


def check_upload(video: str) -> None:
    try:
        check_self_contained(Path(video))
    except UnreadableVideo as error:
        raise UnreadableVideo(f"{video}: {error}.") from None


def player_tag(video: str) -> str | None:
    """The element in which every browser shows it, if there is one."""
    if (suffix := Path(video).suffix.lower()) == ".gif":
        return "img"
    try:
        check_self_contained(Path(video))
        with opened(Path(video)) as container:
            codec = video_stream(container).codec_context.codec.canonical_name
    except UnreadableVideo:
        return None
    return "video" if suffix in _PLAYABLE_SUFFIXES and codec in _PLAYABLE_CODECS else None


def _by_name(message: str, *uploads: str | Path | None) -> str:
    """The visitor knows a file by its name."""
    for upload in filter(None, uploads):
        message = message.replace(str(upload), Path(upload).name)
    return message


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Those that this package logs meanwhile, once the block has ended."""
    handler, logger, messages = BufferingHandler(1000), logging.getLogger("mmft_hf"), list[str]()
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        messages += (record.getMessage() for record in handler.buffer)
