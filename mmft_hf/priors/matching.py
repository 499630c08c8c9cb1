"""`matching`: the likeness of an answer's text to the frames, by the appearance backbone's text tower."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
import transformers

from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.pretrained import ModelSource, quietly
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.priors import AnswerMatching
from mmft_hf.modeling.processing import Inputs
from mmft_hf.priors.base import FrozenOptions, Prior, PriorData
from mmft_hf.priors.frozen import FrozenModel, Query, Response
from mmft_hf.priors.responses import respond
from mmft_hf.tasks import MultipleChoice, OpenEnded, task_of

_MEAN_OF_VIDEOS = 256


class TextTower(FrozenModel):
    """Its response's state is the unit vector of the query's text."""

    def __init__(self, source: ModelSource, dtype: torch.dtype) -> None:
        config = source.config()
        if not hasattr(config, "text_config"):
            raise ValueError(f"{source.name} has no text tower. Use a model such as SigLIP or CLIP.")
        self.model = source.load_lean(transformers.MODEL_MAPPING[type(config)], config, dtype)
        del self.model.vision_model
        self.model, self.length = for_inference(self.model, dtype), config.text_config.max_position_embeddings
        with quietly():
            self.tokenizer = source.tokenizer(config)

    @torch.inference_mode()
    def respond(self, queries: Sequence[Query]) -> list[Response]:
        # SigLIP reads its last position, so it needs the padding that it was trained with.
        options = {"padding": "max_length", "truncation": True, "max_length": self.length, "return_tensors": "pt"}
        ids = self.tokenizer([query.question for query in queries], **options).input_ids
        vectors = self.model.get_text_features(ids.to(self.model.device)).pooler_output.float()
        return [Response(vector[None]) for vector in torch.nn.functional.normalize(vectors, dim=-1).cpu().numpy()]


def _tower_class(source: ModelSource) -> type[TextTower]:
    return TextTower


def embed_texts(name: str, spec: FeatureSpec, texts: Sequence[str], options: FrozenOptions) -> np.ndarray:
    """Unit vectors from the text tower of the model `name`."""
    queries = [Query(text.lower(), (), "") for text in texts]
    return np.concatenate(
        [it.states for it in respond(_tower_class, ModelSource.pinned(name, spec, for_text=True), queries, options)]
    )


class Matching(Prior):
    name, tasks, usual_weight = "matching", (MultipleChoice.name, OpenEnded.name), 50.0
    licence_and_limits: ClassVar[dict[str, str]] = {
        "google/siglip2-base-patch16-224": "Apache-2.0. It matches single pictures with short texts."
    }

    def frozen_model(self, processor: Any) -> str:
        return processor.feature_spec.appearance_backbone

    def runs_to_answer(self, processor: Any) -> bool:
        return task_of(processor).has_choices  # open answers' vectors are in the model's weights

    def check(self, processor: Any) -> None:
        if not hasattr(
            (source := ModelSource.pinned(self.frozen_model(processor), processor.feature_spec)).config(), "text_config"
        ):
            raise ValueError(
                f"`matching` needs a backbone with a text tower, such as SigLIP or CLIP, not {source.name}."
            )

    def _embed(self, processor: Any, texts: Sequence[str], options: FrozenOptions) -> np.ndarray:
        return embed_texts(self.frozen_model(processor), processor.feature_spec, texts, options)

    def values(self, processor: Any, rows: Sequence[Inputs], options: FrozenOptions) -> list[dict[str, np.ndarray]]:
        if not (choices := [choice for row in rows for choice in row["choices"]]):
            return super().values(processor, rows, options)
        ends = np.cumsum([len(row["choices"]) for row in rows])[:-1]
        return [{self.name: own} for own in np.split(self._embed(processor, choices, options), ends)]

    def fit(self, config: Any, processor: Any, data: PriorData) -> dict[str, torch.Tensor]:
        module = AnswerMatching(config.num_labels, config.appearance_size)
        videos = list({id(row["appearance"]): row["appearance"] for row in data.rows}.values())
        videos = videos[:: -(-len(videos) // _MEAN_OF_VIDEOS)]
        module.mean.copy_(module.pool(torch.from_numpy(np.stack(videos))).mean(dim=0))
        if answers := task_of(config).answers:
            module.answers.copy_(torch.from_numpy(self._embed(processor, answers, data.options)))
        return module.state_dict()
