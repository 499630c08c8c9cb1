"""The app in a real browser."""

import shutil
import subprocess
import sys
import threading

import psutil
import pytest
from media_samples import numbered, write_video
from tiny import run

import mmft_hf
from mmft_hf.media.extraction import Extractor
from mmft_hf.progress import progress_bar

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = 60_000  # milliseconds


class Visitor:
    def __init__(self, page):
        self.page = page

    def upload(self, field, file):
        self.page.locator(f"#{field} input[type=file]").set_input_files(file)
        self.page.locator(f"#{field} a[download]").wait_for()

    def swap(self, file):
        self.page.locator("#video").get_by_label("Clear").click()
        self.upload("video", file)

    def fill(self, **fields):
        for label, text in fields.items():
            self.page.get_by_label(label).and_(self.page.locator("input, textarea")).last.fill(text)

    def sees(self, text, where="#answer"):
        playwright.expect(self.page.locator(where)).to_contain_text(text, timeout=PATIENCE)

    def ask(self, expected=None):
        self.page.get_by_role("button", name="Ask", exact=True).click()
        if expected:
            self.sees(expected)


@pytest.fixture(scope="module")
def browser():
    """It can reach nothing but loopback."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    alone = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=alone) as it:
        yield it


@pytest.fixture(scope="module")
def address(mmft, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        patch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
        from mmft_hf.serving.app import build_app, launch

        yield launch(app := build_app(mmft_hf.load(mmft), "mmft"))
        app.close()


@pytest.fixture
def visitor(browser, address, clip):
    """On a laptop's screen, with a video, its subtitles and a question filled in."""
    with browser.new_page(viewport={"width": 1366, "height": 660}) as page:
        page.set_default_timeout(PATIENCE)
        page.goto(address)
        visitor = Visitor(page)
        visitor.upload("subtitles", clip.with_suffix(".srt"))
        visitor.upload("video", clip)
        visitor.fill(Question="Where is it going?", Choices="beach\nforest")
        yield visitor


def test_it_starts_with_no_run_and_offers_an_example(browser, answerers, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    command = [sys.executable, "-m", "mmft_hf", "app", "--vqa-model", answerers["blip"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as app, browser.new_page() as page:
        try:
            page.goto(address := app.stdout.readline().split()[1])
            assert {it.laddr.ip for it in psutil.Process(app.pid).net_connections()} == {"127.0.0.1"}
            assert page.request.get(f"{address}config").json()["analytics_enabled"] is False
            Visitor(page).ask("Add a video first")
            page.get_by_role("button", name="Use an example").click()
            page.wait_for_function("document.querySelector('#player video')?.duration > 0")
            Visitor(page).ask("example.mp4 · the whole video")
            assert page.locator(".ev-shot img").count() == 4
        finally:
            app.terminate()
    assert not list((tmp_path / "uploads").rglob("*.mp4"))


def test_the_answer_comes_into_view_as_text_with_all_its_choices(visitor):
    page, question = visitor.page, "Is <b>this</b> {{ 7 }} or ${7 * 7}?"
    visitor.fill(Question=question, Choices="one")
    visitor.ask("at least two")
    visitor.fill(Choices="\n".join(["<img src=x> hat", "", *map(str, range(11))]))
    page.mouse.wheel(0, 2000)
    visitor.ask(question)
    playwright.expect(page.locator(".ev-question")).to_be_in_viewport(ratio=1)
    assert page.locator(".ev-option .ev-letter").count() == 12 and page.locator(".ev-shot img").count() > 0
    for text in ("<img src=x> hat", "Where are you going?", "ball", "Fusion attention", "V concepts"):
        visitor.sees(text)
    page.set_viewport_size({"width": 360, "height": 700})
    heads = [cell.bounding_box() for cell in page.locator(".ev-heads .ev-cell").all()]
    assert len({round(it["y"]) for it in heads}) == 1 and max(it["x"] + it["width"] for it in heads) <= 360


def test_a_swap_clears_what_belonged_to_the_last_video(visitor, clip, tmp_path):
    visitor.ask("Where are you going?")
    visitor.fill(Question="What does it bring?")
    visitor.ask("What does it bring?")
    visitor.sees("Where is it going?", "#history")
    visitor.swap(write_video(tmp_path / "silent.avi", numbered(20)))
    visitor.sees("Browsers cannot play", "#player")
    visitor.sees("appear here")
    assert visitor.page.locator(".ev-shot, #subtitles a[download], #history li").count() == 0
    visitor.ask("There are no subtitles")
    visitor.sees("This is a guess")
    assert visitor.page.locator(".ev-option.ev-chosen").count() == 0


def test_a_slow_videos_answer_never_arrives_for_the_next(visitor, clip, monkeypatch):
    extract, stopped = Extractor.run, threading.Event()

    def slowly(self, jobs):
        if jobs[0][0].endswith(clip.name):
            with progress_bar("Indexing", 600) as progress:
                while not stopped.wait(0.1):
                    progress.update()
        return extract(self, jobs)

    monkeypatch.setattr(Extractor, "run", slowly)
    try:
        visitor.fill(From="1.5")
        visitor.ask("Indexing")
        visitor.swap(clip.with_stem("test-1"))
        visitor.ask("test-1.mp4 · the whole video")
    finally:
        stopped.set()
    assert clip.name not in visitor.page.inner_text("body")


def test_times(visitor):
    page = visitor.page
    visitor.fill(From="100", To="120")
    visitor.ask("It is 0:04 long")
    visitor.fill(From="soon")
    visitor.ask("should be seconds")
    visitor.fill(From=" ", To="3")
    page.keyboard.press("Enter")
    visitor.sees("test-0.mp4 · 0:00 to 0:03")
    visitor.fill(From="2")
    visitor.ask("0:02 to 0:03")
    page.locator("button.ev-time").click()
    page.wait_for_function("(it = document.querySelector('#player video').played).length && it.start(0) > 1.9")


def test_without_gradio_the_app_says_what_to_install(mmft, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    with pytest.raises(SystemExit, match="pip install gradio"):
        run("app", mmft)
