"""Against a server of the test's own: the real mirrors are taken out before anything is fetched."""

import gzip
import hashlib
import logging
import struct
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from gradloom.core.base.errors import DataError, FileError
from gradloom.core.data import read_table
from gradloom.core.data.readers import progress
from gradloom.core.data.readers.downloads import DOWNLOADS, FileDigest, download, is_downloaded
from gradloom.core.document.sources import Download

NAME = "fashion-mnist"
IMAGES = np.random.default_rng(0).integers(0, 256, (100, 28, 28), np.uint8)
LABELS = np.arange(100, dtype=np.uint8) % 10
FILES = {
    name: gzip.compress(struct.pack(f">HBB{a.ndim}I", 0, 8, a.ndim, *a.shape) + a.tobytes())
    for name, a in {
        "train-images-idx3-ubyte.gz": IMAGES[:80],
        "train-labels-idx1-ubyte.gz": LABELS[:80],
        "t10k-images-idx3-ubyte.gz": IMAGES[80:],
        "t10k-labels-idx1-ubyte.gz": LABELS[80:],
    }.items()
}


class Mirror(BaseHTTPRequestHandler):
    """The first step of the path chooses a fault."""

    def do_GET(self):
        self.server.asked.append(self.path)
        fault, content = self.path.split("/")[1], FILES[self.path.rpartition("/")[2]]
        self.send_response(404 if fault == "absent" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"wrong": content[::-1], "cut": content[:40_000]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Mirror)
    server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
    published = tuple(FileDigest(len(c), hashlib.sha256(c).hexdigest()) for c in FILES.values())
    mirrors = (f"{server.url}/absent/", f"{server.url}/good/")
    for name, public in list(DOWNLOADS.items()):
        monkeypatch.setitem(DOWNLOADS, name, replace(public, mirrors=mirrors, published=published))
    monkeypatch.setenv("GRADLOOM_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("GRADLOOM_MIRROR", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def listen(monkeypatch, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)
    caplog.set_level(logging.INFO, progress.__name__)

    def add(listener):
        handler = logging.Handler()
        handler.emit = lambda record: listener(*record.progress)
        monkeypatch.setattr(logging.getLogger(progress.__name__), "handlers", [handler])

    return add


def cached(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_set_is_fetched_on_request_and_only_once(server, tmp_path, capfd):
    with pytest.raises(FileError, match="Download it first"):
        read_table(Download(NAME))
    assert (server.asked, is_downloaded(NAME)) == ([], False)
    download(NAME)
    download(NAME)
    assert server.asked == [f"/{NAME}/{file}" for file in FILES]
    assert (is_downloaded(NAME), is_downloaded("mnist")) == (True, False)
    assert cached(tmp_path) == sorted(FILES)
    assert capfd.readouterr() == ("", "")
    table = read_table(Download(NAME))
    image, label = table.require(["image", table.suggested_target])
    assert np.array_equal(image.values[:, 0], IMAGES)
    assert [label.labels[place] for place in label.values[[0, 1, 99]]] == [
        "T-shirt/top",
        "Trouser",
        "Ankle boot",
    ]
    assert table.parts["test"].tolist() == list(range(80, 100))


def test_progress_rises_to_the_whole_size(listen):
    seen = []
    listen(lambda done, total: seen.append(done / total))
    download(NAME)
    assert seen == sorted(seen)
    assert 0 < seen[0] < 0.5
    assert seen[-1] == 1


def test_cancelling_leaves_no_part_of_a_file(listen, tmp_path):
    class CancelledError(Exception):
        pass

    def cancel(done, total):
        if done > total / 3:
            raise CancelledError

    listen(cancel)
    with pytest.raises(CancelledError):
        download(NAME)
    assert cached(tmp_path) == []


@pytest.mark.parametrize(
    ("fault", "message"), [("wrong", "checksum"), ("absent", "error 404"), ("cut", "broke off")]
)
def test_a_failed_download_says_why_and_keeps_nothing(
    server, tmp_path, monkeypatch, fault, message
):
    monkeypatch.setenv("GRADLOOM_MIRROR", f"{server.url}/{fault}/")
    with pytest.raises(FileError, match=message):
        download(NAME)
    assert cached(tmp_path) == []


def test_a_server_that_is_down(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(FileError, match="could not be reached"):
        download(NAME)


def test_the_next_mirror_is_tried(monkeypatch):
    monkeypatch.delenv("GRADLOOM_MIRROR")
    download(NAME)
    assert is_downloaded(NAME)


def test_only_a_damaged_copy_is_fetched_again(server, tmp_path):
    download(NAME)
    path = tmp_path / "data" / NAME / "t10k-images-idx3-ubyte.gz"
    whole = path.read_bytes()
    path.write_bytes(whole[:500] + bytes(8) + whole[508:])
    with pytest.raises(FileError, match="damaged"):
        read_table(Download(NAME))
    assert not is_downloaded(NAME)
    download(NAME)
    assert (path.read_bytes(), len(server.asked)) == (whole, 5)


def test_a_cache_that_cannot_be_written_and_an_unknown_name(tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(FileError, match="GRADLOOM_CACHE_DIR"):
        download(NAME)
    with pytest.raises(DataError, match="Did you mean 'mnist'"):
        download("minst")
