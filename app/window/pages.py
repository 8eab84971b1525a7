"""The middle of the window: the welcome view or the canvas with its strips, and the notice."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QEvent, QObject, QPoint
from PySide6.QtWidgets import QStackedWidget, QVBoxLayout, QWidget

from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.session.session import Session
from gradloom.app.widgets.contributions import Slot
from gradloom.app.widgets.notice import Notice
from gradloom.app.window.welcome import Welcome


class Pages(QStackedWidget):
    def __init__(self, session: Session, slots: Mapping[Slot, Sequence[QWidget]]) -> None:
        super().__init__()
        (canvas,) = slots[Slot.CANVAS]
        assert isinstance(canvas, Canvas)
        self.canvas = canvas
        self.welcome = Welcome(session, slots[Slot.WELCOME])
        self._canvas_page = QWidget()
        self._column = column = QVBoxLayout(self._canvas_page)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        self._controls = slots[Slot.BELOW_CANVAS]
        self.strips = [*slots[Slot.ABOVE_CANVAS], *self._controls]
        """The bars above and below the canvas."""
        for widget in (*slots[Slot.ABOVE_CANVAS], canvas, *slots[Slot.LEGEND], *self._controls):
            column.addWidget(widget, int(widget is canvas))
        self.addWidget(self.welcome)
        self.addWidget(self._canvas_page)
        self.notice = notice = Notice(self)
        for overlay in slots[Slot.OVERLAY]:
            overlay.setParent(self)
        for strip in self._controls:
            strip.installEventFilter(self)

        workspace = session.workspace
        workspace.noticed.connect(notice.announce)
        workspace.reveal_requested.connect(self._uncover_selection)
        # Opening, editing or running again is moving on from the last message.
        for signal in (workspace.opened, workspace.undo_stack.indexChanged, session.action_started):
            signal.connect(notice.hide)

    def show_canvas(self, is_wanted: bool) -> None:
        self.setCurrentWidget(self._canvas_page if is_wanted else self.welcome)

    def fit_canvas(self) -> None:
        self._column.activate()  # which gives the canvas its final size now
        self.canvas.fit_all()
        self.canvas.setFocus()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide, QEvent.Type.Resize):
            gone = watched if event.type() == QEvent.Type.Hide else None
            shown = (s for s in self._controls if s is not gone and not s.isHidden())
            self.notice.keep_above(sum(strip.height() for strip in shown))
        return False

    def _uncover_selection(self) -> None:
        """Pan up if the notice hides the selected node."""
        canvas, notice = self.canvas, self.notice
        covered = notice.geometry().translated(canvas.mapFrom(self, QPoint()))
        for item in canvas.graph_scene.selected_nodes()[:1]:
            box = canvas.mapFromScene(item.sceneBoundingRect()).boundingRect()
            if notice.isVisible() and box.intersects(covered):
                canvas.pan_by(QPoint(0, covered.top() - box.bottom()))
