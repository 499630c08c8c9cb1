"""Timed subtitles from speech, by Whisper."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.pretrained import ModelSource, quietly
from mmft_hf.modeling.formats import Cue

SAMPLE_RATE = 16_000
_WINDOW = 30 * SAMPLE_RATE  # all that Whisper hears at once
_STEP = SAMPLE_RATE // 10
_SILENCE = 1e-3  # root mean square: 60 dB below full scale
_NO_SPEECH = 0.35  # Whisper's own probability that nobody speaks, above which its text is invented
_REPETITIVE = 2.4  # text that compresses more than this is Whisper caught in a loop
_TOKENS_PER_SECOND = 8


def _loudness(samples: np.ndarray) -> np.ndarray:
    """Of each tenth of a second."""
    return samples[: len(samples) // _STEP * _STEP].reshape(-1, _STEP).std(axis=1)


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
            cut = earliest + int(_loudness(samples[earliest:_WINDOW]).argmin()) * _STEP + _STEP // 2
            yield start, samples[:cut]
            start, runs, length = start + cut / SAMPLE_RATE, [samples[cut:]], length - cut
    if runs:
        yield start, np.concatenate(runs)


def audible_windows(sound: Iterable[tuple[float, np.ndarray]]) -> Iterator[tuple[float, np.ndarray]]:
    """Regroup timed samples into windows of up to 30 s, cut at quiet moments and trimmed of the silence around them."""
    for start, samples in _windows(sound):
        if len(audible := np.flatnonzero(_loudness(samples) > _SILENCE)):
            first, last = max(0, audible[0] - 2) * _STEP, (audible[-1] + 3) * _STEP
            yield start + int(first) / SAMPLE_RATE, samples[first:last]


class Transcriber:
    def __init__(self, source: ModelSource) -> None:
        config = source.config()
        if config.model_type != "whisper":
            raise ValueError(f"The speech model must be a Whisper model, and {source.name} is not one.")
        self.model = for_inference(source.load(WhisperForConditionalGeneration, config))
        self.spectrogram = source.part(WhisperFeatureExtractor)
        self.tokenizer = source.part(AutoTokenizer, config=config)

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
        # The last words may lack a closing time stamp, which counts in steps of 20 ms.
        closing = settings.no_timestamps_token_id + 1 + int(seconds / 0.02)
        spoken = [token for token in tokens[0].tolist() if token != settings.eos_token_id]
        cues: list[Cue] = []
        for segment in self.tokenizer.decode([*spoken, closing], output_offsets=True)["offsets"]:
            text, (first, last) = segment["text"].strip(), segment["timestamp"]
            looping = len(text.encode()) > _REPETITIVE * len(zlib.compress(text.encode()))
            repeated = bool(cues) and cues[-1]["text"] == text
            if first < seconds and any(map(str.isalnum, text)) and not (looping or repeated):
                begins, ends = max(0.0, start + first), start + min(last, seconds)
                cues.append(Cue(start=round(begins, 2), end=round(ends, 2), text=text))
        return cues
