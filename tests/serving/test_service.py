"""`mmft-hf serve` as a real process."""

import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from tiny import run

import mmft_hf
from mmft_hf.media.extraction import Extractor
from mmft_hf.serving import uploads

httpx = pytest.importorskip("httpx")
pytest.importorskip("fastapi")
ASKED = {"question": "Where is it going?", "choices": ["beach", "forest"]}


@contextmanager
def serving(model, folder):
    command = [sys.executable, "-m", "mmft_hf", "serve", model, "--port", "0", "--max-upload-mb", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": folder}) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[1], timeout=120, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def client(mmft, tmp_path_factory):
    """Its server is stopped by SIGTERM, and must end cleanly and leave no upload behind."""
    folder = tmp_path_factory.mktemp("server")
    with serving(mmft, folder) as client:
        yield client
        assert list(folder.rglob("video"))
    assert client.process.returncode == 0 and not list(folder.glob("mmft-hf-*"))


def files_of(clip):
    return {"video": clip.read_bytes(), "subtitles": clip.with_suffix(".srt").read_bytes()}


def test_answers_are_the_pipelines_for_one_client_and_for_eight(client, mmft, demo):
    clips = sorted((demo / "samples").glob("*.mp4"))[:8]
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(lambda it: client.post("/ask", data=ASKED, files=files_of(it)).json(), clips))
    ask = mmft_hf.load(mmft)
    for clip, reply in zip(clips, replies, strict=True):
        expected = ask(clip, **ASKED)
        assert reply["answers"] == [{"answer": it["answer"], "score": pytest.approx(it["score"])} for it in expected]
        assert (reply["moments"], reply["doubt"]) == (expected[0]["moments"], expected[0]["doubt"])
        assert client.post("/ask", data=ASKED | {"video_id": reply["video_id"]}).json() == reply
    assert {it.laddr.ip for it in psutil.Process(client.process.pid).net_connections()} == {"127.0.0.1"}
    assert client.get("/health").json()["status"] == "ok" and "/ask" in client.get("/openapi.json").json()["paths"]


def test_a_video_can_be_stored_and_deleted(client, clip):
    stored = client.post("/videos", files=files_of(clip)).json()
    words = {"subtitles": b"1\n00:00:01,000 --> 00:00:02,000\nto the moon\n"}
    assert client.post("/ask", data=ASKED | stored, files=words).json()["moments"][0]["text"] == "to the moon"
    assert client.delete(f"/videos/{stored['video_id']}").status_code == 204
    assert client.post("/ask", data=ASKED | stored).status_code == 404


def test_bad_input_gets_its_cause(client, clip):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{address}\n#EXT-X-ENDLIST\n"
        for data, files, status, cause in [
            (ASKED, None, 422, "Send either a file"),
            (ASKED | {"video": str(clip)}, None, 422, "video"),
            (ASKED | {"video_id": f"../{clip}"}, None, 404, "no video of that id"),
            (ASKED, {"video": b"no video"}, 422, "not a video"),
            (ASKED, {"video": ("a.m3u8", playlist)}, 422, "not a video"),
            (ASKED, {"video": f"ffconcat version 1.0\nfile '{clip}'\n"}, 422, "not a video"),
            (ASKED, {"video": bytes(2**21)}, 413, "Too Large"),
            (ASKED | {"start": "9:00"}, files_of(clip), 422, "It is 0:04 long"),
            (ASKED, files_of(clip) | {"subtitles": b"hello"}, 422, "The subtitle file has no timed cues"),
            ({"question": "Who?"}, files_of(clip), 422, "at least two"),
            ({"choices": "a"}, files_of(clip), 422, "question"),
        ]:
            reply = client.post("/ask", data=data, files=files)
            assert (reply.status_code, cause in reply.text, "mmft-hf-" in reply.text) == (status, True, False), (
                reply.text
            )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert client.get("/health", headers={"Host": "example.test"}).status_code == 400
    assert client.post("/videos", files=files_of(clip)).status_code == 201


def test_limits_of_the_queue_and_of_what_is_kept(gnnm, demo, monkeypatch):
    from fastapi.testclient import TestClient

    from mmft_hf.serving.service import build_service

    began, may_end, extract = threading.Event(), threading.Event(), Extractor.run
    monkeypatch.setattr(Extractor, "run", lambda *args: began.set() or (may_end.wait(60) and extract(*args)))
    monkeypatch.setattr(uploads, "MOST_VIDEOS", 1)
    with TestClient(build_service(mmft_hf.load(gnnm), "run", max_queue=1)) as client, ThreadPoolExecutor(1) as other:

        def ask(number):
            video = (demo / f"samples/test-{number}.mp4").read_bytes()
            return client.post("/ask", data={"question": "What?"}, files={"video": video})

        first = other.submit(ask, 0)
        assert began.wait(60) and ask(1).status_code == 429 and client.get("/health").status_code == 200
        may_end.set()
        earlier = {"video_id": first.result().json()["video_id"], "question": "What?"}
        assert ask(1).status_code == 200 and client.post("/ask", data=earlier).status_code == 404


@pytest.mark.parametrize("command", ["serve", "app"])
def test_a_busy_port_is_named(command, gnnm):
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        pytest.raises(SystemExit, match=r"in use. Choose another --port"),
    ):
        run(command, gnnm, "--port", busy.getsockname()[1])


def test_ask_prints_the_same_names(client, mmft, clip, capsys):
    run("ask", mmft, clip, ASKED["question"], "--choice", *ASKED["choices"], "--json")
    served = client.post("/ask", data=ASKED, files=files_of(clip)).json()
    assert json.loads(capsys.readouterr().out).keys() == served.keys() - {"video_id"}
