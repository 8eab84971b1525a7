"""The import dialog's choice of what to start from: scratch, or a pretrained model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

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
from gradloom.app.workers.data import DataReader, Inspection
from gradloom.app.workers.job import Job
from gradloom.app.workers.pretrained import bytes_to_download, open_pretrained, pretrained_copy
from gradloom.app.workers.serve import Failure
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.readers.media.medium import PICTURES
from gradloom.core.data.starter.pretrained import images_of
from gradloom.core.data.starter.pretrained_text import tokenizer_of
from gradloom.core.data.starter.start import PretrainedStart
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData, Origin

_OPEN_MODEL = "open"
Start = str | Path
"""_OPEN_MODEL, 'hf:OWNER/NAME', or a model's file."""


class _Offer(NamedTuple):
    """The models that suit one kind of data."""

    suggested: dict[Start, str]
    hint: str
    suits: Callable[[Document], object]
    """Whether a trained model is for such data."""


_FOR_PICTURES = _Offer(
    {
        "hf:timm/resnet18.a1_in1k": "ResNet-18: small and quick",
        "hf:timm/resnet50.a1_in1k": "ResNet-50: twice as slow",
        "hf:facebook/dinov2-small": "DINOv2 small: often the most accurate",
        "hf:google/vit-base-patch16-224": "ViT base: large and slow",
    },
    "With a few hundred photos, a pretrained model usually does much better.",
    images_of,
)
_FOR_TEXTS = _Offer(
    {
        "hf:sentence-transformers/all-MiniLM-L6-v2": "MiniLM: English, small and quick",
        "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "MiniLM: many languages",
        "hf:distilbert/distilbert-base-uncased": "DistilBERT: English, four times as slow",
    },
    "A pretrained model knows what words mean, so it needs far fewer texts.",
    lambda document: tokenizer_of(document) and not prose_encoder(document.preprocessing),
)
_FOR_RUNNING_TEXT = _Offer(
    {
        "hf:distilbert/distilgpt2": "DistilGPT-2: English",
        "hf:openai-community/gpt2": "GPT-2: better, and slower",
    },
    "A pretrained model writes English already, and takes on your text's style in a few minutes.",
    lambda document: prose_encoder(document.preprocessing),
)
_OTHER_NAME, _OTHER_FILE = object(), object()
_FILTER = "Models (*.json *.onnx *.safetensors);;All files (*)"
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
        """Whether the open model came pretrained, and this is its own data."""
        self.request = Job(self)
        self._workspace = workspace
        self._worker = reader
        self._is_served = False
        self._take(_FOR_PICTURES)
        self._scratch = named(QRadioButton("Scratch"), "start_scratch", "Scratch")
        self._tuned = named(
            QRadioButton("A pretrained model"),
            "start_pretrained",
            "A pretrained model",
            "Keep what a model has learned from millions of pictures or texts, and add to that.",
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

    def serve(self, seen: Inspection) -> None:
        """Offer the models that suit this data. It hides if none does, unless one is chosen."""
        source = seen.source
        offer = _FOR_PICTURES if seen.overview.medium is PICTURES else None
        if source.is_language:
            offer = _FOR_RUNNING_TEXT
        elif offer is None and "text" in map(source.kinds.get, source.named("feature")):
            offer = _FOR_TEXTS
        elif offer is None and any(column.kind == "text" for column in seen.overview.columns):
            offer = _FOR_TEXTS if self._has_open_model(_FOR_TEXTS) else None
        self._is_served = offer is not None
        self.setVisible(self._is_served or self.is_pretrained)
        if offer is not None and offer is not self._offer:
            self._take(offer)
            self._show(self.start)

    def _take(self, offer: _Offer) -> None:
        self._offer, self._offered = offer, dict(offer.suggested)
        if self._has_open_model(offer):
            caption = f"The open model: {elided(self._workspace.name, 30)}"
            self._offered = {_OPEN_MODEL: caption, **offer.suggested}
        self._picked = next(iter(self._offered))

    def _has_open_model(self, offer: _Offer) -> bool:
        document = self._workspace.document
        return document.is_trained and bool(offer.suits(document))

    def suggest(self, origin: Origin) -> None:
        """Start from the open model if it came pretrained, unless this is its own data."""
        document = self._workspace.document
        is_own = isinstance(source := document.data_source, FileData) and source.origin == origin
        if self._is_served and _OPEN_MODEL in self._offered and document.weights.starts():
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
            hint = _OWN_DATA_HINT if self.is_already_tuned else self._offer.hint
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
        if self._picked not in (_OPEN_MODEL, *self._offer.suggested, self.start):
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
