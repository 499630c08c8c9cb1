"""Running a model over many questions. Validation, `evaluate` and the pipeline all come through here."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
import torch.distributed as dist
from tqdm.auto import tqdm
from transformers import AutoConfig, AutoModel, AutoProcessor

from mmft_hf.modeling.base import VideoQAConfig, VideoQAModel
from mmft_hf.modeling.layers import Linear
from mmft_hf.modeling.precision import default_device, default_dtype
from mmft_hf.modeling.processing import Example, VideoQAProcessor
from mmft_hf.run_files import UNFINISHED_FILE

logger = logging.getLogger(__name__)

TASK = "video-question-answering"

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]
PRECISIONS = get_args(Precision)

# A batch's size, in tokens and frames. A CPU does best on what fits its caches, and a GPU on much more.
_BATCH_COST = {"cpu": 2048, "cuda": 32768}


@dataclass(slots=True)
class Prediction:
    """One question's outputs, cut to its own choices.

    Attributes:
        logits: a score for each choice, or for each answer in `id2label`; or the unrounded count, of shape (1,).
        stream_logits: MMFT-BERT's logits by stream.
        evidence: on request. MMFT-BERT's last "fusion_attention", (choices, 1 + sources, 1 + sources), or GNNM's
            "clip_weights" (choices or 1, clips) and "frame_weights" (choices or 1, clips, frames).
    """

    logits: np.ndarray
    stream_logits: dict[str, np.ndarray]
    evidence: dict[str, np.ndarray]


def load_run(run: str | Path) -> tuple[VideoQAModel, VideoQAProcessor]:
    """The model and processor in a folder or on the Hub, run by this package's code and never by theirs."""
    if Path(run).exists() and not (Path(run) / "config.json").is_file():
        raise ValueError(f"{run} holds no finished run. If its training was interrupted, repeat that command.")
    if Path(run, UNFINISHED_FILE).exists():
        logger.warning("The last training into %s has not finished. This is the model from before it.", run)
    try:
        config = AutoConfig.from_pretrained(run, trust_remote_code=False)
    except OSError as error:
        raise ValueError(f"{run} is neither a run's folder nor a model that you can reach on the Hub.") from error
    if not isinstance(config, VideoQAConfig):
        raise ValueError(f"{run} is a {config.model_type} model, not MMFT-BERT or GNNM-VQA.")
    model = AutoModel.from_pretrained(run, config=config, trust_remote_code=False)
    return model, AutoProcessor.from_pretrained(run, trust_remote_code=False)


def batch_costs(examples: Sequence[Example]) -> np.ndarray:
    """The work that each example adds to those before it: its tokens, and its frames if its video is a new one."""
    costs, last_video = [], None
    for example in examples:
        cost = sum(array.shape[-1] for array in example.tokens)
        if (appearance := example.features.get("appearance")) is not None:
            frames = int(np.prod(np.shape(appearance)[:-1]))
            cost += frames * (example.video_key != last_video) + frames * (1 + 4 * example.num_choices) // 8
        costs.append(cost)
        last_video = example.video_key
    return np.array(costs)


