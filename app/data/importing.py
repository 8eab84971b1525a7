"""Importing a user's data: from the menus, the chooser, a drop or the command line."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from gradloom.app.data.import_dialog import ImportDialog
from gradloom.app.data.import_start import StartChooser
from gradloom.app.session.data_source import is_there, title_of
from gradloom.app.session.session import Session
from gradloom.app.widgets.file_choosers import DATA_FILTER, ask_for_file, ask_for_folder
from gradloom.app.widgets.questions import ask_to_download, ask_what_for
from gradloom.app.workers.import_choices import ImportChoices
from gradloom.core.data import DataSummary
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.readers.downloads import DOWNLOADS, is_downloaded
from gradloom.core.data.readers.media.medium import medium_among, medium_named
from gradloom.core.document.sources import Download, FileData, Origin
from gradloom.core.document.state import TrainingSettings


class Importing(QObject):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._session, self._parent = session, parent
        self._folder: Path | None = None
        session.import_requested.connect(self._take)

    @property
    def source(self) -> FileData | None:
        """The document's data source, if it was imported."""
        source = self._session.workspace.document.data_source
        return source if isinstance(source, FileData) else None

    @property
    def can_predict(self) -> bool:
        document = self._session.workspace.document
        if prose_encoder(document.preprocessing) is not None:  # it writes instead
            return False
        if not self._session.workspace.answers_rows:
            return False
        feeds = [node.settings["feed"] for node in document.graph.of_type("Input")]
        has_entry = "features" in feeds or (feeds and document.is_trained)
        came_trained = document.data_source is None and has_entry and document.values
        return bool(self._session.training.progress.step or document.preprocessing or came_trained)

    def import_path(self, path: Path) -> None:
        self._folder = path.parent
        self._open(ImportChoices(path)).read()

    def import_file(self) -> None:
        self._ask("Import Data", self.import_path, is_folder=False)

    def import_folder(self) -> None:
        self._ask("Import a Folder of Pictures or Recordings", self.import_path, is_folder=True)

    def import_public(self, name: str) -> None:
        choices = ImportChoices(Download(name))
        if name not in DOWNLOADS or is_downloaded(name):  # reading names the sets that there are
            self._open(choices).read()
        else:
            ask_to_download(self._parent, name, lambda: self._open(choices).download(name))

    def reopen(self) -> None:
        if self.source is not None:
            settings = self._session.workspace.document.training
            self._open(ImportChoices.behind(self.source, settings)).read()

    def locate(self) -> None:
        """Ask where the document's data is now, or whether to download it."""
        if self.source is None:
            return
        origin, data = self.source.origin, self._session.data
        if isinstance(origin, Path):
            is_folder = bool(medium_among(self.source.kinds.values())) and not origin.suffix
            self._ask(f"Locate {title_of(origin)}", data.locate, is_folder=is_folder)
        else:
            ask_to_download(self._parent, origin.name, lambda: data.download(origin.name))

    def predict(self, *, is_folder: bool) -> None:
        title = "Predict on a Folder" if is_folder else "Predict on a File"
        self._ask(title, self._session.predict_requested.emit, is_folder=is_folder)

    def _take(self, origin: Origin) -> None:
        if isinstance(origin, Download):
            self.import_public(origin.name)
        elif self.can_predict and not self._is_of_another_kind(origin):
            predict = partial(self._session.predict_requested.emit, origin)
            ask_what_for(self._parent, origin.name, predict, lambda: self.import_path(origin))
        else:
            self.import_path(origin)

    def _is_of_another_kind(self, path: Path) -> bool:
        """Whether it holds pictures or recordings, and the model reads texts."""
        data = self._session.workspace.data
        is_media = path.suffix.casefold() == ".zip" or medium_named(path.name) or path.is_dir()
        return bool(is_media and data and data.texts)

    def _ask(self, title: str, then: Callable[[Path], object], *, is_folder: bool) -> None:
        origin = self.source.origin if self.source else None
        paths = (origin, self._session.workspace.path)
        folders = [*(path.parent for path in paths if isinstance(path, Path)), self._folder]
        folder = next((f for f in folders if f is not None and is_there(f)), Path.cwd())
        if is_folder:
            ask_for_folder(self._parent, title, folder, then)
        else:
            ask_for_file(self._parent, title, folder, DATA_FILTER, then)

    def _open(self, choices: ImportChoices) -> ImportDialog:
        session = self._session
        start = StartChooser(session.workspace, session.reader)
        dialog = ImportDialog(
            self._parent, session.reader, choices, start, has_graph=session.has_document
        )

        def train(source: FileData, settings: TrainingSettings, summary: DataSummary) -> None:
            def start_afresh() -> None:
                dialog.accept()
                session.data.start_afresh(source, settings, summary, start.pretrained)
                session.training.train()

            if start.is_open_model:
                dialog.accept()
                session.data.fine_tune(source, settings, session.training.train)
            else:  # the dialog stays until then, so that backing out loses none of the choices
                session.guard.when_safe(start_afresh)

        def use(source: FileData, settings: TrainingSettings, summary: DataSummary) -> None:
            dialog.accept()
            session.data.adopt(source, settings, summary)

        dialog.train_requested.connect(train)
        dialog.use_requested.connect(use)
        dialog.open()
        return dialog
