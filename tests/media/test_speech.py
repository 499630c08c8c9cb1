import shutil
import subprocess
import tracemalloc
from functools import cache
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
import transformers
from av.stream import Disposition
from media_samples import gather_inputs, make_table, numbered, processor_for, write_video

from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.media.reader import extract
from mmft_hf.media.sound import SAMPLE_RATE, Sound, audible, audio_tracks, windows
from mmft_hf.media.speech import Transcriber, Transcription, transcribe_file, was_misheard
from mmft_hf.modeling.feature_spec import FeatureSpec

WHISPER = "openai/whisper-tiny"
LISTENER = processor_for(FeatureSpec(speech_model=WHISPER), ["subtitles"])
PHRASES = {300: ("en", "To the museum."), 500: ("en", "Bring cheese."), 700: ("fr", "Allons voir l'exposition.")}
MUSEUM, CHEESE, FRENCH = (text for _, text in PHRASES.values())
TAMIL = "இன்று வானிலை மிகவும் நன்றாக இருக்கிறது, நாங்கள் அனைவரும் கடைக்குச் செல்கிறோம்."


def tone(pitch, start=0, end=4, length=4):
    times = np.arange(length * SAMPLE_RATE) / SAMPLE_RATE
    return np.sin(2 * np.pi * pitch * times) * (start <= times) * (times < end) / 4


def write_sound(path, *tracks, labels=(), clock=0, codec="mp3", seconds=4, options=None):
    """A video with these tracks, each (time,) or (2, time). A label is a language or a disposition."""
    with av.open(path, "w", options=options) as container:
        video = container.add_stream("libx264", 10, width=64, height=32)
        streams = [container.add_stream(codec, SAMPLE_RATE, layout=("mono", "stereo")[it.ndim - 1]) for it in tracks]
        for stream in streams[:1]:
            stream.disposition = Disposition.default
        for stream, label in zip(streams, labels, strict=False):
            if isinstance(label, str):
                stream.metadata["language"] = label
            else:
                stream.disposition = label
        for index, pixels in enumerate(numbered(10 * seconds)):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = 10 * clock + index
            container.mux(video.encode(frame))
        container.mux(video.encode())
        for stream, track in zip(streams, tracks, strict=True):
            layout = stream.codec_context.layout
            samples = av.AudioFrame.from_ndarray(np.atleast_2d(track).astype(np.float32), "fltp", layout)
            samples.sample_rate, samples.pts = SAMPLE_RATE, clock * SAMPLE_RATE
            container.mux([*stream.encode(samples), *stream.encode()])
    return path


def hear_tones(windows):
    """In Whisper's place: a window's pitch stands for a phrase."""
    for window in windows:
        pitch = abs(np.fft.rfft(window.samples)).argmax() / window.seconds
        language, text = PHRASES[round(pitch, -2)]
        yield Transcription([{"start": window.start, "end": window.end, "text": text}], language, no_speech=0)


def cues_of(path):
    return transcribe_file(path, lambda: SimpleNamespace(transcribe=hear_tones))


@cache
def tiny_whisper():
    return Transcriber(ModelSource(WHISPER))


def texts(cues):
    return [cue["text"] for cue in cues]


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr("mmft_hf.media.speech.logger.handlers", [caplog.handler])
    return caplog


def test_windows_keep_every_audible_sample_at_its_time():
    rng = np.random.default_rng(0)
    for _ in range(5):
        sound = rng.normal(0, 0.1, rng.integers(1, 100) * SAMPLE_RATE).astype(np.float32)
        cuts = np.unique([0, *rng.integers(0, len(sound), 9)])
        runs = map(Sound, 7 + cuts / SAMPLE_RATE, np.split(sound, cuts[1:]), strict=True)
        starts, parts = zip(*audible(windows(runs)), strict=True)
        assert np.array_equal(np.concatenate(parts), sound) and max(map(len, parts)) <= 30 * SAMPLE_RATE
        np.testing.assert_allclose(starts, 7 + np.cumsum([0, *map(len, parts[:-1])]) / SAMPLE_RATE)


