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
        ((SRT + "é").encode()[:-1], r"a\.srt is not text"),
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
        (["a.1.en.forced.srt", "a.1.en.sdh.srt", "a.1.deu.srt"], "a.1.en.sdh.srt"),
        (["a.1.English.srt", "a.1.French.srt"], "a.1.English.srt"),
        (["a.1.en-orig.vtt"], "a.1.en-orig.vtt"),
        (["a.1-en-US.vtt"], "a.1-en-US.vtt"),
        (["A.1 (German).srt"], "A.1 (German).srt"),
        (["a.1_ger.srt"], "a.1_ger.srt"),
        (["Subs/a.1.srt"], "Subs/a.1.srt"),
        (["Subs/a.1/2_English.srt", "Subs/a.1/3_French.srt"], "Subs/a.1/2_English.srt"),
        (["a.1.final.srt", "a.1.final.mp4", "a.1_de.srt", "a.1_de.mkv", "a.1_dog.srt"], None),
        (["a.srt", "a.1.2.srt", "a.11.srt"], None),
    ],
)
def test_finds_the_file_beside_a_video(write, names, expected):
    paths = {name: write(name) for name in names}
    assert find_subtitles(write("a.1.mp4")) == paths.get(expected)


def test_a_meetings_transcript_is_found_and_an_empty_file_gives_way(write):
    transcript, _ = write("Recording.transcript.vtt", VTT), write("Recording_1920x1080.srt")
    assert find_subtitles(write("Recording_1920x1080.mp4")) == transcript


def words_in(write, captions, numbered=True):
    """Of an SRT file whose captions follow each other at once. Each is a text, or its seconds and a text."""
    blocks, time = [], 0
    for number, caption in enumerate(captions, 1):
        length, text = caption if isinstance(caption, tuple) else (2, caption)
        timing = f"00:00:{time:06.3f} --> 00:00:{time + length:06.3f}"
        blocks.append(f"{number}\n{timing}\n{text}\n" if numbered else f"{timing}\n{text}\n")
        time += length
    return [cue["text"] for cue in read_subtitles(write("a.srt", "\n".join(blocks)))]


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        ([" \ngo on", (0.01, "go on"), "go on\ngo on", (0.01, "go on"), "go on\nstop"], ["go on", "go on", "stop"]),
        (["a", "a\nb", "a\nb\nc", "b\nc\nd"], ["a", "b", "c", "d"]),
        (["we", "we may", "we may go", "now"], ["we", "may", "go", "now"]),
        (["No.", "No.", "No.", "No.\nWhy?", "So."], ["No.", "No.", "No.", "No. Why?", "So."]),
    ],
    ids=["automatic", "roll-up", "word by word", "said again"],
)
def test_rolling_captions_give_each_line_once(write, captions, expected):
    assert words_in(write, captions) == expected


@pytest.mark.parametrize("numbered", [True, False])
def test_digits_and_brackets_are_words(write, numbered):
    texts = ["7", "Gate\n12", "if a<b and c>d or x<v and y>z", "<sighs> I <3> it", "Flat\n6"]
    assert words_in(write, texts, numbered) == [text.replace("\n", " ") for text in texts]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Dzień dobry, proszę usiąść", "cp1250"),
        ("Кто открывает дверь?", "cp1251"),
        ("Schöne Grüße", "cp1252"),
        ("Schöne Grüße", "utf-16-le"),
        ("Кто там?", "utf-16-be"),
    ],
)
def test_code_pages_and_utf16_without_a_mark(write, text, encoding):
    path = write("a.srt", f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n".encode(encoding))
    assert read_subtitles(path)[0]["text"] == text


def first_words(table):
    return {name: video.subtitles and video.subtitles[0]["text"] for name, video in table.videos.items()}


def test_subtitles_by_folder_are_followed_and_others_named(prepared, refusal, write, raw, capsys):
    sheet = write("q.csv", "video,question,answer\na,Who?,Zoë\nb,Who?,Zoë\n")
    for name in ("a.mp4", "b.mp4", "c.mp4", "words/a.en.srt", "words/a.fr.srt", "words/b.sbv", "words/c.srt"):
        write(name, SRT)
    table = prepared("custom", sheet, "--subtitles", raw / "words")
    assert first_words(table) == {"a.mp4": CUES[0]["text"], "b.mp4": None}
    said = capsys.readouterr().err
    assert all(it in said for it in ("a.fr.srt", "b.sbv", "subtitles: for 1 of 2")) and "c.srt" not in said
    added = write("words/b.srt", SRT)
    assert [table.current_subtitles(name).resolve() for name in table.videos] == [raw / "words/a.en.srt", added]
    assert "holds no file named for a video" in refusal("custom", sheet, "--subtitles", raw)


def test_subtitles_by_column(prepared, refusal, write):
    sheet = write("q.csv", "video,question,answer,Subtitle file\na,Who?,Zoë,words\\one.srt\nb,Who?,Zoë,\n")
    assert "line 2: no subtitle file" in refusal("custom", sheet)
    file = write("words/one.srt", SRT)
    table = prepared("custom", sheet)
    assert first_words(table) == {"a": CUES[0]["text"], "b": None} and table.current_subtitles("a") == file


def test_real_files_read_to_clean_text(real_data):
    files = [path for path in (real_data / "awkward").iterdir() if path.suffix in subtitles.SUFFIXES]
    cues = {path.name: read_subtitles(path) for path in files}
    assert cues["utf-8.srt"] == cues["windows-1252.srt"]
    assert cues["bom-utf-8.srt"] == cues["bom-utf-16-le.srt"]
    assert [name for name in cues if not cues[name]] == ["no_captions.vtt"]
    text = " ".join(cue["text"] for name in cues for cue in cues[name])
    assert not any(mark in text for mark in ("</", "<font", "{\\", "\\N", "-->", "<00:", "NOTE ", "\n", "\ufffd"))
