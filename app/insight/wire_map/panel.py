"""The Map panel: the map of the selected node's wire, over what a point of it decodes to."""

import math
from functools import partial

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QFontInfo, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QVBoxLayout, QWidget

from gradloom.app.insight.wire_map.view import MapView
from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.widgets.basics import Dropdown, label, named, placeholder, shrink_font
from gradloom.app.widgets.figures import SQUARE, Figure, FigureMenu
from gradloom.app.widgets.plots.painted_view import PaintedView
from gradloom.app.widgets.previews.painting import describe, paint_on
from gradloom.app.widgets.previews.sheet import Sheet
from gradloom.app.workers.mapping import Wire, decode_point, wire_map
from gradloom.core.base.formatting import counted
from gradloom.core.previews.records import Preview
from gradloom.core.previews.wire_map.records import WireMap

_PROMISE = "Select a node to see the rows of the data as points, by their values on its wire."
# A map that is out of date stays this long, so that a quick answer replaces it without a blink.
_PATIENCE_MILLISECONDS = 600
_DECODED_LINES, _DECODED_SHARE = 5, 0.2


class DecodedView(PaintedView):
    """What the later nodes make of a point."""

    preview: Preview | None = None

    def show_preview(self, preview: Preview | None) -> None:
        self.preview = preview
        self.setVisible(preview is not None)
        self.setAccessibleDescription("" if preview is None else describe(preview))
        self.update()

    def describe(self, point: QPointF) -> str:
        return ""

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.preview is not None:
            with QPainter(self) as painter:
                sheet = Sheet(painter, QFontInfo(self.font()).pixelSize(), is_large=False)
                paint_on(sheet, QRectF(self.rect()).adjusted(1, 1, -1, -1), self.preview)


