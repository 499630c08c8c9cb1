import pytest
from tiny import run

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.files import read_json


def test_both_models_are_scored_on_unseen_videos(demo, gnnm, mmft):
    for folder in (gnnm, mmft):
        report = read_json(folder / "metrics.json")["evaluations"][-1]
        assert (report["split"], report["num_questions"]) == ("test", 9) and report["controls"]["no_video"] is not None
    table = Table.open(demo / "data" / "choices")
    assert {question.question_type for question in table.questions("test")} == {"picture", "dialogue"}
    for question in table.questions("test"):
        said = " ".join(cue["text"] for cue in table.videos[question.video_id].subtitles)
        heard = [choice for choice in question.choices if choice in said]
        assert heard == [question.answer] * (question.question_type == "dialogue")


def test_a_second_demo_keeps_what_is_there_and_shows_its_commands(demo, tiny_demo, capsys):
    for folder in ("samples", "runs/gnnm", "data/open"):
        (demo / folder / "mine.txt").write_text("mine")
    kept = [*demo.rglob("mine.txt"), *demo.rglob("*.safetensors"), *demo.rglob("*.mp4"), *demo.glob("*.yaml")]
    before = [file.stat().st_mtime_ns for file in kept]
    tiny_demo(demo)
    assert [file.stat().st_mtime_ns for file in kept] == before
    shown = [line.split()[2] for line in capsys.readouterr().out.splitlines() if line.startswith("$ mmft-hf")]
    assert shown == ["ask", "ask"] + ["prepare", "train", "evaluate", "ask"] * 2


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(SystemExit, match="not the demo's"):
        run("demo", "--out", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.txt"]
