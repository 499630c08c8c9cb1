"""Models that are asked by a prompt: encoder-decoders, causal ones, and those that also see frames."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from string import ascii_uppercase
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.pretrained import ModelSource, Normalizer, quietly
from mmft_hf.priors.frozen import MAX_ANSWER_TOKENS, FrozenModel, Query, Response, likeliest_tokens, merged

_BEAMS, _MAX_PIECE_TOKENS = 3, 1024
_PLACE = "\0"  # stands for the user's words in a chat template, so that these never pass through it


class LanguageModel(FrozenModel):
    """Choices are lettered, and scored by their letter. A state is the mean over a choice's tokens, or the question's,
    and then the state that predicts the answer; for a choice, times its letter's embedding."""

    classes: Any  # by the class of their config

    def __init__(self, source: ModelSource, dtype: torch.dtype) -> None:
        config = source.config()
        model = source.load_lean(self.classes[type(config)], config, dtype)
        self.tokenizer = source.tokenizer(config)
        self.before, self.after = self.surroundings()
        space = " " if self.after and not self.tokenizer.decode(self.after)[-1].isspace() else ""
        self.bracket = self._ids(f"{space}(A")[:-1]  # the answer is begun with it, which gained 7 points for Flan-T5
        self.letters = [self._ids(f"{space}({letter}")[-1] for letter in ascii_uppercase]
        self.letter_embeddings = model.get_output_embeddings().weight[self.letters].detach().float()
        self.model = for_inference(model, dtype, lean=True)

    def surroundings(self) -> tuple[list[int], list[int]]:
        """The tokens before a prompt, and after it."""
        raise NotImplementedError

    def first_step(self, embeddings: Tensor, begun: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """The prompt's states; and for an answer that has `begun`, the state and the logits of its next token."""
        raise NotImplementedError

    def embed(self, ids: list[int], query: Query) -> Tensor:
        return self.model.get_input_embeddings()(torch.tensor([ids], device=self.model.device))

    def opening(self, query: Query) -> list[int]:
        return self._ids(f"{query.context}\n\n") if len(query.context) else []

    def _ids(self, text: str, special: bool = False) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": not special, "verbose": False}
        return self.tokenizer(text, **options).input_ids[: None if special else _MAX_PIECE_TOKENS]

    @torch.inference_mode()
    def respond(self, queries: Sequence[Query]) -> list[Response]:
        return list(map(self._respond, queries))  # a prompt is long enough to fill a product, and needs no padding

    def _respond(self, query: Query) -> Response:
        texts = [f"Question: {query.question}\n"]
        texts += [f"({letter}) {choice}\n" for letter, choice in zip(ascii_uppercase, query.choices, strict=False)]
        request = "Answer with the letter of the right option." if query.choices else _open_request(query.question)
        pieces = [self.before + self.opening(query), *map(self._ids, texts), self._ids(request) + self.after]
        embeddings = self.embed(list(chain(*pieces)), query)
        prompt_states, state, logits = (
            it.float() for it in self.first_step(embeddings, self.bracket if query.choices else [])
        )
        ends = list(accumulate(map(len, pieces)))
        means = torch.stack([prompt_states[first:last].mean(dim=0) for first, last in pairwise(ends[:-1])])
        if count := len(query.choices):
            states = torch.cat([means[1:], state * self.letter_embeddings[:count].to(state.device)], dim=-1)
            return Response(_halved(states), logits[self.letters[:count]].log_softmax(dim=-1).tolist())
        first_tokens = likeliest_tokens(logits.log_softmax(dim=-1), self.tokenizer)
        answers = self._generate(embeddings) if query.generate else None
        return Response(_halved(torch.cat([means, state[None]], dim=-1)), [], first_tokens, answers)

    def _generate(self, embeddings: Tensor) -> dict[str, float]:
        beams = {"num_beams": _BEAMS, "num_return_sequences": _BEAMS, "length_penalty": 0.0, "do_sample": False}
        with quietly():
            output = self.model.generate(
                inputs_embeds=embeddings,
                attention_mask=torch.ones(embeddings.shape[:2], dtype=torch.long, device=embeddings.device),
                max_new_tokens=MAX_ANSWER_TOKENS,
                eos_token_id=self.tokenizer.eos_token_id,
                output_scores=True,
                return_dict_in_generate=True,
                **beams,
            )
        texts = self.tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
        lines = (text.strip().partition("\n")[0] for text in texts)
        return merged(zip(lines, output.sequences_scores.tolist(), strict=True))


class EncoderDecoder(LanguageModel):
    classes = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING

    def surroundings(self) -> tuple[list[int], list[int]]:
        return [], [self.tokenizer.eos_token_id]

    def first_step(self, embeddings: Tensor, begun: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        start = torch.tensor([[self.model.config.decoder_start_token_id, *begun]], device=embeddings.device)
        output = self.model(
            inputs_embeds=embeddings, decoder_input_ids=start, output_hidden_states=True, use_cache=False
        )
        return output.encoder_last_hidden_state[0], output.decoder_hidden_states[-1][0, -1], output.logits[0, -1]


class Causal(LanguageModel):
    classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING

    def surroundings(self) -> tuple[list[int], list[int]]:
        prompt = f"{self.tokenizer.bos_token or ''}{_PLACE}\nAnswer:"
        if self.tokenizer.chat_template:
            message = {"role": "user", "content": self.content()}
            prompt = self.tokenizer.apply_chat_template([message], tokenize=False, add_generation_prompt=True)
        before, _, after = prompt.partition(_PLACE)
        return self._ids(before, special=True), self._ids(after, special=True)

    def content(self) -> Any:
        return _PLACE

    def first_step(self, embeddings: Tensor, begun: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        ids = torch.tensor([begun], dtype=torch.long, device=embeddings.device)
        embeddings = torch.cat([embeddings, self.model.get_input_embeddings()(ids)], dim=1)
        states = self.model.base_model(inputs_embeds=embeddings, use_cache=False).last_hidden_state[0]
        return states, states[-1], self.model.get_output_embeddings()(states[-1:])[0]


class VisionLanguage(Causal):
    """SmolVLM2 and Idefics3, with each frame as one image."""

    classes = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    model_types = ("smolvlm", "idefics3")

    def __init__(self, source: ModelSource, dtype: torch.dtype) -> None:
        super().__init__(source, dtype)
        self.normalize = Normalizer(source.image_processor(), self.model)
        self.side = self.model.config.vision_config.image_size

    def content(self) -> Any:
        return [{"type": "text", "text": _PLACE}]

    @torch.inference_mode()
    def encode_frames(self, frames: np.ndarray) -> Tensor:
        features = self.model.get_image_features(self.normalize(frames)[None].contiguous()).pooler_output
        return torch.cat([*features]).reshape(len(frames), -1, features[0].shape[-1])

    def opening(self, query: Query) -> list[int]:
        frames, tokens, _ = np.shape(query.context)
        frame = f"<fake_token_around_image><global-img>{'<image>' * tokens}<fake_token_around_image>"
        return self._ids(frame * frames, special=True)

    def embed(self, ids: list[int], query: Query) -> Tensor:
        embeddings = super().embed(ids, query)
        places = torch.tensor(ids) == self.model.config.image_token_id
        embeddings[0, places] = torch.tensor(query.context).flatten(0, 1).to(embeddings)
        return embeddings


def _open_request(question: str) -> str:
    return "Answer with a number." if "how many" in question.casefold() else "Answer with a word or a short phrase."


def _halved(states: Tensor) -> np.ndarray:
    return states.clamp(-6e4, 6e4).half().cpu().numpy()
