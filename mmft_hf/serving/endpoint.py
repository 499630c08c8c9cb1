"""The handler of a Hugging Face Inference Endpoint. A pushed model's `handler.py` imports it."""

import base64
import binascii
import io
from collections.abc import Mapping
from typing import Any

from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline
from mmft_hf.serving.uploads import Uploads

_OPTIONS = ("question", "choices", "start", "end", "top_k")


class EndpointHandler:
    """Takes `{"inputs": {"video": BASE64, "question": ...}, "parameters": {...}}`, and returns the ranked answers.

    Either part may also hold `choices`, `start`, `end`, `top_k`, and as `subtitles` a subtitle file's text.
    """

    def __init__(self, path: str = "") -> None:
        self.ask, self.uploads = VideoQuestionAnsweringPipeline.load(path or "."), Uploads()

    def __call__(self, data: Mapping[str, Any]) -> list[dict[str, Any]]:
        inputs, parameters = data.get("inputs"), data.get("parameters") or {}
        if not (
            isinstance(inputs, Mapping) and isinstance(parameters, Mapping) and isinstance(inputs.get("video"), str)
        ):
            raise ValueError('Send {"inputs": {"video": ..., "question": ...}}, with the video\'s bytes in Base64.')
        given = {**parameters, **inputs}
        if unknown := given.keys() - {"video", "subtitles", *_OPTIONS}:
            raise ValueError(f"{min(unknown)} is not one of video, subtitles, {', '.join(_OPTIONS)}.")
        if not isinstance(given.get("question"), str):
            raise ValueError("Ask a `question`, as text.")
        try:
            video = base64.b64decode("".join(given["video"].rpartition("base64,")[2].split()), validate=True)
        except binascii.Error:
            raise ValueError("`video` must be the file's bytes in Base64. Paths and addresses are not read.") from None
        subtitles = io.BytesIO(str(given["subtitles"]).encode()) if given.get("subtitles") else None
        with self.uploads.adding(io.BytesIO(video), subtitles) as upload:
            try:
                return self.ask(**upload.arguments(), **{name: given[name] for name in _OPTIONS if name in given})
            except ValueError as error:
                raise ValueError(upload.without_paths(str(error))) from None
