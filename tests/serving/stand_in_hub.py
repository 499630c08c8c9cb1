"""A Hub on loopback, with just what the real `huggingface_hub` client needs to push and to load."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN, USER = "hf_" + "standIn" * 5, "me"


@dataclass
class Repository:
    private: bool
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def commit(self):
        return hashlib.sha1(repr(self.files).encode()).hexdigest()


class StandInHub(ThreadingHTTPServer):
    """`repositories` are by path, "me/name" or "datasets/me/name". A request whose path holds `refused` fails."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.large_files, self.refused = {}, {}, None


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        if self.server.refused and self.server.refused in path:
            return self.send({"error": "The storage is full"}, 403)
        if path.startswith("/large/"):
            self.server.large_files[path.removeprefix("/large/")] = self.body
            return self.send({})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.send({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        if path == "/api/validate-yaml":
            return self.send({})
        match = re.fullmatch(
            r"(?:/api)?(?:/models)?/((?:datasets/)?[^/]+/[^/]+?)(?:\.git)?(?:/([\w-]+)/[^/]+/?(.*))?", path
        )
        if not match or match[1] not in self.server.repositories:
            return self.send({"error": "No such repository"}, 404, {"X-Error-Code": "RepoNotFound"})
        self.name, self.repository = match[1], self.server.repositories[match[1]]
        return getattr(self, "on_" + (match[2] or "revision").replace("-", "_"))(match[3])

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def send(self, content, status=200, headers=()):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass

    def create(self, asked):
        name = "datasets/" * (asked.get("type") == "dataset") + f"{asked['organization'] or USER}/{asked['name']}"
        status = 409 if name in self.server.repositories else 200
        self.server.repositories.setdefault(
            name, Repository(asked.get("private") or asked.get("visibility") == "private")
        )
        self.send({"url": f"{self.server.url}/{name}"}, status)

    def on_revision(self, _):
        about = {"id": self.name.removeprefix("datasets/"), "sha": self.repository.commit}
        siblings = [{"rfilename": name} for name in self.repository.files]
        self.send(about | {"private": self.repository.private, "siblings": siblings})

    def on_preupload(self, _):
        names = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {name: "lfs" if name.endswith((".safetensors", ".parquet")) else "regular" for name in names}
        self.send(
            {"files": [{"path": name, "uploadMode": mode, "shouldIgnore": False} for name, mode in modes.items()]}
        )

    def on_info(self, _):  # Git LFS asks where to put its objects
        wanted = json.loads(self.body)["objects"]
        places = [it | {"actions": {"upload": {"href": f"{self.server.url}/large/{it['oid']}"}}} for it in wanted]
        self.send({"objects": places})

    def on_commit(self, _):
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                self.repository.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                self.repository.files[line["value"]["path"]] = self.server.large_files[line["value"]["oid"]]
            elif line["key"] == "deletedFile":
                del self.repository.files[line["value"]["path"]]
        commit = self.repository.commit
        self.send({"commitUrl": f"{self.server.url}/{self.name}/commit/{commit}", "commitOid": commit})

    def entries(self):
        files = self.repository.files
        folders = {name.rpartition("/")[0] for name in files} - {""}
        return [{"type": "directory", "path": name, "oid": "0" * 40} for name in folders] + [
            {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for name, content in files.items()
        ]

    def on_tree(self, folder):
        deep = "recursive=true" in self.path.lower()
        pattern = re.escape(folder and f"{folder}/") + (".+" if deep else "[^/]+")
        inside = [entry for entry in self.entries() if re.fullmatch(pattern, entry["path"])]
        return self.send(inside) if inside or not folder else self.missing()

    def on_paths_info(self, _):
        self.send([entry for entry in self.entries() if entry["path"] in parse_qs(self.body.decode())["paths"]])

    def on_resolve(self, name):
        if (content := self.repository.files.get(name)) is None:
            return self.missing()
        headers = {"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": self.repository.commit}
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.send(content[int(part[1]) : int(part[2]) + 1], 206, headers)
        return self.send(content, 200, headers)

    def missing(self):
        headers = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": self.repository.commit}
        self.send({"error": "No such file"}, 404, headers)
