"""The import dialog's main page: the target and task, the columns, a preview and the notes."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import (
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPlainTextEdit,
    QPushButton,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.data.import_columns import ColumnList, ColumnRow
from gradloom.app.data.import_options import Edit
from gradloom.app.data.option_form import Picker
from gradloom.app.system.text import elided
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.images import image_of_channels
from gradloom.app.widgets.text_table import Notes, TextTable
from gradloom.app.workers.data import Inspection
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import counted
from gradloom.core.data import Overview
from gradloom.core.data.missing_marks import LikelyMark
from gradloom.core.tasks import CLASSIFICATION, TASKS, TaskName

_SAMPLE_SIZE = QSize(96, 96)
_MOST_MARKS_OFFERED = 3


class ImportContents(QWidget):
    def __init__(self, change: Callable[[Edit], object], start: QWidget) -> None:
        super().__init__()
        self._change = change
        self._targets: list[str] = []
        self._previewed: object = None
        self._target = named(Picker(self._on_target), "import_target", "Target")
        self._task = named(Picker(self._on_task), "import_task", "Task")
        self._size = label(role="muted")
        self._columns = columns = ColumnList()
        self._head = TextTable("import_preview", "The first rows")
        self._samples = named(QListWidget(), "import_samples", "Sample pictures")
        self._samples.setViewMode(QListWidget.ViewMode.IconMode)
        self._samples.setMovement(QListWidget.Movement.Static)
        self._samples.setResizeMode(QListWidget.ResizeMode.Adjust)
        self._samples.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self._samples.setIconSize(_SAMPLE_SIZE)
        self._samples.setGridSize(_SAMPLE_SIZE + QSize(14, 36))
        self._text = named(QPlainTextEdit(readOnly=True), "import_text", "The start of the text")
        self._text.setTabChangesFocus(True)
        self._column_tools: list[QWidget] = []
        self._is_text = False
        self._notes = Notes("import_notes", "Notes on the data")
        self._marks: Sequence[LikelyMark] = ()
        self._mark_buttons = [self._mark_button(place) for place in range(_MOST_MARKS_OFFERED)]
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.setHandleWidth(8)
        for widget in (columns, self._head, self._samples):
            self._splitter.addWidget(widget)
        page = QVBoxLayout(self)
        page.setContentsMargins(0, 0, 0, 0)
        page.setSpacing(8)
        page.addLayout(self._question())
        page.addWidget(start)
        page.addLayout(self._tools())
        page.addWidget(self._splitter, 1)
        page.addWidget(self._text, 1)
        page.addWidget(self._notes)
        offers = QHBoxLayout()
        for button in self._mark_buttons:
            offers.addWidget(button)
        offers.addStretch()
        page.addLayout(offers)
        columns.role_chosen.connect(lambda names, role: change(lambda c: c.with_role(names, role)))
        columns.kind_chosen.connect(lambda names, kind: change(lambda c: c.with_kind(names, kind)))

    def focus_target(self) -> None:
        self._target.setFocus()

    def refresh(self, seen: Inspection) -> None:
        overview, source = seen.overview, seen.source
        uses = {use.name: use for use in source.columns}
        self._columns.show_rows(
            [
                ColumnRow(
                    column.name,
                    uses[column.name].kind or column.kind,
                    uses[column.name].role,
                    column.missing,
                    [int(count) for count in column.histogram],
                    column.span,
                    seen.reasons.get(column.name, ""),
                )
                for column in overview.columns
            ]
        )
        self._targets = targets = source.named("target")
        captions: dict[object, str] = {name: elided(name, 60) for name in uses}
        captions[None] = "Nothing: reconstruct the data"
        if len(targets) > 1:
            captions[...] = f"{len(targets):,} columns"
        self._target.offer(captions, ... if len(targets) > 1 else next(iter(targets), None))
        may_be_text = source.is_language or overview.reading.separator is not None
        tasks = [name for name, task in TASKS.items() if may_be_text or not task.predicts_next]
        self._task.offer({task: task.title() for task in tasks}, source.task or CLASSIFICATION.name)
        used = len(uses) - len(source.named("ignore"))
        size = counted(overview.rows, overview.medium.noun if overview.medium else "row")
        self._size.setText(f"{size} · {used:,} of {len(uses):,} columns in use")
        self._notes.show_notes(seen.notes)
        self._offer_marks(seen.marks)
        self._preview(overview)
        self._show_text(seen)

    def _show_text(self, seen: Inspection) -> None:
        """Running text has no columns to choose among, so it takes their place."""
        overview, self._is_text = seen.overview, seen.source.is_language
        for widget in (self._splitter, *self._column_tools):
            widget.setVisible(not self._is_text)
        self._text.setVisible(self._is_text)
        if self._is_text:
            self._target.offer({...: "The next token of the text"}, ...)
            column, lines = overview.columns[0], counted(overview.rows, "line")
            self._size.setText(f"{column.span} of {column.distinct:,} kinds · {lines}")
            if overview.text != self._text.toPlainText():
                self._text.setPlainText(overview.text)

    def _question(self) -> QHBoxLayout:
        row = QHBoxLayout()
        row.setSpacing(10)
        for caption, picker, width in (("Predict", self._target, 300), ("by", self._task, 170)):
            picker.setProperty("role", "large")
            picker.setMinimumWidth(width)
            row.addWidget(label(caption, "large"))
            row.addWidget(picker)
        row.addStretch()
        return row

    def _tools(self) -> QHBoxLayout:
        columns = self._columns
        search = named(QLineEdit(placeholderText="Find columns"), "find_columns", "Find columns")
        search.setClearButtonEnabled(True)
        search.setFixedWidth(170)
        search.textChanged.connect(columns.show_only)
        row = QHBoxLayout()
        row.addWidget(self._size, 1)
        row.addWidget(search)
        self._column_tools.append(search)
        for menu in (columns.kind_menu, columns.role_menu):
            title = f"Set {menu.title()}"
            button = QPushButton(title, autoDefault=False)
            named(button, f"set_{menu.title().casefold()}", title, "For all the selected columns.")
            button.setMenu(menu)
            button.setEnabled(False)
            columns.selectionModel().selectionChanged.connect(
                lambda *_, b=button: b.setEnabled(columns.selectionModel().hasSelection())
            )
            row.addWidget(button)
            self._column_tools.append(button)
        return row

    def _preview(self, overview: Overview) -> None:
        if self._previewed is None:
            height = self.window().height()
            listed = min(self._columns.rowHeight(0) * (len(overview.columns) + 2), height // 2)
            self._splitter.setSizes([listed, *[height * 3 // 4 - listed] * 2])
        self._head.setVisible(not overview.images)
        self._samples.setVisible(bool(overview.images))
        self._show_samples(overview.images)
        names = [column.name for column in overview.columns]
        if (names, overview.head) != self._previewed:
            self._previewed = names, overview.head
            self._head.show_columns(
                dict(zip(names, zip(*overview.head, strict=True), strict=False))
            )

    def _show_samples(self, samples: Sequence[tuple[Array, str]]) -> None:
        self._samples.clear()
        size = _SAMPLE_SIZE * self.devicePixelRatio()
        for pixels, caption in samples:
            image = QPixmap.fromImage(image_of_channels(pixels)).scaled(
                size, Qt.AspectRatioMode.KeepAspectRatio
            )
            self._samples.addItem(QListWidgetItem(QIcon(image), caption))

    def _mark_button(self, place: int) -> QPushButton:
        tip = "It is saved with the model. To take it back, clear Also missing on the right."
        button = named(QPushButton(autoDefault=False), "read_as_missing", "Read as missing", tip)
        button.clicked.connect(
            lambda: self._change(lambda choices: choices.with_missing(self._marks[place].spellings))
        )
        return button

    def _offer_marks(self, marks: Sequence[LikelyMark]) -> None:
        self._marks = marks
        for place, button in enumerate(self._mark_buttons):
            button.setVisible(place < len(marks))
            if place < len(marks):
                button.setText(f"Read {marks[place].value} as Missing")
                button.setAccessibleName(button.text())

    def _on_target(self, name: object) -> None:
        if name is None or isinstance(name, str):
            self._change(lambda choices: choices.with_target(name))

    def _on_task(self, task: TaskName) -> None:
        if self._is_text and not TASKS[task].predicts_next:
            self._change(lambda choices: choices.read_as(is_text=False).with_task(task, ()))
        elif not self._is_text:
            self._change(lambda choices: choices.with_task(task, self._targets))
