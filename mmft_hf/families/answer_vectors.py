"""Answers as vectors in the space of the frames' features, from a dual-tower backbone's text tower."""

from collections.abc import Sequence

import torch
import transformers
from tqdm.auto import trange

from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.pretrained import ModelSource, quietly
from mmft_hf.media.provenance import revision_of
from mmft_hf.modeling.feature_spec import FeatureSpec

_BATCH_SIZE = 32


def text_tower_of(spec: FeatureSpec) -> ModelSource:
    name = spec.appearance_backbone
    source = ModelSource(name, revision_of(name, spec.revisions.get(name)))
    if not hasattr(source.config(), "text_config"):
        raise ValueError(f"answer_matching needs a backbone with a text tower, such as SigLIP or CLIP, not {name}.")
    return source


@torch.no_grad()
def embed_answers(source: ModelSource, answers: Sequence[str]) -> torch.Tensor:
    """A unit vector for each answer."""
    config = source.config()
    model = for_inference(source.load(transformers.AutoModel, config))
    with quietly():
        tokenizer = source.part(transformers.AutoTokenizer, config=config)
    vectors = []
    for first in trange(0, len(answers), _BATCH_SIZE, desc="Embedding the answers", leave=False):
        tokens = tokenizer(  # SigLIP reads its last position, so it needs the padding that it was trained with
            [answer.lower() for answer in answers[first : first + _BATCH_SIZE]],
            padding="max_length",
            truncation=True,
            max_length=config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        vectors.append(model.get_text_features(tokens.input_ids.to(model.device)).pooler_output)
    return torch.nn.functional.normalize(torch.cat(vectors).float().cpu(), dim=-1)
