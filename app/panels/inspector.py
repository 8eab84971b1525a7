"""Shows the one selected node, or else an overview of the subgraphs."""

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QScrollArea, QSplitter, QWidget

from gradloom.app.panels.node_form import NodeForm
from gradloom.app.panels.overview import Overview
from gradloom.app.panels.tensor_view import TensorView
from gradloom.app.panels.widgets import named, placeholder
from gradloom.app.training.passes import PassController
from gradloom.app.workspace import Workspace

_ALL_THAT_IT_NEEDS = 10_000


class _Settings(QScrollArea):
    """Scrolls by itself, so that a long form leaves the tensor in view. It is never part empty."""

    def __init__(self, form: NodeForm) -> None:
        super().__init__(widgetResizable=True)
        self._form = form
        form.setContentsMargins(10, 0, 10, 4)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(form)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            height = self._form.heightForWidth(self.viewport().width())
            self.setMaximumHeight(height if height > 0 else self._form.sizeHint().height())
        return super().viewportEvent(event)


class Inspector(QScrollArea):
    def __init__(self, workspace: Workspace, passes: PassController) -> None:
        super().__init__()
        named(self, "inspector", "Inspector")
        self._workspace = workspace
        self._passes = passes
        self._shown: tuple[NodeForm, TensorView] | None = None
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        workspace.selection_changed.connect(self._rebuild)
        workspace.changed.connect(self._refresh)
        workspace.analyzed.connect(self._follow_analysis)
        passes.updated.connect(self._refresh)
        self._rebuild()

    def focus_name(self) -> None:
        if self._shown is not None:
            field = self._shown[0].name_field
            self._settings.ensureWidgetVisible(field)
            field.setFocus()
            field.selectAll()

    def _follow_analysis(self) -> None:
        if self._shown is None or self._shown[0].data != self._workspace.data:
            self._rebuild()
        else:
            self._refresh()  # a large graph's shapes come later than its edits

    def _refresh(self) -> None:
        if self._shown and self._shown[0].node_id in self._workspace.graph.nodes:
            for view in self._shown:
                view.refresh()

    def _rebuild(self) -> None:
        self._shown = None
        if (old := self.takeWidget()) is not None:
            old.setParent(self)
            old.deleteLater()  # one of its own signals may have led here
        selection = self._workspace.selection
        if len(selection) == 1:
            self.setWidget(self._page_for(*selection))
        elif selection:
            self.setWidget(placeholder(f"{len(selection):,} nodes are selected."))
        else:
            self.setWidget(Overview(self._workspace))

    def _page_for(self, node_id: int) -> QWidget:
        workspace = self._workspace
        form = NodeForm(workspace, workspace.graph.nodes[node_id])
        tensors = TensorView(workspace, self._passes, node_id)
        self._shown = form, tensors
        self._settings = _Settings(form)
        tensors.setContentsMargins(10, 0, 10, 8)
        page = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=9)
        page.addWidget(self._settings)
        page.addWidget(tensors)
        page.setSizes([_ALL_THAT_IT_NEEDS, 1])
        return page
