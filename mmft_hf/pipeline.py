"""`pipeline("video-question-answering")`: a video and a question in, ranked answers out."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
from transformers import Pipeline

from mmft_hf.inference import (
    TASK,
    Precision,
    Prediction,
    Predictor,
    answer_names,
    load_run,
    probabilities,
    rounded_count,
)
from mmft_hf.modeling.base import VideoQAConfig, VideoQAModel
from mmft_hf.modeling.precision import default_device
from mmft_hf.modeling.processing import Inputs, VideoQAProcessor

logger = logging.getLogger(__name__)

_ASKING = ("video", "question", "choices", "subtitles", "start", "end")  # what each question may have of its own
_READING = ("allow_substitutes", "motion_weights")
_QUESTIONS_AT_ONCE = 64

Row = Mapping[str, Any]


class Answer(TypedDict):
    """`score` is the answer's probability. A count model has none, and gives its unrounded count there."""

    answer: str
    score: float


class VideoQuestionAnsweringPipeline(Pipeline):
    """Answers with MMFT-BERT or GNNM-VQA, reading each video as the model's training did.

    Args:
        precision: one of `inference.PRECISIONS`. The default is the fastest that the hardware has.
        options: defaults for any keyword of a call.
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(
        self, model: VideoQAModel, processor: VideoQAProcessor, precision: Precision = "auto", **options: Any
    ) -> None:
        if not isinstance(model.config, VideoQAConfig):
            raise ValueError(f"{TASK} takes an MMFT-BERT or GNNM-VQA model, not a {model.config.model_type} one.")
        super().__init__(model, processor=processor, **options)
        self.predictor = Predictor.serve(model, processor, precision)

    @classmethod
    def load(cls, run: str | Path, **options: Any) -> Self:
        """The pipeline for a folder or a Hub id, with a plain message if that is no run."""
        return cls(*load_run(run), task=TASK, device=default_device(), **options)

    def __call__(
        self, video: Any = None, question: Any = None, *, batch_size: int | None = None, **options: Any
    ) -> Any:
        """The answers to one question, best first; or such a list for each of several questions.

        Args:
            video: a file, a folder of frames or decoded frames; or a list of files. In place of it and `question`: a
                dict of any arguments from `video` to `end`, or a list, data set or iterator of such dicts. The last
                two are answered lazily.
            question: one text, or a list of them.
            choices: needed by a multiple-choice model. They restrict an open-ended model's answers.
            subtitles: a file, cues or plain text. By default a file beside the video, a track in it, or its speech.
            start, end: the part that the question is about, in seconds or as "1:15".
            top_k: how many answers to give, 5 by default. With None, all.
            batch_size: how many questions are read before the model runs.
            allow_substitutes, motion_weights: see `mmft_hf.extract`.
        """
        reading, _, ranking = self._sanitize_parameters(**options)
        reading, ranking = self._preprocess_params | reading, self._postprocess_params | ranking
        size = next(size for size in (batch_size, self._batch_size, _QUESTIONS_AT_ONCE) if size is not None)
        if size < 1:
            raise ValueError(f"batch_size must be at least 1, not {size}.")
        rows = _rows(video, question)
        if isinstance(rows, Mapping):
            return next(self._answer([rows], size, reading, ranking))
        answers = self._answer(rows, size, reading, ranking)
        return list(answers) if isinstance(rows, list | tuple) else answers

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options.pop("local_files_only", None)  # `pipeline` has used it, and hands it on
        ranking = {"top_k": options.pop("top_k")} if "top_k" in options else {}
        if (top_k := ranking.get("top_k")) is not None and not (isinstance(top_k, int) and top_k >= 1):
            raise ValueError(f"top_k must be a whole number of at least 1, not {top_k!r}.")
        if unknown := options.keys() - {*_ASKING, *_READING}:
            raise ValueError(f"{min(unknown)} is not one of the options {', '.join((*_ASKING, 'top_k', *_READING))}.")
        return options, {}, ranking

    def _answer(
        self, rows: Iterable[Row], size: int, reading: dict[str, Any], ranking: dict[str, Any]
    ) -> Iterator[list[Answer]]:
        remaining = iter(rows)
        while batch := [self.preprocess(row, **reading) for row in islice(remaining, size)]:
            for inputs, prediction in zip(batch, self._forward(batch), strict=True):
                yield self.postprocess(prediction, inputs["choices"], **ranking)

    def preprocess(self, row: Row, **options: Any) -> Inputs:
        """The processor's inputs for one question. What `row` does not say, `options` may."""
        from mmft_hf.media.reader import extract  # on first use, so that the models import quickly

        if not isinstance(row, Mapping):
            raise ValueError("Pass a video and a question, or dicts that each hold a `video` and a `question`.")
        options |= {name: row[name] for name in _ASKING if row.get(name) is not None}
        video, question, choices = (options.pop(name, None) for name in ("video", "question", "choices"))
        if isinstance(video, Mapping):  # a cell of a `datasets.Video(decode=False)` column
            video = video.get("path")
        if not isinstance(question, str) or not question.strip():
            raise ValueError("Ask a `question`, as text.")
        if video is None and options.get("subtitles") is None:
            raise ValueError(f"The question {question!r} has no `video`.")
        if choices is not None and (isinstance(choices, str) or not all(map(np.isscalar, choices))):
            raise ValueError(
                "`choices` must be one list of texts. To give each question its own, pass a list of dicts."
            )
        choices = [] if choices is None else list(map(str, choices))
        if self.model.config.task == "multiple_choice" and len(choices) < 2:  # before a long video is read
            raise ValueError("This model picks among choices. Give it at least two, with --choice or `choices`.")
        options |= {name: _seconds(options.get(name)) for name in ("start", "end")}
        inputs = {"question": question, "choices": choices} | extract(video, self.processor, **options)
        if inputs.get("subtitles", "") != "" and not self.processor.context(inputs, "subtitles"):
            logger.warning("There are no subtitles for %r, or none near its time. The answer goes without.", question)
        return inputs

    def _forward(self, batch: Sequence[Inputs], evidence: bool = False) -> list[Prediction]:
        if self.model.config.task == "open_ended":  # its choices only narrow the answers afterwards
            batch = [inputs | {"choices": []} for inputs in batch]
        return self.predictor.predict(self.processor.encode(batch), evidence=evidence)

    def postprocess(self, prediction: Prediction, choices: Sequence[str], top_k: int | None = 5) -> list[Answer]:
        """The likeliest answers. Of tied ones the first leads, as in `evaluate`."""
        config, logits = self.model.config, prediction.logits.astype(float)
        if config.task == "count":
            return [Answer(answer=str(rounded_count(config, logits[0])), score=float(logits[0]))]
        names = answer_names(config, choices)
        if config.task == "open_ended" and choices:
            names, logits = choices, _logits_of(choices, names, logits)
        scores = probabilities(logits)
        best = np.argsort(-logits, kind="stable")[:top_k]
        return [Answer(answer=names[index], score=float(scores[index])) for index in best]

    def explain(self, video: Any, question: str, **options: Any) -> str:
        """One question's answers and the evidence behind them, as HTML. `options` are those of a call."""
        from mmft_hf.evaluation.evidence import render_evidence

        reading = self._preprocess_params | self._sanitize_parameters(**options)[0]
        inputs = self.preprocess({"video": video, "question": question}, **reading)
        if inputs["choices"] and self.model.config.task != "multiple_choice":
            raise ValueError("This model's evidence is for all its answers. Leave out the choices.")
        (prediction,) = self._forward([inputs], evidence=True)
        return render_evidence(
            self.model.config, self.processor, question, inputs["choices"], inputs, prediction, video
        )

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Save the model and the processor. The pipeline's own code needs this package, and is not copied."""
        self.model.save_pretrained(save_directory, **options)
        self.processor.save_pretrained(save_directory)


