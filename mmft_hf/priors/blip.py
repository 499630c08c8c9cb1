"""BLIP-VQA over several frames, whose tokens its question encoder reads as one sequence.

The stock model projects those tokens to keys and values again for each question. Here that is done once for a video.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import BlipForQuestionAnswering
from transformers.models.blip.modeling_blip import BlipAttention

from mmft_hf.acceleration import replace_modules
from mmft_hf.acceleration.attention import tiled_attention
from mmft_hf.acceleration.blip import TiledBlipAttention
from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.pretrained import ModelSource, Normalizer
from mmft_hf.priors.frozen import MAX_ANSWER_TOKENS, NUM_ANSWERS, FrozenModel, Query, Response, likeliest_tokens, merged
from mmft_hf.priors.wording import without_article

_MAX_TEXT_TOKENS = 64
_LEAST_SHARE = 0.02  # an answer that has fallen below this share of the best one's probability is not completed


class Memory(NamedTuple):
    """What a text model attends to: each layer's keys and values, (sequences, heads, tokens, width), and their mask."""

    layers: list[tuple[Tensor, Tensor]]
    mask: Tensor | None = None


def _attend_to_frames(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Among (1, heads, tokens, width). On a CPU the fused kernel takes twice as long for a question or two."""
    if query.is_cpu and query.shape[2] <= _MAX_TEXT_TOKENS:
        return tiled_attention(query[0], keys[0], values[0], query.shape[-1] ** -0.5)[None]
    return F.scaled_dot_product_attention(query, keys, values)


class Blip(FrozenModel):
    def __init__(self, source: ModelSource, dtype: torch.dtype) -> None:
        config = source.config()
        self.model = for_inference(source.load_lean(BlipForQuestionAnswering, config, dtype), dtype, lean=True)
        replace_modules(self.model, {BlipAttention: TiledBlipAttention})
        self.tokenizer = source.tokenizer(config)
        self.normalize = Normalizer(source.image_processor(), self.model)
        self.side, self.text_config = config.vision_config.image_size, config.text_config
        self._last: tuple[Any, Memory] | None = None

    @torch.inference_mode()
    def encode_frames(self, frames: np.ndarray) -> Tensor:
        at_once = 1 if self.model.device.type == "cpu" else len(frames)  # one frame's attention fits a CPU's cache
        return torch.cat(
            [self.model.vision_model(it).last_hidden_state for it in self.normalize(frames).split(at_once)]
        )

    @torch.inference_mode()
    def respond(self, queries: Sequence[Query]) -> list[Response]:
        encoder, decoder, start = self.model.text_encoder, self.model.text_decoder.bert, self.text_config.bos_token_id
        ids, mask = self._tokens([query.question for query in queries])
        questions = self._run(encoder, ids, self._frames(queries[0].context))
        memory = self._memory(decoder, questions, mask[:, None, None])

        responses = [Response(np.empty(0)) for _ in queries]
        if rows := [row for row, query in enumerate(queries) for _ in query.choices]:
            ids, mask = self._tokens([without_article(it) for query in queries for it in query.choices])
            ids[:, 0], lengths = start, mask.sum(dim=1)
            states = self._run(decoder, ids[:, :-1], memory, rows)
            scores = self._log_probabilities(states).gather(-1, ids[:, 1:, None])[..., 0] * mask[:, 1:]
            scores = 2 * scores.sum(dim=1) / (lengths - 1)  # as if each were one word and its end, so length is no harm
            states = torch.cat([questions[rows, 0], states[range(len(rows)), lengths - 2]], dim=-1)
            counts = [len(query.choices) for query in queries]
            for response, own, scored in zip(responses, states.split(counts), scores.split(counts), strict=True):
                response.states, response.choice_scores = own.half().cpu().numpy(), scored.tolist()
        if rows := [row for row, query in enumerate(queries) if not query.choices]:
            states = self._run(decoder, ids.new_full((len(rows), 1), start), memory, rows)[:, 0]
            first = dict(zip(rows, self._log_probabilities(states), strict=True))
            for row, own in zip(rows, torch.cat([questions[rows, 0], states], dim=-1), strict=True):
                responses[row] = Response(
                    own[None].half().cpu().numpy(), [], likeliest_tokens(first[row], self.tokenizer)
                )
            for row, answers in self._complete({it: first[it] for it in rows if queries[it].generate}, memory).items():
                responses[row].answers = answers
        return responses

    def _tokens(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        options = {"padding": True, "truncation": True, "max_length": _MAX_TEXT_TOKENS, "split_special_tokens": True}
        tokens = self.tokenizer(texts, return_tensors="pt", **options).to(self.model.device)
        return tokens.input_ids, tokens.attention_mask.bool()

    def _log_probabilities(self, states: Tensor) -> Tensor:
        return self.model.text_decoder.cls(states).float().log_softmax(dim=-1)

    def _complete(self, first: dict[int, Tensor], memory: Memory) -> dict[int, dict[str, float]]:
        """For each row, its likeliest first tokens, each continued greedily to its end."""
        done: dict[int, list[tuple[str, float]]] = {row: [] for row in first}
        floor = {row: float(scores.max()) + np.log(_LEAST_SHARE) for row, scores in first.items()}
        beams = [
            (row, [self.text_config.bos_token_id, int(token)], float(score))
            for row, scores in first.items()
            for score, token in zip(*scores.topk(NUM_ANSWERS), strict=True)
        ]
        while beams:
            ids = torch.tensor([tokens for _, tokens, _ in beams], device=self.model.device)
            states = self._run(self.model.text_decoder.bert, ids, memory, [row for row, _, _ in beams])[:, -1]
            steps, following = (it.tolist() for it in self._log_probabilities(states).max(dim=-1))
            continuing = []
            for (row, tokens, score), step, token in zip(beams, steps, following, strict=True):
                if token == self.text_config.sep_token_id or len(tokens) > MAX_ANSWER_TOKENS:
                    done[row].append((self.tokenizer.decode(tokens[1:], skip_special_tokens=True), score + step))
                elif score + step > floor[row] or not done[row]:
                    continuing.append((row, [*tokens, token], score + step))
            beams = continuing
        return {row: dict(islice(merged(answers).items(), NUM_ANSWERS)) for row, answers in done.items()}

    def _frames(self, tokens: Any) -> Memory:
        if self._last is None or self._last[0] is not tokens:
            joined = torch.tensor(tokens, device=self.model.device).flatten(0, 1)[None].to(self.model.dtype)
            self._last = tokens, self._memory(self.model.text_encoder, joined)
        return self._last[1]

    def _heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.text_config.num_attention_heads, -1)).transpose(1, 2)

    def _memory(self, text_model: Any, states: Tensor, mask: Tensor | None = None) -> Memory:
        projections = (layer.crossattention.self for layer in text_model.encoder.layer)
        layers = [
            (self._heads(it.key(states)).contiguous(), self._heads(it.value(states)).contiguous()) for it in projections
        ]
        return Memory(layers, mask)

    def _run(self, text_model: Any, ids: Tensor, memory: Memory, rows: list[int] | None = None) -> Tensor:
        """The encoder, whose texts all attend to one `memory`; or the decoder, whose texts attend to its `rows`."""
        is_real = ids != self.text_config.pad_token_id
        is_real[:, 0] = True
        places, index = is_real.nonzero(as_tuple=True), torch.tensor(rows or [], device=ids.device)

        def padded(tokens: Tensor) -> Tensor:
            return tokens.new_zeros(*ids.shape, tokens.shape[-1]).index_put_(places, tokens)

        def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
            attended = F.scaled_dot_product_attention(
                self._heads(padded(query)), key, value, mask, is_causal=mask is None
            )
            return attended.transpose(1, 2).flatten(2)[places]

        states = text_model.embeddings(input_ids=ids)[places]  # (tokens, width): no padding enters a linear layer
        for layer, (keys, values) in zip(text_model.encoder.layer, memory.layers, strict=True):
            own = layer.attention.self
            key, value = self._heads(padded(own.key(states))), self._heads(padded(own.value(states)))
            attended = attend(own.query(states), key, value, is_real[:, None, None] if rows is None else None)
            states = layer.attention.output(attended, states)

            query = layer.crossattention.self.query(states)
            if memory.mask is None:
                attended = _attend_to_frames(self._heads(query[None]), keys, values)[0].transpose(0, 1)
            else:
                attended = attend(query, keys[index], values[index], memory.mask[index])
            states = layer.crossattention.output(attended.flatten(1), states)
            states = layer.output(layer.intermediate(states), states)
        return padded(states)
