"""New, Open, Save and Save As, none of which loses unsaved work without asking."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QFileDialog, QWidget

from gradloom.app.session.session import SaveGuard
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.workspace import Workspace
from gradloom.app.session.writing import (
    is_quick_to_write,
    revision_of,
    save_worker,
    write_in_background,
    write_now,
)
from gradloom.app.widgets.file_choosers import ask_for_file, ask_where_to_save
from gradloom.app.widgets.questions import (
    ask_about_changes,
    ask_about_newer_file,
    ask_to_save_elsewhere,
)
from gradloom.app.workers.files import DocumentSnapshot, open_snapshot
from gradloom.app.workers.job import Job
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData
from gradloom.core.exchange.files import NATIVE, detect_format, open_model
from gradloom.core.exchange.hub.names import is_hub_name, model_folder, title_of
from gradloom.core.formats import tensor_files
from gradloom.core.formats.disk import Stamp, stamp_of
from gradloom.core.formats.examples import bundled_name
from gradloom.core.formats.output_file import is_same_file
from gradloom.core.layout.arrange import place_missing

_SUFFIX = "gradloom.json"
_FILTER = "Gradloom graphs (*.json);;All files (*)"
_OPEN_FILTER = "Gradloom, ONNX and NeuZephyr models (*.json *.onnx);;All files (*)"
# Only a file that embeds large tensors, as version 1 did, is longer and so opens in a worker.
_MOST_QUICK_BYTES = 24 * 1024**2

Next = Callable[[], object]


def _nothing() -> None:
    pass


class Files(QObject, SaveGuard):
    used = Signal(object)
    """The path of a file that has been opened or saved."""
    loaded = Signal(object)
    """The path of a file that has been opened."""
    foreign_chosen = Signal(object)
    """The path of a model in another format, or 'hf:OWNER/NAME', which is to be imported."""
    imported = Signal(object)
    """The path of one that has been."""

    def __init__(self, parent: QWidget, workspace: Workspace, training: TrainingController) -> None:
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._training = training
        self.folder = Path.cwd()
        self.stamp: Stamp | None = None
        """Of the document's file, as it was last read or written here."""
        self.original: Path | None = None
        """The file that it was imported from, or opened without weights. It is never replaced."""
        self.is_saving = False
        self._after_saving: list[Next] = []
        self._edits = 0
        workspace.undo_stack.indexChanged.connect(self._count_edit)
        self._loading = Job(self)
        workspace.opened.connect(self._loading.cancel)
        workspace.opened.connect(self._forget_original)

    @property
    def front(self) -> QWidget:
        """The parent for a question: one that the import dialog leads to must come above it."""
        modal = QApplication.activeModalWidget()
        is_closing = isinstance(modal, QFileDialog)  # it reports its choice before it hides
        return self._parent if modal is None or is_closing else modal

    def new(self) -> None:
        self.when_safe(lambda: self._workspace.open(Document(), "untitled"))

    def open(self) -> None:
        ask_for_file(self._parent, "Open", self.folder, _OPEN_FILTER, self.open_path)

    def open_path(self, spec: str | Path) -> None:
        self.when_safe(lambda: self.load(spec))

    def load(self, spec: str | Path) -> None:
        """Open a model unasked. If it fails, the open document stays."""
        if is_hub_name(spec):
            self.foreign_chosen.emit(spec)
            return
        if detect_format(Path(spec)) not in (None, NATIVE):
            self.foreign_chosen.emit(Path(spec).absolute())
            return
        stamp = stamp_of(Path(spec))  # first, so that a change while it is read counts as one
        if stamp is not None and stamp[1] > _MOST_QUICK_BYTES:
            self._load_in_background(Path(spec).absolute(), stamp)
            return
        try:
            document = open_model(spec).document
        except GradloomError as error:
            self._workspace.notify("error", str(error))
            return
        if name := bundled_name(spec):
            self.show(document, name)
        else:
            self._show_loaded(document, Path(spec).absolute(), stamp)

    def show(
        self, document: Document, name: str, path: Path | None = None, stamp: Stamp | None = None
    ) -> None:
        place_missing(document)
        self.stamp = stamp
        self._workspace.open(document, name, path)
        if path is not None:
            self.folder = path.parent
            tensor_files.tidy(path.resolve().parent)
            self.used.emit(path)

    def show_imported(self, document: Document, original: str | Path) -> None:
        """A model from the Hub is given by its name. It has no file that could be replaced."""
        if isinstance(original, str):
            self.show(document, title_of(original))
            return
        self.show(document, title_of(original) if model_folder(original) else original.stem)
        self.folder, self.original = original.parent, original
        self._workspace.mark_modified()
        self.imported.emit(original)

    def save(self, then: Next = _nothing) -> None:
        if self.is_saving:
            self._after_saving.append(partial(self.save, then))
        elif self._workspace.path is None:
            self.save_as(then)
        else:
            self._save_to(self._workspace.path, then)

    def save_as(self, then: Next = _nothing) -> None:
        source, folder = self._workspace.document.data_source, self.folder
        if isinstance(source, FileData) and isinstance(source.origin, Path):
            folder = source.origin.parent  # together, they can be moved together
        suggested = self._workspace.path or folder / f"{self._workspace.name}.{_SUFFIX}"
        ask_where_to_save(
            self.front,
            suggested,
            _FILTER,
            _SUFFIX,
            lambda path: self._save_to(path, then),
        )

    def when_safe(self, then: Next) -> None:
        """Go on once the document is saved, or the user has given it up."""
        if self.is_saving:
            self._after_saving.append(partial(self.when_safe, then))
        elif self._workspace.is_modified:
            ask_about_changes(self.front, self._workspace.name, lambda: self.save(then), then)
        else:
            then()

    def _load_in_background(self, path: Path, stamp: Stamp) -> None:
        workspace, revision = self._workspace, revision_of(self._workspace.document)

        def arrive(snapshot: DocumentSnapshot) -> None:
            show = partial(self._show_loaded, snapshot.whole(), path, stamp)
            if revision == revision_of(workspace.document):
                show()
            else:  # there is work that the user has not been asked about
                self.when_safe(show)

        reply = save_worker().run(open_snapshot, path)
        self._loading.follow(reply, arrive, lambda cause: workspace.notify("error", cause.message))
        workspace.notify("info", f"Opening {path.name}…")

    def _show_loaded(self, document: Document, path: Path, stamp: Stamp | None) -> None:
        missing = document.missing_tensors
        if missing and missing.ids:  # with no path, neither Save nor a recovery leads back to it
            self.show(document, f"{path.name.partition('.')[0]} without weights")
            self.folder, self.original = path.parent, path
        else:
            self.show(document, path.name, path, stamp)
        if missing:
            self._workspace.notify("error", missing.message)
        self.loaded.emit(path)

    def _forget_original(self) -> None:
        self.original = None

    def _count_edit(self) -> None:
        self._edits += 1

    def _save_to(self, path: Path, then: Next) -> None:
        write = partial(self._write, path, then)
        if self.is_saving:
            self._after_saving.append(partial(self._save_to, path, then))
        elif self.original is not None and is_same_file(path, self.original):
            reason = "This document was imported from it, and saving would change its format."
            if self._workspace.document.missing_tensors is not None:
                reason = "It was opened without its weights, which saving over it would lose."
            ask_to_save_elsewhere(self.front, path.name, reason, partial(self.save_as, then))
        elif path == self._workspace.path and stamp_of(path) not in (None, self.stamp):
            elsewhere, reload = partial(self.save_as, then), partial(self.load, path)
            ask_about_newer_file(self.front, path.name, elsewhere, write, reload)
        else:
            write()

    def _write(self, path: Path, then: Next) -> None:
        workspace, document = self._workspace, self._workspace.document

        def write() -> None:
            done = partial(written, revision_of(document), self._edits)
            self.is_saving = False  # so that a bug in what follows cannot block the next save
            if is_quick_to_write(document):
                write_now(document, path, done, failed)
            else:
                write_in_background(document, path, done, failed)
                self.is_saving = True
                workspace.mark_modified()  # so that closing waits for it
                workspace.notify("info", f"Saving {path.name}…")

        def written(revision: int, edits: int, stamp: Stamp | None) -> None:
            self.is_saving = False
            if workspace.document is document:
                is_edited = edits != self._edits
                self.folder, self.stamp = path.parent, stamp
                workspace.mark_saved(path)
                if revision != revision_of(document) or self._training.is_ahead:
                    workspace.mark_modified()
                workspace.notify("info", f"Saved {path.name}.")
                self.used.emit(path)
                if is_edited and then is not _nothing:
                    self.when_safe(then)
                else:
                    then()
            waiting, self._after_saving = self._after_saving, []
            for proceed in waiting:
                proceed()

        def failed(message: str) -> None:
            self.is_saving = False
            self._after_saving.clear()
            workspace.notify("error", message)
            if workspace.document is document:
                ask_to_save_elsewhere(self.front, path.name, message, partial(self.save_as, then))

        self.is_saving = True
        self._training.fetch_weights(write)
