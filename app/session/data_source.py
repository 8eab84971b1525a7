"""Keeps the summary of the document's data current, and chooses other data.

A source is read before it is used, so one that fails changes nothing.
"""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.editing.edits import supply_targets
from gradloom.app.session.workspace import Workspace
from gradloom.app.workers.client import Reply, Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.data import DataSummary, starter_document
from gradloom.core.data.readers.downloads import DOWNLOADS, download
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import DataSource, FileData, Origin
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.layout.arrange import place_missing

_READING = "Reading the data…"


def title_of(origin: Origin) -> str:
    is_public = not isinstance(origin, Path) and origin.name in DOWNLOADS
    return DOWNLOADS[origin.name].title if is_public else origin.name


def is_there(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises in a forbidden folder)


@dataclass(frozen=True)
class _Basis:
    """All that a summary depends on."""

    source: DataSource
    seed: int
    validation: float
    kept: Preprocessing | None = None
    history: SplitHistory = field(default_factory=SplitHistory)

    @classmethod
    def of(cls, document: Document) -> "_Basis | None":
        source, settings = document.data_source, document.training
        if source is None:
            return None
        kept, history = document.kept_preprocessing, document.split_history
        return cls(source, settings.seed, settings.validation, kept, history)

    def read(self, reader: Worker[DataReader]) -> Reply[DataSummary]:
        settings = TrainingSettings(seed=self.seed, validation=self.validation)
        return reader.call(DataReader.summary, self.source, settings, self.kept, self.history)


class DataController(QObject):
    """Has the data worker read the document's source, whenever that or its split changes."""

    updated = Signal()

    def __init__(self, workspace: Workspace, reader: Worker[DataReader]) -> None:
        super().__init__(workspace)
        self.chosen: DataSource | None = None
        """The source that the user has picked, while it is being read."""
        self.problem = ""
        """Why the document's own data is not loaded."""
        self.request = Job(self)
        self._workspace = workspace
        self._reader = reader
        self._basis: _Basis | None = None
        self._ready: tuple[_Basis, DataSummary] | None = None
        """Read ahead of the document or the edit that will need it."""
        self.request.updated.connect(self.updated)
        workspace.opened.connect(self.read_again)
        workspace.changed.connect(self._follow)

    def choose(self, source: DataSource | None, validation: float | None = None) -> None:
        """Use this source, and rebind the Inputs to it, as one undo step."""
        self._switch("Choose Data", source, validation, rebinds=True)

    def locate(self, path: Path) -> None:
        """Find the same data in another place. The graph and all that it has learned stay."""
        source = self._workspace.document.data_source
        if isinstance(source, FileData):
            self._switch("Locate Data", _moved(source, path), None, rebinds=False)

    def start_afresh(
        self, source: FileData, settings: TrainingSettings, summary: DataSummary
    ) -> None:
        """Open a starter graph. The summary is that of the source under these settings."""
        document = starter_document(source, summary)
        document.reseed(settings.seed)
        document.training = replace(document.training, validation=settings.validation)
        place_missing(document)
        self._ready = _Basis(source, settings.seed, settings.validation), summary
        self._workspace.open(document, Path(source.origin.name).stem or "untitled")
        self._workspace.mark_modified()

    def download(self, name: str) -> None:
        reply = self._reader.run(download, name)
        self.request.follow(reply, lambda _: self.read_again(), self._on_failed, "Downloading…")

    def read_again(self) -> None:
        self._read(_Basis.of(self._workspace.document))

    def cancel(self) -> None:
        was_chosen, self.chosen = self.chosen is not None, None
        if was_chosen and self._basis is None:
            self.read_again()
            return
        if not was_chosen and self._workspace.data is None:
            self.problem = "Reading the data was cancelled."
        self.request.cancel()

    def _switch(
        self, title: str, source: DataSource | None, validation: float | None, *, rebinds: bool
    ) -> None:
        workspace = self._workspace

        def point(document: Document) -> None:
            document.data_source = source
            if validation is not None:
                document.training = replace(document.training, validation=validation)

        def use(summary: DataSummary | None) -> None:
            document = workspace.document
            point(document)
            if summary is not None and rebinds:
                for node_id, settings in summary.rebound_settings(document.graph).items():
                    document.set_settings(node_id, settings)
                supply_targets(workspace)

        def on_read(basis: _Basis, summary: DataSummary) -> None:
            self.chosen, self._ready = None, (basis, summary)
            workspace.learn_data(basis.source, summary)
            workspace.edit(title, lambda: use(summary))
            self._follow()

        def on_failed(failure: Failure) -> None:
            self.chosen = None
            workspace.notify("error", failure.message)
            self._follow()

        if self.request.is_waiting:
            self._basis = None  # the read that gives way may have to be made after all
        trial = Document()
        trial.properties.put_all(workspace.document.properties)
        trial.split_history = workspace.document.split_history
        point(trial)
        self.chosen = source
        if (basis := _Basis.of(trial)) is None:
            self.request.cancel()
            workspace.edit(title, lambda: use(None))
        else:
            reply = basis.read(self._reader)
            self.request.follow(reply, lambda read: on_read(basis, read), on_failed, _READING)

    def _follow(self) -> None:
        if self.chosen is not None:
            return
        basis, summary = _Basis.of(self._workspace.document), self._workspace.data
        is_read = summary is not None and not self.request.is_waiting and not self.problem
        if summary and is_read and self._basis and basis:
            # Training that has only kept what the summary has already changes nothing.
            if basis.kept == summary.preprocessing:
                self._basis = replace(self._basis, kept=basis.kept)
            if basis.history == summary.split_history:
                self._basis = replace(self._basis, history=basis.history)
        if basis != self._basis or self._ready is not None:
            self._read(basis)

    def _read(self, basis: _Basis | None) -> None:
        ready, self._ready = self._ready, None
        self._basis, self.chosen, self.problem = basis, None, ""
        if basis is None or (ready is not None and ready[0] == basis):
            if ready is not None:
                self._workspace.learn_data(ready[0].source, ready[1])
            self.request.cancel()
            return
        self.request.follow(
            basis.read(self._reader),
            lambda summary: self._workspace.learn_data(basis.source, summary),
            self._on_failed,
            _READING,
        )

    def _on_failed(self, failure: Failure) -> None:
        self.problem = failure.message


def _moved(source: FileData, path: Path) -> FileData:
    """The source at a new path.

    A labels or validation file that has gone too is looked for in the same place beside it.
    """

    def beside(companion: Path | None) -> Path | None:
        old = source.origin
        if companion is None or is_there(companion) or not isinstance(old, Path):
            return companion
        if companion.anchor != old.anchor:
            return companion
        return Path(os.path.normpath(path.parent / os.path.relpath(companion, old.parent)))

    return replace(
        source,
        origin=path,
        reading=replace(source.reading, labels=beside(source.reading.labels)),
        holdout=replace(source.holdout, validation_path=beside(source.holdout.validation_path)),
    )
