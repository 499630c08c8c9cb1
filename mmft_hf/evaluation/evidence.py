"""One question's answer and what it rests on, as HTML. `mmft-hf explain` and the web app both show this."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from mmft_hf.evaluation.markup import render
from mmft_hf.families.base import Evidence, family_of
from mmft_hf.inference import Prediction
from mmft_hf.media.frames import VideoLike
from mmft_hf.media.reader import sample_frames
from mmft_hf.modeling.base import VideoQAConfig
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.priors.reader import Reader, lines_read
from mmft_hf.priors.vqa import VQA
from mmft_hf.tasks import Label, probabilities, task_of

_MOST_CHOICES, _MOST_OPEN_ANSWERS = 10, 5
_PLAIN_FRAMES, _FRAME_SIDE = 6, 144


@dataclass
class _Option:
    """A choice or an answer, with its probability by the model and by each stream, and its fusion attention."""

    letter: str
    text: str
    probability: float
    chosen: bool
    true: bool
    streams: list[float]
    attention: list[list[float]]


@dataclass
class _Shot:
    """A frame. Where it stands for a clip, it has the weights of that clip and of its frames."""

    seconds: float | None = None
    picture: str | None = None
    weight: float | None = None
    frame_weights: Sequence[float] = ()


def render_evidence(
    config: VideoQAConfig,
    processor: VideoQAProcessor,
    question: str,
    choices: Sequence[str] | None,
    inputs: Mapping[str, Any],
    prediction: Prediction,
    video: VideoLike | None = None,
    *,
    truth: Label | None = None,
    caption: str = "",
    with_style: bool = True,
) -> str:
    """A fragment without scripts or links, which takes its text colour from the page around it, light or dark.

    Args:
        inputs: the processor's keyword arguments.
        prediction: from `Predictor.predict(..., evidence=True)`.
        video: where frames come from. Without it there are none.
        truth: the right choice's index, the right answer or the right count, if it is known.
        caption: a line above the question.
        with_style: false on a page that includes `evidence.css.jinja` itself.
    """
    task, choices, evidence = task_of(config), list(choices or ()), Evidence()
    if len(prediction.logits):
        chosen = int(prediction.logits.argmax())
        evidence = family_of(config).evidence(config, processor, dict(inputs), prediction.evidence, chosen)
    row = {**inputs, "question": question, "choices": choices}
    if Reader.name in processor.priors_for(row) and (lines := lines_read(processor, row)):
        evidence.passages["what the reader read"] = lines
    streams = prediction.stream_logits if len(prediction.stream_logits) > 1 else {}
    parts = {name: logits for name, logits in (streams | prediction.prior_logits).items() if logits.any()}
    options, count = [], None
    if task.has_probabilities:
        names = [*task.names(choices)[: len(prediction.logits)], *prediction.others]
        options = _options(names, task.has_choices and bool(choices), prediction, parts, evidence, truth)
    else:
        count = task.decode(prediction.logits)
    looked = not processor.reads_on_demand or VQA.name in processor.priors_for(row)
    shots, why_no_frames = _shots(processor, inputs, evidence, video if looked else None)
    return render(
        "evidence.html",
        question=question,
        caption=caption,
        options=options,
        count=count,
        unrounded=prediction.logits[:1].sum(),
        truth=truth,
        right=count == truth or any(option.chosen and option.true for option in options),
        streams={name: (config.stream_names | config.prior_names)[name] for name in parts},
        attention_names=evidence.attention_names,
        shots=shots,
        why_no_frames=why_no_frames,
        passages=evidence.passages,
        with_style=with_style,
    )


def _options(
    names: Sequence[str],
    are_choices: bool,
    prediction: Prediction,
    parts: dict[str, np.ndarray],
    evidence: Evidence,
    truth: Label | None,
) -> list[_Option]:
    """The choices in their order, or the likeliest answers; and the true one in any case."""
    joint, attention = prediction.probabilities(), evidence.attention
    streams = [np.pad(probabilities(logits), (0, len(prediction.others))) for logits in parts.values()]
    true = [index for index, name in enumerate(names) if truth == (index if are_choices else name)]
    ranked = np.argsort(-joint, kind="stable").tolist()
    shown = list(dict.fromkeys(ranked[: _MOST_CHOICES if are_choices else _MOST_OPEN_ANSWERS] + true))
    return [
        _Option(
            letter=(chr(ord("A") + index) if len(names) <= 26 else str(index + 1)) if are_choices else "",
            text=names[index],
            probability=float(joint[index]),
            chosen=index == ranked[0],
            true=index in true,
            streams=[float(stream[index]) for stream in streams],
            attention=[] if attention is None else attention[index].tolist(),
        )
        for index in (sorted(shown) if are_choices else shown)
    ]


def _shots(
    processor: VideoQAProcessor, inputs: Mapping[str, Any], evidence: Evidence, video: VideoLike | None
) -> tuple[list[_Shot], str | None]:
    """A frame for each weighted clip, or else a few across the span; and why not, if the video is unreadable."""
    spec = processor.feature_spec
    shots: list[_Shot] = []
    count = spec.vqa_frames if VQA.name in processor.priors else _PLAIN_FRAMES
    places = list(range(count))
    if (clips := evidence.clip_weights) is not None:
        frames = evidence.frame_weights
        within = [[]] * len(clips) if frames is None else frames.tolist()
        shots = [_Shot(weight=weight, frame_weights=it) for weight, it in zip(clips.tolist(), within, strict=True)]
        if spec.sampling == "uniform" and frames is not None:  # the very frame that weighs most in each clip
            count, places = frames.size, (np.arange(len(shots)) * frames.shape[-1] + frames.argmax(axis=-1)).tolist()
        else:  # the clips' centres divide the span evenly
            count = 8 * (len(shots) + 1)
            places = list(range(8, count, 8))
    if video is None:
        return shots, None

    start, end = (inputs.get(name) if processor.use_time_spans else None for name in ("start", "end"))
    try:
        sampled = sample_frames(video, count, start, end, _FRAME_SIDE, spec.folder_frame_rate)
    except (ValueError, OSError):  # its message holds a path, and a page gets passed on
        return shots, "The video could not be read, so there are no frames."
    shots = shots or [_Shot() for _ in places]
    for shot, place in zip(shots, places, strict=True):
        shot.seconds, shot.picture = sampled[place][0], _as_data_url(sampled[place][1])
    return shots, None


def _as_data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
