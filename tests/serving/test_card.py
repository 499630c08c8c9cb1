import re
import shutil

import pytest
import yaml
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from mmft_hf.files import read_json, write_json
from mmft_hf.training.card import NOTES_MARK, write_card


@pytest.fixture
def copy_of(tmp_path):
    return lambda run: shutil.copytree(run, tmp_path / "run")


def add_to_recipe(run, **settings):
    file = run / "recipe.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))


def test_metadata_holds_the_score_and_its_controls(mmft, copy_of):
    run = copy_of(mmft)
    add_to_recipe(run, encoder="owner/bert")
    write_card(run)
    card, report = ModelCard.load(run / "README.md"), read_json(run / "metrics.json")["evaluations"][-1]
    assert card.data.license == "apache-2.0" and card.data.base_model == ["owner/bert"]
    results = {it.metric_name: it.metric_value for it in card.data.eval_results if it.dataset_split == "test"}
    assert results["Accuracy"] == round(report["accuracy"], 4)
    assert results["Accuracy (no video)"] == round(report["controls"]["no_video"], 4)
    assert f"**{report['accuracy']:.1%}**" in card.text and "khan2020mmftbert" in card.text


@pytest.mark.parametrize("name", ["gnnm", "mmft", "counter"])
def test_snippets_run_as_printed(name, request, clip, copy_of, monkeypatch, capsys):
    monkeypatch.chdir(run := copy_of(request.getfixturevalue(name)))
    for suffix in (".mp4", ".srt"):
        shutil.copy(clip.with_suffix(suffix), f"clip{suffix}")
    capsys.readouterr()
    for snippet in re.findall("```python\n(.*?)```", (run / "README.md").read_text(), re.S):
        exec(snippet, {})
    assert len(lines := capsys.readouterr().out.splitlines()) == 2 and "'answer'" in lines[0]


def test_users_text_stays_text(gnnm, copy_of):
    run = copy_of(gnnm)
    answers = ["<script>alert(1)</script>", "![a](b) | *c* &amp;", "{{ 7 * 7 }} `d`", "e\n# f\n---"]
    config = read_json(run / "config.json")
    config["id2label"] |= {str(index): answer for index, answer in enumerate(answers)}
    write_json(run / "config.json", config)
    add_to_recipe(run, run_name="\n```\n<script>")
    write_card(run)

    markdown = MarkdownIt("commonmark").enable("table")
    text = ModelCard.load(run / "README.md").text
    shown = "".join(it.content for block in markdown.parse(text) for it in block.children or [] if it.type == "text")
    assert all(" ".join(answer.split()) in shown for answer in answers) and "<script" not in markdown.render(text)


def test_notes_outlive_a_new_card(gnnm, copy_of):
    card = copy_of(gnnm) / "README.md"
    card.write_text(card.read_text().replace(NOTES_MARK, f"{NOTES_MARK}\n## About\n\nMade from *my* cartoons."))
    for _ in range(2):
        write_card(card.parent)
        assert card.read_text().count("## About\n\nMade from *my* cartoons.\n\n## Inputs") == 1
