"""A read-only view of the nodes that a built-in layer is made of."""

from dataclasses import replace

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QGraphicsView, QHBoxLayout, QPushButton, QTabBar, QVBoxLayout, QWidget

from gradloom.app.canvas.view.scene import GraphScene
from gradloom.app.canvas.view.viewport import PanZoomView
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.core.analysis import Outline
from gradloom.core.edits.anatomy import PRIMITIVE, Anatomy
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import Scope
from gradloom.core.layout.arrange import place_missing
from gradloom.core.nodes.declaration import Family


class AnatomyWindow(ToolWindow):
    """A dialog that draws a layer's nodes.

    Accepting it asks for the layer to be expanded. It closes when the graph changes.
    """

    def __init__(
        self, parent: QWidget, workspace: Workspace, layer: NodeRecord, anatomy: Anatomy
    ) -> None:
        title = f"Inside {layer.type} '{layer.name}'"
        super().__init__(parent, "anatomy_window", title, QSize(1080, 600))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._anatomy = anatomy
        place_missing(anatomy.document)
        top = Scope(anatomy.document.graph)
        self._scopes = [top, *(top.inside(loop)[0] for loop in top.graph.of_type("While"))]
        self.image = GraphScene()
        self.image.setParent(self)
        self._view = named(PanZoomView(self.image), "anatomy_view", title)
        self._view.setInteractive(False)
        self._view.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        tabs = named(QTabBar(expanding=False, drawBase=False), "anatomy_tabs", "Part to show")
        for name in ("Whole layer", "One step")[: len(self._scopes)]:
            tabs.addTab(name)
        tabs.currentChanged.connect(self._show_scope)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(tabs)
        column.addWidget(self._view, 1)
        column.addLayout(self._footer(anatomy.obstacle))
        tabs.setVisible(len(self._scopes) > 1)
        for signal in (workspace.analyzed, workspace.scope_changed):
            signal.connect(self.reject)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self.image.scope is None:
            self._show_scope(0)

    def _footer(self, obstacle: str | None) -> QHBoxLayout:
        text = "Expanding puts these nodes in the layer's place, with the same weights."
        text = text if obstacle is None else f"It cannot be expanded: {obstacle}."
        expand = named(QPushButton("Expand into Nodes"), "anatomy_expand", "Expand into nodes")
        expand.setEnabled(obstacle is None)
        expand.setAutoDefault(False)
        expand.clicked.connect(self.accept)
        close = named(QPushButton("Close"), "anatomy_close", "Close")
        close.clicked.connect(self.reject)
        row = QHBoxLayout()
        row.setContentsMargins(14, 10, 22, 10)
        row.setSpacing(8)
        row.addWidget(named(label(text, "muted", wrap=True), "anatomy_remark", "Remark"), 1)
        row.addWidget(expand)
        row.addWidget(close)
        return row

    def _show_scope(self, index: int) -> None:
        scope, anatomy = self._scopes[index], self._anatomy
        types = {scope.path_to(node_id): held for node_id, held in anatomy.types.items()}
        self.image.mirror(anatomy.document, Outline([], types, {}), [], scope=scope)
        for node in scope.graph.of_type(PRIMITIVE):
            item = self.image.nodes[node.id]
            item.show_face(replace(item.face, subtitle="Engine primitive", family=Family.LAYERS))
        self._view.fit_all()
