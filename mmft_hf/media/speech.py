"""Timed subtitles from speech, by Whisper."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import logging

from mmft_hf.acceleration.attention import use_tiled_attention
from mmft_hf.acceleration.frozen import for_inference
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.pretrained import ModelSource, quietly
from mmft_hf.media.sound import SAMPLE_RATE, Sound, Track, audible, audio_tracks
from mmft_hf.modeling.formats import Cue
from mmft_hf.modeling.tensors import without_cudnn_attention
from mmft_hf.progress import progress_bar

logger = logging.get_logger(__name__)

NO_SPEECH = 0.35  # Whisper's probability that nobody speaks, above which its text is invented: see docs/speech.md
_TICK = 0.02  # seconds between Whisper's time stamps
_PROMPT_TOKENS = 4
_LOOP_REPEATS, _LOOP_TOKENS = 4, 32  # a loop has at least this many of each
_SHORT_WINDOW = 8  # seconds: in no script do their words fill the decoder
_LONG_RECORDING = 60  # seconds: it gets a progress bar
_WINDOWS_AT_ONCE = 8  # writing a token for each takes little longer than for one


class Transcription(NamedTuple):
    """What one run of Whisper heard."""

    cues: list[Cue]
    language: str | None
    no_speech: float


class _Heard(NamedTuple):
    """A window with the encoder's output, the likeliest language, and the probability that nobody speaks."""

    window: Sound
    states: Tensor
    language: str | None
    no_speech: float


class Transcriber:
    def __init__(self, source: ModelSource, no_speech_threshold: float = NO_SPEECH) -> None:
        config = source.config()
        if config.model_type != "whisper":
            raise ValueError(f"The speech model must be a Whisper model, and {source.name} is not one.")
        self.model = for_inference(source.load(WhisperForConditionalGeneration, config))
        use_tiled_attention(self.model)
        self.spectrogram = source.part(WhisperFeatureExtractor)
        self.tokenizer = source.tokenizer(config, clean_up_tokenization_spaces=False)
        self.settings = self.model.generation_config
        self.first_stamp = self.settings.no_timestamps_token_id + 1
        self.no_speech_threshold = no_speech_threshold

    @torch.inference_mode()
    def transcribe(self, windows: Sequence[Sound]) -> Iterator[Transcription]:
        """The speech in windows of up to 30 s, in no order. What Whisper leaves of one is heard anew."""
        waiting = list(windows)
        while batch := waiting[:_WINDOWS_AT_ONCE]:
            del waiting[:_WINDOWS_AT_ONCE]
            spoken = [it for it in map(self._listen, batch) if it.no_speech <= self.no_speech_threshold]
            for heard, tokens in zip(spoken, self._generate(spoken) if spoken else [], strict=True):
                cues, rest = self._divide(tokens, heard.window)
                yield Transcription(
                    [it for it in cues if any(map(str.isalnum, it["text"]))], heard.language, heard.no_speech
                )
                waiting += audible(rest)

    def _listen(self, window: Sound) -> _Heard:
        model, settings = self.model, self.settings
        features = self.spectrogram(window.samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        encoded = model.get_encoder()(features.to(model.device, model.dtype))
        opening = torch.tensor([[settings.decoder_start_token_id]], device=model.device)
        following = model(encoder_outputs=encoded, decoder_input_ids=opening).logits[0, 0].float().softmax(-1).cpu()
        language = None
        if getattr(settings, "is_multilingual", False):
            language = max(settings.lang_to_id, key=lambda token: following[settings.lang_to_id[token]])
        return _Heard(window, encoded[0], language, float(following[settings.no_timestamps_token_id - 1]))

    def _generate(self, spoken: list[_Heard]) -> list[list[int]]:
        """Each window's words and time stamps, up to its end, a loop or the most that Whisper can write."""

        def looping(tokens: Tensor, scores: Tensor, **_: Any) -> Tensor:
            return torch.tensor([self._repeats_from(row) is not None for row in tokens.tolist()], device=tokens.device)

        with quietly():
            return self.model.generate(
                encoder_outputs=BaseModelOutput(torch.cat([it.states for it in spoken])),
                return_timestamps=True,
                force_unique_generate_call=True,
                max_new_tokens=self.model.config.max_target_positions - _PROMPT_TOKENS,
                stopping_criteria=[looping],
                **({"language": [it.language for it in spoken], "task": "transcribe"} if spoken[0].language else {}),
            ).tolist()

    def _divide(self, tokens: list[int], window: Sound) -> tuple[list[Cue], Sequence[Sound]]:
        """A window's cues, and what is left of it where Whisper broke off, looped or ran out of tokens."""
        end, loop = self.settings.eos_token_id, self._repeats_from(tokens)
        finished = end in tokens and loop is None
        tokens = tokens[: tokens.index(end) if finished else loop]
        finished = finished and min(tokens[-2:]) < self.first_stamp  # two stamps say that more speech follows
        cues, open_cue = self._cues(tokens, window)
        reached = cues[-1]["end"] - window.start if cues else 0
        if not finished and reached >= 1:
            return cues, [window.part(int(reached * SAMPLE_RATE))]
        if not finished and window.seconds > _SHORT_WINDOW:
            return [], window.split(len(window.samples) // 3, 2 * len(window.samples) // 3)
        return [*cues, open_cue] if open_cue else cues, []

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
        transcriber: gives the model. It is called only when something is audible, and then for each few windows.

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
        for windows in batched(track.windows(), _WINDOWS_AT_ONCE):
            with without_cudnn_attention():
                transcriptions = list(transcriber().transcribe(windows))
            for transcription in transcriptions:
                cues += transcription.cues
                languages[transcription.language] += len(transcription.cues)
            progress.update(round(windows[-1].end) - progress.n)
        progress.update(max(0, total - progress.n))
    cues.sort(key=lambda cue: cue["start"])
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