def test_silence_loads_no_model(tmp_path):
    for tracks in ([], [tone(0)]):
        video = write_sound(tmp_path / "a.mp4", *tracks)
        assert transcribe_file(video, pytest.fail) == [] and not was_misheard(video, [])


@pytest.mark.parametrize(
    ("tracks", "labels", "expected", "misheard"),
    [
        ([tone(0), tone(500)], ["eng", "deu"], [CHEESE], True),
        ([tone(500, 3, 4), tone(300, 0, 1)], [], [MUSEUM, CHEESE], True),
        ([tone(300), tone(500, 1, 2)], ["eng", "eng"], [MUSEUM, CHEESE], True),
        ([tone(300, 0, 1), tone(700, 3, 4)], [], [MUSEUM, FRENCH], True),
        ([tone(300), tone(0)], [], [MUSEUM], False),
        ([tone(300), tone(700)], ["eng", "fra"], [MUSEUM], False),
        ([tone(300), tone(500)], ["eng", Disposition.comment], [MUSEUM], False),
        ([tone(300), tone(700)], [], [MUSEUM], True),  # only Whisper can tell this and the next from two speakers
        ([tone(300), tone(300)], [], [MUSEUM], True),
    ],
    ids=["silent first", "turns", "at once", "two tongues", "silent second", "dub", "commentary", "bare dub", "copy"],
)
def test_tracks_that_belong_together_are_heard(tmp_path, tracks, labels, expected, misheard):
    video = write_sound(tmp_path / "a.mkv", *tracks, labels=labels)
    cues = cues_of(video)
    assert texts(cues) == expected and was_misheard(video, cues) == misheard


@pytest.mark.parametrize(
    ("right", "cancels"),
    [(tone(300), False), (tone(0), False), (-tone(300), True), (tone(300, 0, 2) - tone(300, 2, 4), True)],
    ids=["in phase", "left only", "out of phase", "from midway"],
)
def test_channels_do_not_cancel(tmp_path, right, cancels):
    video = write_sound(tmp_path / "a.mkv", np.stack([tone(300), right]), codec="flac")
    (window,) = audio_tracks(video)[0].windows()
    assert window.seconds > 3.9 and window.loudness().min() > 0.1
    assert was_misheard(video, cues_of(video)) == cancels


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_recording_cut_short_keeps_its_speech(tmp_path, suffix, notices):
    options = {"movflags": "faststart"} if suffix == ".mp4" else None
    video = write_sound(tmp_path / f"a{suffix}", tone(300, 0, 8, 8), seconds=8, options=options)
    assert cues_of(video)[0]["end"] > 7.9 and not notices.text
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    (cue,) = cues_of(video)
    assert cue["text"] == MUSEUM and 3 < cue["end"] < 7 and f"{video} seems damaged or cut short" in notices.text


def test_sound_after_damage_keeps_its_time_and_ruined_sound_is_refused(tmp_path, notices):
    video = write_sound(tmp_path / "a.mp4", tone(300, 0, 8, 8), seconds=8)

    def ruin(first, last):
        content = bytearray(video.read_bytes())
        with av.open(video) as container:
            for packet in container.demux(audio=0):
                if packet.size and first <= packet.pts * packet.time_base < last:
                    content[packet.pos : packet.pos + packet.size] = b"U" * packet.size
        video.write_bytes(content)

    ruin(2, 5)
    np.testing.assert_allclose([(it["start"], it["end"]) for it in cues_of(video)], [(0, 2), (5, 8)], atol=0.15)
    assert "damaged" in notices.text and was_misheard(video, cues_of(video))
    ruin(-1, 9)
    with pytest.raises(UnreadableVideo, match="its sound cannot be decoded"):
        cues_of(video)