def on_device(batch: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """Without waiting for a GPU, and without walking the lists of lengths."""
    return {name: it.to(device, non_blocking=True) if torch.is_tensor(it) else it for name, it in batch.items()}


class Predictor:
    """A model and its processor, on a device and in a precision."""

    def __init__(self, model: VideoQAModel, processor: VideoQAProcessor, dtype: torch.dtype):
        """Use `model` as it is, with products taken in `dtype`."""
        self.model, self.processor, self.dtype = model, processor, dtype
        self.config = model.config

    @classmethod
    def serve(cls, model: VideoQAModel, processor: VideoQAProcessor, precision: Precision = "auto") -> Self:
        """Ready `model` for inference, rounding its large weights once instead of at every call."""
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
        if precision == "int8" and model.device.type != "cpu":
            raise ValueError("int8 is for a CPU. Hide the GPU with CUDA_VISIBLE_DEVICES=, or use another precision.")
        if precision == "int8" and getattr(model.config.encoder_config, "model_type", "").startswith("deberta"):
            raise ValueError("In int8 a DeBERTa encoder answers much worse, and hardly sooner. Use another precision.")
        dtype = {"auto": default_dtype(model.device), "int8": torch.qint8}.get(precision) or getattr(torch, precision)
        for module in model.float().eval().modules():
            if isinstance(module, Linear):
                module.serve(dtype)
        return cls(model, processor, torch.float32 if precision == "int8" else dtype)

    @classmethod
    def load(cls, run: str | Path, precision: Precision = "auto") -> Self:
        model, processor = load_run(run)
        return cls.serve(model.to(default_device()), processor, precision)

    def __call__(self, batch: Mapping[str, Any], **options: Any) -> Any:
        """The model's own output for one batch from the processor."""
        device = self.model.device
        if self.model.training:
            self.model.eval()
        with torch.no_grad(), torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.model(**on_device(batch, device), **options)

    def predict(
        self, examples: Sequence[Example], *, evidence: bool = False, progress: str | None = None, shard: bool = False
    ) -> list[Prediction]:
        """A prediction for each example, in order.

        Args:
            progress: the label of a progress bar, to show one.
            shard: divide the work among the running processes. All must call, and all get every prediction.
        """
        rank, world = (dist.get_rank(), dist.get_world_size()) if shard and dist.is_initialized() else (0, 1)
        batches = list(self._batches(examples))[rank::world]
        done: list[tuple[int, Prediction]] = []
        for indices in tqdm(batches, desc=progress, leave=False, disable=not progress or rank > 0):
            done += zip(indices, self._predict_batch([examples[index] for index in indices], evidence), strict=True)
        if world > 1:
            from accelerate.utils import gather_object  # `import mmft_hf` needs only torch and transformers

            done = gather_object(done)
        return [prediction for _, prediction in sorted(done, key=lambda pair: pair[0])]

    def _batches(self, examples: Sequence[Example]) -> Iterator[list[int]]:
        """Batches of about equal work, with each video's questions together."""
        by_video: dict[tuple[int, ...], list[int]] = {}
        for index, example in enumerate(examples):
            by_video.setdefault(example.video_key, []).append(index)
        order = np.array([index for indices in by_video.values() for index in indices], dtype=int)
        costs = batch_costs([examples[index] for index in order])
        number = (np.cumsum(costs) - costs) // _BATCH_COST.get(self.model.device.type, _BATCH_COST["cuda"])
        return (batch.tolist() for batch in np.split(order, np.flatnonzero(np.diff(number)) + 1) if len(batch))

    def _predict_batch(self, examples: Sequence[Example], evidence: bool) -> list[Prediction]:
        output = self(self.processor.collate(examples), output_attentions=evidence)
        shown = {name: output[name] for name in ("clip_weights", "frame_weights") if name in output}
        if output.get("attentions"):
            shown["fusion_attention"] = output.attentions[-1]

        def rows(tensor: torch.Tensor) -> list[np.ndarray]:
            arrays = zip(tensor.float().cpu().numpy(), examples, strict=True)
            return [array[: example.num_choices or None] for array, example in arrays]

        logits = rows(output.logits)
        if not all(np.isfinite(row).all() for row in logits):
            raise ValueError(
                "The model's scores are NaN or infinite: its training diverged, or a feature is not finite."
            )
        streams = {name: rows(tensor) for name, tensor in output.get("stream_logits", {}).items()}
        weights = {name: rows(tensor) for name, tensor in shown.items()}
        return [
            Prediction(row, *({name: it[index] for name, it in group.items()} for group in (streams, weights)))
            for index, row in enumerate(logits)
        ]


def probabilities(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def answer_names(config: VideoQAConfig, choices: Sequence[str]) -> Sequence[str]:
    """What each logit of a multiple-choice or open-ended model stands for."""
    return choices if config.task == "multiple_choice" else [name for _, name in sorted(config.id2label.items())]


def rounded_count(config: VideoQAConfig, count: float) -> int:
    """A count as it is scored: whole, and within the model's range, or else not negative."""
    low, high = config.count_bounds
    return int(min(max(np.floor(count + 0.5), low), high))
