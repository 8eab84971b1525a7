"""A form whose rows each show one option, come and go as they apply, and report what is chosen."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QLabel,
    QLineEdit,
    QListWidget,
    QSizePolicy,
    QWidget,
)

from gradloom.app.session.data_source import is_there
from gradloom.app.widgets.basics import Counter, Dropdown, label, named
from gradloom.app.widgets.file_choosers import DATA_FILTER, ask_for_file, ask_for_folder

Choose = Callable[[Any], object]

_MOST_TICKS_SHOWN = 5

_WORD = re.compile(r'"([^"]+)"|(\S+)')


@dataclass(frozen=True)
class _Row:
    widget: QWidget
    heading: QLabel


class OptionForm(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 4, 0)
        self._form.setVerticalSpacing(5)
        self._form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self._rows: dict[str, _Row] = {}
        self._headings: list[QLabel] = []

    def add_heading(self, title: str) -> None:
        heading = label(title, "heading")
        heading.setContentsMargins(0, 10 if self._headings else 0, 0, 0)
        self._headings.append(heading)
        self._form.addRow(heading)

    def add(self, name: str, caption: str, widget: QWidget, help_text: str) -> None:
        self._form.addRow(label(caption), named(widget, f"option_{name}", caption, help_text))
        self._rows[name] = _Row(widget, self._headings[-1])

    def show_only(self, applies: Mapping[str, bool]) -> None:
        for name, row in self._rows.items():
            self._form.setRowVisible(row.widget, applies[name])
        needed = {row.heading for name, row in self._rows.items() if applies[name]}
        for heading in self._headings:
            self._form.setRowVisible(heading, heading in needed)


class Picker(Dropdown):
    """A drop-down whose captions stand for values."""

    def __init__(self, choose: Choose) -> None:
        super().__init__()
        self._values: list[object] = []
        self._offered: Mapping[Any, str] = {}
        self.setSizeAdjustPolicy(Dropdown.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(8)
        self.activated.connect(lambda index: choose(self._values[index]))

    def offer(self, captions: Mapping[Any, str], current: object) -> None:
        if current not in captions:
            captions = {**captions, current: str(current)}
        if captions != self._offered:
            self._offered, self._values = captions, list(captions)
            self.clear()
            self.addItems(list(captions.values()))
        self.setCurrentIndex(self._values.index(current))


class PathPicker(Picker):
    """A field that picks a file or folder, or none."""

    def __init__(self, none: str, choose: Choose, takes_folders: bool = True) -> None:
        super().__init__(self._on_picked)
        self._none, self._choose, self._takes_folders = none, choose, takes_folders
        self._path: Path | None = None
        self._near = Path.cwd()

    def show_path(self, path: Path | None, near: Path, none: str = "") -> None:
        """Show a path. The picker asks for a folder if `near` is one."""
        self._path, self._near, self._none = path, near, none or self._none
        captions: dict[object, str] = {None: self._none, **({path: path.name} if path else {})}
        self.offer(captions | {...: "Choose…"}, path)

    def _on_picked(self, value: object) -> None:
        if value is not ...:
            self._choose(value)
            return
        self.show_path(self._path, self._near)
        title, folder = self.accessibleName(), self._near.parent
        if self._takes_folders and is_there(self._near) and self._near.is_dir():
            ask_for_folder(self.window(), title, folder, self._choose)
        else:
            ask_for_file(self.window(), title, folder, DATA_FILTER, self._choose)


class TickList(QListWidget):
    """A list of names, of which any may be ticked."""

    def __init__(self, choose: Choose) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.itemChanged.connect(lambda: choose(self.ticked))

    @property
    def ticked(self) -> tuple[str, ...]:
        items = map(self.item, range(self.count()))
        return tuple(item.text() for item in items if item.checkState() == Qt.CheckState.Checked)

    def offer(self, names: Sequence[str], ticked: Collection[str]) -> None:
        self.blockSignals(True)
        if [self.item(row).text() for row in range(self.count())] != list(names):
            self.clear()
            self.addItems(list(names))
        for row, name in enumerate(names):
            is_ticked, states = name in ticked, Qt.CheckState
            self.item(row).setCheckState(states.Checked if is_ticked else states.Unchecked)
        self.blockSignals(False)
        shown = min(len(names), _MOST_TICKS_SHOWN)
        self.setFixedHeight(shown * self.sizeHintForRow(0) + 2 * self.frameWidth() + 2)


def counter(least: int, most: int, suffix: str, choose: Choose, least_text: str = "") -> Counter:
    box = Counter(least, most)
    box.setSuffix(suffix)
    box.setSpecialValueText(least_text)
    box.valueChanged.connect(choose)
    return box


def switch(choose: Choose) -> QCheckBox:
    box = QCheckBox()
    box.clicked.connect(lambda: choose(box.isChecked()))
    return box


def words(hint: str, choose: Choose) -> QLineEdit:
    """A field for several words. Spaces part them, since a comma may be a decimal mark."""
    field = QLineEdit(placeholderText=hint)
    field.editingFinished.connect(lambda: choose(tuple(map("".join, _WORD.findall(field.text())))))
    return field


def words_text(chosen: Sequence[str]) -> str:
    """As that field shows them: one that has spaces stands in quotes."""
    return " ".join(f'"{word}"' if " " in word else word for word in chosen)
