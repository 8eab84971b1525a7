"""Works a window as a person does, with mouse, key and drop events."""

from functools import cached_property

from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QMessageBox,
    QWidget,
)

from gradloom.app.canvas.breadcrumbs import Breadcrumbs
from gradloom.app.canvas.palette import Palette
from gradloom.app.canvas.tools.arranging import Arranging
from gradloom.app.canvas.tools.blocks import BlockTools
from gradloom.app.canvas.tools.clipboard import Clipboard
from gradloom.app.canvas.tools.finding import NodeFinder
from gradloom.app.canvas.tools.node_tools import NodeTools
from gradloom.app.canvas.view.annotations import Annotations
from gradloom.app.data.importing import Importing
from gradloom.app.diagnostics.doctor.window import DoctorWindow
from gradloom.app.diagnostics.problems import ProblemsPanel
from gradloom.app.diagnostics.profile_window import ProfileWindow
from gradloom.app.files.exchanging import Exchanging
from gradloom.app.files.files import Files
from gradloom.app.files.recovery import Recovery
from gradloom.app.inspector.panel import Inspector
from gradloom.app.results.panel import ResultsPanel
from gradloom.app.results.predictions_window import PredictionsWindow
from gradloom.app.session.live import LiveQuery
from gradloom.app.training.plots import TrainingPlots
from gradloom.app.training.runs.panel import RunsPanel
from gradloom.app.window.main_window import MainWindow
from tests.app.session_driver import SessionDriver

LEFT = Qt.MouseButton.LeftButton
NO_KEY = Qt.KeyboardModifier.NoModifier


def _part(kind):
    return cached_property(lambda driver: driver.window.findChild(kind))


