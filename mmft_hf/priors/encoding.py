"""From a processor's inputs to its examples, by way of the frozen models that its priors need."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from mmft_hf.modeling.priors import ANSWERERS, STATES
from mmft_hf.modeling.processing import Example, Inputs, VideoQAProcessor
from mmft_hf.priors.answerer import Answerer
from mmft_hf.priors.base import FrozenOptions, Prior
from mmft_hf.priors.matching import Matching
from mmft_hf.priors.overlap import Overlap
from mmft_hf.priors.probe import Probe
from mmft_hf.priors.proposals import Proposals, propose, takes_proposals
from mmft_hf.priors.reader import Reader
from mmft_hf.priors.routing import needs_dialogue
from mmft_hf.priors.vqa import VQA
from mmft_hf.tasks import task_of

PRIORS: dict[str, Prior] = {prior.name: prior() for prior in (Overlap, Matching, Probe, VQA, Reader)}


def with_frozen_values(processor: Any, rows: Sequence[Inputs], options: FrozenOptions | None = None) -> list[Inputs]:
    """Checked rows, each with its `frozen` values. A prior that is not asked about a question gives it zeros."""
    rows, task = [processor.checked(row) | {"frozen": {}} for row in rows], task_of(processor)
    asked = [processor.priors_for(row) for row in rows]
    for name in processor.priors:
        own = [row for row, names in zip(rows, asked, strict=True) if name in names]
        for row, values in zip(own, PRIORS[name].values(processor, own, options or FrozenOptions()), strict=True):
            if processor.reads_on_demand:  # no network could take states that are there for some questions only
                values.pop(STATES, None)
            elif STATES in values and STATES in row["frozen"]:
                values[STATES] = np.concatenate([row["frozen"][STATES], values[STATES]], axis=-1)
            row["frozen"] |= values
        for row in rows if name in ANSWERERS else ():
            row["frozen"].setdefault(name, np.zeros(len(task.names(row["choices"])) or 1, np.float32))
    return rows


def encode_rows(processor: Any, rows: Sequence[Inputs], options: FrozenOptions) -> list[Example]:
    """`processor.encode`. A question with nothing to choose among is left to a frozen answerer's proposals."""
    proposers = [
        _proposer(processor, row) if options.propose and takes_proposals(processor, row) else None for row in rows
    ]
    proposals: dict[int, Proposals] = {}
    for prior in filter(None, dict.fromkeys(proposers)):  # first, since these responses also hold the scores
        places = [place for place, proposer in enumerate(proposers) if proposer is prior]
        for place, answers in zip(places, prior.answers(processor, [rows[it] for it in places], options), strict=True):
            proposals[place] = propose(processor, prior.name, rows[place], answers)

    scored = {place: row for place, row in enumerate(rows) if not (place in proposals and proposals[place].stand_alone)}
    if options.propose and task_of(processor).answers:  # any choices only narrow its answers afterwards
        scored = {place: row | {"choices": []} for place, row in scored.items()}
    own = with_frozen_values(processor, list(scored.values()), options) if processor.priors else list(scored.values())
    encoded = dict(zip(scored, processor.encode(own) if own else [], strict=True))
    examples = [encoded.get(place) or Example([], 0, {}, processor.empty_inputs(row)) for place, row in enumerate(rows)]
    for place, proposed in proposals.items():
        examples[place].proposals = proposed
    return examples


def _proposer(processor: Any, row: Inputs) -> Answerer:
    names = [name for name in processor.priors_for(row) if name in ANSWERERS]
    if len(names) > 1:
        lines = [line.text for line in processor.dialogue(row)]
        names = [Reader.name if needs_dialogue(row["question"], (), lines) else VQA.name]
    return cast(Answerer, PRIORS[names[0]])


VideoQAProcessor.run_frozen_models = with_frozen_values
