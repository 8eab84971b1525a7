"""New, Open, Save and Save As, none of which loses unsaved work without asking."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QApplication, QWidget

from gradloom.app.dialogs.questions import ask_about_changes, ask_for_file, ask_where_to_save
from gradloom.app.layout import place_missing
from gradloom.app.training.controller import TrainingController
from gradloom.app.workspace import Workspace
from gradloom.core.errors import GradloomError
from gradloom.core.formats.document_file import save_document
from gradloom.core.formats.examples import EXAMPLE_PREFIX, open_document
from gradloom.core.graph.document import Document
from gradloom.core.graph.sources import FileData

_SUFFIX = "gradloom.json"
_FILTER = "Gradloom graphs (*.json);;All files (*)"

Next = Callable[[], object]


def _nothing() -> None:
    pass


class Files:
    def __init__(self, window: QWidget, workspace: Workspace, training: TrainingController) -> None:
        self._window = window
        self._workspace = workspace
        self._training = training
        self._folder = Path.cwd()

    @property
    def _front(self) -> QWidget:
        """A question that the import dialog leads to must come above that dialog."""
        return QApplication.activeModalWidget() or self._window

    def new(self) -> None:
        self.when_safe(lambda: self._workspace.open(Document(), "untitled"))

    def open(self) -> None:
        self.when_safe(lambda: ask_for_file(self._window, "Open", self._folder, _FILTER, self.load))

    def open_example(self, name: str) -> None:
        self.when_safe(lambda: self.load(EXAMPLE_PREFIX + name))

    def load(self, spec: str | Path) -> None:
        """Open a file or 'example:NAME' at once. If it fails, the open document stays."""
        try:
            document = open_document(spec)
        except GradloomError as error:
            self._workspace.notify("error", str(error))
            return
        place_missing(document)
        if isinstance(spec, str) and spec.startswith(EXAMPLE_PREFIX):
            self._workspace.open(document, spec.removeprefix(EXAMPLE_PREFIX))
        else:
            path = Path(spec).absolute()
            self._folder = path.parent
            self._workspace.open(document, path.name, path)

    def save(self, then: Next = _nothing) -> None:
        if self._workspace.path is None:
            self.save_as(then)
        else:
            self._write(self._workspace.path, then)

    def save_as(self, then: Next = _nothing) -> None:
        source, folder = self._workspace.document.data_source, self._folder
        if isinstance(source, FileData) and isinstance(source.origin, Path):
            folder = source.origin.parent  # together, they can be moved together
        suggested = self._workspace.path or folder / f"{self._workspace.name}.{_SUFFIX}"
        ask_where_to_save(
            self._front, suggested, _FILTER, _SUFFIX, lambda path: self._write(path, then)
        )

    def when_safe(self, then: Next) -> None:
        """Go on once the document is saved, or the user has given it up."""
        if self._workspace.is_modified:
            ask_about_changes(self._front, self._workspace.name, lambda: self.save(then), then)
        else:
            then()

    def _write(self, path: Path, then: Next) -> None:
        workspace, document = self._workspace, self._workspace.document

        def write() -> None:
            try:
                save_document(document, path)
            except GradloomError as error:
                workspace.notify("error", str(error))
                return
            if workspace.document is document:
                self._folder = path.parent
                workspace.mark_saved(path)
                workspace.notify("info", f"Saved {path.name}.")
                then()

        self._training.fetch_weights(write)
