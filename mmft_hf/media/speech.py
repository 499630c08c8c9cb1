"""Timed subtitles from speech, by Whisper."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from ..modeling.formats import Cue
from .pretrained import Checkpoint, for_inference, quietly

SAMPLE_RATE = 16_000
_WINDOW = 30 * SAMPLE_RATE  # all that Whisper hears at once
_BEAT = SAMPLE_RATE // 10
_SILENCE = 1e-3  # root mean square: 60 dB below full scale
_NO_SPEECH = 0.35  # Whisper's own probability that nobody speaks, above which its text is invented
_REPETITIVE = 2.4  # text that compresses more than this is Whisper caught in a loop
_TOKENS_PER_SECOND = 8


def _loudness(samples: np.ndarray) -> np.ndarray:
    """Of each tenth of a second."""
    return samples[: len(samples) // _BEAT * _BEAT].reshape(-1, _BEAT).std(axis=1)


def _windows(sound: Iterable[tuple[float, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
    runs: list[np.ndarray] = []
    start, length = 0.0, 0
    for time, run in sound:
        if not runs or abs(time - start - length / SAMPLE_RATE) > 1:  # the first run, or one after a gap
            if runs:
                yield start, np.concatenate(runs)
            start, runs, length = time, [], 0
        runs.append(run)
        length += len(run)
        while length >= _WINDOW:
            samples, earliest = np.concatenate(runs), _WINDOW - 5 * SAMPLE_RATE
            cut = earliest + int(_loudness(samples[earliest:_WINDOW]).argmin()) * _BEAT + _BEAT // 2
            yield start, samples[:cut]
            start, runs, length = start + cut / SAMPLE_RATE, [samples[cut:]], length - cut
    if runs:
        yield start, np.concatenate(runs)


def audible_windows(sound: Iterable[tuple[float, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
    """Regroup timed samples into windows of up to 30 s, cut at quiet moments and trimmed of the silence around them."""
    for start, samples in _windows(sound):
        if len(audible := np.flatnonzero(_loudness(samples) > _SILENCE)):
            first, last = max(0, audible[0] - 2) * _BEAT, (audible[-1] + 3) * _BEAT
            yield start + int(first) / SAMPLE_RATE, samples[first:last]


class Transcriber:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config()
        if config.model_type != "whisper":
            raise ValueError(f"The speech model must be a Whisper model, and {checkpoint.name} is not one.")
        self.model = for_inference(checkpoint.load(WhisperForConditionalGeneration, config))
        self.spectrogram = WhisperFeatureExtractor.from_pretrained(checkpoint.name, **checkpoint.hub_arguments)
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.name, **checkpoint.hub_arguments)

    @torch.inference_mode()
    def transcribe(self, samples: np.ndarray, start: float) -> list[Cue]:
        """The cues of one window that begins at `start`: none unless somebody speaks."""
        model, settings, seconds = self.model, self.model.generation_config, len(samples) / SAMPLE_RATE
        features = self.spectrogram(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        heard = model.get_encoder()(features.to(model.device, model.dtype))
        opening = torch.tensor([[settings.decoder_start_token_id]], device=model.device)
        following = model(encoder_outputs=heard, decoder_input_ids=opening).logits[0, 0].float().softmax(-1)
        if following[settings.no_timestamps_token_id - 1] > _NO_SPEECH:
            return []

        language = {}
        if getattr(settings, "is_multilingual", False):
            likeliest = max(settings.lang_to_id, key=lambda token: following[settings.lang_to_id[token]])
            language = {"language": likeliest, "task": "transcribe"}
        with quietly():
            tokens = model.generate(
                encoder_outputs=heard,
                return_timestamps=True,
                force_unique_generate_call=True,
                max_new_tokens=16 + int(_TOKENS_PER_SECOND * seconds),
                **language,
            )
        cues: list[Cue] = []
        for first, last, words in self._segments(tokens[0].tolist(), seconds):
            text = self.tokenizer.decode(words, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()
            looping = len(text.encode()) > _REPETITIVE * len(zlib.compress(text.encode()))
            if (
                first < seconds
                and any(map(str.isalnum, text))
                and not looping
                and not (cues and cues[-1]["text"] == text)
            ):
                cues.append(
                    Cue(start=round(max(0.0, start + first), 2), end=round(start + min(last, seconds), 2), text=text)
                )
        return cues

    def _segments(self, tokens: list[int], seconds: float) -> Iterator[tuple[float, float, list[int]]]:
        """Split at the time stamps, which count in steps of 20 ms. The last words may lack a closing one."""
        zero, opened, words = self.model.generation_config.no_timestamps_token_id + 1, 0.0, []
        for token in tokens:
            if token < zero:
                words.append(token)
            else:
                yield opened, (token - zero) * 0.02, words
                opened, words = (token - zero) * 0.02, []
        yield opened, seconds, words
