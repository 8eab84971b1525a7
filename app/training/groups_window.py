"""The window in which optimizer groups are made, tuned, and given their losses and layers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.editing.block_edits import input_types
from gradloom.app.session.session import Session
from gradloom.app.session.workspace import Workspace
from gradloom.app.training.options import caption_of, numbers_of
from gradloom.app.widgets.basics import Dropdown, clear, label, named, show_text
from gradloom.app.widgets.forms.setting_editors import SettingEditor, editor_for, refusal
from gradloom.app.widgets.icons import family_icon, icon
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.core.analysis.membership import split_in_two
from gradloom.core.base.errors import DataError
from gradloom.core.base.optimizers import OPTIMIZERS, Optimizer, switched
from gradloom.core.document.state import Group
from gradloom.core.edits import optimizer_groups as edits
from gradloom.core.nodes.settings import Number, Setting, SettingError

_INTRODUCTION = (
    "In each step the groups take turns. A group's losses train only its own layers, with its own "
    "optimizer. A GAN has two: first the discriminator learns to spot fakes, and then the "
    "generator learns to fool it."
)
_NO_GROUPS = "This graph has no groups: one optimizer trains every layer by the sum of all losses."
_FOLLOWS = "Same as turn 1"
_RATE = Number("lr", 0.0, "The size of each update.")
_CODES = ("no-group", "two-groups", "group-unreached")
_CARD_CHARACTERS = 34


class GroupsWindow(ToolWindow):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "groups_window", "Optimizer groups", QSize(660, 580))
        self._workspace = workspace = session.workspace
        self._names: list[str] = []
        self._member_ids: list[int] = []
        self._kinds: object = None
        self._cards: list[_Card] = []
        self._empty = label(_NO_GROUPS, "strong", wrap=True)
        self._card_row = QHBoxLayout(holder := QWidget())
        self._card_row.setContentsMargins(0, 0, 0, 0)
        self._card_row.setSpacing(24)
        self._card_area = QScrollArea(widgetResizable=True)
        self._card_area.setFrameShape(QScrollArea.Shape.NoFrame)
        self._card_area.setWidget(holder)
        self._members = named(QTreeWidget(), "group_members", "Members")
        self._members.setRootIsDecorated(False)
        self._members.itemChanged.connect(self._tick)
        self._problem = named(label(role="reason", wrap=True), "group_problem", "Problem")
        self._add = named(QPushButton(autoDefault=False), "add_group", "Add a group")
        self._add.clicked.connect(self._add_group)
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        for widget in label(_INTRODUCTION, "muted", wrap=True), self._empty, self._card_area:
            layout.addWidget(widget)
        layout.addWidget(self._add, alignment=Qt.AlignmentFlag.AlignLeft)
        layout.addWidget(self._members, 100)
        layout.addWidget(self._problem)
        layout.addStretch(1)
        workspace.opened.connect(self._refresh)
        workspace.changed.connect(self._refresh)
        session.diagnosis.updated.connect(self._show_problem)
        workspace.noticed.connect(self._show_refusal)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        document = self._workspace.document
        groups = edits.groups_of(document)
        self._names = [group.name for group in groups]
        optimizers = [document.training.optimizer_of(name) for name in self._names]
        kinds = [(g.name, used.name) for g, used in zip(groups, optimizers, strict=True)]
        if kinds != self._kinds:
            self._kinds = kinds
            self._rebuild_cards(optimizers)
        for card, group in zip(self._cards, groups, strict=True):
            card.show_group(group)
        self._show_members()
        self._empty.setVisible(not groups)
        self._card_area.setVisible(bool(groups))
        self._members.setVisible(bool(groups))
        self._add.setText("Add a Group" if groups else "Split into Two Groups")
        self._show_problem()

    def _rebuild_cards(self, optimizers: list[Optimizer]) -> None:
        clear(self._card_row)
        self._cards = [
            _Card(self._workspace, turn, name, optimizer)
            for turn, (name, optimizer) in enumerate(zip(self._names, optimizers, strict=True), 1)
        ]
        for card in self._cards:
            self._card_row.addWidget(card, alignment=Qt.AlignmentFlag.AlignTop)
        tallest = max((card.sizeHint().height() for card in self._cards), default=0)
        bar = self._card_area.horizontalScrollBar().sizeHint().height()
        self._card_area.setFixedHeight(tallest + bar)

    def _show_members(self) -> None:
        tree, graph = self._members, self._workspace.document.graph
        members = edits.possible_members(graph) if self._names else []
        tree.blockSignals(True)
        if [node.id for node in members] != self._member_ids or self._has_other_columns():
            self._member_ids = [node.id for node in members]
            tree.clear()
            tree.setColumnCount(len(self._names) + 1)
            tree.addTopLevelItems([QTreeWidgetItem() for _ in members])
        tree.setHeaderLabels(["Losses and layers", *self._names])
        header = tree.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for row, node in enumerate(members):
            item, home = tree.topLevelItem(row), graph.owner_of(node.id).name
            assert item is not None
            assert node.declaration is not None
            kind = ", ".join(node.callees) or node.type
            item.setText(0, f"{f'{home}/' if home else ''}{node.name}  ({kind})")
            item.setIcon(0, family_icon(node.declaration.family))
            for column, name in enumerate(self._names, 1):
                state = Qt.CheckState.Checked if node.group == name else Qt.CheckState.Unchecked
                item.setCheckState(column, state)
        tree.blockSignals(False)

    def _has_other_columns(self) -> bool:
        return self._members.columnCount() != len(self._names) + 1

    def _show_problem(self) -> None:
        findings = self._workspace.analysis.findings if self.isVisible() else []
        found = next((finding for finding in findings if finding.code in _CODES), None)
        self._problem.setText("" if found is None else found.message)

    def _show_refusal(self, severity: str, message: str) -> None:
        """Repeat a refusal here, since the window may cover the notice."""
        if self.isActiveWindow() and severity == "warning":
            self._problem.setText(message)

    def _tick(self, item: QTreeWidgetItem, column: int) -> None:
        node_id = self._member_ids[self._members.indexOfTopLevelItem(item)]
        group = self._names[column - 1] * (item.checkState(column) == Qt.CheckState.Checked)
        document = self._workspace.document
        change = partial(edits.assign, document, {node_id: group})
        # The edit may remove the row, which must outlive its own signal.
        QTimer.singleShot(0, self, lambda: self._workspace.edit("Set group", change))

    def _add_group(self) -> None:
        workspace, document = self._workspace, self._workspace.document

        def split() -> None:
            groups = split_in_two(document, input_types(workspace))
            for name in sorted(set(groups.values())):
                edits.add_group(document, name)
            edits.assign(document, groups)

        if self._names:
            name = f"group {len(self._names) + 1}"
            workspace.edit("Add group", lambda: edits.add_group(document, name))
        else:
            workspace.edit("Split into groups", split)


class _Card(QWidget):
    """One group's name, place among the turns, and optimizer."""

    def __init__(self, workspace: Workspace, turn: int, name: str, optimizer: Optimizer) -> None:
        super().__init__()
        self._workspace, self._document = workspace, workspace.document
        self._turn, self._name = turn, name
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * _CARD_CHARACTERS)
        self._name_field = named(QLineEdit(), f"group_{turn}_name", "Name")
        self._name_field.editingFinished.connect(self._rename)
        self._kind = Dropdown([_FOLLOWS] * (turn > 1) + list(OPTIMIZERS))
        named(self._kind, f"group_{turn}_optimizer", "Optimizer")
        self._kind.textActivated.connect(self._switch)
        head = QHBoxLayout()
        head.addWidget(label(f"Turn {turn}", "heading"), 1)
        if turn > 1:
            head.addWidget(self._button("arrow-left", "Move group earlier", edits.move_earlier))
        head.addWidget(self._button("close", "Remove group", edits.remove_group))
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(5)
        form.addRow(head)
        form.addRow("Name", self._name_field)
        form.addRow("Optimizer", self._kind)
        self._editors: dict[str, SettingEditor] = {}
        for setting in (_RATE, *numbers_of(optimizer)):
            editor = self._editors[setting.name] = editor_for(setting, partial(self._set, setting))
            caption = caption_of(setting)
            named(editor.widget, f"group_{turn}_{setting.name}", caption, setting.help)
            form.addRow(caption, editor.widget)

    def show_group(self, group: Group) -> None:
        self._document = self._workspace.document
        follows = self._turn > 1 and group.optimizer is None
        show_text(self._name_field, group.name)
        self._kind.setCurrentText(_FOLLOWS if follows else self._optimizer.name)
        for name, editor in self._editors.items():
            editor.show(getattr(self._optimizer, name))

    @property
    def _optimizer(self) -> Optimizer:
        return self._document.training.optimizer_of(self._name)

    def _button(self, glyph: str, title: str, edit: Callable[..., None]) -> QToolButton:
        object_name = f"group_{self._turn}_{title.split()[0].casefold()}"
        button = named(QToolButton(), object_name, title, f"{title}.")
        button.setIcon(icon(glyph))
        button.clicked.connect(lambda: self._edit(title, lambda: edit(self._document, self._name)))
        return button

    def _rename(self) -> None:
        if self._name_field.isModified():
            self._name_field.setModified(False)
            new = self._name_field.text()
            self._edit("Rename group", lambda: edits.rename_group(self._document, self._name, new))

    def _switch(self, kind: str) -> None:
        chosen = None if kind == _FOLLOWS else switched(self._optimizer, kind)
        self._edit("Set optimizer", lambda: edits.set_optimizer(self._document, self._name, chosen))

    def _set(self, setting: Setting, read: Callable[[], object]) -> None:
        def change() -> None:
            try:
                numbers: dict[str, Any] = {setting.name: read()}
            except SettingError as expected:
                raise DataError(refusal(caption_of(setting), setting, expected)) from None
            edits.set_optimizer(self._document, self._name, replace(self._optimizer, **numbers))

        self._edit(f"Set {caption_of(setting).casefold()}", change)

    def _edit(self, title: str, change: Callable[[], object]) -> None:
        """A field that loses focus may report after its group, or its document, has gone."""
        groups = {group.name: group for group in edits.groups_of(self._document)}
        is_there = self._workspace.document is self._document and self._name in groups
        if is_there and not self._workspace.edit(title, change):
            self.show_group(groups[self._name])
