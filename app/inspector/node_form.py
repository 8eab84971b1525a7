"""The name and settings of one node, derived from its type's declaration."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QWidget

from gradloom.app.inspector.column_picker import ColumnPicker
from gradloom.app.inspector.formula_field import FormulaField
from gradloom.app.inspector.subgraph_picker import SubgraphPicker
from gradloom.app.session.editing.edits import layers_in, toggle_frozen
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.help_addresses import node_address
from gradloom.app.widgets.basics import Counter, Dropdown, label, named, show_text
from gradloom.app.widgets.forms.help_follower import HelpFollower
from gradloom.app.widgets.forms.search_space_editor import SettingRow
from gradloom.app.widgets.forms.setting_editors import (
    SettingEditor,
    editor_for,
    refusal,
    text_editor,
)
from gradloom.app.widgets.icons import family_icon, icon
from gradloom.core.base.dtypes import INTEGERS
from gradloom.core.base.errors import GraphError
from gradloom.core.base.formatting import number_text
from gradloom.core.data import DataSummary, FeedChoice
from gradloom.core.document.leaves import stored_value
from gradloom.core.document.search_space import Hyperparameter
from gradloom.core.edits.optimizer_groups import assign, groups_of
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import CallSite
from gradloom.core.nodes import BUILT_IN_TYPES
from gradloom.core.nodes.formula.settings import Expression, Scalars
from gradloom.core.nodes.settings import GroupName, PartName, Setting, SettingError, SubgraphName

_UNKNOWN_TYPE = (
    "This type is not installed, or is newer than this version. Its settings and wires are kept."
)
_BLOCK_TRAINS = "Whether training changes the weights in this block. Off freezes them."


class NodeForm(QWidget):
    def __init__(self, workspace: Workspace, node: NodeRecord) -> None:
        super().__init__()
        self.node_id = node.id
        self.data = workspace.data
        self._workspace = workspace
        self._document = workspace.document
        self._graph = workspace.graph
        self._editors: dict[str, SettingEditor] = {}
        self._trains: QCheckBox | None = None
        declaration = node.declaration
        self.name_field = named(QLineEdit(), "node_name", "Name", "The node's name.")
        self.name_field.addAction(
            family_icon(declaration.family if declaration else None),
            QLineEdit.ActionPosition.LeadingPosition,
        )
        if node.type in BUILT_IN_TYPES:
            self._add_help_link(node.type)
        self.name_field.editingFinished.connect(self._rename)
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setHorizontalSpacing(12)
        form.setVerticalSpacing(5)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.addRow(self.name_field)
        help_text = declaration.help if declaration else _UNKNOWN_TYPE
        form.addRow(label(f"{node.type} · {help_text}", "muted", wrap=True))
        if declaration and declaration.settings:
            self._add_settings(list(declaration.settings.values()))
        self.refresh()

    def refresh(self) -> None:
        if (node := self._node()) is not None:
            show_text(self.name_field, node.name)
            for name, editor in self._editors.items():
                editor.show(node.settings[name])
            if self._trains is not None:
                self._show_trainable(self._trains)

    def _add_help_link(self, type_name: str) -> None:
        link = self.name_field.addAction(
            icon("help-circle-outline"), QLineEdit.ActionPosition.TrailingPosition
        )
        link.setObjectName("node_help")
        link.setText(f"Read about {type_name} in Help")
        link.triggered.connect(lambda: self._workspace.help_requested.emit(node_address(type_name)))

    def _add_settings(self, settings: list[Setting]) -> None:
        """Add the settings, and below them the help of the one last pointed at or focused."""
        help_line = named(label(role="muted", wrap=True), "setting_help", "Help")
        help_line.setText(_explanation(settings[0]))
        follower = HelpFollower(self, lambda text: help_line.setText(text or help_line.text()))
        for setting in settings:
            editor = self._editors[setting.name] = self._editor_for(setting)
            named(editor.widget, f"setting_{setting.name}", setting.name, setting.help)
            caption = label(setting.name)
            row = SettingRow(
                self._workspace, Hyperparameter(self.node_id, setting.name), editor.widget
            )
            if isinstance(editor.widget, FormulaField):  # which needs the whole width
                self._form.addRow(row)
            else:
                self._form.addRow(caption, row)
            if editor.note is not None:
                self._form.addRow(editor.note)
            follower.follow(f"Vary {setting.name} in a sweep (Run > Sweep).", row.button)
            follower.follow(_explanation(setting), caption, editor.widget)
        if any(isinstance(setting, SubgraphName) for setting in settings):
            self._trains = named(QCheckBox(), "block_trainable", "trainable", _BLOCK_TRAINS)
            self._trains.clicked.connect(lambda: toggle_frozen(self._workspace, [self.node_id]))
            caption = label("trainable")
            self._form.addRow(caption, self._trains)
            follower.follow(f"trainable: {_BLOCK_TRAINS}", caption, self._trains)
        self._form.addRow(help_line)

    def _show_trainable(self, box: QCheckBox) -> None:
        """Show whether all, some or none of a block's layers train."""
        layers = layers_in(self._workspace, [self.node_id])
        states = {layer.settings["trainable"] for layer in layers}
        self._form.setRowVisible(box, bool(states))
        box.setChecked(True in states)
        if len(states) > 1:
            box.setCheckState(Qt.CheckState.PartiallyChecked)

    def _node(self) -> NodeRecord | None:
        """The node, if it is still there.

        A field that loses focus may report after its node, or its document, has gone.
        """
        is_open = self._workspace.document is self._document
        return self._graph.nodes.get(self.node_id) if is_open else None

    def _editor_for(self, setting: Setting) -> SettingEditor:
        if setting.name == "feed" and self.data is not None:
            return self._feed_editor(self.data)
        if setting.name == "columns" and self.data is not None:
            return self._columns_editor(self.data)
        if isinstance(setting, SubgraphName):
            picker = SubgraphPicker(self._workspace, CallSite(self.node_id, setting.name))
            return SettingEditor(picker, picker.show_name)
        if isinstance(setting, GroupName):
            return self._group_editor()
        if isinstance(setting, Expression):
            return self._expression_editor(setting)
        if isinstance(setting, Scalars):
            return self._scalars_editor(setting)
        if isinstance(setting, PartName):
            return self._part_editor(setting)
        return editor_for(setting, partial(self._commit, setting))

    def _expression_editor(self, setting: Expression) -> SettingEditor:
        field = FormulaField()
        typed = text_editor(field, setting, partial(self._commit, setting))

        def show(expression: str) -> None:
            typed.show(expression)
            name = self._graph.name_of(self._workspace.scope.path_to(self.node_id))
            own = (f for f in self._workspace.analysis.findings if f.nodes[:1] == [name])
            field.show_finding(next(((f.place, f.message) for f in own if f.place), None))

        return SettingEditor(field, show, field.reason)

    def _scalars_editor(self, setting: Scalars) -> SettingEditor:
        """The starting values, and under them the values that training has reached."""
        field = QLineEdit(placeholderText="such as a = 1, b = 0")
        typed = text_editor(field, setting, partial(self._commit, setting))
        learned = named(label(wrap=True), "learned_scalars", "Learned values")

        def show(starts: object) -> None:
            typed.show(starts)
            leaves = self._workspace.analysis.leaves_at(self._workspace.scope.path_to(self.node_id))
            values = {leaf.key.part: stored_value(self._document, leaf) for leaf in leaves}
            now = [f"{n} = {number_text(float(v), 4)}" for n, v in values.items() if v is not None]
            learned.setText(f"Learned: {', '.join(now)}")
            learned.setVisible(bool(now))

        return SettingEditor(field, show, learned)

    def _part_editor(self, setting: PartName) -> SettingEditor:
        """The choice among the parameters of the layer that is wired to a WeightOf."""
        box, parts = Dropdown(), list[str]()

        def show(own: str) -> None:
            scope, layers = self._workspace.scope, self._graph.parents(self.node_id)
            leaves = [
                x for n in layers for x in self._workspace.analysis.leaves_at(scope.path_to(n))
            ]
            known = [leaf.key.part for leaf in leaves if leaf.is_parameter and leaf.key.part]
            parts[:] = dict.fromkeys([*(known or ("weight", "bias")), own])
            box.show_options(parts, parts.index(own))

        box.activated.connect(lambda index: self._commit(setting, lambda: parts[index]))
        return SettingEditor(box, show)

    def _group_editor(self) -> SettingEditor:
        """The choice of an optimizer group. Where the graph has none, it is hidden."""
        box, names = Dropdown(), list[str]()

        def choose(index: int) -> None:
            if self._node() is not None:
                chosen = {self.node_id: names[index]}
                self._workspace.edit("Set group", lambda: assign(self._document, chosen))

        def show(own: str) -> None:
            names[:] = ["", *(group.name for group in groups_of(self._document))]
            unset = "none" if self._graph.name is None else "as its block"
            box.show_options([name or unset for name in names], names.index(own))
            self._form.setRowVisible(box.parentWidget() or box, len(names) > 1)

        box.activated.connect(choose)
        return SettingEditor(box, show)

    def _feed_editor(self, data: DataSummary) -> SettingEditor:
        """The editor of an Input's feed.

        With data at hand, a feed brings its shape and dtype along.
        """
        choices = [*data.feed_choices(), FeedChoice("None", {"feed": None})]
        box = Dropdown(choice.label for choice in choices)
        box.activated.connect(
            lambda index: self._edit("Rebind Input", lambda _: choices[index].settings)
        )

        def show(feed: str | None) -> None:
            node = self._graph.nodes[self.node_id]
            is_whole = node.settings["dtype"] in INTEGERS
            fitting = [choice for choice in choices if choice.settings["feed"] == feed]
            named = [c for c in fitting if c.settings.get("columns") == node.settings["columns"]]
            fitting = named if node.settings["columns"] and named else fitting
            best = max(fitting, key=lambda c: (c.settings.get("dtype") in INTEGERS) == is_whole)
            box.setCurrentIndex(choices.index(best))
            box.setItemText(0, _features_label(data, node))

        return SettingEditor(box, show)

    def _columns_editor(self, data: DataSummary) -> SettingEditor:
        """The editor of an Input's columns.

        Chosen columns bring their shape along. Data without named columns offers none.
        """

        def bind(columns: tuple[str, ...]) -> None:
            self._edit("Bind Columns", lambda node: data.bound(node.settings["feed"], columns))

        def show(columns: tuple[str, ...]) -> None:
            feed = self._graph.nodes[self.node_id].settings["feed"]
            names = {"features": data.feature_columns, "target": data.target_columns}.get(feed, ())
            picker.show_columns(names, columns)
            self._form.setRowVisible(
                picker.parentWidget() or picker, len(names) > 1 or bool(columns)
            )

        picker = ColumnPicker(bind)
        return SettingEditor(picker, show)

    def _commit(self, setting: Setting, read: Callable[[], object]) -> None:
        def settings(node: NodeRecord) -> dict[str, object]:
            try:
                return {setting.name: read()}
            except SettingError as expected:
                subject = f"The setting '{setting.name}' of '{node.name}'"
                raise GraphError(refusal(subject, setting, expected)) from None

        is_stepped = isinstance(self._editors[setting.name].widget, Counter)
        merge_key = (self.node_id, setting.name) if is_stepped else None
        self._edit(f"Set {setting.name}", settings, merge_key)

    def _edit(
        self,
        title: str,
        settings: Callable[[NodeRecord], Mapping[str, object]],
        merge_key: tuple[int, str] | None = None,
    ) -> None:
        if (node := self._node()) is not None:
            self._workspace.edit(
                title, lambda: self._document.set_settings(node.id, settings(node)), merge_key
            )
            self.refresh()

    def _rename(self) -> None:
        if self.name_field.isModified() and self._node() is not None:
            self.name_field.setModified(False)
            name = self.name_field.text().strip()
            self._workspace.edit("Rename", lambda: self._graph.rename(self.node_id, name))
            self.refresh()


def _explanation(setting: Setting) -> str:
    return f"{setting.name}: {setting.help}"


def _features_label(data: DataSummary, node: NodeRecord) -> str:
    if node.settings["feed"] == "features" and (columns := node.settings["columns"]):
        return f"Features ({len(columns)} of {len(data.feature_columns)} columns)"
    return data.feed_choices()[0].label
