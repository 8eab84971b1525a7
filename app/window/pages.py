"""The middle of the window: the welcome view or the canvas with its strips, and the notice."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, QPoint
from PySide6.QtWidgets import QStackedWidget, QVBoxLayout, QWidget

from gradloom.app.data.banner import DataBanner
from gradloom.app.widgets.notice import Notice

if TYPE_CHECKING:
    from gradloom.app.window.main_window import MainWindow


class Pages(QStackedWidget):
    def __init__(self, window: "MainWindow", walk_bar: QWidget) -> None:
        super().__init__()
        self._canvas = window.canvas
        self._walk_bar = walk_bar
        self._canvas_page = QWidget()
        self._column = column = QVBoxLayout(self._canvas_page)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(DataBanner(window.data, window.importing))
        column.addWidget(window.breadcrumbs)
        column.addWidget(self._canvas, 1)
        column.addWidget(window.annotations.legend)
        column.addWidget(walk_bar)
        self._welcome = window.welcome
        self.addWidget(self._welcome)
        self.addWidget(self._canvas_page)
        self.notice = Notice(self)
        walk_bar.installEventFilter(self)

    def show_canvas(self, is_wanted: bool) -> None:
        self.setCurrentWidget(self._canvas_page if is_wanted else self._welcome)

    def settle(self) -> None:
        """Give the canvas its final size now, which fitting a graph to it needs."""
        self._column.activate()

    def uncover_selection(self) -> None:
        """Pan up if the notice hides the selected node."""
        canvas, notice = self._canvas, self.notice
        covered = notice.geometry().translated(canvas.mapFrom(self, QPoint()))
        for item in canvas.graph_scene.selected_nodes()[:1]:
            box = canvas.mapFromScene(item.sceneBoundingRect()).boundingRect()
            if notice.isVisible() and box.intersects(covered):
                canvas.pan_by(QPoint(0, covered.top() - box.bottom()))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide, QEvent.Type.Resize):
            is_gone = event.type() == QEvent.Type.Hide or self._walk_bar.isHidden()
            self.notice.keep_above(0 if is_gone else self._walk_bar.height())
        return False
