"""Timed subtitles from speech, by Whisper."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.utils import logging

from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.pretrained import ModelSource, quietly
from mmft_hf.media.sound import SAMPLE_RATE, Sound, Track, audible, audio_tracks
from mmft_hf.modeling.formats import Cue
from mmft_hf.progress import progress_bar

logger = logging.get_logger(__name__)

NO_SPEECH = 0.35  # Whisper's probability that nobody speaks, above which its text is invented: see docs/speech.md
_TICK = 0.02  # seconds between Whisper's time stamps
_PROMPT_TOKENS = 4
_LOOP_REPEATS, _LOOP_TOKENS = 4, 32  # a loop has at least this many of each
_SHORT_WINDOW = 8  # seconds: in no script do their words fill the decoder
_LONG_RECORDING = 60  # seconds: it gets a progress bar
_DECODING_ATTENTION = "mmft_hf_decoding"


def _decoding_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """For one query in bfloat16 on a CPU, plain products take a seventh of the fused kernel's time."""
    if query.shape[2] > 1 or mask is not None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    weights = (query @ key.mT * options["scaling"]).softmax(dim=-1)  # (batch, heads, 1, keys)
    return (weights @ value).transpose(1, 2), None


AttentionInterface.register(_DECODING_ATTENTION, _decoding_attention)


class Passage(NamedTuple):
    """What one run of Whisper heard."""

    cues: list[Cue]
    language: str | None
    no_speech: float


