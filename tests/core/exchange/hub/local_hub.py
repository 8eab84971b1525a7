"""A server on this machine that answers as the Hub does, with the folders below its root."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        repository, _, name = self.path.strip("/").partition("/resolve/main/")
        path = self.server.root / repository / name
        self.server.requests.append((self.command, name))
        status, fault = 200, ""
        if repository == "gated/model":
            status, fault = 403, "GatedRepo"
        elif not path.parent.exists():
            status, fault = 401, "RepoNotFound"
        elif not path.exists():
            status, fault = 404, "EntryNotFound"
        body = b"" if fault else path.read_bytes()
        self.send_response(status)
        self.send_header("X-Error-Code", fault)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


class LocalHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.cache, self.requests = folder / "hub", folder / "hub cache", []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    @property
    def downloads(self):
        return [name for method, name in self.requests if method == "GET"]

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """This process and its children use it, with an empty cache and no token."""
    server = LocalHub(tmp_path)
    address = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setenv("HF_ENDPOINT", address)
    for name, value in {
        "HF_HUB_CACHE": str(server.cache),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv(name, str(value))
    yield server
    server.stop()
