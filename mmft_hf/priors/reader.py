"""`reader`: a frozen instruction-tuned language model, over the dialogue."""

from typing import Any, ClassVar

import transformers

from mmft_hf.media.pretrained import ModelSource
from mmft_hf.modeling.processing import Inputs
from mmft_hf.modeling.windows import Passage, most_relevant
from mmft_hf.priors.answerer import Answerer
from mmft_hf.priors.wording import stems

MAX_WORDS = 200  # of dialogue. With a question and its choices, that is within the 512 tokens that T5 was tuned on.

_FLAN = "Apache-2.0. It reads English best, and answers from what it knows where the dialogue does not say."


class Reader(Answerer):
    name = "reader"
    licence_and_limits: ClassVar[dict[str, str]] = {"google/flan-t5-base": _FLAN, "google/flan-t5-large": _FLAN}

    @staticmethod
    def model_class(source: ModelSource) -> Any:
        from mmft_hf.priors.language_models import Causal, EncoderDecoder

        config = source.config()
        if config.is_encoder_decoder and type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
            return EncoderDecoder
        if any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in config.architectures or ()):
            return Causal
        raise ValueError(f"reader_model must be a language model that writes text, such as Flan-T5, not {source.name}.")

    def frozen_model(self, processor: Any) -> str:
        return processor.feature_spec.reader_model

    def context(self, processor: Any, row: Inputs) -> str:
        return "\n".join(line.text for line in lines_read(processor, row))


def lines_read(processor: Any, row: Inputs) -> list[Passage]:
    """The lines near the span, each once; or as many of those that best match the question as there is room for."""
    lines = list({line.text: line for line in processor.dialogue(row) if line.text.strip()}.values())
    if not lines:
        return []
    words = [stems(line.text) for line in lines]
    query = stems(" ".join([row["question"], *row["choices"]]))
    kept = most_relevant(words, query, MAX_WORDS, [line.in_span for line in lines])
    return [lines[index]._replace(text=" ".join(lines[index].text.split()[:MAX_WORDS])) for index in kept]
