"""As much of the Hugging Face Hub's HTTP API as uploading and downloading small files takes, in memory."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "may-write"


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})  # each hash's files, the newest last

    def find(self, revision):
        return next(reversed(self.commits)) if revision == "main" else revision

    @property
    def files(self):
        return self.commits[self.find("main")]


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self._send({"error": "This token may not write"}, 403)
            return
        match urlsplit(self.path).path.split("/")[1:]:
            case ["api", "repos", "create"]:
                self._create(json.loads(body))
            case ["api", "validate-yaml"]:
                self._send({})
            case ["api", "models", _, _, "preupload", "main"]:
                regular = {"uploadMode": "regular", "shouldIgnore": False}
                self._send({"files": [file | regular for file in json.loads(body)["files"]]})
            case ["api", "models", owner, name, "commit", "main"]:
                self._commit(f"{owner}/{name}", body)
            case _:
                self._send({"error": "Not found"}, 404)

    def do_GET(self):
        match urlsplit(self.path).path.split("/")[1:]:
            case ["api", "models", owner, name]:
                self._read(f"{owner}/{name}", "main", "revision")
            case ["api", "models", owner, name, what, revision]:
                self._read(f"{owner}/{name}", revision, what)
            case [owner, name, "resolve", revision, file]:
                self._read(f"{owner}/{name}", revision, file)
            case _:
                self._send({"error": "Not found"}, 404)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def _create(self, request):
        name = f"{request['organization']}/{request['name']}"
        status = 409 if name in self.server.repositories else 200
        private = request.get("private") or request.get("visibility") == "private"
        self.server.repositories.setdefault(name, Repository(private))
        self._send({"url": f"{self.server.url}/{name}"}, status)

    def _commit(self, name, body):
        repository = self.server.repositories[name]
        added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        commit = hashlib.sha1(body).hexdigest()
        repository.commits[commit] = repository.files | {f["path"]: base64.b64decode(f["content"]) for f in added}
        self._send({"commitOid": commit, "commitUrl": f"{self.server.url}/{name}/commit/{commit}"})

    def _read(self, name, revision, what):
        repository = self.server.repositories.get(name)
        if repository is None:
            self._send({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
            return
        commit = repository.find(revision)
        if commit not in repository.commits:
            self._send({"error": "Invalid rev id"}, 404, {"X-Error-Code": "RevisionNotFound"})
            return
        files = repository.commits[commit]
        digests = {path: hashlib.sha1(data).hexdigest() for path, data in files.items()}
        if what == "revision":
            siblings = [{"rfilename": path} for path in files]
            self._send({"id": name, "sha": commit, "private": repository.private, "siblings": siblings})
        elif what == "tree":
            self._send([{"type": "file", "path": p, "size": len(files[p]), "oid": digests[p]} for p in files])
        else:
            self._send(files[what], headers={"X-Repo-Commit": commit, "ETag": f'"{digests[what]}"'})

    def _send(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)
