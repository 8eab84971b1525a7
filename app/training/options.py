"""The popover with the training settings that do not fit in the bar."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QHideEvent, QMouseEvent
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QGridLayout,
    QLineEdit,
    QPushButton,
    QToolButton,
    QWidget,
)

from gradloom.app.session.workspace import Workspace
from gradloom.app.training.metric_choice import METRIC_HELP, MetricChoice
from gradloom.app.widgets.basics import clear, label, named
from gradloom.app.widgets.forms.search_space_editor import VaryButton
from gradloom.app.widgets.forms.setting_editors import SettingEditor, editor_for, refusal
from gradloom.core.base.errors import DataError
from gradloom.core.base.numeric_settings import NumericSettings
from gradloom.core.base.schedules import SCHEDULES
from gradloom.core.document.search_space import Hyperparameter
from gradloom.core.document.state import TrainingSettings
from gradloom.core.nodes.settings import Choice, Integer, Number, Setting, SettingError

_CONSTANT = "Constant"
# By an optimizer's field, or a schedule's name and field.
_HELP = {
    "weight_decay": "Pulls the weights towards zero at each step.",
    "momentum": "The share of the last step that carries on.",
    "beta1": "How slowly the mean of gradients forgets.",
    "beta2": "How slowly the mean of their squares forgets.",
    "alpha": "How slowly the mean of squared gradients forgets.",
    "rho": "How slowly the running means forget.",
    "eps": "Keeps the step's divisor above zero.",
    "momentum_decay": "How fast the momentum rises to beta1.",
    "StepDecay.epochs": "The rate drops after each stretch this long.",
    "StepDecay.factor": "What each drop multiplies the rate by.",
    "CosineDecay.epochs": "How long the rate takes to fall. Training on starts a new cycle.",
    "CosineDecay.factor": "The share of the rate that is left in the end.",
}
_CAPTIONS = {"warmup_steps": "Warm-up steps", "eps": "Epsilon", "lr": "Learning rate"}
_GROUPS_HELP = "Several optimizers that take turns, as in a GAN."
_SCHEDULE = Choice(
    "schedule", _CONSTANT, "How the rate falls as epochs pass.", options=(_CONSTANT, *SCHEDULES)
)
_WARM_UP = Integer("warmup_steps", 0, "The rate rises from zero over these first steps.", minimum=0)
_CLIP = Number("clip_norm", None, "Scales gradients down to this joint norm.", optional=True)
_PATIENCE = Integer(
    "patience",
    None,
    "Stops after so many epochs without a better loss\nor chosen metric, and keeps the best epoch.",
    optional=True,
)
_EPOCH_STEPS = Integer(
    "steps_per_epoch",
    None,
    "Ends each epoch after so many steps, as on a long text.",
    optional=True,
)


@dataclass(frozen=True)
class _Option:
    setting: Setting
    read: Callable[[TrainingSettings], object]
    write: Callable[[TrainingSettings, Any], TrainingSettings]
    hyperparameter_prefix: str = ""


class TrainingOptions(QFrame):
    vary_requested = Signal(object)
    """With the setting's hyperparameter."""
    groups_requested = Signal()

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        named(self, "training_options", "More training settings")
        self.setAttribute(Qt.WidgetAttribute.WA_NoMouseReplay)  # or its button would reopen it
        self._workspace = workspace
        self._kinds: object = None
        self._editors: list[tuple[_Option, SettingEditor]] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(14, 6, 14, 12)
        self._grid.setHorizontalSpacing(8)
        self._grid.setVerticalSpacing(5)
        self._grid.setSizeConstraint(QGridLayout.SizeConstraint.SetFixedSize)
        self._refusal = label()
        workspace.changed.connect(self._refresh)
        workspace.noticed.connect(self._show_refusal)

    def open_below(self, button: QWidget) -> None:
        self._kinds = None
        self._show_settings()
        self._grid.activate()
        self.move(button.mapToGlobal(QPoint(button.width() - self.width(), button.height() + 4)))
        self.show()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Let the click that closes the popover also press Reset, Train or another tool."""
        super().mousePressEvent(event)
        if self.isVisible() or event.button() != Qt.MouseButton.LeftButton:
            return
        tool = QApplication.widgetAt(event.globalPosition().toPoint())
        if isinstance(tool, QToolButton) and tool.defaultAction() and not tool.menu():
            tool.click()

    def hideEvent(self, event: QHideEvent) -> None:
        for field in self.findChildren(QLineEdit):
            if field.isModified():  # a popup closes without taking the focus from its fields
                field.editingFinished.emit()

    def _refresh(self) -> None:
        if self.isVisible():
            self._show_settings()

    def _show_settings(self) -> None:
        settings = self._workspace.document.training
        kinds = type(settings.optimizer), type(settings.schedule)
        if kinds != self._kinds:
            self._kinds = kinds
            self._rebuild(settings)
        for option, editor in self._editors:
            editor.show(option.read(settings))
        self._metric.refresh()

    def _rebuild(self, settings: TrainingSettings) -> None:
        clear(self._grid)
        self._editors = []
        row = 0
        for title, options in _sections(settings).items():
            heading = label(title, "heading")
            heading.setContentsMargins(0, 7, 0, 0)
            self._grid.addWidget(heading, row, 0, 1, 4)
            for option in options:
                row += 1
                self._add(option, row)
            row += 1
        self._metric = MetricChoice(self._workspace, "option_metric")
        self._metric.setFixedWidth(self._field_width)
        self._grid.addWidget(label("Metric"), row, 0)
        self._grid.addWidget(self._metric, row, 1)
        self._grid.addWidget(label(METRIC_HELP, "muted"), row, 3)
        row += 1
        groups = named(QPushButton("Set Up…"), "option_groups", "Optimizer groups", _GROUPS_HELP)
        groups.clicked.connect(self.hide)
        groups.clicked.connect(self.groups_requested)
        for column, cell in ((0, label("Groups")), (1, groups), (3, label(_GROUPS_HELP, "muted"))):
            self._grid.addWidget(cell, row, column)
        row += 1
        self._refusal = named(label(role="refusal", wrap=True), "option_refusal", "Refusal")
        self._grid.addWidget(self._refusal, row, 0, 1, 4)
        self._refusal.hide()

    @property
    def _field_width(self) -> int:
        return self.fontMetrics().horizontalAdvance("0") * 20

    def _add(self, option: _Option, row: int) -> None:
        setting = option.setting
        editor = editor_for(setting, partial(self._commit, option))
        widget = named(editor.widget, f"option_{setting.name}", caption_of(setting), setting.help)
        widget.setFixedWidth(self._field_width)
        if isinstance(widget, QLineEdit) and setting.optional:
            widget.setPlaceholderText("off")
        hyperparameter = Hyperparameter(None, option.hyperparameter_prefix + setting.name)
        vary = VaryButton(self._workspace, hyperparameter)
        vary.clicked.connect(self.hide)
        vary.clicked.connect(lambda: self.vary_requested.emit(hyperparameter))
        cells = label(caption_of(setting)), widget, vary, label(setting.help, "muted")
        for column, cell in enumerate(cells):
            self._grid.addWidget(cell, row, column)
        self._editors.append((option, editor))

    def _commit(self, option: _Option, read: Callable[[], object]) -> None:
        document, setting = self._workspace.document, option.setting

        def change() -> None:
            try:
                document.training = option.write(document.training, read())
            except SettingError as expected:
                raise DataError(refusal(caption_of(setting), setting, expected)) from None

        self._refusal.hide()
        merge_key = setting.name if setting is _WARM_UP else None
        self._workspace.edit(f"Set {caption_of(setting).casefold()}", change, merge_key)
        self._refresh()

    def _show_refusal(self, severity: str, message: str) -> None:
        """Repeat a refusal in the popover, which may cover the notice."""
        if self.isVisible() and severity == "warning":
            self._refusal.setText(message)
            self._refusal.show()


def caption_of(setting: Setting) -> str:
    return _CAPTIONS.get(setting.name) or setting.name.replace("_", " ").capitalize()


def _sections(settings: TrainingSettings) -> dict[str, list[_Option]]:
    schedule = _Option(
        _SCHEDULE, lambda s: s.schedule.name if s.schedule else _CONSTANT, _with_schedule
    )
    return {
        settings.optimizer.name: _fields_of(settings, "optimizer"),
        "Learning rate": [schedule, *_fields_of(settings, "schedule"), _plain(_WARM_UP)],
        "Epochs": [_plain(_EPOCH_STEPS)],
        "Safeguards": [_plain(_CLIP), _plain(_PATIENCE)],
    }


def _with_schedule(settings: TrainingSettings, name: str) -> TrainingSettings:
    """The settings with a new schedule, sized to the run: one fall of a cosine, or three steps."""
    if settings.schedule is not None and settings.schedule.name == name:
        return settings
    epochs = max(1, settings.epochs // 3 if name == "StepDecay" else settings.epochs)
    return replace(settings, schedule=SCHEDULES[name](epochs) if name in SCHEDULES else None)


def _plain(setting: Setting) -> _Option:
    return _Option(
        setting,
        lambda settings: getattr(settings, setting.name),
        lambda settings, value: replace(settings, **{setting.name: value}),
    )


def numbers_of(record: NumericSettings) -> list[Setting]:
    """One setting for each number of an optimizer or a schedule, but the learning rate."""
    names = [field.name for field in fields(record) if field.name != "lr"]
    return [
        Number(name, 0.0, _HELP.get(f"{record.name}.{name}") or _HELP.get(name, ""))
        for name in sorted(names, key=lambda name: name != "weight_decay")
    ]


def _fields_of(settings: TrainingSettings, holder: str) -> list[_Option]:
    """The options for the numbers of the optimizer or the schedule."""
    record = getattr(settings, holder)

    def option(setting: Setting) -> _Option:
        name = setting.name
        return _Option(
            setting,
            lambda s: getattr(getattr(s, holder), name),
            lambda s, value: replace(s, **{holder: replace(getattr(s, holder), **{name: value})}),
            "schedule_" if holder == "schedule" else "",
        )

    return [option(setting) for setting in numbers_of(record)] if record else []
