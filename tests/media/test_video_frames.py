import random
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from media_samples import number_of, numbered, processor_for, write_video
from PIL import Image

from mmft_hf.media import container, decoding, sampling, timeline
from mmft_hf.media.frames import Size, Stills
from mmft_hf.media.opening import open_frames
from mmft_hf.media.reader import extract, sample_frames
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span

ENCODINGS = {
    "closed.mp4": {"options": {"g": "12", "bf": "3"}},
    "open.mkv": {"options": {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}},
    "refresh.mp4": {"options": {"x264-params": "keyint=12:intra-refresh=1:bframes=0"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}},
    "reordered.avi": {"options": {"g": "12", "bf": "3"}},
    "stream.ts": {"options": {"g": "12"}},
    "bare.h264": {},
    "loop.gif": {},
}


def shown(video, *args, **kwargs):
    return [number_of(image) for _, image in sample_frames(video, *args, size=32, **kwargs)]


@pytest.mark.parametrize("name", ENCODINGS)
def test_any_choice_of_frames_is_what_decoding_everything_gives(tmp_path, name):
    video = open_frames(write_video(tmp_path / name, numbered(60), **ENCODINGS[name]), 3)
    size, rng = Size(32, keep_shape=True), random.Random(0)
    everything = video.read({size: range(60)})[size]
    assert [number_of(everything[index]) for index in range(60)] == list(range(60))
    for _ in range(12):
        chosen = rng.sample(range(60), rng.randint(1, 6))
        pixels = video.read({size: chosen})[size]
        assert all(np.array_equal(pixels[index], everything[index]) for index in chosen)


def test_a_late_frame_is_reached_without_decoding_the_earlier_ones(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", numbered(200), options={"g": "10"})
    decoded, decode = [], decoding.VideoFile._decode
    monkeypatch.setattr(decoding.VideoFile, "_decode", lambda *args: (decoded.append(1) or f for f in decode(*args)))
    assert shown(path, 1, 19.5, 19.5) == [195]
    assert len(decoded) <= 10


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.ts"])
def test_spans(tmp_path, name):
    path = write_video(tmp_path / name, numbered(40))
    assert shown(path, 4) == [5, 15, 25, 35]
    assert shown(path, 2, 1, 2) == [12, 17]
    assert shown(path, 1, 3, 99) == [35]
    assert shown(path, 2, 5, 6) == [39, 39]
    with pytest.raises(ValueError, match="starts at 60 s, and the video ends at 4 s"):
        shown(path, 1, 60)
    with pytest.raises(ValueError, match="cannot end"):
        shown(path, 1, 2, 1)


def test_a_variable_frame_rate_is_sampled_by_time(tmp_path):
    times = [*range(0, 200, 10), 1000, 2000, 3000, 3900]
    assert shown(write_video(tmp_path / "a.mkv", numbered(24), milliseconds=times), 4) == [19, 20, 21, 22]


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_rotation(tmp_path, quarters):
    path = write_video(tmp_path / "a.mp4", np.rot90(numbered(1, 200), -quarters, (1, 2)), rotation=90 * quarters)
    ((_, image),) = sample_frames(path, 1, size=32)
    assert (image.size, number_of(image)) == ((64, 32), 200)


def test_folders_and_decoded_frames(tmp_path):
    frames = numbered(12)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"frame{index}.png")
    (tmp_path / "notes.txt").touch()
    tensor = torch.from_numpy(frames).permute(0, 3, 1, 2)
    for video in (tmp_path, frames, list(map(Image.fromarray, frames)), tensor, tensor / 255, frames.astype(int)):
        assert shown(video, 12) == list(range(12))
        assert shown(video, 3, 3, 4) == [9, 10, 11]


