"""Running a model over many questions. Validation, `evaluate` and the pipeline all come through here."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist
from tqdm.auto import tqdm

from mmft_hf.acceleration import FOR_INFERENCE, replace_modules
from mmft_hf.acceleration.devices import default_device, default_dtype
from mmft_hf.families import FAMILIES
from mmft_hf.families.zero_shot import zero_shot
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.modeling.base import VideoQAModel
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.modeling.tensors import to_device, without_cudnn_attention
from mmft_hf.names import PRECISIONS, ZERO_SHOT, Precision
from mmft_hf.priors.proposals import widen
from mmft_hf.run_folder import CONFIG_FILE, UNFINISHED_FILE, has_run, is_zero_shot
from mmft_hf.tasks import Answer, Task, probabilities, task_of

logger = logging.getLogger(__name__)

TASK = "video-question-answering"


# A batch's size, in tokens and frames. A CPU does best on what fits its caches, and a GPU on much more.
_BATCH_COST = {"cpu": 2048, "other": 32768}


@dataclass(slots=True)
class Prediction:
    """One question's outputs, cut to its own choices.

    Attributes:
        logits: a score for each choice, or for each answer in `id2label`; or the unrounded count, of shape (1,).
        stream_logits: the same by stream.
        prior_logits: the same from the network alone, and from each prior. One that has no opinion gives zeros.
        others: a frozen model's answers outside the vocabulary, on the scale of `logits`. Without any `logits`, with
            their log-probabilities.
        evidence: on request, its rows of the model's further outputs. Of one with an entry for each layer, the last.
    """

    logits: np.ndarray
    stream_logits: dict[str, np.ndarray]
    evidence: dict[str, np.ndarray]
    prior_logits: dict[str, np.ndarray] = field(default_factory=dict)
    others: dict[str, float] = field(default_factory=dict)

    def probabilities(self) -> np.ndarray:
        """Of the answers that `logits` stand for, and then of the `others`."""
        joined = np.append(self.logits, list(self.others.values())).astype(float)
        return probabilities(joined) if len(self.logits) else np.exp(joined)

    def rank(self, task: Task, choices: Sequence[str], top_k: int | None) -> list[Answer]:
        if len(self.logits) and not self.others:
            return task.rank(self.logits, choices, top_k)
        scored = list(
            zip([*task.answers[: len(self.logits)], *self.others], self.probabilities().tolist(), strict=True)
        )
        if choices and len(self.logits):  # the vocabulary's share goes to those of the choices that are in it
            known, scored = sum(score for _, score in scored[: len(self.logits)]), scored[len(self.logits) :]
            learnt = task.rank(self.logits, [choice for choice in choices if choice not in self.others], None)
            scored += [(it["answer"], known * it["score"]) for it in learnt]
        answers = [Answer(answer=text, score=score) for text, score in sorted(scored, key=lambda pair: -pair[1])]
        return answers[:top_k] or [Answer(answer="", score=0.0)]


def load_run(run: str | Path, **frozen_models: str | None) -> tuple[VideoQAModel, VideoQAProcessor]:
    """The model and processor in a folder or on the Hub, run by this package's code and never by theirs.

    Args:
        frozen_models: for `zero-shot`, any `vqa_model` and `reader_model` in place of its own.
    """
    swaps = {name: str(model) for name, model in frozen_models.items() if model}
    if is_zero_shot(run):
        return zero_shot(swaps)
    if swaps:
        raise ValueError(f"{min(swaps)} is for {ZERO_SHOT}. A run keeps the frozen models that it was made with.")
    folder, source = Path(run), ModelSource(str(run))
    if folder.exists() and not (has_run(folder) or (folder / CONFIG_FILE).is_file()):
        raise ValueError(f"{run} holds no finished run. If its training was interrupted, repeat that command.")
    if (folder / UNFINISHED_FILE).exists():
        logger.warning("The last training into %s has not finished. This is the model from before it.", run)
    try:
        settings = source.settings()
    except OSError as error:
        raise ValueError(f"{run} is neither a run's folder nor a model that you can reach on the Hub.") from error
    if not (family := FAMILIES.get(model_type := settings.get("model_type", "?"))):
        raise ValueError(
            f"{run} is a {model_type} model, not {' or '.join(it.name for it in FAMILIES.values() if it.tasks)}."
        )
    return source.part(family.model_class, config=family.config_class.from_dict(settings)), source.part(
        family.processor_class
    )


def batch_costs(examples: Sequence[Example]) -> np.ndarray:
    """The work that each example adds to those before it: its tokens, and its frames if its video is a new one."""
    costs, last_video = [], None
    for example in examples:
        cost = sum(array.shape[-1] for array in example.tokens) or 1
        frames = max((int(np.prod(np.shape(array)[:-1])) for array in example.features.values()), default=0)
        cost += frames * (1 + 4 * example.num_choices) // 8
        if example.video_key != last_video:
            cost += frames
        costs.append(cost)
        last_video = example.video_key
    return np.array(costs)


def on_device(batch: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """Without waiting for a GPU, and without walking the lists of lengths."""
    return {name: to_device(it, device) if torch.is_tensor(it) else it for name, it in batch.items()}


class Predictor:
    """A model and its processor, on a device and in a precision."""

    def __init__(self, model: VideoQAModel, processor: VideoQAProcessor, dtype: torch.dtype, **model_arguments: Any):
        """Use `model` as it is, with products taken in `dtype`."""
        self.model, self.processor, self.dtype, self.model_arguments = model, processor, dtype, model_arguments
        self.config, self.task = model.config, task_of(model.config)

    @classmethod
    def owning(cls, model: VideoQAModel, processor: VideoQAProcessor, precision: Precision = "auto") -> Self:
        """Make `model` fast for inference. Nobody else should hold it."""
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
        if not hasattr(model, "hf_device_map"):  # Accelerate's hooks hold on to the classes' methods
            replace_modules(model, FOR_INFERENCE)
        dtype = default_dtype(model.device) if precision == "auto" else getattr(torch, precision)
        return cls(model.float().eval(), processor, dtype)

    @classmethod
    def load(cls, run: str | Path, precision: Precision = "auto") -> Self:
        model, processor = load_run(run)
        return cls.owning(model.to(default_device()), processor, precision)

    def __call__(self, batch: Mapping[str, Any], **options: Any) -> Any:
        """The model's own output for one batch from the processor."""
        device = self.model.device
        if self.model.training:
            self.model.eval()
        precision = nullcontext() if self.dtype == torch.float32 else torch.autocast(device.type, self.dtype)
        with torch.no_grad(), precision, without_cudnn_attention():
            return self.model(**on_device(batch, device), **self.model_arguments, **options)

    def predict(
        self, examples: Sequence[Example], *, evidence: bool = False, progress: str | None = None, shard: bool = False
    ) -> list[Prediction]:
        """A prediction for each example, in order.

        Args:
            progress: the label of a progress bar, to show one.
            shard: divide the work among the running processes. All must call, and all get every prediction.
        """
        rank, world = (dist.get_rank(), dist.get_world_size()) if shard and dist.is_initialized() else (0, 1)
        alone = {index for index, it in enumerate(examples) if it.proposals and it.proposals.stand_alone}
        batches = list(self._batches(examples, alone))[rank::world]
        done: list[tuple[int, Prediction]] = []
        for indices in tqdm(batches, desc=progress, leave=False, disable=not progress or rank > 0):
            done += zip(indices, self._predict_batch([examples[index] for index in indices], evidence), strict=True)
        if world > 1:
            from accelerate.utils import gather_object  # `import mmft_hf` needs only torch and transformers

            done = gather_object(done)
        done += [(it, Prediction(np.empty(0), {}, {}, others=examples[it].proposals.log_odds)) for it in alone]
        return [prediction for _, prediction in sorted(done, key=lambda pair: pair[0])]

    def _batches(self, examples: Sequence[Example], left_out: set[int]) -> Iterator[list[int]]:
        """Batches of about equal work, with each video's questions together."""
        by_video: dict[tuple[int, ...], list[int]] = {}
        for index, example in enumerate(examples):
            if index not in left_out:
                by_video.setdefault(example.video_key, []).append(index)
        order = np.array([index for indices in by_video.values() for index in indices], dtype=int)
        costs = batch_costs([examples[index] for index in order])
        number = (np.cumsum(costs) - costs) // _BATCH_COST.get(self.model.device.type, _BATCH_COST["other"])
        return (batch.tolist() for batch in np.split(order, np.flatnonzero(np.diff(number)) + 1) if len(batch))

    def _predict_batch(self, examples: Sequence[Example], evidence: bool) -> list[Prediction]:
        output = self(self.processor.collate(examples), output_attentions=evidence)

        def rows(logits: torch.Tensor) -> list[np.ndarray]:
            arrays = zip(logits.float().cpu().numpy(), examples, strict=True)
            return [array[: example.num_choices or None] for array, example in arrays]

        predictions = [Prediction(logits, {}, {}) for logits in rows(output.logits)]
        if not all(np.isfinite(prediction.logits).all() for prediction in predictions):
            raise ValueError(
                "The model's scores are NaN or infinite: its training diverged, or a feature is not finite."
            )
        for kind, names in {"stream_logits": self.config.stream_names, "prior_logits": self.config.prior_names}.items():
            for name in names:
                for prediction, row in zip(predictions, rows(output[kind][name]), strict=True):
                    getattr(prediction, kind)[name] = row
        for it, example in zip(predictions, examples, strict=True):
            if example.proposals:
                it.logits, it.others = widen(self.config, it.logits, it.prior_logits, example.proposals)
        for name in output.keys() - {"loss", "logits", "stream_logits", "prior_logits"} if evidence else ():
            for tensor in output[name][-1:] if isinstance(output[name], tuple) else [output[name]]:
                for prediction, row in zip(predictions, tensor.float().cpu().numpy(), strict=True):
                    prediction.evidence[name] = row
        return predictions
