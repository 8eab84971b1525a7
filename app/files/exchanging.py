"""Opens and exports models in other formats, each in a process that Cancel ends."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QFrame, QHBoxLayout, QWidget

from gradloom.app.files.exchange_report import ExchangeReport
from gradloom.app.files.files import Files
from gradloom.app.session.session import Session
from gradloom.app.session.writing import revision_of
from gradloom.app.widgets.activity import Activity
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.file_choosers import ask_where_to_save
from gradloom.app.widgets.questions import ask_to_download_model, ask_to_replace
from gradloom.app.workers.client import Reply, Worker
from gradloom.app.workers.files import open_and_place
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.core.base.errors import FileError
from gradloom.core.document.sources import files_of
from gradloom.core.exchange.files import (
    FORMATS,
    HUB,
    Opened,
    Written,
    export_paths,
    objection,
    write_model,
)
from gradloom.core.exchange.hub.names import title_of
from gradloom.core.formats.output_file import OutputFile, OverwriteError, is_same_file

Result = TypeVar("Result")

_MARGIN = 12
_MILLISECONDS_TO_TIDY = 10_000


class _Transfer(QObject):
    """One call at a time, with a bar to cancel it. The process ends with it, to free its memory."""

    def __init__(self, session: Session, parent: QWidget, object_name: str) -> None:
        super().__init__(parent)
        self._workspace = session.workspace
        self.worker: Worker[None] = Worker(parent=self)
        self._request = Job(self)
        self.bar = named(QFrame(parent), "exchange_bar", "Work under way")
        activity = Activity(self._request, object_name)
        activity.cancel_clicked.connect(self.cancel)
        row = QHBoxLayout(self.bar)
        row.setContentsMargins(10, 6, 6, 6)
        row.addWidget(activity)
        self.bar.hide()
        self._request.updated.connect(self._place_bar)
        session.closed.connect(self.cancel)

    def follow(self, activity: str, reply: Reply[Result], then: Callable[[Result], object]) -> None:
        def succeed(result: Result) -> None:
            self.cancel()
            then(result)

        def fail(failure: Failure) -> None:
            self.cancel()
            self._workspace.notify("error", failure.message)

        self._request.follow(reply, succeed, fail, activity)
        self.bar.show()
        self.bar.raise_()

    def cancel(self) -> None:
        is_reporting = self._request.is_waiting and self._request.progress is not None
        self._request.cancel()
        self.bar.hide()
        if is_reporting:  # a download deletes its partial file, if it is left to end by itself
            ending, self.worker = self.worker, Worker(parent=self)
            ending.answered.connect(ending.stop)
            QTimer.singleShot(_MILLISECONDS_TO_TIDY, ending, ending.stop)
        else:
            self.worker.stop()

    def _place_bar(self) -> None:
        self.bar.adjustSize()
        if (host := self.bar.parentWidget()) is not None:
            self.bar.move((host.width() - self.bar.width()) // 2, _MARGIN)


class Exchanging(QObject):
    def __init__(self, session: Session, parent: QWidget, files: Files) -> None:
        super().__init__(parent)
        self._workspace, self._training = session.workspace, session.training
        self._parent, self._files = parent, files
        self._opening = _Transfer(session, parent, "opening")
        self._exporting = _Transfer(session, parent, "exporting")
        self.bars = self._opening.bar, self._exporting.bar
        self._report: ExchangeReport | None = None
        self._files.foreign_chosen.connect(self._open)
        self._workspace.opened.connect(self._move_on)

    @property
    def is_exporting(self) -> bool:
        return self._exporting.worker.is_busy

    def export(self, format_name: str, generator_only: bool = False) -> None:
        chosen = FORMATS[format_name]
        if self.is_exporting:
            self._workspace.notify("info", "Another export is still under way.")
            return
        stem = self._workspace.stem + "-generator" * generator_only
        suggested = self._files.folder / f"{stem}.{chosen.suffix}"
        if suggested == self._files.original:
            suggested = suggested.with_name(f"{stem}-exported.{chosen.suffix}")

        def confirm(path: Path) -> None:
            self._training.fetch_weights(partial(self._confirm, path, format_name, generator_only))

        name_filter = f"{chosen.title} (*{suggested.suffix});;All files (*)"
        title = f"Export as {chosen.title}"
        ask_where_to_save(self._parent, suggested, name_filter, chosen.suffix, confirm, title)

    def _confirm(self, path: Path, format_name: str, generator_only: bool = False) -> None:
        """Check and ask about the files that go with `path`, which the file dialog has not."""
        workspace, formats = self._workspace, export_paths(path, format_name)
        sources = workspace.path, self._files.original
        for source in (*filter(None, sources), *files_of(workspace.document.data_source)):
            if any(is_same_file(target, source) for target in formats):
                workspace.notify("error", f"That would overwrite '{source}'. Choose another name.")
                return
        objects = partial(objection, document=workspace.document, formats=formats, contents={})
        doubtful = []
        for target in formats:
            try:
                OutputFile(target, force=target == path).check(objects)
            except OverwriteError:
                doubtful.append(target)
            except FileError as error:
                workspace.notify("error", str(error))
                return
        write = partial(self._write, path, format_name, [path, *doubtful], generator_only)
        if doubtful:
            ask_to_replace(self._parent, [target.name for target in doubtful], write)
        else:
            write()

    def _write(
        self, path: Path, format_name: str, approved: list[Path], generator_only: bool
    ) -> None:
        workspace = self._workspace

        def report(written: Written) -> None:
            self._tell("Export", written.summary, written.notes)

        job = self._exporting
        reply = job.worker.run(
            write_model, workspace.document, path, format_name, (), approved, generator_only
        )
        job.follow(f"Exporting {path.name}…", reply, report)

    def _open(self, spec: str | Path) -> None:
        """Open a file, or a model of the Hub once the user has agreed to any download."""
        revision = revision_of(self._workspace.document)
        job, name = self._opening, spec.name if isinstance(spec, Path) else title_of(spec)

        def show(opened: Opened) -> None:
            self._files.show_imported(opened.document, spec)
            source = "" if opened.format == HUB else f" from {FORMATS[opened.format].title}"
            summary = f"Imported {name}{source}. Save writes a new Gradloom file."
            if opened.notes:
                self._tell("Import Notes", summary, opened.notes)
            else:
                self._workspace.notify("info", summary)

        def start(may_download: bool) -> None:
            job.cancel()
            reply = job.worker.run(open_and_place, spec, may_download)
            job.follow(f"Opening {name}…", reply, arrive)

        def arrive(opened: Opened | int) -> None:
            if isinstance(opened, int):
                ask_to_download_model(self._files.front, str(spec), opened, partial(start, True))
            elif revision == revision_of(self._workspace.document):
                show(opened)
            else:  # there is work that the user has not been asked about
                self._files.when_safe(partial(show, opened))

        start(may_download=False)

    def _move_on(self) -> None:
        self._opening.cancel()
        if self._report is not None:
            self._report.hide()

    def _tell(self, title: str, summary: str, notes: list[str]) -> None:
        self._report = self._report or ExchangeReport(self._parent)
        self._report.tell(title, summary, notes)
