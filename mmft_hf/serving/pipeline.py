"""`pipeline("video-question-answering")`: a video and a question in, ranked answers out."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from transformers import AutoModel, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from mmft_hf.acceleration.devices import default_device
from mmft_hf.families import family_of
from mmft_hf.inference import TASK, Precision, Prediction, Predictor, load_run
from mmft_hf.media.reader import extract
from mmft_hf.modeling.base import VideoQAConfig, VideoQAModel
from mmft_hf.modeling.priors import has_answerer
from mmft_hf.modeling.processing import Inputs, VideoQAProcessor
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.encoding import encode_rows
from mmft_hf.run_folder import CONFIG_FILE, METRICS_FILE, RECIPE_FILE, save_model
from mmft_hf.tasks import Answer

logger = logging.getLogger(__name__)

_ASKING = ("video", "question", "choices", "subtitles", "start", "end")  # what each question may have of its own
_READING = ("allow_substitutes", "motion_weights")
_QUESTIONS_AT_ONCE = 64

Row = Mapping[str, Any]


class VideoQuestionAnsweringPipeline(Pipeline):
    """Answers questions about videos, reading each as the model's training did.

    ```python
    ask = pipeline("video-question-answering", model="runs/mine")
    ask("clip.mp4", "What happens first?")  # [{"answer": ..., "score": ...}, ...]
    ```

    Args:
        model: it is copied, so yours stays as it is. After changing its weights, make a new pipeline.
        precision: "auto" is the fastest that the hardware has; or "float32", "bfloat16" or "float16".
        options: defaults for any keyword of a call.
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(
        self, model: VideoQAModel, processor: VideoQAProcessor, precision: Precision = "auto", **options: Any
    ) -> None:
        if not isinstance(model.config, VideoQAConfig):
            raise ValueError(f"{TASK} takes a model of this package, not a {model.config.model_type} one.")
        if not isinstance(processor, VideoQAProcessor):
            raise ValueError(f"{TASK} needs the model's processor. Pass it as `processor`.")
        super().__init__(copy.deepcopy(model), processor=processor, **options)
        self.predictor = Predictor.owning(self.model, processor, precision)

    @classmethod
    def load(cls, run: str | Path, **options: Any) -> Self:
        """The pipeline for a folder or a Hub id, with a plain message if that is no run."""
        options.setdefault("device", default_device())
        swaps = {name: options.pop(name, None) for name in ("vqa_model", "reader_model")}
        return cls(*load_run(run, **swaps), task=TASK, **options)

    def __call__(
        self, video: Any = None, question: Any = None, *, batch_size: int | None = None, **options: Any
    ) -> Any:
        """The answers to one question, best first; or such a list for each of several questions.

        Args:
            video: a file, a folder of frames or decoded frames; or a list of files. In place of it and `question`: a
                dict of any arguments from `video` to `end`, or a list, data set or iterator of such dicts. The last
                two are answered lazily.
            question: one text, or a list of them.
            choices: needed by a multiple-choice model without `vqa` or `reader`. They restrict an open-ended one.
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
        if (
            self.predictor.task.has_choices and len(choices) < 2 and (choices or not self.answers_freely)
        ):  # before a long video is read
            raise ValueError("This model picks among choices. Give it at least two, with --choice or `choices`.")
        options |= {name: _seconds(options.get(name)) for name in ("start", "end")}
        asked: Inputs = {"question": question, "choices": choices}
        return asked | extract(video, self.processor, **asked, **options)

    @property
    def answers_freely(self) -> bool:
        """Whether a frozen answerer lets it answer in words of its own."""
        return has_answerer(self.processor.priors)

    def _forward(self, batch: Sequence[Inputs], evidence: bool = False) -> list[Prediction]:
        examples = encode_rows(self.processor, batch, FrozenOptions(self.predictor.dtype, propose=True))
        for inputs, example in zip(batch, examples, strict=True):
            for name in (name for name in example.empty_inputs if inputs.get(name) != ""):  # "" is the caller's choice
                warning = "There are no %s for %r, or none near its time. The answer goes without."
                logger.warning(warning, name, inputs["question"])
        return self.predictor.predict(examples, evidence=evidence)

    def postprocess(self, prediction: Prediction, choices: Sequence[str], top_k: int | None = 5) -> list[Answer]:
        return prediction.rank(self.predictor.task, choices, top_k)

    def explain(self, video: Any, question: str, **options: Any) -> str:
        """One question's answers and the evidence behind them, as HTML. `options` are those of a call."""
        from mmft_hf.evaluation.evidence import render_evidence

        reading = self._preprocess_params | self._sanitize_parameters(**options)[0]
        inputs = self.preprocess({"video": video, "question": question}, **reading)
        if inputs["choices"] and not self.predictor.task.has_choices:
            raise ValueError("This model's evidence is for all its answers. Leave out the choices.")
        (prediction,) = self._forward([inputs], evidence=True)
        return render_evidence(
            self.model.config, self.processor, question, inputs["choices"], inputs, prediction, video
        )

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Save the model and the processor. The pipeline's own code needs this package, and is not copied."""
        folder = Path(save_directory)
        is_untrained = not family_of(
            self.model.config
        ).tasks  # with no training to tell of, it gets a whole run's files
        if is_untrained and any(
            (folder / name).exists() for name in (CONFIG_FILE, METRICS_FILE, RECIPE_FILE, "README.md")
        ):
            raise ValueError(f"{folder} holds files that saving would replace. Choose an empty or new folder.")
        save_model(self.model, self.processor, folder, **options)
        if is_untrained:
            from mmft_hf.training.card import write_untrained_run

            write_untrained_run(folder, self.model.config)


PIPELINE_REGISTRY.register_pipeline(TASK, VideoQuestionAnsweringPipeline, pt_model=AutoModel)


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
