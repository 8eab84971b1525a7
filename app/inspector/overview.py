"""What the inspector shows while nothing is selected: this subgraph, and the list of them all."""

from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from gradloom.app.session.editing.subgraph_edits import delete_subgraph, rename_subgraph
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import label, named, placeholder
from gradloom.app.widgets.icons import ENTER_ICON, family_icon, icon
from gradloom.core.edits.grouping import callers_of
from gradloom.core.graph.scopes import routes_into
from gradloom.core.nodes import Family

_ROLES = {
    "subgraph": "The caller's inputs arrive at the Arguments, and the Outputs are its result.",
    "body": "The state arrives at the Arguments, and the Outputs are the next state.",
    "cond": "The state arrives at the Arguments. The loop goes on while the Output is true.",
}


class ScopeOverview(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._scope = scope = workspace.scope
        self._routes = routes_into(scope.graph.root)
        column = QVBoxLayout(self)
        column.setContentsMargins(10, 0, 10, 8)
        column.setSpacing(5)
        if scope.graph.name is not None:
            column.addWidget(self._make_name_field(scope.graph.name))
            text = f"Subgraph · {_ROLES.get(scope.route[-1].setting, '')}"
            if (uses := len(callers_of(scope.graph.root, scope.graph.name))) > 1:
                text += f" An edit here changes all {uses} nodes that run it."
            column.addWidget(label(text, "muted", wrap=True))
        column.addWidget(placeholder("Select a node to see its settings, values and gradients."), 1)
        if scope.graph.subgraphs:
            column.addWidget(label("Subgraphs", "heading"))
        for name in sorted(scope.graph.subgraphs):
            column.addLayout(self._make_row(name))

    def _make_name_field(self, name: str) -> QLineEdit:
        field = named(QLineEdit(name), "subgraph_name", "Name", "The subgraph's name.")
        field.addAction(family_icon(Family.STRUCTURE), QLineEdit.ActionPosition.LeadingPosition)

        def rename() -> None:
            # A field that loses focus may report after its scope has been left.
            if field.isModified() and self._workspace.scope == self._scope:
                typed = field.text().strip()
                field.setText(name)
                rename_subgraph(self._workspace, name, typed)

        field.editingFinished.connect(rename)
        return field

    def _make_row(self, name: str) -> QHBoxLayout:
        workspace, root = self._workspace, self._scope.graph.root
        uses = len(callers_of(root, name))
        if uses:
            route = self._routes.get(name)
            button = named(QToolButton(), f"open_subgraph_{name}", "Enter", "Go inside it.")
            button.setIcon(icon(ENTER_ICON))
            button.setEnabled(route is not None and name != self._scope.graph.name)
            button.clicked.connect(lambda: workspace.go_to(route or ()))
        else:
            button = named(QToolButton(), f"delete_subgraph_{name}", "Delete", "Delete it.")
            button.setIcon(icon("delete-outline"))
            button.clicked.connect(lambda: delete_subgraph(workspace, name))
        title = label(name)
        title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        row = QHBoxLayout()
        row.addWidget(title, 1)
        row.addWidget(label({0: "unused", 1: "1 use"}.get(uses, f"{uses:,} uses"), "muted"))
        row.addWidget(button)
        return row