def _rows(video: Any, question: Any) -> Row | Iterable[Row]:
    """A call's one question, or its several."""
    paths = isinstance(video, list | tuple) and len(video) and all(isinstance(it, str | os.PathLike) for it in video)
    if question is None and isinstance(video, Iterable) and not (paths or isinstance(video, str)):
        return video
    if not isinstance(question, list | tuple):
        return (
            [{"video": it, "question": question} for it in video] if paths else {"video": video, "question": question}
        )
    if paths and len(video) != len(question):
        raise ValueError(f"There are {len(video)} videos for {len(question)} questions. Pass one, or one for each.")
    return [{"video": video[index] if paths else video, "question": text} for index, text in enumerate(question)]


def _seconds(time: float | str | None) -> float | None:
    from mmft_hf.datasets_scripts.custom_cells import parse_time  # on first use, so that the models import quickly

    return parse_time(time.strip()) if isinstance(time, str) else time


def _logits_of(choices: Sequence[str], answers: Sequence[str], logits: np.ndarray) -> np.ndarray:
    """An open-ended model's logits for the choices, whatever their letter case. One that it never learnt gets -inf."""
    index = {answer.casefold(): at for at, answer in reversed(list(enumerate(answers)))}
    index |= {answer: at for at, answer in enumerate(answers)}
    found = [index.get(choice.strip(), index.get(choice.strip().casefold())) for choice in choices]
    if unknown := ", ".join(repr(choice) for choice, at in zip(choices, found, strict=True) if at is None):
        problem = f"This model only gives answers that it was trained on, such as {answers[0]!r}, and never {unknown}."
        if all(at is None for at in found):
            raise ValueError(problem)
        logger.warning(problem)
    return np.array([-np.inf if at is None else logits[at] for at in found])