class Driver(SessionDriver):
    files = _part(Files)
    recovery = _part(Recovery)
    exchanging = _part(Exchanging)
    importing = _part(Importing)
    node_palette = _part(Palette)
    arranging = _part(Arranging)
    blocks = _part(BlockTools)
    clipboard = _part(Clipboard)
    node_tools = _part(NodeTools)
    finder = _part(NodeFinder)
    annotations = _part(Annotations)
    breadcrumbs = _part(Breadcrumbs)
    inspector = _part(Inspector)
    problems = _part(ProblemsPanel)
    doctor_window = _part(DoctorWindow)
    profile_window = _part(ProfileWindow)
    plots = _part(TrainingPlots)
    runs = _part(RunsPanel)
    results = _part(ResultsPanel)
    predictions = _part(PredictionsWindow)

    def __init__(self, qtbot, *workers):
        super().__init__(qtbot, *workers)
        self.window = window = MainWindow(self.session)
        self.canvas, self.scene = window.pages.canvas, window.pages.canvas.graph_scene
        window.resize(1366, 768)
        window.show()
        self.activate()

    def activate(self):
        """Offscreen, no window manager hands the focus back after a dialog."""
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)

    @property
    def notice(self):
        return self.window.pages.notice.message

    def item(self, name):
        return self.scene.nodes[self.node(name).id]

    def edges(self):
        """As drawn, which must be as modelled."""
        graph = self.workspace.graph
        assert {wire.edge for wire in self.scene.edges.values()} == set(graph.edges.values())
        return {
            (wire.source.face.name, wire.target.face.name, wire.edge.port)
            for wire in self.scene.edges.values()
            if wire.isVisible()
        }

    def open(self, spec):
        self.files.load(spec)
        self.settle()

    def settle(self):
        """Also wait for the questions that are about to be asked."""
        timers = [query.findChild(QTimer) for query in self.window.findChildren(LiveQuery)]

        def is_quiet():
            QApplication.processEvents()
            is_due = any(timer.isActive() for timer in timers)
            return not is_due and not any(
                w.is_busy for w in (self.engine, self.reader, self.analyst)
            )

        self.wait(lambda: is_quiet() and is_quiet())

    def find(self, object_name, kind=QWidget):
        if object_name.startswith("tensor_") and not self.training.is_training:
            self.settle()  # the engine worker computes what the inspector shows
        QApplication.processEvents()
        (widget,) = [w for w in self.window.findChildren(kind, object_name) if w.isVisible()]
        return widget

    def click(self, object_name):
        widget = self.find(object_name)
        assert widget.isEnabled(), object_name
        QTest.mouseClick(widget, LEFT)

    def trigger(self, action_id):
        self.window.menus.actions[action_id].trigger()

    def run(self, object_name):
        self.click(object_name)
        self.settle()

    def type_into(self, object_name, text, *, enter=True):
        field = self.find(object_name)
        field.setFocus()
        self.press(Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(field, text)
        if enter:
            self.press(Qt.Key.Key_Return)

    def press(self, key, modifier=NO_KEY):
        self.activate()
        QTest.keyClick(self.window.focusWidget(), key, modifier)

    def choose(self, object_name, text):
        box = self.find(object_name)
        QTest.mouseClick(box, LEFT, pos=QPoint(box.width() - 8, box.height() // 2))
        view, index = box.view(), box.model().index(box.findText(text), 0)
        assert index.isValid(), text
        self.wait(view.isVisible)
        location = view.visualRect(index).center()

        def picked():
            # For a moment after it opens, the list takes a release for the opening click's.
            QTest.mouseClick(view.viewport(), LEFT, pos=location)
            return not view.isVisible()

        QTest.mouseMove(view.viewport(), location + QPoint(20, 0))
        QTest.mouseMove(view.viewport(), location)
        self.wait(picked)

    def drop(self, type_name, x, y):
        """Offscreen there is no drag loop, so the palette's own data is delivered by hand."""
        palette = self.node_palette
        mime = palette.tree.mimeData([palette.items[type_name]])
        self._deliver(mime, self.canvas.viewport(), x, y)

    def drop_files(self, *paths, onto=None):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        self._deliver(mime, onto or self.window.childAt(600, 300), 5, 5)
        QApplication.processEvents()
        self.settle()

    def _deliver(self, mime, widget, x, y):
        details = Qt.DropAction.CopyAction, mime, LEFT, NO_KEY
        for event in (
            QDragEnterEvent(QPointF(x, y), *details),
            QDragMoveEvent(QPointF(x, y), *details),
            QDropEvent(QPointF(x, y), *details),
        ):
            QApplication.sendEvent(widget, event)
            assert event.isAccepted()

    def double_click_palette(self, type_name):
        palette = self.node_palette
        palette.tree.scrollToItem(palette.items[type_name])
        location = palette.tree.visualItemRect(palette.items[type_name]).center()
        QTest.mouseClick(palette.tree.viewport(), LEFT, pos=location)
        QTest.mouseDClick(palette.tree.viewport(), LEFT, pos=location)

    def header(self, name):
        return self.canvas.mapFromScene(self.item(name).pos() + QPointF(70, 12))

    def port(self, name, number=None):
        return self.canvas.mapFromScene(self.item(name).port_position(number))

    def select(self, name):
        QTest.mouseClick(self.canvas.viewport(), LEFT, pos=self.header(name))

    def double_click(self, name):
        location = self.header(name)
        QTest.mouseClick(self.canvas.viewport(), LEFT, pos=location)
        QTest.mouseDClick(self.canvas.viewport(), LEFT, pos=location)

    def hold(self, start, end, button=LEFT):
        QTest.mousePress(self.canvas.viewport(), button, pos=start)
        QTest.mouseMove(self.canvas.viewport(), (start + end) / 2)
        QTest.mouseMove(self.canvas.viewport(), end)

    def release(self, point, button=LEFT):
        QTest.mouseRelease(self.canvas.viewport(), button, pos=point)

    def drag(self, start, end, button=LEFT):
        self.hold(start, end, button)
        self.release(end, button)

    def wire(self, source, target, port=0):
        self.drag(self.port(source), self.port(target, port))

    def dialog(self, kind):
        def shown():
            return [dialog for dialog in self.window.findChildren(kind) if dialog.isVisible()]

        self.wait(shown)
        return shown()[0]

    def answer(self, button_name):
        box = self.dialog(QMessageBox)
        by_text = {button.text(): button for button in box.buttons()}
        button = by_text.get(button_name) or box.button(QMessageBox.StandardButton[button_name])
        QTest.mouseClick(button, LEFT)

    def accept_file(self, path=None):
        dialog = self.dialog(QFileDialog)
        if path is not None:
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        buttons = dialog.findChild(QDialogButtonBox)
        accept = QDialogButtonBox.ButtonRole.AcceptRole
        (button,) = [b for b in buttons.buttons() if buttons.buttonRole(b) == accept]
        QTest.mouseClick(button, LEFT)

    def close(self):
        for dialog in self.window.findChildren(QDialog):
            dialog.reject()
        self.training.pause()
        self.settle()
        self.workspace.undo_stack.setClean()
        self.window.close()
        self.window.deleteLater()
