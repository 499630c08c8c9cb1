import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmft_hf.media import subtitles
from mmft_hf.media.subtitles import clean_text, find_subtitles, read_subtitles

CUES = [{"start": 1.0, "end": 2.5, "text": "Zoë: Un café & a bun"}, {"start": 63.0, "end": 64.0, "text": "42"}]
SRT = """\
1
00:00:01,000 --> 00:00:02,500
(Zoë:)Un <i>café</i>
{\\an8}& a bun

2
00:00:03,000 --> 00:00:04,000

3
00:01:03,000 --> 00:01:04,000
42
"""
VTT = """\
WEBVTT

STYLE
::cue { color: red }

00:01.000 --> 00:02.500 align:start
<v Zoë>Un <00:00:01.200>café <00:00:01.900><c.red>&amp;</c> a bun

NOTE not dialogue

the-answer
00:01:03.000 --> 00:01:04.000
42"""
ASS = """\
[Script Info]
[V4+ Styles]
[Events]
Dialogue: 0,0:01:03.00,0:01:04.00,Default,,0,0,0,,42
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,not dialogue
Dialogue: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,{\\p1}m 0 0 l 9 9
Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,Zoë: Un {\\i1}café{\\i0}\\N& a bun
"""


@pytest.mark.parametrize("text", [SRT, VTT, ASS], ids=["srt", "vtt", "ass"])
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]
)
def test_every_format_and_encoding_gives_the_same_cues(write, text, encoding, line_end):
    assert read_subtitles(write("a.srt", text.replace("\n", line_end).encode(encoding))) == CUES


@pytest.mark.parametrize("text", ["", "\n", "WEBVTT"])
def test_a_file_without_cues_is_no_error(write, text):
    assert read_subtitles(write("a.vtt", text)) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SRT.replace("00:00:04,000", "soon"), r"a\.srt, line 7"),
        ("Just a transcript.", "no timed cues"),
        (bytes(range(256)), "Save it as UTF-8"),
        (ASS.replace("0:01:03.00", "soon"), "not valid ASS"),
    ],
)
def test_a_broken_file_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_subtitles(write("a.srt", content))


def test_a_huge_file_is_refused(write, monkeypatch):
    monkeypatch.setattr(subtitles, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="limit"):
        read_subtitles(write("a.srt", SRT))


@pytest.mark.parametrize(
    "text", ["(Ann Lee:)At 8:30, 2 < 3", " Ann Lee : At 8 : 30, 2 < 3", "Ann Lee: At 8:30,\n2 < 3"]
)
def test_speakers_have_one_form(text):
    assert clean_text(text) == "Ann Lee: At 8:30, 2 < 3"


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.text(st.characters(categories=["L", "N", "So"]), min_size=1))
def test_words_in_any_script_survive(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.srt"
    path.write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n", encoding="utf-8")
    assert [cue["text"] for cue in read_subtitles(path)] == [text]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.1.srt", "a.1.en.srt"], "a.1.srt"),
        (["a.1.mp4.vtt"], "a.1.mp4.vtt"),
        (["a.1.de.srt", "a.1.en-US.SRT", "a.1.fr.srt"], "a.1.en-US.SRT"),
        (["a.srt", "a.1.2.srt", "a.11.srt"], None),
    ],
)
def test_finds_the_file_beside_a_video(write, names, expected):
    paths = {name: write(name) for name in names}
    assert find_subtitles(write("a.1.mp4")) == paths.get(expected)


def test_real_files_read_to_clean_text(real_data):
    files = [path for path in (real_data / "awkward").iterdir() if path.suffix in subtitles.SUFFIXES]
    cues = {path.name: read_subtitles(path) for path in files}
    assert cues["utf-8.srt"] == cues["windows-1252.srt"]
    assert cues["bom-utf-8.srt"] == cues["bom-utf-16-le.srt"]
    assert [name for name in cues if not cues[name]] == ["no_captions.vtt"]
    text = " ".join(cue["text"] for name in cues for cue in cues[name])
    assert not any(mark in text for mark in ("</", "<font", "{\\", "\\N", "-->", "<00:", "NOTE ", "\n", "\ufffd"))
