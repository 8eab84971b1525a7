"""One editor for each kind of setting. Any other kind is edited as text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from gradloom.app.widgets.basics import LARGEST_INT, Counter, Dropdown, show_text
from gradloom.core.nodes.settings import Choice, Flag, Integer, Setting, SettingError

Commit = Callable[[Callable[[], object]], None]
"""Takes a function that gives the new value, or raises SettingError."""


@dataclass(frozen=True)
class SettingEditor:
    widget: QWidget
    show: Callable[[Any], object]
    note: QWidget | None = None
    """What the form shows under its row."""


def editor_for(setting: Setting, commit: Commit) -> SettingEditor:
    if isinstance(setting, Choice):
        return _choice(setting, commit)
    if isinstance(setting, Flag) and not setting.optional:
        box = QCheckBox()
        box.clicked.connect(lambda: commit(box.isChecked))
        return SettingEditor(box, box.setChecked)
    if isinstance(setting, Integer) and not setting.optional:
        counter = Counter(setting.minimum)
        counter.valueChanged.connect(lambda: commit(counter.value))
        return SettingEditor(counter, counter.show_value)
    return _text(setting, commit)


def refusal(subject: str, setting: Setting, expected: SettingError) -> str:
    return f"{subject} must be {expected}{', or empty' * setting.optional}."


def _choice(setting: Choice, commit: Commit) -> SettingEditor:
    values = [*setting.options, *[None] * setting.optional]
    box = Dropdown(map(setting.format, values))
    box.activated.connect(lambda index: commit(lambda: values[index]))
    return SettingEditor(box, lambda value: box.setCurrentIndex(values.index(value)))


def _text(setting: Setting, commit: Commit) -> SettingEditor:
    # A Constant may be far longer than a field holds by default.
    field = QLineEdit(maxLength=LARGEST_INT, placeholderText="none" * setting.optional)
    return text_editor(field, setting, commit)


def text_editor(field: QLineEdit, setting: Setting, commit: Commit) -> SettingEditor:
    def finish() -> None:
        if field.isModified():
            field.setModified(False)
            commit(lambda: setting.parse(field.text()))

    def show(value: object) -> None:
        show_text(field, "" if value is None else setting.format(value))

    field.editingFinished.connect(finish)
    return SettingEditor(field, show)
