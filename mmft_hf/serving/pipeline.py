"""`pipeline("video-question-answering")`: a video and a question in, ranked answers out."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, Self

from transformers import AutoModel, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from mmft_hf.acceleration.devices import default_device
from mmft_hf.families import family_of
from mmft_hf.inference import TASK, Predictor, load_run
from mmft_hf.modeling.base import VideoQAConfig, VideoQAModel
from mmft_hf.modeling.priors import has_answerer
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.names import Precision
from mmft_hf.progress import progress_bar
from mmft_hf.replies import Reply
from mmft_hf.run_folder import CONFIG_FILE, METRICS_FILE, RECIPE_FILE, save_model
from mmft_hf.serving.asking import ASKING, READING, Request, Row, answer_requests, request_of, rows_of, videos_of

logger = logging.getLogger(__name__)

_QUESTIONS_AT_ONCE = 64
_FROZEN_MODELS = ("vqa_model", "reader_model", "search_model")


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
        swaps = {name: options.pop(name, None) for name in _FROZEN_MODELS}
        return cls(*load_run(run, **swaps), task=TASK, **options)

    def __call__(
        self, video: Any = None, question: Any = None, *, batch_size: int | None = None, **options: Any
    ) -> Any:
        """The answers to one question, best first; or such a list for each of several questions.

        Each has an `answer` and a `score`. The first also has its `moments`, and a `doubt` that is None or the reason
        not to trust it. Among several videos, one that cannot be read gets one entry with an `error`, and no answer.

        Args:
            video: a file, a folder of frames or decoded frames; or a list of files. In place of it and `question`: a
                dict of any arguments from `video` to `end`, or a list, data set or iterator of such dicts. The last
                two are answered lazily.
            question: one text, or a list of them. A list of videos is paired with it one to one; see `ask_all`.
            choices: needed by a multiple-choice model without `vqa` or `reader`. They restrict an open-ended one.
            subtitles: a file, cues or plain text. By default a file beside the video, a track in it, or its speech.
            start, end: the part that the question is about, in seconds or as "1:15". Without them, a long
                video is searched.
            top_k: how many answers to give, 5 by default. With None, all.
            batch_size: how many questions are read before the model runs.
            index: the folder in which long videos' indices are kept. By default it is in the Hugging Face cache.
            allow_substitutes, motion_weights: see `mmft_hf.extract`.
        """
        reading, _, ranking = self._sanitize_parameters(**options)
        reading, ranking = self._preprocess_params | reading, self._postprocess_params | ranking
        size = next(size for size in (batch_size, self._batch_size, _QUESTIONS_AT_ONCE) if size is not None)
        if size < 1:
            raise ValueError(f"batch_size must be at least 1, not {size}.")
        rows, is_one_video = rows_of(video, question)
        answers = self._answer([rows] if isinstance(rows, Mapping) else rows, size, reading, ranking, is_one_video)
        if isinstance(rows, Mapping):
            return next(answers)
        return list(answers) if isinstance(rows, list | tuple) else answers

    def ask_all(self, videos: Any, questions: str | Sequence[str], **options: Any) -> list[dict[str, Any]]:
        """Ask each question of each video, reading each video once.

        Args:
            videos: a folder, or a list of files.
            options: those of a call.

        Returns:
            A row for each pair, with its `video`, `question`, `answer`, `score`, `moments`, `doubt` and `error`.
        """
        asked, files, rows = [questions] if isinstance(questions, str) else list(questions), videos_of(videos), []
        with progress_bar("Answering", len(files), hidden=len(files) == 1) as progress:
            for video in files:
                for question, (best, *_) in zip(asked, self([video] * len(asked), asked, **options), strict=True):
                    rows.append({"video": str(video), "question": question, **best, "error": best.get("error")})
                progress.update()
        return rows

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options.pop("local_files_only", None)  # `pipeline` has used it, and hands it on
        ranking = {"top_k": options.pop("top_k")} if "top_k" in options else {}
        if (top_k := ranking.get("top_k")) is not None and not (isinstance(top_k, int) and top_k >= 1):
            raise ValueError(f"top_k must be a whole number of at least 1, not {top_k!r}.")
        if unknown := options.keys() - {*ASKING, *READING}:
            raise ValueError(f"{min(unknown)} is not one of the options {', '.join((*ASKING, 'top_k', *READING))}.")
        return options, {}, ranking

    def _answer(
        self, rows: Iterable[Row], size: int, reading: dict[str, Any], ranking: dict[str, Any], is_one_video: bool
    ) -> Iterator[list[Any]]:
        for batch in batched((self.preprocess(row, **reading) for row in rows), size):
            replies = self._forward(list(batch), **reading)
            for error in {str(it): it for it in replies if isinstance(it, Exception)}.values():
                if is_one_video:
                    raise error
                logger.warning("%s", error)
            yield from (self.postprocess(reply, **ranking) for reply in replies)

    @property
    def answers_freely(self) -> bool:
        """Whether a frozen answerer lets it answer in words of its own."""
        return has_answerer(self.processor.priors)

    def preprocess(self, row: Row, **options: Any) -> Request:
        """One question, checked before any video is read. What `row` does not say, `options` may."""
        request = request_of(row, options)
        if (
            self.predictor.task.has_choices
            and len(request.choices) < 2
            and (request.choices or not self.answers_freely)
        ):
            raise ValueError("This model picks among choices. Give it at least two, with --choice or `choices`.")
        return request

    def _forward(self, batch: Sequence[Request], evidence: bool = False, **options: Any) -> list[Reply | Exception]:
        reading = {name: options[name] for name in READING if name in options}
        return answer_requests(self.predictor, batch, evidence=evidence, **reading)

    def postprocess(self, reply: Reply | Exception, top_k: int | None = 5) -> list[Any]:
        if isinstance(reply, Exception):
            return [{"answer": None, "score": None, "moments": [], "doubt": None, "error": str(reply)}]
        return reply.answers(self.predictor.task, top_k)

    def reply(self, video: Any, question: str, **options: Any) -> Reply:
        """One question's outcome, with all that was read for it. `options` are those of a call."""
        reading = self._preprocess_params | self._sanitize_parameters(**options)[0]
        request = self.preprocess({"video": video, "question": question}, **reading)
        if request.choices and not self.predictor.task.has_choices:
            raise ValueError("This model's evidence is for all its answers. Leave out the choices.")
        [reply] = self._forward([request], evidence=True, **reading)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def explain(self, video: Any, question: str, **options: Any) -> str:
        """The same as HTML: its answers, and the evidence behind them."""
        from mmft_hf.evaluation.evidence import render_reply

        return render_reply(self.model.config, self.processor, question, self.reply(video, question, **options), video)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Save the model and the processor. The pipeline's own code needs this package, and is not copied."""
        folder = Path(save_directory)
        is_untrained = not family_of(self.model.config).tasks  # with no training to tell of, it gets a run's files
        if is_untrained and any(
            (folder / name).exists() for name in (CONFIG_FILE, METRICS_FILE, RECIPE_FILE, "README.md")
        ):
            raise ValueError(f"{folder} holds files that saving would replace. Choose an empty or new folder.")
        save_model(self.model, self.processor, folder, **options)
        if is_untrained:
            from mmft_hf.training.card import write_untrained_run

            write_untrained_run(folder, self.model.config)


PIPELINE_REGISTRY.register_pipeline(TASK, VideoQuestionAnsweringPipeline, pt_model=AutoModel)
