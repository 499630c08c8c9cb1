"""`serve` with eight clients, beside the pipeline: python benchmarks/service.py RUN VIDEO... [--uploads N]

Each video is uploaded and asked five questions; the first only warms up. Then the server's memory is watched over N
more uploads, each of a new file and with five questions.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import requests

import mmft_hf

QUESTIONS = ["What happens first?", "What happens last?", "What colour is it?", "Who is there?", "Where is it?"]


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def main(run, warm_up, videos, uploads):
    ask = mmft_hf.load(run)
    ask(warm_up, QUESTIONS[0])
    expected, alone = timed(lambda: [[ask(video, text)[0] for text in QUESTIONS] for video in videos])
    _, alone_again = timed(lambda: [[ask(video, text) for text in QUESTIONS] for video in videos * 10])

    command = [sys.executable, "-m", "mmft_hf", "serve", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(8) as clients:
        address = server.stdout.readline().split()[1] + "/ask"

        def visit(video, padding=b""):
            """`video` is a path, or the id of an earlier upload."""
            with requests.Session() as session:
                files = {"video": Path(video).read_bytes() + padding} if Path(video).exists() else None
                asked, replies = {} if files else {"video_id": video}, []
                for text in QUESTIONS:
                    replies.append(session.post(address, asked | {"question": text}, files=files).json())
                    asked, files = {"video_id": replies[0]["video_id"]}, None
                return replies

        try:
            visit(warm_up)
            served, together = timed(lambda: list(clients.map(visit, videos)))
            pairs = zip(sum(expected, []), sum(served, []), strict=True)  # noqa: RUF017
            print("equal answers:", all(one.items() <= other.items() for one, other in pairs))
            print(
                f"new videos: {alone / together:.0%} of the pipeline's rate of {5 * len(videos) / alone:.1f} a second"
            )
            _, again = timed(lambda: list(clients.map(visit, [it[0]["video_id"] for it in served] * 10)))
            print(f"known videos: {alone_again / again:.0%} of its {50 * len(videos) / alone_again:.0f} a second")
            for numbers in np.array_split(np.arange(1, uploads + 1), 4):
                list(clients.map(lambda number: visit(videos[number % len(videos)], bytes(int(number))), numbers))
                print(f"after {numbers[-1]} uploads: {psutil.Process(server.pid).memory_info().rss / 2**20:.0f} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("videos", nargs="+")
    parser.add_argument("--uploads", type=int, default=400, metavar="N", help="at least 4")
    options = parser.parse_args()
    main(options.run, options.videos[0], options.videos[1:], options.uploads)