@pytest.mark.parametrize("clocks", [(100, 700, 1300), (100, 100, 100), (700, 1, 300), (100, 104, 108)])
def test_joined_pieces_follow_each_other(tmp_path, clocks):
    """The sound ends before the picture in each piece, so its own length cannot say where the next begins."""
    pieces = (write_sound(tmp_path / "piece.ts", tone(300, 1, 2, 2), clock=clock).read_bytes() for clock in clocks)
    (video := tmp_path / "a.ts").write_bytes(b"".join(pieces))
    cues = cues_of(video)
    np.testing.assert_allclose([cue["end"] for cue in cues], [2, 6, 10], atol=0.15)
    assert was_misheard(video, cues) == (clocks != (100, 104, 108))


def test_sound_that_pauses_under_the_picture_has_not_jumped(tmp_path):
    pieces = [(100, 20), (120, 1)]
    content = (write_sound(tmp_path / "piece.ts", tone(300, length=1), clock=c, seconds=s) for c, s in pieces)
    (video := tmp_path / "a.ts").write_bytes(b"".join(piece.read_bytes() for piece in content))
    np.testing.assert_allclose([cue["start"] for cue in cues_of(video)], [0, 20], atol=0.15)


def test_a_long_recording_takes_no_more_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("mmft_hf.media.speech._WINDOWS_AT_ONCE", 2)
    peaks = []
    for seconds in (130, 400):
        video = write_sound(tmp_path / "a.mkv", tone(300, 0, seconds, seconds), codec="flac")
        tracemalloc.start()
        assert cues_of(video)[-1]["end"] == pytest.approx(seconds, abs=0.1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_words_that_may_have_been_cut_or_dropped_were_misheard(tmp_path):
    video = write_sound(tmp_path / "a.mp4", tone(300, 0, 1) + tone(300, 3, 4))
    for text, misheard in {
        TAMIL: True,
        "आज मौसम": True,
        "Déjà vu.": False,
        "Привет.": False,
        "コーヒー": False,
    }.items():
        assert was_misheard(video, [{"start": 0, "end": 4, "text": text}]) == misheard
    assert was_misheard(video, [])
    assert not was_misheard(write_sound(tmp_path / "hum.mp4", tone(300)), [])


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """Whisper's tokenizer and settings, around a small model of random weights."""
    folder = tmp_path_factory.mktemp("whisper")
    config = transformers.WhisperConfig.from_pretrained(WHISPER, d_model=12, encoder_layers=1, decoder_layers=1)
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig.from_pretrained(WHISPER, suppress_tokens=None)
    model.save_pretrained(folder)
    for part in (transformers.AutoTokenizer, transformers.WhisperFeatureExtractor):
        part.from_pretrained(WHISPER).save_pretrained(folder)
    return Transcriber(ModelSource(str(folder)))


@pytest.fixture
def dictate(whisper, monkeypatch):
    """Transcribes with Whisper's real loop and limits, while its choice of tokens is `script(seconds in window)`."""

    wanted, listen, generate = [], whisper._listen, whisper.model.generate

    def forcing(tokens, scores):
        following = [script[min(tokens.shape[1] - 3, len(script) - 1)] for script in wanted[-len(tokens) :]]
        return torch.full_like(scores, -torch.inf).scatter(1, tokens.new_tensor(following)[:, None], 0)

    def dictate(seconds, script):
        def listening(window):
            tokens = whisper.tokenizer.encode(script(window.seconds), add_special_tokens=False)
            wanted.append([*tokens, whisper.settings.eos_token_id])
            return listen(window)._replace(language="<|ta|>", no_speech=0)

        monkeypatch.setattr(whisper, "_listen", listening)
        monkeypatch.setattr(
            whisper.model, "generate", lambda **options: generate(**options, logits_processor=[forcing])
        )
        windows = [Sound(30 * place, tone(300, 0, it, it)) for place, it in enumerate(np.atleast_1d(seconds).tolist())]
        cues = (cue for transcription in whisper.transcribe(windows) for cue in transcription.cues)
        return sorted(cues, key=lambda cue: cue["start"])

    return dictate


@pytest.mark.downloads
def test_an_ordinary_tamil_sentence_is_kept_whole(dictate):
    sentence = f"{TAMIL} அங்கே பழங்களும் காய்கறிகளும் வாங்கிக்கொண்டு மாலையில் வீட்டுக்குத் திரும்புவோம்."
    assert dictate(8, lambda _: f"<|0.00|> {sentence}<|8.00|>") == [{"start": 0, "end": 8, "text": sentence}]


@pytest.mark.downloads
def test_a_window_with_more_words_than_whisper_can_write_is_heard_in_parts(dictate, whisper, monkeypatch):
    monkeypatch.setattr(whisper.model.config, "max_target_positions", 100)
    cues = dictate(12, lambda seconds: f"<|0.00|> {TAMIL * (2 if seconds == 12 else 1)}")
    assert texts(cues) == [TAMIL, TAMIL] and cues[0]["end"] == cues[1]["start"] and cues[1]["end"] == 12


@pytest.mark.downloads
@pytest.mark.parametrize("ending", ["", " and then" * 100], ids=["breaks off", "loops"])
def test_the_rest_is_heard_when_whisper_loses_its_way(dictate, ending):
    scripts = {20: f"<|0.00|> No, no, no, no.<|5.00|><|5.00|>{ending}", 15: "<|1.00|> The rest.<|3.00|>"}
    expected = [{"start": 0, "end": 5, "text": "No, no, no, no."}, {"start": 6, "end": 8, "text": "The rest."}]
    assert dictate(20, scripts.get) == expected


@pytest.mark.downloads
def test_the_words_before_a_loop_are_kept(dictate):
    assert texts(dictate(4, lambda _: "<|0.00|> It is" + " very good" * 100)) == ["It is very good"]


@pytest.mark.downloads
def test_windows_that_are_heard_together_end_each_in_its_own_way(dictate):
    scripts = {
        2: "<|0.00|> Short.<|1.00|>",
        3: f"<|0.00|> {TAMIL * 2}<|3.00|>",
        20: "<|0.00|> First.<|5.00|><|5.00|>" + " and then" * 100,
        15: "<|1.00|> The rest.<|3.00|>",
    }
    cues = dictate([2, 20, 3] * 3, scripts.get)
    assert texts(cues) == ["Short.", "First.", "The rest.", TAMIL * 2] * 3
    assert [cue["start"] for cue in cues[:5]] == [0, 30, 36, 60, 90]


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
@pytest.mark.downloads
def test_speech_becomes_timed_subtitles_in_the_store(tmp_path, extracted):
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "say.wav", "The key is under the table."], check=True)
    (speech,) = audio_tracks(tmp_path / "say.wav")[0].windows()
    write_video(tmp_path / "a.mp4", numbered(5), sound=np.concatenate([np.zeros(33 * SAMPLE_RATE), speech.samples]))
    table, questions = make_table(tmp_path, ["a.mp4"])
    for _ in range(2):
        inputs = gather_inputs(table, questions, LISTENER.feature_spec, ["subtitles"])
        (said,) = inputs[questions[0]]["subtitles"]
        assert "under the table" in said["text"].lower() and 32 < said["start"] < 34 < said["end"] < 36
    assert len(extracted) == 1 and len(inputs.spec.revisions[WHISPER]) == 40


@pytest.mark.parametrize("kind", ["noise", "tone"])
@pytest.mark.downloads
def test_no_words_are_invented(tmp_path, kind):
    sounds = {"noise": np.random.default_rng(0).normal(size=4 * SAMPLE_RATE) / 5, "tone": tone(440)}
    assert extract(write_video(tmp_path / "a.mp4", numbered(5), sound=sounds[kind]), LISTENER) == {"subtitles": []}


@pytest.mark.parametrize(
    "name",
    [
        "recording-cut-short/clip.mp4",
        "second-audio-track/first-track-silent.mkv",
        "second-audio-track/two-speakers.mp4",
    ],
)
@pytest.mark.downloads
def test_recordings_that_went_wrong(real_data, name):
    first, second = texts(transcribe_file(real_data / "faults" / name, tiny_whisper))
    assert "this afternoon" in first and "will bring" in second
