"""The row of training settings. They belong to the document, so each change can be undone."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QToolBar, QToolButton, QWidget

from gradloom.app.session.session import Session
from gradloom.app.training.options import TrainingOptions
from gradloom.app.widgets.basics import Counter, Dropdown, label, named, show_text
from gradloom.app.widgets.forms.help_follower import HelpFollower
from gradloom.app.widgets.forms.search_space_editor import VaryButton
from gradloom.app.widgets.icons import icon
from gradloom.app.window.bars import WrappingRow
from gradloom.app.workers.engine import EngineWorker
from gradloom.core.base.errors import DataError
from gradloom.core.base.optimizers import OPTIMIZERS, switched
from gradloom.core.document.search_space import Hyperparameter
from gradloom.core.document.sources import FileData
from gradloom.core.document.state import DEVICES, TrainingSettings

_COMMON_RATES = ("1", "0.3", "0.1", "0.03", "0.01", "0.003", "0.001", "0.0003", "0.0001")
_RATE_CHARACTERS = 7
_FEWEST_DATA_CHARACTERS = 9
_HYPERPARAMETERS = {
    "Optimizer": "optimizer",
    "Learning rate": "learning_rate",
    "Batch": "batch_size",
    "Epochs": "epochs",
    "Seed": "seed",
}


class SettingsBar(QToolBar):
    explained = Signal(str)
    """The help of the setting that is pointed at or focused; empty once it is left."""

    def __init__(self, session: Session, data: QWidget) -> None:
        super().__init__("Training settings", movable=False, iconSize=QSize(16, 16))
        self.setObjectName("settings_bar")
        self._session = session
        self._workspace = workspace = session.workspace
        self._engine = session.engine
        self._help = HelpFollower(self, self.explained.emit)
        self._fields = WrappingRow()
        self.addWidget(self._fields)
        self._optimizer = Dropdown(OPTIMIZERS)
        self._rate = Dropdown(_COMMON_RATES)
        self._rate.setEditable(True)
        self._rate.setCompleter(None)  # type: ignore[arg-type]
        self._rate.setInsertPolicy(Dropdown.InsertPolicy.NoInsert)
        self._batch, self._epochs, self._seed = Counter(1), Counter(1), Counter(0)
        self._validation = Counter(0, 99)
        self._validation.setSuffix("%")
        self._device = Dropdown(DEVICES)
        self._add("Data", data, 17, "The examples that the Inputs are fed with.")
        # The first to give way, since the status bar names the data too.
        data.setMinimumWidth(self._width_for(_FEWEST_DATA_CHARACTERS))
        data.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._add("Optimizer", self._optimizer, 9, "The rule that turns gradients into updates.")
        self._add("Learning rate", self._rate, _RATE_CHARACTERS, "The size of each update.")
        self._add("Batch", self._batch, 4, "The rows in each step.")
        self._add("Epochs", self._epochs, 5, "How many passes over the data Train makes.")
        self._add("Validation", self._validation, 4, "The share of rows held out of training.")
        self._add("Seed", self._seed, 3, "Fixes the starting weights, the split and the shuffle.")
        self._add("Device", self._device, 5, "auto takes a working GPU if the graph would gain.")
        self._add_more()

        self._optimizer.textActivated.connect(self._set_optimizer)
        self._rate.textActivated.connect(self._set_rate)
        rate_field = self._rate.lineEdit()
        assert rate_field is not None
        self._rate_field = rate_field
        rate_field.editingFinished.connect(self._set_rate)
        self._batch.valueChanged.connect(lambda size: self._set("batch_size", size))
        self._epochs.valueChanged.connect(lambda count: self._set("epochs", count))
        self._validation.valueChanged.connect(lambda share: self._set("validation", share / 100))
        self._seed.valueChanged.connect(self._set_seed)
        self._device.textActivated.connect(self._set_device)
        workspace.opened.connect(self._refresh)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _add(self, caption: str, widget: QWidget, characters: int, help_text: str) -> None:
        title = label(caption, "muted")
        title.setContentsMargins(4, 0, 3, 0)
        title.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        named(widget, caption.casefold().replace(" ", "_"), caption, help_text)
        widget.setFixedWidth(self._width_for(characters))
        self._help.follow(f"{caption}: {help_text}", title, widget)
        field = QWidget()
        row = QHBoxLayout(field)
        row.setContentsMargins(0, 0, 0 if caption in _HYPERPARAMETERS else 4, 0)
        row.setSpacing(2)
        row.setSizeConstraint(QHBoxLayout.SizeConstraint.SetMinAndMaxSize)
        row.addWidget(title)
        row.addWidget(widget)
        if caption in _HYPERPARAMETERS:
            hyperparameter = Hyperparameter(None, _HYPERPARAMETERS[caption])
            button = VaryButton(self._workspace, hyperparameter)
            button.clicked.connect(lambda: self._session.vary_requested.emit(hyperparameter))
            self._help.follow(f"{caption}: try a range or a list of values in a sweep.", button)
            row.addWidget(button)
        self._fields.add(field)

    def _width_for(self, characters: int) -> int:
        return self.fontMetrics().horizontalAdvance("0") * characters + 30

    def _add_more(self) -> None:
        options = TrainingOptions(self._workspace, self)
        options.vary_requested.connect(self._session.vary_requested)
        options.groups_requested.connect(self._session.groups_requested)
        help_text = (
            "Weight decay, schedule, warm-up, clipping, early stopping and optimizer groups."
        )
        more = named(QToolButton(), "more_settings", "More training settings", help_text)
        more.setText("More")
        more.setIcon(icon("tune-variant"))
        more.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        more.clicked.connect(lambda: options.open_below(more))
        self._help.follow(help_text, more)
        more.setIconSize(self.iconSize())
        self._fields.add(more)

    def _refresh(self) -> None:
        settings = self._workspace.document.training
        self._optimizer.setCurrentText(settings.optimizer.name)
        rate = _rate_text(settings.optimizer.lr)
        listed = self._rate.findText(rate)
        if listed != self._rate.currentIndex() and not self._rate_field.isModified():
            self._rate.setCurrentIndex(listed)
        show_text(self._rate_field, rate)
        self._batch.show_value(settings.batch_size)
        self._epochs.show_value(settings.epochs)
        self._validation.show_value(round(settings.validation * 100))
        source = self._workspace.document.data_source
        has_own_file = isinstance(source, FileData) and source.holdout.validation_path is not None
        self._validation.setEnabled(not has_own_file)
        self._seed.show_value(settings.seed)
        self._device.setCurrentText(settings.device)

    def _edit(self, name: str, value: Callable[[TrainingSettings], Any], title: str) -> None:
        document = self._workspace.document

        def change() -> None:
            document.training = replace(document.training, **{name: value(document.training)})

        is_stepped = name not in ("optimizer", "device")
        self._workspace.edit(title, change, name if is_stepped else None)
        self._refresh()

    def _set(self, name: str, value: object) -> None:
        self._edit(name, lambda _: value, f"Set {name.replace('_', ' ')}")

    def _set_optimizer(self, name: str) -> None:
        old = self._workspace.document.training.optimizer
        if name != old.name:
            self._set("optimizer", switched(old, name))

    def _set_rate(self) -> None:
        text = self._rate.currentText()
        self._rate_field.setModified(False)
        self._edit("optimizer", lambda s: replace(s.optimizer, lr=_rate(text)), "Set learning rate")

    def _set_seed(self, seed: int) -> None:
        self._workspace.edit("Set seed", lambda: self._workspace.document.reseed(seed), "seed")

    def _set_device(self, device: str) -> None:
        def warn(problem: str | None) -> None:
            if problem is not None and self._workspace.document.training.device == device:
                self._workspace.notify("warning", f"The device {device} cannot be used: {problem}")

        self._set("device", device)
        if device == "cuda":
            self._engine.call(EngineWorker.device_problem, device).then(warn)


def _rate_text(rate: float) -> str:
    """A learning rate as text.

    Only the start of a long one shows, so its size must not hide in an exponent at the end.
    """
    text = repr(rate).removesuffix(".0")
    return text if len(text) <= _RATE_CHARACTERS else format(Decimal(text), "f")


def _rate(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise DataError(f"The learning rate must be a number, not '{text:.40}'.") from None
