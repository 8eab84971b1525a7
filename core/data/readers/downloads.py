"""Public data sets, fetched on request into the user's cache and held to their checksums."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradloom.core.base.cache import cache_folder
from gradloom.core.base.errors import DataError, FileError, listed, suggestion
from gradloom.core.base.limits import format_bytes
from gradloom.core.data.readers.arrays.columns import LABEL
from gradloom.core.data.readers.arrays.files import load_idx
from gradloom.core.data.readers.arrays.tables import UNNAMED, array_table
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.table import Table

_FILE_NAMES = {
    f"{UNNAMED}_train": "train-images-idx3-ubyte.gz",
    f"{LABEL}_train": "train-labels-idx1-ubyte.gz",
    f"{UNNAMED}_test": "t10k-images-idx3-ubyte.gz",
    f"{LABEL}_test": "t10k-labels-idx1-ubyte.gz",
}
_SECONDS_OF_SILENCE = 15
_CHUNK_BYTES = 16 * 1024
_WRONG_FILE = "sent a file that does not match the published checksum"


class FileDigest(NamedTuple):
    size: int
    sha256: str


@dataclass(frozen=True)
class PublicSet:
    """A data set that can be downloaded: its mirrors, checksums and class names."""

    title: str
    summary: str
    mirrors: tuple[str, ...]
    """Tried in turn."""
    published: tuple[FileDigest, ...]
    """The training images and labels, then the test images and labels."""
    classes: tuple[str, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.published)

    @property
    def files(self) -> dict[str, FileDigest]:
        return dict(zip(_FILE_NAMES.values(), self.published, strict=True))


DOWNLOADS = {
    "mnist": PublicSet(
        "MNIST",
        "70,000 handwritten digits of 28×28, by LeCun, Cortes and Burges.",
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        (
            FileDigest(9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
            FileDigest(28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
            FileDigest(1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
            FileDigest(4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
        ),
        tuple("0123456789"),
    ),
    "fashion-mnist": PublicSet(
        "Fashion-MNIST",
        "70,000 pictures of clothes of 28×28 in ten classes, by Zalando Research.",
        (
            "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        ),
        (
            FileDigest(
                26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            FileDigest(29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"),
            FileDigest(4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
            FileDigest(5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"),
        ),
        (
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
    ),
}


class _MirrorError(Exception):
    """Why one address did not give the file. Another may."""


@dataclass
class _Progress:
    """What pooch takes for a progress bar."""

    report: Callable[[int], None]
    earlier: int
    expected: int
    received: int = 0

    def update(self, count: int) -> None:
        self.received += count
        # pooch counts whole chunks, and some servers send short ones, hence the wide margin.
        if self.received > 100 * (self.expected + _CHUNK_BYTES):
            raise _MirrorError(_WRONG_FILE)
        self.report(self.earlier + min(self.received, self.expected))

    def reset(self) -> None:
        self.received = 0

    def close(self) -> None:
        self.report(self.earlier + self.expected)


def is_downloaded(name: str) -> bool:
    folder = folder_of(name)
    return all(
        (folder / file).is_file() and (folder / file).stat().st_size == published.size
        for file, published in DOWNLOADS[name].files.items()
    )


def mirrors_of(name: str) -> tuple[str, ...]:
    chosen = os.environ.get("GRADLOOM_MIRROR")
    return (f"{chosen.rstrip('/')}/{name}/",) if chosen else DOWNLOADS[name].mirrors


def download(name: str) -> None:
    """Fetch the files that the cache lacks, or holds damaged. A failure leaves no part of one."""
    folder, public = folder_of(name), DOWNLOADS[name]
    mirrors = mirrors_of(name)
    report = reporter(f"Downloading {public.title} ({format_bytes(public.size)})", public.size)
    done = 0
    for file, published in public.files.items():
        faults = []
        for mirror in mirrors:
            try:
                _fetch(
                    mirror + file, folder / file, published, _Progress(report, done, published.size)
                )
                break
            except _MirrorError as error:
                faults.append(f"{mirror}{file} {error}.")
        else:
            raise FileError(
                f"{public.title} was not downloaded. {' '.join(faults)} Check the connection and "
                "try again, or set GRADLOOM_MIRROR to another address."
            )
        done += published.size


def read_download(name: str, request: ReadRequest) -> Table:
    folder, public = request.path, DOWNLOADS[name]
    if not is_downloaded(name):
        raise FileError(f"{public.title} is not on this computer. Download it first.")
    arrays = {"class_names": np.array(public.classes)}
    for array_name, file in _FILE_NAMES.items():
        try:
            arrays[array_name] = load_idx(folder / file)
        except DataError:
            (folder / file).unlink()  # so that it is offered for download again
            raise FileError(f"The copy of {public.title} was damaged. Download it again.") from None
    return array_table(arrays, request)


def folder_of(name: str) -> Path:
    if name not in DOWNLOADS:
        raise DataError(
            f"There is no data set {name!r:.60} to download.{suggestion(name, DOWNLOADS)} "
            f"There are {listed(list(DOWNLOADS))}."
        )
    return cache_folder() / "data" / name


def _fetch(url: str, path: Path, published: FileDigest, progress: _Progress) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)  # it would print every address
    downloader = pooch.HTTPDownloader(
        progressbar=progress, chunk_size=_CHUNK_BYTES, timeout=_SECONDS_OF_SILENCE
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        pooch.retrieve(url, published.sha256, path.name, path.parent, downloader=downloader)
    except OSError as error:
        if not hasattr(error, "response"):  # every network error has one, if only None
            raise FileError(
                f"The download cannot be kept in {path.parent}: {error.strerror or error}. "
                "Make room there, or set GRADLOOM_CACHE_DIR to another folder."
            ) from None
        if error.response is not None:
            raise _MirrorError(f"answered with error {error.response.status_code}") from None
        raise _MirrorError("broke off" if progress.received else "could not be reached") from None
    except ValueError:
        raise _MirrorError(_WRONG_FILE) from None
