"""The import dialog's choice of what to start from: scratch, or a pretrained model."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QRadioButton, QVBoxLayout, QWidget

from gradloom.app.data.option_form import Picker
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import elided
from gradloom.app.widgets.activity import Activity
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.file_choosers import ask_for_file
from gradloom.app.widgets.questions import ask_for_model_name, ask_to_download_model
from gradloom.app.workers.client import Worker
from gradloom.app.workers.data import DataReader
from gradloom.app.workers.job import Job
from gradloom.app.workers.pretrained import bytes_to_download, open_pretrained, pretrained_copy
from gradloom.app.workers.serve import Failure
from gradloom.core.data.starter.pretrained import images_of
from gradloom.core.data.starter.start import PretrainedStart
from gradloom.core.document.sources import FileData, Origin

_OPEN_MODEL = "open"
Start = str | Path
"""_OPEN_MODEL, 'hf:OWNER/NAME', or a model's file."""

_SUGGESTED: dict[Start, str] = {
    "hf:timm/resnet18.a1_in1k": "ResNet-18: small and quick",
    "hf:timm/resnet50.a1_in1k": "ResNet-50: twice as slow",
    "hf:facebook/dinov2-small": "DINOv2 small: often the most accurate",
    "hf:google/vit-base-patch16-224": "ViT base: large and slow",
}
_OTHER_NAME, _OTHER_FILE = object(), object()
_FILTER = "Models (*.json *.onnx *.safetensors);;All files (*)"
_SCRATCH_HINT = "With a few hundred photos, a pretrained model usually does much better."
_OWN_DATA_HINT = "This is for a new model. Use with Current Graph keeps the open one as it is."


class StartChooser(QWidget):
    """The choice of a fresh or pretrained start. The data worker downloads and opens the model."""

    chosen = Signal()
    """`pretrained` is another."""
    given_up = Signal()

    def __init__(self, workspace: Workspace, reader: Worker[DataReader]) -> None:
        super().__init__()
        self.pretrained: PretrainedStart | None = None
        self.start: Start | None = None
        self.is_already_tuned = False
        """Whether the open model came pretrained, and these pictures are its own data."""
        self.request = Job(self)
        self._workspace = workspace
        self._worker = reader
        self._offered = dict(_SUGGESTED)
        if images_of(workspace.document) is not None:
            caption = f"The open model: {elided(workspace.name, 30)}"
            self._offered = {_OPEN_MODEL: caption, **_SUGGESTED}
        self._picked = next(iter(self._offered))
        self._scratch = named(QRadioButton("Scratch"), "start_scratch", "Scratch")
        self._tuned = named(
            QRadioButton("A pretrained model"),
            "start_pretrained",
            "A pretrained model",
            "Keep what a model has learned from millions of pictures, and train only a new head.",
        )
        self._models = named(Picker(self._on_picked), "start_model", "Pretrained model")
        self._models.setMinimumWidth(290)
        self._hint = named(label(role="muted", wrap=True), "start_hint", "About the start")
        self._problem = named(label(role="reason", wrap=True), "start_problem", "What went wrong")
        activity = Activity(self.request, "start_progress")
        row = QHBoxLayout()
        row.setSpacing(12)
        for widget in (label("Start from", "large"), self._scratch, self._tuned, self._models):
            row.addWidget(widget)
        row.addStretch()
        below = QHBoxLayout()
        below.addWidget(activity)
        below.addWidget(self._hint, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(row)
        column.addLayout(below)
        column.addWidget(self._problem)
        self._scratch.clicked.connect(lambda: self._settle(None, None))
        self._tuned.clicked.connect(lambda: self.choose(self._picked))
        activity.cancel_clicked.connect(self._give_up)
        self._show(None)
        self.say("")

    @property
    def is_pretrained(self) -> bool:
        """Whether a pretrained model is chosen, be it still on its way."""
        return self._tuned.isChecked()

    @property
    def is_open_model(self) -> bool:
        return self.start == _OPEN_MODEL

    def suggest(self, origin: Origin) -> None:
        """Start from the open model if it came pretrained, unless this is its own data."""
        document = self._workspace.document
        is_own = isinstance(source := document.data_source, FileData) and source.origin == origin
        if _OPEN_MODEL in self._offered and document.weights.starts():
            self.is_already_tuned = is_own
            if not is_own:
                self.choose(_OPEN_MODEL)

    def choose(self, start: Start) -> None:
        if start == self.start:
            self._give_up()
            return
        self._picked = start
        self._show(start)
        self._hint.clear()
        if start == _OPEN_MODEL:
            reply = self._worker.run(
                pretrained_copy, self._workspace.document, self._workspace.name
            )
            self.request.follow(reply, partial(self._settle, start), self._fail, "Opening…")
        elif isinstance(start, Path):
            self._open(start)
        else:
            size = self._worker.run(bytes_to_download, start)
            self.request.follow(size, partial(self._ask, start), self._fail, "Looking it up…")

    def go_back(self, start: Start | None, pretrained: PretrainedStart | None) -> None:
        """Return to a start that has been opened before."""
        self.request.cancel()
        self.start, self.pretrained = start, pretrained
        self._show(start)

    def say(self, description: str) -> None:
        """Show what the chosen start does."""
        if not self.request.is_waiting:
            hint = _OWN_DATA_HINT if self.is_already_tuned else _SCRATCH_HINT
            self._hint.setText(description if self.pretrained else hint)

    def _on_picked(self, picked: object) -> None:
        if isinstance(picked, Start):
            self.choose(picked)
            return
        self._show(self.start)
        if picked is _OTHER_FILE:
            ask_for_file(self.window(), "Choose a Model", Path.cwd(), _FILTER, self.choose)
        else:
            ask_for_model_name(self.window(), self.choose)

    def _ask(self, name: str, size: int) -> None:
        if size:
            self._give_up()
            ask_to_download_model(self.window(), name, size, partial(self._open, name))
        else:
            self._open(name)

    def _open(self, start: Start) -> None:
        self._show(start)
        self._hint.clear()
        reply = self._worker.run(open_pretrained, start)
        self.request.follow(reply, partial(self._settle, start), self._fail, "Opening…")

    def _settle(self, start: Start | None, pretrained: PretrainedStart | None) -> None:
        if start == self.start:
            self._give_up()
        else:
            self.go_back(start, pretrained)
            self.chosen.emit()

    def _give_up(self) -> None:
        self.request.cancel()
        self._show(self.start)
        self.given_up.emit()

    def _fail(self, failure: Failure) -> None:
        if self._picked not in (_OPEN_MODEL, *_SUGGESTED, self.start):
            del self._offered[self._picked]
            self._picked = next(iter(self._offered))
        self._give_up()
        self._problem.setText(failure.message)
        self._problem.show()

    def _show(self, start: Start | None) -> None:
        self._problem.hide()
        (self._scratch if start is None else self._tuned).setChecked(True)
        self._picked = picked = start or self._picked
        self._offered.setdefault(picked, picked.name if isinstance(picked, Path) else picked)
        others = {_OTHER_NAME: "Another from Hugging Face…", _OTHER_FILE: "A model's file…"}
        self._models.offer({**self._offered, **others}, picked)
