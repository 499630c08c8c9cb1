import json
import pickle
import shutil

import huggingface_hub
import pytest

from mmft_hf.datasets_scripts import writing
from mmft_hf.datasets_scripts.prepare import prepare
from mmft_hf.datasets_scripts.table import QUESTION_SCHEMA, Table


@pytest.fixture
def sheet(write):
    for clip in range(7):
        write(f"clips/{clip}.mp4")
        write(f"clips/{clip}.srt", f"1\n00:00:01,000 --> 00:00:02,000\nclip {clip}\n")
    return write(
        "q.csv", "video,question,answer,split\n" + "".join(f"clips/{i}.mp4,Who?,Ann,train\n" for i in range(7))
    )


@pytest.fixture
def table(sheet, out, monkeypatch):
    monkeypatch.setattr(writing, "CUES_PER_ROW_GROUP", 5)
    return Table.open(prepare("custom", sheet, out))


def test_videos_are_read_in_any_order_and_in_other_processes(table):
    for videos in (table.videos, pickle.loads(pickle.dumps(table)).videos):
        for clip in (6, 0, 3, 2, 5):
            assert videos[f"clips/{clip}.mp4"].subtitles[0]["text"] == f"clip {clip}"
        assert (len(videos), "clips/7.mp4" in videos) == (7, False)


def test_load_dataset_sees_the_new_rows_after_preparing_again(table, sheet, out, load_dataset):
    assert load_dataset(out)["train"].column_names == QUESTION_SCHEMA.names
    assert load_dataset(out, "videos")["train"][0]["path"] == "clips/0.mp4"
    assert Table.open(prepare("custom", sheet, out)).fingerprint == table.fingerprint

    table.default_store.mkdir()
    sheet.write_text(sheet.read_text().replace("Ann", "Bob"))
    assert Table.open(prepare("custom", sheet, out)).fingerprint != table.fingerprint
    assert load_dataset(out)["train"][0]["answer"] == "Bob"
    assert out.with_name("table.store").is_dir()


def test_public_files_are_a_whole_table_without_local_paths(table, tmp_path, monkeypatch, raw, assets):
    snapshot = tmp_path / "snapshot"
    for path in table.public_files():
        assert tmp_path.name.encode() not in path.read_bytes()
        copy = snapshot / path.relative_to(table.folder)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *args, **kwargs: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *args, **kwargs: snapshot)
    remote = Table.open("me/questions")
    assert (remote.questions("train"), remote.provides) == (table.questions("train"), {"subtitles"})
    assert remote.default_store.is_relative_to(assets)
    assert Table.open("me/questions", videos=raw).provides == {"subtitles", "videos"}


def test_preparing_again_keeps_what_was_added_to_the_card(table, sheet, out):
    card = out / "README.md"
    edited = card.read_text().replace("\nconfigs:", "\nlicense: mit\nconfigs:") + "\nFilmed in {our} yard.\n"
    card.write_text(edited)
    prepare("custom", sheet, out)
    assert card.read_text() == edited
    card.write_text("---\nlicense: [\n---\n")
    with pytest.raises(ValueError, match="not valid YAML"):
        prepare("custom", sheet, out)


def test_opening_mistakes(table, raw, out):
    with pytest.raises(ValueError, match=r"no split 'val'\. It has: train"):
        table.questions("val")
    with pytest.raises(ValueError, match="not a question table"):
        Table.open(raw)
    with pytest.raises(ValueError, match="neither a folder nor"):
        Table.open(out / "absent")
    with pytest.raises(ValueError, match="not a folder"):
        Table.open(out, videos=raw / "absent")


def test_a_newer_format_is_refused(table, out):
    (out / "table.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="format version 99"):
        Table.open(out)


def test_only_an_earlier_table_is_replaced(table, sheet, raw, out):
    (out / "notes.txt").write_text("mine")
    for folder in (raw, raw.parent, raw / "clips", raw / "clips/0.mp4", out):
        with pytest.raises(ValueError, match="--out"):
            prepare("custom", sheet, folder)
    assert (out / "notes.txt").exists()
    assert len(list((raw / "clips").iterdir())) == 14
