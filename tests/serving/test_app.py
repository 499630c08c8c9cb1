"""The app as a user starts it, in a real browser."""

import shutil
import subprocess
import sys

import psutil
import pytest
from tiny import run

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = 120_000  # milliseconds


@pytest.fixture
def address(mmft, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    command = [sys.executable, "-m", "mmft_hf", "app", mmft]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as app:
        try:
            address = app.stdout.readline().split()[1]
            sockets = psutil.Process(app.pid).net_connections()
            assert {it.laddr.ip for it in sockets} == {"127.0.0.1"}
            yield address
        finally:
            app.terminate()


@pytest.fixture
def page(address):
    """The app's page, in a browser that can reach nothing else."""
    alone = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=alone) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(PATIENCE)
        page.goto(address)
        yield page


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_visitor_gets_an_answer_with_its_evidence(page, address, clip, tmp_path):
    def ask(expected):
        page.get_by_role("button", name="Ask", exact=True).click()
        playwright.expect(page.locator("#answer")).to_contain_text(expected, timeout=PATIENCE)

    def upload(field, file):
        page.locator(f"#{field} input[type=file]").set_input_files(file)
        page.locator(f"#{field} a[download]").wait_for()

    assert page.request.get(f"{address}config").json()["analytics_enabled"] is False
    ask("Add a video first")
    upload("video", clip)
    page.wait_for_function("document.querySelector('#player video')?.duration > 0")
    question = "Is <b>this</b> {{ 7 }} or ${7 * 7}?"
    page.get_by_label("Question").fill(question)
    ask("at least two")
    page.get_by_label("Choices").fill("a cat\n\n<img src=x> hat\n")
    upload("subtitles", clip.with_suffix(".srt"))
    ask(question)
    assert page.locator(".ev-option .ev-letter").count() == 2 and page.locator(".ev-shot img").count() > 0
    for evidence in ("<img src=x> hat", "Where are you going?", "ball", "Fusion attention"):
        assert evidence in page.locator("#answer").inner_text()

    page.get_by_label("From").fill("9:00")
    ask("could not be read")
    page.get_by_label("From").fill("soon")
    ask("should be seconds")


def test_without_gradio_the_app_says_what_to_install(mmft, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    with pytest.raises(SystemExit, match="pip install gradio"):
        run("app", mmft)
