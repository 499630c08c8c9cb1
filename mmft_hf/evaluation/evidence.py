"""One question's answer and what it rests on, as HTML. `mmft-hf explain` and the web app both show this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmft_hf.evaluation.markup import render
from mmft_hf.evaluation.shots import strips
from mmft_hf.families.base import Evidence, family_of
from mmft_hf.inference import Prediction
from mmft_hf.media.frames import VideoLike
from mmft_hf.modeling.base import VideoQAConfig
from mmft_hf.modeling.processing import VideoQAProcessor
from mmft_hf.priors.reader import Reader, lines_read
from mmft_hf.replies import Reading, Reply
from mmft_hf.tasks import Label, probabilities, task_of

_MOST_CHOICES, _MOST_OPEN_ANSWERS = 26, 5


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


def render_evidence(
    config: VideoQAConfig,
    processor: VideoQAProcessor,
    question: str,
    choices: Sequence[str] | None,
    inputs: Mapping[str, Any],
    prediction: Prediction,
    video: VideoLike | None = None,
    **options: Any,
) -> str:
    """`render_reply`, for the processor's keyword arguments and a prediction from `predict(..., evidence=True)`."""
    reading = Reading({**inputs, "question": question, "choices": list(choices or ())}, prediction)
    return render_reply(config, processor, question, Reply(prediction, [reading], []), video, **options)


def render_reply(
    config: VideoQAConfig,
    processor: VideoQAProcessor,
    question: str,
    reply: Reply,
    video: VideoLike | None = None,
    *,
    truth: Label | None = None,
    caption: str = "",
    with_style: bool = True,
    with_buttons: bool = False,
) -> str:
    """A fragment without scripts or links, which takes its text colour from the page around it, light or dark.

    Args:
        video: where frames come from. Without it there are none.
        truth: the right choice's index, the right answer or the right count, if it is known.
        caption: a line above the question.
        with_style: false on a page that includes `evidence.css.jinja` itself.
        with_buttons: moments are buttons, for a page that can play them.
    """
    task, prediction, best = task_of(config), reply.prediction, reply.readings[0].inputs
    evidences = [_evidence(config, processor, reading, prediction) for reading in reply.readings]
    streams = prediction.stream_logits if len(prediction.stream_logits) > 1 else {}
    parts = {name: logits for name, logits in (streams | prediction.prior_logits).items() if logits.any()}
    options, count, are_choices = [], None, task.has_choices and bool(best["choices"])
    if task.has_probabilities:
        names = [*task.names(best["choices"])[: len(prediction.logits)], *prediction.others]
        options = _options(names, are_choices, prediction, parts, evidences[0], truth)
    else:
        count = task.decode(prediction.logits)
    readings = [
        {"inputs": it.inputs, "strips": strips(processor, it.inputs, own, video), "passages": own.passages}
        for it, own in zip(reply.readings, evidences, strict=True)
    ]
    return render(
        "evidence.html",
        question=question,
        understood=best["question"] if best["question"] != question else None,
        caption=caption,
        doubt=reply.doubt,
        moments=reply.moments,
        options=options,
        unlisted=len(best["choices"]) - len(options) if are_choices else 0,
        count=count,
        unrounded=prediction.logits[:1].sum(),
        truth=truth,
        right=count == truth or any(option.chosen and option.true for option in options),
        streams={name: (config.stream_names | config.prior_names)[name] for name in parts},
        attention_names=evidences[0].attention_names,
        readings=readings,
        with_style=with_style,
        with_buttons=with_buttons,
    )


def _evidence(config: VideoQAConfig, processor: VideoQAProcessor, reading: Reading, together: Prediction) -> Evidence:
    row, evidence = reading.inputs, Evidence()
    if len(together.logits):
        outputs, chosen = reading.prediction.evidence, int(together.logits.argmax())
        evidence = family_of(config).evidence(config, processor, row, outputs, chosen)
    if Reader.name in processor.priors_for(row) and (lines := lines_read(processor, row)):
        evidence.passages["what the reader read"] = lines
    return evidence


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
