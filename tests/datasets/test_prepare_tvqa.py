import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmft_hf.datasets_scripts.plain_pickle import index_string_lists
from mmft_hf.datasets_scripts.table import Question

CHOICES = ["None", "null", "NA", "tea", "tea"]
SRT = "1\n00:00:01,000 --> 00:00:02,500\n(Ann:)Tea at 8:30\n(sighs)\n\n2\n00:00:03,000 --> 00:00:04,000\nNo.\n"
CUES = [{"start": 1.0, "end": 2.5, "text": "Ann: Tea at 8:30 sighs"}, {"start": 3.0, "end": 4.0, "text": "No."}]
CONCEPTS = "det_visual_concepts_hq.pickle"
TRAIN = "tvqa_qa_release/tvqa_train.jsonl"


def row(qid, clip="a", **changes):
    fields = {"qid": qid, "q": " What is it? ", "answer_idx": 0, "ts": "1.5-3", "vid_name": clip, "show_name": "Castle"}
    return fields | {f"a{index}": choice for index, choice in enumerate(CHOICES)} | changes


@pytest.fixture
def release(write, raw):
    write(TRAIN, [row(1), row(2, "b", ts="NaN-NaN")])
    write("tvqa_qa_release/tvqa_test_public.jsonl", [{k: v for k, v in row(3).items() if k != "answer_idx"}])
    write("tvqa_subtitles/a.srt", SRT)
    write("tvqa_subtitles/b.srt", "")
    return raw


def test_reads_the_release(prepared, release, capsys):
    table = prepared("tvqa", release)
    first, second = table.questions("train")
    assert first == Question("1", "a", "Castle", "What is it?", "what", CHOICES, "None", 0, 1.5, 3.0)
    assert (second.start, second.end) == (None, None)
    assert [(question.answer, question.label) for question in table.questions("test")] == [(None, None)]
    assert [(video.subtitles, video.concepts) for video in table.videos.values()] == [(CUES, None), ([], None)]
    assert (table.task, table.provides, table.redistributable) == ("multiple_choice", {"subtitles"}, False)
    assert "concepts: none came" in capsys.readouterr().err


def test_subtitles_as_json_lines_give_the_same_cues(prepared, write, raw):
    write(TRAIN, [row(1)])
    cues = [CUES[0] | {"text": " Ann : Tea at 8 : 30 sighs "}, CUES[1]]
    write("tvqa_preprocessed_subtitles.jsonl", [{"vid_name": "a", "sub": cues}])
    assert prepared("tvqa", raw).videos["a"].subtitles == CUES


@pytest.mark.parametrize(
    "python2_pickle",
    [
        b"\x80\x02}q\x01(U\x01aq\x02]q\x03(U\x0bcaf\xc3\xa9 , cupq\x04U\x00q\x05h\x04eU\x01b]u.",
        b"(dp0\nS'a'\np1\n(lp2\nVcaf\xe9 , cup\np3\naS''\np4\nag3\nasS'b'\np5\n(lp6\ns.",
    ],
    ids=["protocol 2", "protocol 0"],
)
def test_concepts_are_one_cue_a_frame(prepared, release, write, python2_pickle):
    write(CONCEPTS, python2_pickle)
    videos = prepared("tvqa", release).videos
    texts = ["café , cup", "", "café , cup"]
    assert videos["a"].concepts == [{"start": i / 3, "end": (i + 1) / 3, "text": t} for i, t in enumerate(texts)]
    assert videos["b"].concepts == []


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.dictionaries(st.text(), st.lists(st.text())), st.integers(0, pickle.HIGHEST_PROTOCOL))
def test_the_pickle_reader_agrees_with_pickle(tmp_path_factory, content, protocol):
    path = tmp_path_factory.getbasetemp() / "any.pickle"
    path.write_bytes(pickle.dumps(content, protocol))
    assert {key: read() for key, read in index_string_lists(path).items()} == content


def test_a_pickle_cannot_run_code(refusal, release, write, tmp_path):
    write(CONCEPTS, f"cos\nmkdir\n(V{tmp_path.as_posix()}/ran\ntR.")
    assert "not a plain pickle" in refusal("tvqa", release)
    assert not (tmp_path / "ran").exists()


def test_finds_folders_of_frames(prepared, release, write):
    frames = [write(f"frames_hq/castle_frames/{clip}/00001.jpg").parent for clip in "ab"]
    assert [video.path for video in prepared("tvqa", release).videos.values()] == frames


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (TRAIN, '\n{"qid": 1,', "tvqa_train.jsonl, line 2, column 11: not valid JSON"),
        (TRAIN, [row(1), row(2, answer_idx=5)], "tvqa_train.jsonl, line 2: 'answer_idx' is 5"),
        (TRAIN, [row(1), row(1)], "line 2: an earlier question"),
        (TRAIN, [row(1, ts="soon")], "line 1: 'ts' is 'soon'"),
        (TRAIN, [row(1), row(2, "c")], "tvqa_train.jsonl, line 2: no subtitle file"),
        (TRAIN, "", "tvqa_train.jsonl holds no questions"),
        ("tvqa_subtitles/b.srt", "1\n00:00:01,000 -->\nHi", "b.srt, line 2"),
        (CONCEPTS, pickle.dumps({"a": []}), "no concepts for b"),
        (CONCEPTS, pickle.dumps({"a": [], "b": []})[:-4], "pickle, near byte"),
        (CONCEPTS, pickle.dumps({"a": "cup", "b": "mug"}), "not a plain pickle"),
    ],
)
def test_a_mistake_is_placed_and_leaves_the_earlier_table(
    prepared, refusal, release, write, out, name, content, message
):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in out.parent.rglob("*")}

    prepared("tvqa", release)
    before = files()
    write(name, content)
    assert message in refusal("tvqa", release)
    assert files() == before


def test_skipping_what_is_missing_lowers_the_coverage(prepared, release):
    (release / "tvqa_subtitles/b.srt").unlink()
    table = prepared("tvqa", release, "--skip_missing")
    assert (table.coverage("train"), table.coverage("test"), list(table.videos)) == (0.5, 1, ["a"])


def test_real_slice(prepared, real_data):
    table = prepared("tvqa", real_data / "tvqa-slice")
    assert [len(table.questions(split)) for split in table.splits] == [2037, 581]
    assert not table.is_official("val")
    assert all(video.subtitles for video in table.videos.values())


def test_real_unlabelled_split(prepared, real_data):
    table = prepared("tvqa", real_data / "tvqa-test-public")
    assert table.is_official("test")
    assert sum(question.start is None for question in table.questions("test")) == 3