class MapPanel(QWidget):
    def __init__(self, session: Session, prefix: str) -> None:
        """Its parts' object names begin with `prefix`."""
        super().__init__()
        named(self, prefix, "Map")
        self._session, self._workspace = session, session.workspace
        self.wire: Wire | None = None
        """That of the node which was selected last."""
        self._asked: Wire | None = None
        self._shown: Wire | None = None
        self._decoding: Wire | None = None
        self._build(prefix)
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MILLISECONDS)
        self._patience.timeout.connect(self._wait)
        self.query = LiveQuery(session.mirror, self._ask_map, self, share=0.1, interval=0.2)
        self.decoding = LiveQuery(session.mirror, self._ask_decoding, self)
        self.query.updated.connect(self._take_map)
        self.decoding.updated.connect(self._show_decoding)
        self.view.picked.connect(session.example.show_row)
        self.view.probed.connect(self._probe)
        self.member.activated.connect(self._choose_member)
        session.example.changed.connect(self._on_example)
        session.mirror.edited.connect(self._on_edited)
        self._workspace.selection_changed.connect(self._follow_selection)
        self._workspace.opened.connect(lambda: self._follow(None))
        self._wait()

    def paintEvent(self, event: QPaintEvent) -> None:
        self.query.refresh()  # the only sign that a dock's tab has come to the front
        self.decoding.refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_foot()

    def figure(self) -> Figure | None:
        if (shown := self.view.map) is None:
            return None
        caption = f"{self.facts.text()}. {shown.note}" if shown.note else self.facts.text()
        return Figure(f"Map of {shown.name}", self.view, SQUARE, caption)

    def _build(self, prefix: str) -> None:
        self.name = named(label(role="strong"), f"{prefix}_name", "Node")
        self.facts = named(shrink_font(label(role="muted")), f"{prefix}_facts", "What is mapped")
        self.member = named(
            shrink_font(Dropdown()),
            f"{prefix}_member",
            "Member of the tuple",
            "The wire carries a tuple. This is the member to map.",
        )
        self.view = named(MapView(), f"{prefix}_view", "Map of the wire")
        self.view.setAccessibleDescription("The arrow keys move the point that is decoded.")
        self.note = named(shrink_font(label(wrap=True)), f"{prefix}_note", "Note on the map")
        self.decoded = named(DecodedView(), f"{prefix}_decoded", "Decoded point")
        self.advice = named(
            shrink_font(label(role="muted", wrap=True)), f"{prefix}_advice", "About decoding"
        )
        self.message = named(placeholder(""), f"{prefix}_message", "Map")
        self.figure_menu = FigureMenu(self._workspace, self.view, self.figure)
        self.name.setMinimumWidth(1)  # a long name must not widen the panel
        for part in (self.facts, self.note, self.advice, self.message):
            part.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.facts.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        self.head, self._foot = QHBoxLayout(), QWidget()
        for widget in (self.name, self.facts, self.member, self.figure_menu.button()):
            self.head.addWidget(widget, int(widget is self.facts))
        foot = QHBoxLayout(self._foot)
        foot.setContentsMargins(0, 4, 0, 0)
        foot.addWidget(self.decoded, 4)
        foot.addWidget(self.advice, 5)
        self._body = QWidget()
        body = QVBoxLayout(self._body)
        body.setContentsMargins(10, 6, 8, 6)
        body.setSpacing(3)
        body.addLayout(self.head)
        body.addWidget(self.note)
        body.addWidget(self.view, 1)
        body.addWidget(self._foot)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        for page in (self._body, self.message):
            page.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            column.addWidget(page)

    def _fit_foot(self) -> None:
        """Keep room for a decoded point, so that the map does not move under the first drag."""
        line, shown = self.fontMetrics().height(), self.view.map
        room = max(_DECODED_LINES * line, _DECODED_SHARE * self.height())
        self._foot.setFixedHeight(3 * line if shown and shown.obstacle else round(room))

    def _is_in_view(self) -> bool:
        # A dock behind another's tab counts as visible, but lies outside the window.
        return not self.visibleRegion().isEmpty() and not self.window().isMinimized()

    def _follow_selection(self) -> None:
        if (node := self._workspace.selected_node) is not None:
            path = self._workspace.scope.path_to(node.id)
            if self.wire is None or path != self.wire.path:
                self._follow(Wire(path))

    def _choose_member(self, member: int) -> None:
        if self.wire is not None:
            self._follow(Wire(self.wire.path, member))

    def _follow(self, wire: Wire | None) -> None:
        self.wire = wire
        self.view.show_probe(None)
        if wire is None:
            self._wait()
        self._patience.start()
        self.query.outdate()

    def _on_edited(self) -> None:
        graph = self._workspace.document.graph
        if self.wire is not None and not all(map(graph.holds, self.wire.path)):
            self._follow(None)
        elif not self._session.training.is_training and not self._patience.isActive():
            self._patience.start()

    def _on_example(self) -> None:
        self.view.show_probe(None)
        self.query.outdate()

    def _probe(self, x: float, y: float) -> None:
        self.view.show_probe((x, y))
        self.decoding.outdate()

    def _ask_map(self) -> Question[WireMap] | None:
        if self.wire is None or not self._is_in_view():
            self._wait()
            return None
        self._asked = self.wire
        return partial(wire_map, wire=self.wire, example=self._session.example.example)

    def _take_map(self) -> None:
        if self._asked != self.wire or self.wire is None:
            return
        self._patience.stop()
        if (shown := self.query.answer) is None:
            self._tell(self.query.problem)
            return
        is_sequel, self._shown = self._shown == self.wire, self.wire
        self.view.show_map(shown, is_sequel=is_sequel)
        self.name.setText(shown.name)
        rows = counted(len(shown.points), f"{shown.rows.part} row")
        self.facts.setText(f"{rows}, {counted(shown.width, 'value')} each")
        self.note.setText(shown.note)
        self.note.setVisible(bool(shown.note))
        if self.member.count() != shown.members:
            self.member.clear()
            self.member.addItems([f"Element {index}" for index in range(shown.members)])
        if not self.member.view().isVisible():
            self.member.setCurrentIndex(min(self.wire.member, shown.members - 1))
        self.member.setVisible(shown.members > 1)
        self._fit_foot()
        self.message.hide()
        self._body.show()
        if not is_sequel:
            self._decoding = None
        self._show_decoding()
        if self._decoding is None or self.view.probe is None:
            self.decoding.outdate()  # the example has moved with the weights

    def _wait(self) -> None:
        self._tell(_PROMISE if self.wire is None else "Mapping the wire…")

    def _tell(self, message: str) -> None:
        self._shown = None
        self.view.show_map(None)
        self.message.setText(message)
        self._body.hide()
        self.message.show()

    def _point_to_decode(self) -> tuple[float, float] | None:
        """The probe; or else the current example, where the map loses nothing of it."""
        if (shown := self.view.map) is None or shown.obstacle or self._shown != self.wire:
            return None
        is_whole = shown.width <= 2 and not math.isnan(shown.example[0])
        return self.view.probe or (shown.example if is_whole else None)

    def _ask_decoding(self) -> Question[Preview] | None:
        if (
            self.wire is None
            or (point := self._point_to_decode()) is None
            or not self._is_in_view()
        ):
            return None
        self._decoding = self.wire
        return partial(decode_point, wire=self.wire, point=point)

    def _show_decoding(self) -> None:
        if (shown := self.view.map) is None:
            return
        is_decoded = self._decoding == self._shown and self._point_to_decode() is not None
        preview = self.decoding.answer if is_decoded else None
        self.decoded.show_preview(preview)
        drag = "Drag anywhere to see what the later nodes make of a point."
        if shown.obstacle:
            advice = f"No point can be decoded here. {shown.obstacle}"
        elif preview is None:
            advice = (is_decoded and self.decoding.problem) or drag
        elif self.view.probe is None:
            advice = f"Decoded from the ringed example. {drag}"
        else:
            rest = " What the plane leaves out is held at its mean." * (shown.width > 2)
            advice = f"Decoded from the cross.{rest}"
        self.advice.setText(advice)