class Transcriber:
    def __init__(self, source: ModelSource, no_speech_threshold: float = NO_SPEECH) -> None:
        config = source.config()
        if config.model_type != "whisper":
            raise ValueError(f"The speech model must be a Whisper model, and {source.name} is not one.")
        self.model = for_inference(source.load(WhisperForConditionalGeneration, config))
        if self.model.device.type == "cpu" and self.model.dtype == torch.bfloat16:
            self.model.set_attn_implementation(_DECODING_ATTENTION)
        self.spectrogram = source.part(WhisperFeatureExtractor)
        self.tokenizer = source.part(AutoTokenizer, config=config, clean_up_tokenization_spaces=False)
        self.settings = self.model.generation_config
        self.first_stamp = self.settings.no_timestamps_token_id + 1
        self.no_speech_threshold = no_speech_threshold

    @torch.inference_mode()
    def transcribe(self, window: Sound) -> Iterator[Passage]:
        """The speech in up to 30 s. Where Whisper breaks off, loops or runs out of tokens, it hears the rest anew."""
        encoded, language, no_speech = self._listen(window)
        if no_speech > self.no_speech_threshold:
            return
        tokens, finished = self._generate(encoded, language)
        cues, open_cue = self._cues(tokens, window)
        reached = cues[-1]["end"] - window.start if cues else 0
        length = len(window.samples)
        rest: tuple[Sound, ...] = ()
        if not finished and reached >= 1:
            rest = (window.part(int(reached * SAMPLE_RATE)),)
        elif not finished and window.seconds > _SHORT_WINDOW:
            cues, rest = [], window.split(length // 3, 2 * length // 3)
        elif open_cue:
            cues.append(open_cue)
        yield Passage([cue for cue in cues if any(map(str.isalnum, cue["text"]))], language, no_speech)
        for part in audible(rest):
            yield from self.transcribe(part)

    def _listen(self, window: Sound) -> tuple[Any, str | None, float]:
        """The encoder's output, the likeliest language, and the probability that nobody speaks."""
        model, settings = self.model, self.settings
        features = self.spectrogram(window.samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        encoded = model.get_encoder()(features.to(model.device, model.dtype))
        opening = torch.tensor([[settings.decoder_start_token_id]], device=model.device)
        following = model(encoder_outputs=encoded, decoder_input_ids=opening).logits[0, 0].float().softmax(-1).cpu()
        language = None
        if getattr(settings, "is_multilingual", False):
            language = max(settings.lang_to_id, key=lambda token: following[settings.lang_to_id[token]])
        return encoded, language, float(following[settings.no_timestamps_token_id - 1])

    def _generate(self, encoded: Any, language: str | None) -> tuple[list[int], bool]:
        """Words and time stamps, less a loop's repeats, and whether they are all that the window holds."""

        def looping(tokens: Tensor, scores: Tensor, **_: Any) -> Tensor:
            return torch.tensor([self._repeats_from(tokens[0].tolist()) is not None], device=tokens.device)

        with quietly():
            tokens = self.model.generate(
                encoder_outputs=encoded,
                return_timestamps=True,
                force_unique_generate_call=True,
                max_new_tokens=self.model.config.max_target_positions - _PROMPT_TOKENS,
                stopping_criteria=[looping],
                **({"language": language, "task": "transcribe"} if language else {}),
            )[0].tolist()
        if tokens[-1] != self.settings.eos_token_id:
            return tokens[: self._repeats_from(tokens)], False
        return tokens, min(tokens[-3:-1]) < self.first_stamp  # two stamps at the end say that more speech follows

    def _repeats_from(self, tokens: list[int]) -> int | None:
        """If the words end in a loop, the place where its second round begins."""
        places = [place for place, token in enumerate(tokens) if token < self.settings.eos_token_id]
        words = [tokens[place] for place in places]
        for period in range(1, len(words) // _LOOP_REPEATS + 1):
            length = max(_LOOP_REPEATS * period, _LOOP_TOKENS)
            if length <= len(words) and words[-length:-period] == words[period - length :]:
                return places[period - length]
        return None

    def _cues(self, tokens: list[int], window: Sound) -> tuple[list[Cue], Cue | None]:
        """Those that a time stamp closes, and the last words if none does."""
        cues: list[Cue] = []
        words: list[int] = []
        start = window.start

        def cue(end: float) -> Cue:
            text = self.tokenizer.decode(words).replace("\N{REPLACEMENT CHARACTER}", "").strip()
            return Cue(start=round(max(0.0, start), 2), end=round(max(0.0, end), 2), text=text)

        for token in tokens:
            if token >= self.first_stamp:
                time = min(window.start + (token - self.first_stamp) * _TICK, window.end)
                if words:
                    cues.append(cue(time))
                start, words = time, []
            elif token < self.settings.eos_token_id and start < window.end:
                words.append(token)
        return cues, cue(window.end) if words else None


class _Transcript(NamedTuple):
    """What was heard on one track, and the language of most of it."""

    track: Track
    cues: list[Cue]
    language: str | None


def transcribe_file(path: Path, transcriber: Callable[[], Transcriber]) -> list[Cue]:
    """What is said in a file, on the first track that holds speech and on those that belong with it.

    Tracks are heard one by one and not mixed, so that music on one cannot drown a voice on another.

    Args:
        transcriber: gives the model. It is called only when something is audible, and then for each window.

    Raises:
        UnreadableVideo: if the file cannot be opened, or none of its sound can be decoded.
    """
    tracks = audio_tracks(path)
    main: _Transcript | None = None
    cues: list[Cue] = []
    for track in tracks:
        if main and not track.belongs_with(main.track):
            continue
        heard = _transcribe_track(track, transcriber)
        if heard.cues and not (main and _translates(heard, main)):
            main = main or heard
            cues += [cue for cue in heard.cues if not _echoes(cue, cues)]
    if damaged := next((track for track in tracks if track.incomplete), None):
        if damaged.error and not any(track.decoded for track in tracks):
            raise UnreadableVideo(f"its sound cannot be decoded ({damaged.error})")
        seconds = max(track.decoded for track in tracks)
        logger.warning("%s seems damaged or cut short. The %.1f s of sound that remain are used.", path, seconds)
    return sorted(cues, key=lambda cue: cue["start"])


def _transcribe_track(track: Track, transcriber: Callable[[], Transcriber]) -> _Transcript:
    cues: list[Cue] = []
    languages: Counter[str | None] = Counter()
    total, hidden = round(track.duration), 0 < track.duration < _LONG_RECORDING
    with progress_bar(f"Transcribing {track.path.name}", total, hidden, unit="s") as progress:
        for window in track.windows():
            for passage in transcriber().transcribe(window):
                cues += passage.cues
                languages[passage.language] += len(passage.cues)
            progress.update(round(window.end) - progress.n)
        progress.update(max(0, total - progress.n))
    return _Transcript(track, cues, max(languages, key=languages.__getitem__, default=None))


def _during(span: Cue, cues: list[Cue]) -> list[Cue]:
    return [cue for cue in cues if cue["start"] < span["end"] and span["start"] < cue["end"]]


def _translates(other: _Transcript, main: _Transcript) -> bool:
    """Whether it is in another language and mostly spoken at the same times. Many files do not label their tracks."""
    simultaneous = [cue for cue in other.cues if _during(cue, main.cues)]
    return other.language != main.language and len(simultaneous) > len(other.cues) / 2


def _echoes(cue: Cue, earlier: list[Cue]) -> bool:
    """Whether another track says much the same at that time, as a second mix or a neighbour's microphone does."""
    text, *others = (regex.sub(r"\W", "", it["text"].casefold()) for it in (cue, *_during(cue, earlier)))
    said = "".join(others)
    trigrams = [text[place : place + 3] for place in range(max(1, len(text) - 2))]
    return sum(trigram in said for trigram in trigrams) > len(trigrams) / 2


# Letters of the scripts that take Whisper more than 8 tokens a second, or that compress as well as a loop.
_COSTLY_LETTER = regex.compile(r"(?![\p{Latin}\p{Common}\p{Cyrillic}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}])\p{L}")


def was_misheard(path: Path, cues: list[Cue]) -> bool:
    """Whether cues that an earlier release made from this file's sound must be made again. Whisper is not run.

    It heard only FFmpeg's choice of track, in a plain downmix, at its raw time stamps. It gave up at the
    first error, allowed 8 tokens a second, and dropped text that compressed well.
    """
    if any(_COSTLY_LETTER.search(cue["text"]) for cue in cues):
        return True
    try:
        tracks = audio_tracks(path)
    except UnreadableVideo:
        return False  # hearing it again would give nothing
    main = None
    for track in tracks:
        if main and not track.belongs_with(main):
            continue
        for window in track.windows():
            if not track.is_best or track.jumped or track.cancelled or track.error:
                return True
            if cues:
                main = track
            elif _may_be_speech(window):  # all of it may have been dropped as a loop
                return True
    return False


def _may_be_speech(window: Sound) -> bool:
    """Whether it swells and fades, unlike a hum or a hiss. Only Whisper could tell it from music."""
    quiet, loud = np.percentile(window.loudness(), [10, 90])
    return bool(loud > 1.5 * quiet)
