"""Has the data read again when its files change under the open window, and tells the user."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from PySide6.QtCore import QObject, QTimer

from gradloom.app.session.data_source import DataController, title_of
from gradloom.app.session.sweeps.controller import SweepController
from gradloom.app.session.training.controller import TrainingController
from gradloom.core.data.readers.stamps import data_stamp
from gradloom.core.document.sources import DataSource, FileData

_POLL_MILLISECONDS = 400
_REST_FACTOR = 20
"""How many times as long as a look at the files took it waits before the next."""


class DataWatcher(QObject):
    """Watches the data's files.

    It polls: change notifications miss network drives, and need a handle for each folder.

    A run or a sweep keeps the rows that it began with, so the summary waits until it stops.
    """

    def __init__(
        self, data: DataController, training: TrainingController, sweeps: SweepController
    ) -> None:
        super().__init__(data)
        self._workspace = training.workspace
        self._data, self._training, self._sweeps = data, training, sweeps
        self._thread = ThreadPoolExecutor(1)  # a large folder would stall the window
        self._look: Future[tuple[DataSource, str, float]] | None = None
        self._rested_at = 0.0
        self._seen: tuple[DataSource, str] | None = None
        self._is_stirred = False
        """Whether the files have been seen to change since they were last read here."""
        self._has_warned = False
        self._is_reading = False
        timer = QTimer(self, interval=_POLL_MILLISECONDS)
        timer.timeout.connect(self._poll)
        timer.start()
        training.data_outdated.connect(self._read_again)
        sweeps.started.connect(self._catch_up)
        data.updated.connect(self._on_updated)
        self._workspace.opened.connect(self._on_opened)

    def _on_opened(self) -> None:
        self._seen = self._look = None
        self._is_stirred = self._has_warned = self._is_reading = False

    def _poll(self) -> None:
        source = self._workspace.document.data_source
        if self._look is not None:
            if not self._look.done():
                return
            (looked_at, stamp, self._rested_at), self._look = self._look.result(), None
            if looked_at == source:
                self._follow(looked_at, stamp)
        if isinstance(source, FileData) and time.monotonic() >= self._rested_at:
            self._look = self._thread.submit(_look_at, source)

    def _follow(self, source: DataSource, stamp: str) -> None:
        before, self._seen = self._seen, (source, stamp)
        if before != self._seen:  # it may be half written, so it has to stand still first
            self._is_stirred = before is not None and before[0] == source
            return
        summary = self._workspace.data
        is_outdated = self._is_stirred if summary is None else summary.stamp != stamp
        if not is_outdated or self._data.request.is_waiting:
            return
        if self._training.is_settled and not self._sweeps.is_running:
            self._read_again()
        elif not self._has_warned:
            self._has_warned = True
            self._workspace.notify(
                "info",
                f"{self._title} has changed on disk. Training goes on with the rows that it "
                "began with, and the data is read again when it stops.",
            )

    def _catch_up(self) -> None:
        """Read changed data again as a sweep starts.

        A sweep reads the files itself, perhaps before a change has been noticed here.
        """
        summary, source = self._workspace.data, self._workspace.document.data_source
        if summary is not None and summary.stamp != data_stamp(source):
            self._read_again()

    def _read_again(self) -> None:
        self._seen = self._look = None
        self._is_stirred = self._has_warned = False
        self._workspace.forget_data()  # also if the reading fails, or is cancelled
        if not self._data.request.is_waiting:
            self._data.read_again()
        self._is_reading = True

    def _on_updated(self) -> None:
        if not self._is_reading or self._data.request.is_waiting:
            return
        self._is_reading = False
        workspace, problem = self._workspace, self._data.problem
        if problem:
            workspace.notify("warning", f"{self._title} has changed on disk. {problem}")
        elif (summary := workspace.data) is not None:
            workspace.notify(
                "info",
                f"{self._title} has changed on disk, and was read again. {summary.description}",
            )
        self._training.on_data_read(is_usable=not problem)

    @property
    def _title(self) -> str:
        source = self._workspace.document.data_source
        return f"The data in {title_of(source.origin)}" if isinstance(source, FileData) else "It"


def _look_at(source: DataSource) -> tuple[DataSource, str, float]:
    """Gives the source, its stamp, and the time before which not to look again."""
    started = time.monotonic()
    stamp = data_stamp(source)
    return source, stamp, started + _REST_FACTOR * (time.monotonic() - started)
