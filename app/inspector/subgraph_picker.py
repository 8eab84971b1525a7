"""The editor of a setting that names a subgraph: choose one, make one, or go inside."""

from PySide6.QtWidgets import QHBoxLayout, QToolButton, QWidget

from gradloom.app.session.editing.subgraph_edits import create_subgraph
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import Dropdown, named
from gradloom.app.widgets.icons import ENTER_ICON, icon
from gradloom.core.graph.scopes import CallSite


class SubgraphPicker(QWidget):
    def __init__(self, workspace: Workspace, call_site: CallSite) -> None:
        super().__init__()
        self._workspace = workspace
        self._call_site = call_site
        self._name = ""
        self._box = named(Dropdown(), f"choose_{call_site.setting}", call_site.setting)
        self._box.setPlaceholderText("Choose…")
        self._box.setSizeAdjustPolicy(
            Dropdown.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self._box.activated.connect(self._choose)
        self._enter = named(QToolButton(), f"enter_{call_site.setting}", "Enter", "Go inside it.")
        self._enter.setIcon(icon(ENTER_ICON))
        self._enter.clicked.connect(lambda: workspace.enter(*call_site))
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(2)
        row.addWidget(self._box, 1)
        row.addWidget(self._enter)

    def show_name(self, name: str) -> None:
        graph = self._workspace.graph
        self._name = name
        self._box.clear()
        for other in sorted(graph.subgraphs.keys() - {graph.name}):
            self._box.addItem(other, other)
        if name and name not in graph.subgraphs:
            self._box.addItem(f"{name} (missing)", name)
        self._box.addItem(icon("plus"), "New subgraph")
        self._box.setCurrentIndex(self._box.findData(name) if name else -1)
        self._enter.setEnabled(name in graph.subgraphs)

    def _choose(self, index: int) -> None:
        workspace, (node_id, setting) = self._workspace, self._call_site
        name = self._box.itemData(index)
        if name is None:
            create_subgraph(workspace, self._call_site)
        else:
            workspace.edit(
                f"Set {setting}", lambda: workspace.document.set_settings(node_id, {setting: name})
            )
        self.show_name(self._name)  # a refused choice must not stay in the box
