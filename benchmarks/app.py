"""The web app in Chromium, beside the pipeline: python benchmarks/app.py RUN VIDEO...

A time runs from the click on Ask until the answer and its evidence are on the page. The first video only warms up.
"""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from measure import now
from playwright.sync_api import Page, sync_playwright
from videos import QUESTIONS

import mmft_hf

LOOPBACK_ONLY = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def first_and_further(ask) -> tuple[float, float]:
    """The seconds for the first question, and the mean for the others."""
    times = []
    for question in QUESTIONS:
        start = now()
        ask(question)
        times.append(now() - start)
    return times[0], sum(times[1:]) / len(times[1:])


def in_browser(page: Page, address: str, video: str) -> tuple[float, float]:
    page.goto(address)
    page.locator("#video input[type=file]").set_input_files(video)
    page.locator("#player :is(video, img, p)").wait_for()

    def ask(question: str) -> None:
        page.get_by_label("Question").fill(question)
        page.get_by_role("button", name="Ask", exact=True).click()
        page.wait_for_function("it => document.querySelector('#answer').textContent.includes(it)", arg=question)

    return first_and_further(ask)


def main(run: str, *videos: str) -> None:
    ask = mmft_hf.load(run)
    alone = [first_and_further(partial(ask, video)) for video in videos]
    command = [sys.executable, "-m", "mmft_hf", "app", run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app, sync_playwright() as driver:
        try:
            address = app.stdout.readline().split()[1]
            page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=LOOPBACK_ONLY).new_page()
            shown = [in_browser(page, address, video) for video in videos]
        finally:
            app.terminate()
    print("| seconds, app / pipeline | the first question | a further one |\n|---|---|---|")
    for video, *sides in list(zip(videos, shown, alone, strict=True))[1:]:
        cells = (f"{slower:.2f} / {faster:.2f}" for slower, faster in zip(*sides, strict=True))
        print("|", " | ".join([Path(video).name, *cells]), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
