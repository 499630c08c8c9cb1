import random

import av
import numpy as np
import pytest
from media_samples import gather_inputs, make_table, number_of, numbered, write_video
from PIL import Image

from mmft_hf.media.decoding import VideoFile
from mmft_hf.media.frames import Size
from mmft_hf.media.opening import open_frames
from mmft_hf.media.reader import sample_frames
from mmft_hf.media.store import Writer

RED = np.array([212, 36, 36])
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])


def shown(video, *args):
    return [number_of(image) for _, image in sample_frames(video, *args, size=32)]


def colour_of(video):
    return np.asarray(sample_frames(video, 1, size=32)[0][1], int)[16, 16]


def write_flat(path, rgb, size, luma, **tags):
    """One colour, given from 0 to 1, in 10 bits with the matrix whose weights of red and blue are `luma`."""
    y = rgb @ [luma[0], 1 - sum(luma), luma[1]]
    levels = [64 + 876 * y, 512 + 448 * (rgb[2] - y) / (1 - luma[1]), 512 + 448 * (rgb[0] - y) / (1 - luma[0])]
    frame = av.VideoFrame(*size, "yuv444p10le")
    for plane, level in zip(frame.planes, levels, strict=True):
        plane.update(np.full(plane.buffer_size // 2, round(level), np.uint16))
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 10, width=size[0], height=size[1], pix_fmt="yuv444p10le")
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize("clocks", [(0, 600), (600, 0), (5, 5)])
def test_joined_recordings_follow_each_other(tmp_path, codec, clocks):
    pieces = [
        write_video(
            tmp_path / f"{at}.ts", numbered(20, 20 * at), codec=codec, milliseconds=range(1000 * it, 10**6, 100)
        )
        for at, it in enumerate(clocks)
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(piece.read_bytes() for piece in pieces))
    assert open_frames(path, 3).duration == pytest.approx(4, abs=0.25)
    assert shown(path, 4) == pytest.approx([5, 15, 25, 35], abs=1)


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video", "mpeg4"])
def test_a_stream_that_starts_between_key_frames_keeps_its_times(tmp_path, codec):
    whole = write_video(
        tmp_path / "whole.ts",
        numbered(100),
        codec=codec,
        options={"g": "30", "bf": "0", "sc_threshold": "1000000000" if "mpeg" in codec else "0"},
    )
    with av.open(whole) as container:
        offset = [packet.pos for packet in container.demux()][10]
    (path := tmp_path / "late.ts").write_bytes(whole.read_bytes()[: 3 * 188] + whole.read_bytes()[offset:])
    assert shown(path, 2, 5, 7) == [65, 75]
    assert shown(path, 70) == list(range(30, 100))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_seeking_in_a_long_file_is_exact(tmp_path, name, monkeypatch):
    monkeypatch.setattr(
        VideoFile, "_in_sequence", lambda self, indices: []
    )  # so that nothing is decoded from the start
    options = {"x264-params": "keyint=47:open-gop=1:bframes=3:b-adapt=0:scenecut=0", "preset": "veryfast"}
    video = open_frames(write_video(tmp_path / name, np.tile(numbered(250), (8, 1, 1, 1)), options=options), 3)
    for chosen in (sorted(random.Random(seed).sample(range(2000), 3)) for seed in range(20)):
        assert [number_of(it) for it in video.stream(chosen, Size(32, True))] == [it % 250 for it in chosen]
    assert video._seekable


@pytest.mark.parametrize("quarters", range(4))
def test_a_mirrored_video(tmp_path, quarters):
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[:16, :16] = 255
    stored = np.rot90(picture[None, :, ::-1], -quarters, (1, 2))
    ((_, image),) = sample_frames(
        write_video(tmp_path / "a.mp4", stored, rotation=90 * quarters, hflip=True), 1, size=32
    )
    assert np.abs(np.asarray(image, int) - picture).mean() < 3


@pytest.mark.parametrize("transfer", [16, 18], ids=["pq", "hlg"])
def test_hdr_looks_like_sdr(tmp_path, transfer):
    light = 203 * BT709_TO_BT2020 @ (RED / 255) ** 2.4
    power = (light / 10_000) ** 0.1593017578
    signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == 18:
        scene = light / 1000 * (light @ [0.2627, 0.678, 0.0593] / 1000) ** (-0.2 / 1.2)
        signal = [np.sqrt(3 * it) if it <= 1 / 12 else 0.178833 * np.log(12 * it - 0.284669) + 0.559911 for it in scene]
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    path = write_flat(tmp_path / "a.mkv", np.array(signal), (64, 64), (0.2627, 0.0593), **tags)
    assert colour_of(path) == pytest.approx(RED, abs=8)


@pytest.mark.parametrize(("size", "luma"), [((1280, 720), (0.2126, 0.0722)), ((640, 480), (0.299, 0.114))])
def test_untagged_colours_go_by_the_size(tmp_path, size, luma):
    assert colour_of(write_flat(tmp_path / "a.mkv", RED / 255, size, luma)) == pytest.approx(RED, abs=4)


def test_sixteen_bit_frames(tmp_path):
    grey = np.full((32, 32), 100 * 257, np.uint16)
    Image.fromarray(grey).save(tmp_path / "0.png")
    for video in (tmp_path, [Image.fromarray(grey)], grey[None, ..., None]):
        assert colour_of(video).tolist() == [100] * 3


def test_colours_that_cannot_be_converted_cost_only_their_video(tmp_path, spec):
    write_flat(tmp_path / "odd.mkv", RED / 255, (64, 64), (0.25, 0.25), colorspace=14)
    write_video(tmp_path / "a.mp4", numbered(10))
    table, questions = make_table(tmp_path, ["odd.mkv", "a.mp4"])
    with pytest.raises(ValueError, match=r"1 of 2 videos.*\n  odd.*colour space"):
        gather_inputs(table, questions, spec, ["appearance"])


def test_only_what_was_misread_is_made_again(tmp_path, spec, monkeypatch):
    write_video(tmp_path / "plain.mp4", numbered(10), rotation=90)
    write_video(tmp_path / "mirrored.mp4", numbered(10, 10), hflip=True)
    table, questions = make_table(tmp_path, ["plain.mp4", "mirrored.mp4"])
    gather_inputs(table, questions, spec, ["appearance"])
    for file in table.default_store.glob("*/*-r2-*"):
        file.rename(file.with_name(file.name.replace("-r2", "")))
    made, add = [], Writer.add
    monkeypatch.setattr(Writer, "add", lambda self, video, *args: made.append(video) or add(self, video, *args))
    for _ in range(2):
        gather_inputs(table, questions, spec, ["appearance"])
    assert made == [questions[1].video_id]


def test_reported_files(real_data):
    faults = real_data / "faults"
    assert open_frames(faults / "ts-clock-jump/clip.ts", 3).duration == pytest.approx(4, abs=0.01)
    late = open_frames(faults / "ts-starts-between-keyframes/clip.ts", 3)
    assert len(late.read({Size(8): range(170)})[Size(8)]) == len(late.times) == 170
    assert [round(10 * time) + 5 for time, _ in sample_frames(late.path, 4, 6, 8)] == [67, 72, 77, 82]
    sdr, hdr = (np.asarray(sample_frames(faults / f"hdr/{name}.mp4", 1)[0][1], int) for name in ("sdr", "pq"))
    assert np.abs(sdr - hdr).mean() < 5
