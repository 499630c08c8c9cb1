"""The HTTP service: JSON answers about uploaded videos."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import FastAPI, File, Form, HTTPException, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline
from mmft_hf.serving.uploads import Upload, Uploads

_MOST_CHARACTERS, _MOST_CHOICES = 2000, 100
_PRUNE_EVERY = 60  # seconds

Video = Annotated[UploadFile | None, File(description="A video file.")]
Subtitles = Annotated[UploadFile | None, File(description="SRT, WebVTT or ASS. By default its own track or speech.")]
Time = Annotated[str | None, Form(description="Seconds, or such as 1:15. Without a span, a long video is searched.")]
Text = Annotated[str, Field(max_length=_MOST_CHARACTERS)]


class Stored(BaseModel):
    video_id: str = Field(description="Send this in place of the video and its subtitles.")


class Moment(BaseModel):
    start: float
    end: float
    text: str | None = None


class Ranked(BaseModel):
    answer: str
    score: float


class Answered(Ranked, Stored):
    moments: list[Moment]
    doubt: str | None = Field(description="A reason not to trust the answer.")
    answers: list[Ranked]


class _QueueLimit:
    """Turns a request away before its upload is read, if so many are in already."""

    def __init__(self, app: ASGIApp, size: int) -> None:
        self.app, self.size, self.inside = app, size, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        if self.inside >= self.size:
            detail = f"The queue of {self.size} requests is full. Try again shortly."
            return await JSONResponse({"detail": detail}, 429, {"Retry-After": "1"})(scope, receive, send)
        self.inside += 1
        try:
            await self.app(scope, receive, send)
        finally:
            self.inside -= 1


def build_service(
    ask: VideoQuestionAnsweringPipeline,
    name: str,
    *,
    max_upload_mb: int = 2048,
    max_queue: int = 32,
    hosts: list[str] | None = None,
) -> FastAPI:
    """An ASGI app. One thread answers, a question at a time, so that no client changes another's scores.

    Args:
        hosts: the only names under which it may be reached, so that a web page cannot pass for one of them.
    """
    uploads, worker = Uploads(), ThreadPoolExecutor(1)

    async def prune() -> None:
        while True:
            await asyncio.sleep(_PRUNE_EVERY)
            await asyncio.to_thread(uploads.prune)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        pruning = asyncio.create_task(prune())
        yield
        pruning.cancel()
        worker.shutdown(wait=False, cancel_futures=True)
        uploads.close()

    app = FastAPI(title="mmft-hf", summary="Answers questions about videos.", lifespan=lifespan, redoc_url=None)
    app.state.uploads = uploads
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=max_upload_mb * 2**20)
    app.add_middleware(_QueueLimit, size=max_queue)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "model": name, "max_upload_mb": max_upload_mb, "max_queue": max_queue}

    @app.post("/videos", status_code=201)
    def upload(video: UploadFile, subtitles: Subtitles = None) -> Stored:
        """Store a video, to ask about later."""
        with _uploaded(uploads, video, None, subtitles) as kept:
            return Stored(video_id=kept.id)

    @app.delete("/videos/{video_id}", status_code=204)
    def delete(video_id: str) -> None:
        """Otherwise it is deleted an hour after its last question."""
        with _uploaded(uploads, None, video_id, None):
            uploads.remove(video_id)

    @app.post("/ask", response_model_exclude_unset=True)
    def answer(
        question: Annotated[Text, Form()],
        video: Video = None,
        video_id: Annotated[str | None, Form(description="From an earlier response, in place of `video`.")] = None,
        choices: Annotated[list[Text] | None, Form(max_length=_MOST_CHOICES, description="Once for each.")] = None,
        subtitles: Subtitles = None,
        start: Time = None,
        end: Time = None,
        top_k: Annotated[int, Form(ge=1)] = 5,
    ) -> Answered:
        """Ask one question."""
        with _uploaded(uploads, video, video_id, subtitles) as kept, ExitStack() as stack:
            arguments: dict[str, Any] = kept.arguments() | {
                "choices": list(filter(None, choices or ())),
                "start": start,
                "end": end,
            }
            if video_id and _is_given(subtitles):  # for this question alone
                arguments["subtitles"] = Path(stack.enter_context(TemporaryDirectory(dir=kept.folder)), "words.srt")
                arguments["subtitles"].write_bytes(subtitles.file.read())  # type: ignore[union-attr]
            try:
                answers = worker.submit(ask, question=question, top_k=top_k, **arguments).result()
            except ValueError as error:
                message = str(error).replace(str(arguments["subtitles"] or "\0"), "The subtitle file")
                raise HTTPException(422, kept.without_paths(message)) from None
            except OSError as error:  # a frozen model cannot be had
                raise HTTPException(503, kept.without_paths(str(error))) from None
            return Answered(**answers[0], answers=answers, video_id=kept.id)

    return app


def _is_given(file: UploadFile | None) -> bool:
    """A browser's form sends an empty part for a file that was not chosen."""
    return bool(file and (file.size or file.filename))


@contextmanager
def _uploaded(
    uploads: Uploads, video: UploadFile | None, video_id: str | None, subtitles: UploadFile | None
) -> Iterator[Upload]:
    if _is_given(video) == bool(video_id):
        raise HTTPException(422, "Send either a file as `video`, or the `video_id` of an earlier one.")
    with ExitStack() as stack:
        try:
            if video and not video_id:
                words = subtitles.file if subtitles and _is_given(subtitles) else None
                kept = stack.enter_context(uploads.adding(video.file, words))
            else:
                kept = stack.enter_context(uploads.using(str(video_id)))
        except KeyError:
            raise HTTPException(404, "There is no video of that id, or no longer. Upload it again.") from None
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        yield kept