def test_samples_stay_in_order_and_inside_their_span():
    rng = random.Random(0)
    for _ in range(500):
        video = Stills(range(rng.choice([1, 2, 7, 300])), rate=rng.choice([3, 25, 29.97]))
        start, end = sorted(rng.uniform(0, video.duration) for _ in range(2))
        spec = FeatureSpec(num_clips=rng.randint(1, 9), sampling=rng.choice(["uniform", "consecutive"]))
        indices = sampling.clips(video, Span(start, end), spec, length := rng.randint(1, 17))
        assert indices.shape == (spec.num_clips, length)
        assert (np.diff(indices, axis=0) >= 0).all() and (np.diff(indices, axis=1) >= 0).all()
        assert (video.times <= start).sum() - 1 <= indices.min() and video.times[indices.max()] <= end


def test_the_papers_sampling():
    spec = FeatureSpec(sampling="consecutive")
    indices = sampling.clips(Stills(range(180), 30), sampling.Span(), spec, 16)
    assert indices.tolist() == [list(range(centre - 8, centre + 8)) for centre in range(20, 180, 20)]
    short = sampling.clips(Stills(range(4), 30), sampling.Span(), replace(spec, num_clips=1), 16)
    assert short.tolist() == [[0] * 7 + [1, 2] + [3] * 7]


def test_what_is_no_video_is_named_with_its_cause(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", numbered(20)).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.avi").touch()
    (tmp_path / "notes.txt").write_text("no video\n" * 500)
    (tmp_path / "folder").mkdir()
    with av.open(tmp_path / "sound.wav", "w") as container:
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        samples.sample_rate = 8000
        container.mux(container.add_stream("pcm_s16le", 8000, layout="mono").encode(samples))
    causes = {"cut.mp4": "decoded", "empty.avi": "decoded", "notes.txt": "", "folder": "no images"}
    for name, cause in (causes | {"sound.wav": "no video stream", "absent.mp4": "no such file"}).items():
        with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
            sample_frames(tmp_path / name, 1)
    for frames in ([], 7, numbered(1)[0], numbered(2, 9).astype(float)):
        with pytest.raises(ValueError, match="The video: "):
            sample_frames(frames, 1)


def test_limits(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", numbered(20))
    for module, limit in ((timeline, "MAX_FRAMES"), (container, "MAX_PIXELS")):
        with monkeypatch.context() as patch, pytest.raises(ValueError, match="more than 10 "):
            patch.setattr(module, limit, 10)
            sample_frames(path, 1)
    huge = {"num_clips": 64, "frames_per_clip": 64, "image_size": 1024}
    for settings in ({"num_clips": 0}, {"image_size": 1e2}, {"sampling": "random"}, huge):
        with pytest.raises(ValueError):
            FeatureSpec(**settings)


def test_awkward_videos(real_data, spec):
    files = [file for file in (real_data / "awkward").iterdir() if file.suffix not in (".srt", ".vtt", ".ass")]
    for file in files:
        if "audio_only" in file.name:
            with pytest.raises(ValueError, match=rf"{file.name}: it has no video stream\.$"):
                extract(file, processor_for(spec))
        else:
            assert extract(file, processor_for(spec))["appearance"].any()
    ((_, upright),) = sample_frames(real_data / "awkward/video_90.mov", 1)
    assert upright.height > upright.width
    assert container.read_subtitle_track(real_data / "awkward/mkvWithSubtitles.mkv")


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    """What a cut without re-encoding leaves: the frames back to the last key frame, at negative times."""
    whole = write_video(tmp_path / "whole.mp4", numbered(30), options={"g": "20"})
    with av.open(whole) as source, av.open(tmp_path / "cut.mp4", "w") as container:
        stream = container.add_stream_from_template(source.streams[0])
        for packet in source.demux():
            if packet.size:
                second = int(1 / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts - second, packet.dts - second, stream
                container.mux(packet)
    assert shown(tmp_path / "cut.mp4", 20) == list(range(10, 30))


def test_a_title_in_latin_1_does_no_harm(tmp_path):
    path = tmp_path / "a.mkv"
    with av.open(write_video(tmp_path / "plain.mkv", numbered(10))) as source, av.open(path, "w") as container:
        stream = container.add_stream_from_template(source.streams[0])
        container.metadata["title"] = stream.metadata["title"] = "Caf?"
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            container.mux(packet)
    path.write_bytes(path.read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    assert shown(path, 2) == [2, 7]
