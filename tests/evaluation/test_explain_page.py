"""`mmft-hf explain`, and the evidence that it shares with the web app."""

import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tiny import run

from mmft_hf.evaluation.charts import Axis
from mmft_hf.evaluation.evidence import render_evidence
from mmft_hf.inference import Predictor

MARKUP = '</div></style><script>document.title = "ran"</script><b id="bold">&amp;</b>'


def explained(folder, table, out, *arguments):
    run("explain", folder, "--dataset", table, "--out", out / "page.html", *arguments)
    return (out / "page.html").read_text(encoding="utf-8")


def test_mmft_berts_page_has_curves_by_stream_and_attention_by_choice(train_mmft, tvqa_table, tmp_path):
    page = explained(train_mmft(), tvqa_table, tmp_path, "--show", 46, "--wrong", 1, "--right", 0)
    for part in ("Accuracy on held-out train", "V: concepts", "By group", "By stream", "Question 46", "there is a"):
        assert part in page
    assert (page.count("<polyline"), page.count("<article")) == (5 + 1, 2)
    assert len(re.findall(r'class="ev-map[ "]', page)) == 2 * 5
    assert not re.search(r"<script|https?:|url\(", page) and str(tvqa_table.parent) not in page


def test_an_unlabelled_split_shows_the_chosen_questions_alone(train_mmft, tvqa_table, tmp_path):
    page = explained(train_mmft(), tvqa_table, tmp_path, "--split", "test", "--show", 60)
    assert page.count("<article") == 1 and 'class="ev-verdict' not in page
    with pytest.raises(SystemExit, match="--show"):
        explained(train_mmft(), tvqa_table, tmp_path, "--split", "test")


@pytest.mark.parametrize(
    "task", [("multiple_choice", "--sampling", "consecutive"), ("count", "--count_range", "[1, 10]")]
)
def test_gnnms_page_has_a_weighed_frame_for_each_clip(task, train_gnnm, tmp_path):
    page = explained(*train_gnnm(*task), tmp_path, "--wrong", 9, "--right", 9)
    assert page.count("<article") == page.count("Weights over clips") == 9
    assert page.count("data:image/jpeg") == 9 * 2


def test_evidence_tells_of_an_unseen_answer_and_an_unreadable_video(train_gnnm, tmp_path):
    predictor = Predictor.load(train_gnnm("open_ended")[0])
    config = predictor.config
    inputs = {
        "appearance": np.ones((2, 2, config.appearance_size), "f"),
        "motion": np.ones((2, config.motion_size), "f"),
    }
    [prediction] = predictor.predict(predictor.processor.encode([inputs | {"question": "What?"}]), evidence=True)
    video = tmp_path / "absent.mp4"
    fragment = render_evidence(config, predictor.processor, "What?", None, inputs, prediction, video, truth="pink")
    for part in ("<style>", "“pink”, which is not among", "could not be read", "clip 2"):
        assert part in fragment
    assert str(tmp_path) not in fragment


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1e6).map(lambda value: round(value, 6)), min_size=1, max_size=4))
def test_an_axis_holds_its_values_between_a_few_ticks(values):
    axis = Axis(values)
    assert 2 <= len(axis.ticks) <= 8
    assert all(-1e-3 <= axis(value) <= 1 + 1e-3 for value in values)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_markup_stays_text_in_a_browser(train_mmft, tmp_path):
    from playwright.sync_api import sync_playwright

    (tmp_path / "clip").mkdir()
    Image.new("RGB", (16, 16)).save(tmp_path / "clip" / "0.png")
    row = {
        "video": "clip",
        "question": f"Q{MARKUP}",
        "choices": [f"C{MARKUP}", "cat"],
        "answer": "cat",
        "split": "test",
    }
    (tmp_path / "rows.json").write_text(json.dumps([row | {"group": f"{name}{MARKUP}"} for name in "GH"]))
    escaped = MARKUP.replace("<", "&lt;").replace(">", "&gt;")
    (tmp_path / "clip.vtt").write_text(f"WEBVTT\n\n00:00.000 --> 00:01.000\nS{escaped}\n")
    run("prepare", "custom", tmp_path / "rows.json", "--out", tmp_path / "table")
    explained(train_mmft("--streams", "[q, s]"), tmp_path / "table", tmp_path)

    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "page.html").as_uri())
        text = page.inner_text("body")
        assert all(place + MARKUP in text for place in "QCG") and "S</div></style><script>" in text
        assert page.locator("script, #bold").count() == 0 and requests == [address]
        assert page.locator("img").count() == 0  # this model saw no frames

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert all(cell.is_visible() for cell in page.locator(".scores td.quiet").all())
        heights = [label.bounding_box()["height"] for label in page.locator("svg.lines text").all()]
        assert heights and min(heights) >= 11
