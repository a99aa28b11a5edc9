"""A Hugging Face Hub on loopback, which the real client is pointed at."""

import hashlib
import io
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np

TOKEN = "hf_OnlyForTheseTests"


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revisions = {}
        """For each repository, the commit and the files of each revision."""
        self.private = set()
        self.refusals = {}
        """A status and headers, for a repository or a file."""
        self.refuses_downloads = False
        self.requests, self.downloads = [], []
        """The files that were asked about, and those that were sent whole."""

    def publish(self, repository, files, revision="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        known = self.revisions.setdefault(repository, {})
        known[revision] = known[commit] = commit, files


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self._answer(self.server)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815

    def _answer(self, hub):
        if not (route := re.fullmatch("/(.+?)/resolve/([^/]+)/(.+)", self.path)):
            return 404, {}, b""
        repository, revision, file = map(unquote, route.groups())
        hub.requests.append(file)
        login = self.headers["Authorization"]
        if refusal := hub.refusals.get(repository) or hub.refusals.get(file):
            # As a careless proxy might, it repeats what it was sent.
            return refusal[0], {"X-Error-Message": f"not for {login}", **refusal[1]}, b""
        is_hidden = repository in hub.private and login != f"Bearer {TOKEN}"
        if is_hidden or repository not in hub.revisions:
            return (404, {"X-Error-Code": "RepoNotFound"}, b"") if login else (401, {}, b"")
        if revision not in hub.revisions[repository]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, files = hub.revisions[repository][revision]
        if file not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        body = files[file]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            return 206, headers, body[int(wanted[1]) : int(wanted[2]) + 1]
        if self.command == "GET":
            if hub.refuses_downloads:
                return 403, {}, b""
            hub.downloads.append(file)
        return 200, headers, body

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(monkeypatch, home):
    """With an empty cache and no login. The client reads its environment only on import."""
    from huggingface_hub import constants

    with Hub() as hub:
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        settings = {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(home / "cache"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        for name in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN":
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        try:
            yield hub
        finally:
            hub.shutdown()
