"""The Inspector panel: the one selected node, or else an overview of the subgraphs."""

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QLabel, QScrollArea, QSplitter, QWidget

from gradloom.app.inspector.node_form import NodeForm
from gradloom.app.inspector.overview import ScopeOverview
from gradloom.app.inspector.tensor_feed import TensorFeed
from gradloom.app.inspector.tensor_view import TensorView
from gradloom.app.session.passes import PassController
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import named, placeholder
from gradloom.app.widgets.dock import dock_of

_ALL_THAT_IT_NEEDS = 10_000
_MARGIN = 10


class _Settings(QScrollArea):
    """The form's own scroll area, so that a long form leaves its help and the tensor in view."""

    def __init__(self, form: NodeForm) -> None:
        super().__init__(widgetResizable=True)
        self._form = form
        self._help = form.findChild(QLabel, "setting_help")
        if self._help is not None:
            self._help.setParent(self)
            self._help.setContentsMargins(_MARGIN, 4, _MARGIN, 0)
        form.setContentsMargins(_MARGIN, 0, _MARGIN, 2)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(form)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:  # from the help
            self._fit()
        return super().event(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self._fit()
        return super().viewportEvent(event)

    def _fit(self) -> None:
        """Fit the form and its help.

        The help's room never shrinks, and a scroll bar lies in the margin so that no text wraps
        anew. Otherwise the rows would move under the pointer.
        """
        bar = self.contentsRect().width() - self.viewport().width()
        self._form.setContentsMargins(_MARGIN, 0, max(0, _MARGIN - bar), 2)
        room = self.viewportMargins().bottom()
        if self._help is not None:
            room = max(room, self._help.heightForWidth(self.width()))
            self._help.setGeometry(0, self.height() - room, self.width(), room)
        if room != self.viewportMargins().bottom():
            self.setViewportMargins(0, 0, 0, room)
        self.setMaximumHeight(self._form.heightForWidth(self.viewport().width()) + room)


class Inspector(QScrollArea):
    def __init__(self, workspace: Workspace, passes: PassController) -> None:
        super().__init__()
        named(self, "inspector", "Inspector")
        self._workspace = workspace
        self._passes = passes
        self._shown: tuple[NodeForm, TensorView] | None = None
        self._shown_type = ""
        self.feed = TensorFeed(passes.example, self)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        workspace.selection_changed.connect(self._rebuild)
        workspace.changed.connect(self._refresh)
        workspace.analyzed.connect(self._follow_analysis)
        passes.updated.connect(self._refresh)
        self._rebuild()

    def focus_name(self) -> None:
        dock_of(self).bring_up()
        if self._shown is not None:
            field = self._shown[0].name_field
            self._settings.ensureWidgetVisible(field)
            field.setFocus()
            field.selectAll()

    def focus_settings(self) -> None:
        """Focus the first setting, or the name of a node that has none."""
        self.focus_name()
        if (page := self.widget()) is None:
            return
        for editor in page.findChildren(QWidget):
            if editor.objectName().startswith("setting_"):
                for field in (editor, *editor.findChildren(QWidget)):
                    if field.focusPolicy() & Qt.FocusPolicy.TabFocus and field.isVisibleTo(page):
                        field.setFocus(Qt.FocusReason.TabFocusReason)  # which selects its text
                        return

    def _follow_analysis(self) -> None:
        if self._shown is None or self._shown[0].data != self._workspace.data:
            self._rebuild()
        else:
            self._refresh()  # a large graph's shapes come later than its edits

    def _refresh(self) -> None:
        node = self._shown and self._workspace.graph.nodes.get(self._shown[0].node_id)
        if node and node.type != self._shown_type:
            self._rebuild()
        elif node and self._shown:
            for view in self._shown:
                view.refresh()

    def _rebuild(self) -> None:
        if self._shown is not None:
            self.feed.release(self._shown[1].refresh)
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
            self.setWidget(ScopeOverview(self._workspace))

    def _page_for(self, node_id: int) -> QWidget:
        workspace = self._workspace
        form = NodeForm(workspace, workspace.graph.nodes[node_id])
        tensors = TensorView(workspace, self._passes, self.feed, node_id)
        self._shown, self._shown_type = (form, tensors), workspace.graph.nodes[node_id].type
        self._settings = _Settings(form)
        tensors.setContentsMargins(10, 0, 10, 8)
        page = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=9)
        page.addWidget(self._settings)
        page.addWidget(tensors)
        page.setSizes([_ALL_THAT_IT_NEEDS, 1])
        return page
