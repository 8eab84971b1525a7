"""A model's files on the Hugging Face Hub, and their copies in the Hub's cache."""

import errno
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from gradloom.core.base.errors import FileError
from gradloom.core.base.limits import format_bytes
from gradloom.core.data.readers.progress import announce, reporter

_SECONDS_OF_SILENCE = 15
_SECONDS_UNTIL_STALE = 3600
_NO_ACCESS = "accept its terms on the model's page, and log in with 'hf auth login'"


class OfflineError(FileError):
    """The Hub does not answer."""


class Repository:
    """One model's files. Whatever is in the cache is used without asking the Hub."""

    def __init__(self, name: str) -> None:
        self.name = name

    def cached(self, file: str) -> Path | None:
        path = hub.try_to_load_from_cache(self.name, file)
        return Path(path) if isinstance(path, str) else None

    def missing_bytes(self, file: str) -> int | None:
        """How much there is to download; None if the repository has no such file."""
        if (known := hub.try_to_load_from_cache(self.name, file)) is not None:
            return 0 if isinstance(known, str) else None
        with self._explaining():
            try:
                address = hub.hf_hub_url(self.name, file)
                return hub.get_hf_file_metadata(address, timeout=_SECONDS_OF_SILENCE).size or 0
            except errors.RepositoryNotFoundError:
                raise
            except errors.RemoteEntryNotFoundError:
                # A download records the lack in the cache, so that the Hub is not asked again.
                with suppress(OSError, httpx2.HTTPError):
                    hub.hf_hub_download(self.name, file, library_name="gradloom")
                return None
            except errors.HfHubHTTPError as error:
                if error.response.status_code == HTTPStatus.NOT_FOUND:
                    return None
                raise

    def small_file(self, file: str) -> Path | None:
        """A file that needs no progress bar, if the repository has it."""
        # The client retries a download for half a minute, but a size is asked only once.
        return None if self.missing_bytes(file) is None else self._fetch(file, lambda _: None)

    def download(self, files: Sequence[str], size: int) -> None:
        """Fetch the files that the cache lacks, which have `size` bytes."""
        activity = f"Downloading {format_bytes(size)} of {self.name}"
        announce(activity, size)
        self._remove_leftovers()
        report, done = reporter(activity, size), 0
        for file in files:
            if self.cached(file) is None:
                done += self._fetch(file, report, done).stat().st_size
        report(size)

    def _remove_leftovers(self) -> None:
        """Delete what killed downloads left. The client never resumes them."""
        folder = Path(hub.constants.HF_HUB_CACHE, f"models--{self.name.replace('/', '--')}")
        with suppress(OSError):
            for partial in folder.glob("blobs/*.incomplete"):
                if time.time() - partial.stat().st_mtime > _SECONDS_UNTIL_STALE:
                    partial.unlink()

    def _fetch(self, file: str, report: Callable[[int], None], earlier: int = 0) -> Path:
        with self._explaining():
            return self.cached(file) or Path(
                hub.hf_hub_download(
                    self.name,
                    file,
                    library_name="gradloom",
                    tqdm_class=_silent_bar(report, earlier),
                )
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        logger = logging.getLogger("huggingface_hub")
        level = logger.level
        logger.setLevel(logging.ERROR)  # it would print each retry
        try:
            yield
        except (OSError, httpx2.HTTPError, errors.XetDownloadError, RuntimeError) as error:
            raise _explained(error) from None
        finally:
            logger.setLevel(level)


def _explained(error: BaseException) -> FileError:
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.OfflineModeIsEnabled):
        return OfflineError(
            "It has not been downloaded, and HF_HUB_OFFLINE keeps this computer offline."
        )
    if isinstance(error, errors.GatedRepoError):
        return FileError(f"It is gated. To download it, {_NO_ACCESS}.")
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return FileError(
                "The Hugging Face Hub has no such model, or does not give it to you. Check the "
                f"spelling. If it is private or gated, {_NO_ACCESS}."
            )
        return OfflineError(f"The Hugging Face Hub answered with error {status}. Try again later.")
    no_room = errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EFBIG
    if isinstance(error, OSError) and error.errno in no_room:
        return FileError(
            f"The download cannot be kept in {hub.constants.HF_HUB_CACHE}: {error.strerror}. "
            "Make room there, or set HF_HOME to another folder."
        )
    return OfflineError(
        "It has not been downloaded, and the Hugging Face Hub cannot be reached. "
        "You may be offline: check the connection, and try again."
    )


def _silent_bar(report: Callable[[int], None], earlier: int) -> Any:
    """A class of progress bars that show nothing, and report the bytes that have arrived."""

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
            self._written, self._received = self.n, 0

        def update(self, n: int = 1) -> None:
            self._written += n
            report(earlier + max(self._written, self._received))

        def update_transfer(self, n: int) -> None:
            """Xet storage receives bytes long before it writes them."""
            self._received += n
            self.update(0)

        def set_postfix_str(self, *text: object, **options: object) -> None:
            pass

        set_transfer_postfix_str = set_postfix_str

    return Bar
