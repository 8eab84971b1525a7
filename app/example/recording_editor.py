"""A recording's spectrogram, with the means to choose another recording."""

from pathlib import Path

from PySide6.QtCore import QRectF, Signal
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from gradloom.app.widgets.basics import label, named, shrink_font
from gradloom.app.widgets.file_choosers import ask_for_file
from gradloom.app.widgets.images import image_of_channels
from gradloom.core.data.readers.media.medium import RECORDINGS
from gradloom.core.evaluation.own.records import Cell, EncodedDraft, RecordingField

_FILTER = f"Recordings ({' '.join(f'*{suffix}' for suffix in RECORDINGS.suffixes)});;All files (*)"
_HEIGHT = 170


class _Spectrogram(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setFixedHeight(_HEIGHT)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawImage(QRectF(self.rect()), self.image)


class RecordingEditor(QWidget):
    edited = Signal()

    def __init__(self, field: RecordingField, folder: Path) -> None:
        super().__init__()
        self.name, self._folder = field.name, folder
        self.path: Path | None = None
        """None until the user has chosen a recording."""
        self._readable: Path | None = None
        self._refusal = ""
        help_text = "What the model gets. Time runs across, pitch rises, and bright is loud."
        self._view = named(_Spectrogram(), "own_spectrogram", "Spectrogram", help_text)
        choose = named(QToolButton(), "own_recording", "Open", "Take a recording from a file.")
        choose.setText("Open…")
        choose.setProperty("role", "switch")
        choose.clicked.connect(self._choose)
        self._title = named(label("or drop a recording", "muted"), "own_file", "The recording")
        self._title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._note = named(label(role="reason", wrap=True), "own_recording_note", "Note")
        row, column = QHBoxLayout(), QVBoxLayout(self)
        row.addWidget(choose)
        row.addWidget(self._title, 1)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(5)
        column.addWidget(self._view)
        column.addWidget(shrink_font(label(f"Spectrogram of {field.extent}", "muted")))
        column.addLayout(row)
        column.addWidget(self._note)
        self._show(field)

    def take_recording(self, path: Path) -> None:
        self.path, self._folder, self._refusal = path, path.parent, ""
        self.edited.emit()

    def show_outcome(self, path: Path | None, outcome: EncodedDraft) -> None:
        """Show what became of a recording. One that cannot be read gives way to the last."""
        if error := outcome.errors.get(Cell(self.name)):
            if path is self.path:
                self.path = self._readable = None if path == self._readable else self._readable
                self._refusal = error
                self._say(error)
                self.edited.emit()
        elif path is not None:
            self._readable = path
            self._title.setText(path.name)
            self._show(outcome.recordings[self.name])

    def _show(self, field: RecordingField) -> None:
        self._view.image = image_of_channels(field.picture)
        self._view.update()
        self._say(self._refusal or field.note)

    def _say(self, note: str) -> None:
        self._note.setText(note)
        self._note.setVisible(bool(note))

    def _choose(self) -> None:
        ask_for_file(self, "Try a Recording", self._folder, _FILTER, self.take_recording)
