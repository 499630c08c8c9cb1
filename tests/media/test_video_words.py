import json
import pickle
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from media_samples import gather_inputs, make_table, numbered, processor_for, write_video
from tiny import make_detector

from mmft_hf.data.inputs import available_inputs
from mmft_hf.datasets_scripts.prepare import prepare
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.media.concepts import colour_of
from mmft_hf.media.reader import extract
from mmft_hf.modeling.feature_spec import FeatureSpec

SRT = "1\n00:00:01,000 --> 00:00:02,000\n<i>{}</i>\n"
LISTENER = processor_for(FeatureSpec(speech_model="openai/whisper-tiny"), ["subtitles"])


def cue(text):
    return {"start": 1.0, "end": 2.0, "text": text}


def test_given_subtitles_win_over_a_file_beside_the_video(tmp_path):
    video = write_video(tmp_path / "a.mp4", numbered(5))
    assert extract(video, LISTENER) == {"subtitles": []}
    for text in ("Beside.", "Beside, and edited."):
        (tmp_path / "a.srt").write_text(SRT.format(text))
        assert extract(video, LISTENER) == {"subtitles": [cue(text)]}
    (tmp_path / "b.srt").write_text(SRT.format("Named."))
    assert extract(video, LISTENER, subtitles=str(tmp_path / "b.srt")) == {"subtitles": [cue("Named.")]}
    for given in ("Plain text.", "", [cue("A cue.")]):
        assert extract(video, LISTENER, subtitles=given) == {"subtitles": given}
    with pytest.raises(FileNotFoundError, match=r"typo\.srt"):
        extract(video, LISTENER, subtitles="typo.srt")
    with pytest.raises(ValueError, match="no subtitles came with them"):
        extract(numbered(5), LISTENER)


def test_the_english_track_inside_a_video(tmp_path):
    write_video(tmp_path / "silent.mkv", numbered(30))
    (tmp_path / "track.srt").write_text(SRT.format("Template."))
    with (
        av.open(tmp_path / "silent.mkv") as source,
        av.open(tmp_path / "track.srt") as template,
        av.open(tmp_path / "a.mkv", "w") as container,
    ):
        video = container.add_stream_from_template(source.streams[0])
        packets = [(packet, video) for packet in source.demux() if packet.size]
        for language, text in {"deu": "Hallo.", "eng": "<i>Hello</i>\nthere."}.items():
            track = container.add_stream_from_template(template.streams[0])
            track.metadata["language"] = language
            packet = av.Packet(text.encode())
            packet.time_base, packet.pts, packet.dts, packet.duration = Fraction(1, 1000), 1000, 1000, 1000
            packets.append((packet, track))
        for packet, stream in packets:
            packet.stream = stream
            container.mux(packet)
    assert extract(tmp_path / "a.mkv", LISTENER) == {"subtitles": [cue("Hello there.")]}


def test_colours():
    examples = {
        "red": (220, 20, 30), "orange": (255, 140, 0), "yellow": (240, 220, 40), "green": (30, 150, 50),
        "blue": (30, 60, 220), "purple": (130, 40, 170), "pink": (255, 170, 190), "brown": (120, 70, 25),
        "black": (15, 15, 20), "gray": (128, 128, 128), "white": (245, 245, 240),
    }  # fmt: skip
    assert [colour_of(np.full((3, 3, 3), rgb, np.uint8)) for rgb in examples.values()] == list(examples)


@pytest.fixture
def sees_balls(tmp_path):
    return FeatureSpec(detector=str(make_detector(tmp_path / "detector")), detector_size=32)


def test_concepts_are_unique_coloured_and_timed(tmp_path, sees_balls):
    frames = np.zeros((20, 32, 32, 3), np.uint8)
    frames[:10, 8:24, 8:24, 0] = frames[10:, 8:24, 8:24, 2] = 255
    video = write_video(tmp_path / "a.mp4", frames)
    expected = [{"start": 0, "end": 1, "text": "red ball"}, {"start": 1, "end": 2, "text": "blue ball"}]
    assert extract(video, processor_for(sees_balls, ["concepts"])) == {"concepts": expected}
    table, questions = make_table(tmp_path, ["a.mp4"])
    assert gather_inputs(table, questions, sees_balls, ["concepts"])[questions[0]] == {"concepts": expected}
    assert len(extract(video, processor_for(replace(sees_balls, max_concept_frames=1), ["concepts"]))["concepts"]) == 1
    with pytest.raises(ValueError, match="trained on concepts inputs that came with its data"):
        gather_inputs(table, questions, replace(sees_balls, imported=["concepts"]), ["concepts"])


def test_a_tables_own_words(tmp_path):
    (tmp_path / "raw/tvqa_subtitles").mkdir(parents=True)
    row = {f"a{index}": "yes" for index in range(5)} | {"q": "Who?", "answer_idx": 0, "ts": "1-2", "vid_name": "clip"}
    rows = (json.dumps(row | {"qid": qid, "show_name": "Show"}) for qid in range(2))
    (tmp_path / "raw/tvqa_train.jsonl").write_text("\n".join(rows))
    (tmp_path / "raw/tvqa_subtitles/clip.srt").write_text(SRT.format("Hello."))
    (tmp_path / "raw/det_visual_concepts_hq.pickle").write_bytes(pickle.dumps({"clip": ["red hat"]}, protocol=2))
    table = Table.open(prepare("tvqa", tmp_path / "raw", tmp_path / "table"))
    first, second = questions = table.questions("train")

    assert available_inputs(table) == {"subtitles", "concepts"}
    inputs = gather_inputs(table, questions, FeatureSpec(), ["subtitles", "concepts"])
    assert inputs.spec == FeatureSpec(imported=["concepts"]) and not table.default_store.exists()
    assert inputs[first]["subtitles"] == [cue("Hello.")] and inputs[first]["concepts"] is inputs[second]["concepts"]
    trained_on_detections = FeatureSpec(revisions={FeatureSpec.detector: "abc"})
    with pytest.raises(ValueError, match="clip: no video file to make its concepts from"):
        gather_inputs(table, questions, trained_on_detections, ["concepts"])


@pytest.mark.downloads
def test_detr_on_a_real_video(real_data):
    video = real_data / "msvd-qa/YouTubeClips/04Gt01vatkk_248_265.avi"
    spec = FeatureSpec(detector_size=240, max_concept_frames=1)
    assert "person" in extract(video, processor_for(spec, ["concepts"]))["concepts"][0]["text"]
