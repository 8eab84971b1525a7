"""Single rows of the data: as a table, or as images."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QItemSelectionModel, QPointF, QRectF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import shrink_font
from gradloom.app.widgets.images import image_of_channels
from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT, write, write_upward
from gradloom.app.widgets.plots.row_view import RowView
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.evaluation.results import AxisRange, Case

_GAP = 5
_SMALLEST_TILE, _LARGEST_TILE = 36, 112
_STEPS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_MARK_ROOM = 3


def _amount(case: Case, is_classifier: bool) -> tuple[str, str]:
    """The title and the text of a case's figure."""
    if is_classifier:
        return "Confidence", f"{case.amount:.0%}"
    return "Error", amount_text(case.amount, 3)


def _place_of(row: int | None, cases: Sequence[Case]) -> int | None:
    return next((place for place, case in enumerate(cases) if case.index == row), None)


class CaseTable(QTableWidget):
    """Cases as a list. A click or an arrow key picks one."""

    picked = Signal(int)
    """A row's index in the data set."""

    def __init__(self) -> None:
        super().__init__(0, 4)
        self.cases: Sequence[Case] = ()
        self.current: int | None = None
        shrink_font(self)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        rows, columns = self.verticalHeader(), self.horizontalHeader()
        rows.hide()
        rows.setMinimumSectionSize(1)
        rows.setDefaultSectionSize(self.fontMetrics().height() + 4)
        columns.setStyleSheet(f"font-size: {self.font().pointSizeF()}pt;")
        columns.setDefaultAlignment(LEFT)
        columns.setSectionsClickable(False)
        columns.setHighlightSections(False)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for column in (0, 3):
            columns.setSectionResizeMode(column, QHeaderView.ResizeMode.ResizeToContents)
        self.itemSelectionChanged.connect(self._pick)

    def mark(self, row: int | None) -> None:
        self.current = row
        self._select_current()
        if selected := self.selectedIndexes():
            self.scrollTo(selected[0])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not self.selectedIndexes() and event.key() in _STEPS:
            self.selectRow(0)
        else:
            super().keyPressEvent(event)

    def show_cases(self, cases: Sequence[Case], is_classifier: bool) -> None:
        title, _ = _amount(cases[0], is_classifier)
        self.setHorizontalHeaderLabels(["Row", "Actual", "Predicted", title])
        self.model().setHeaderData(
            3, Qt.Orientation.Horizontal, RIGHT, Qt.ItemDataRole.TextAlignmentRole
        )
        self.cases = cases
        has_text, line = cases[0].text is not None, self.fontMetrics().height()
        self.verticalHeader().setDefaultSectionSize(2 * line + 9 if has_text else line + 4)
        with QSignalBlocker(self):
            self.setRowCount(len(cases))
        for row, case in enumerate(cases):
            _, amount = _amount(case, is_classifier)
            texts = case.row.removeprefix("row "), case.actual, case.predicted, amount
            for column, text in enumerate(texts):
                item = QTableWidgetItem(text)
                item.setToolTip(tooltip(f"{case.text}\n{text}" if case.text else text))
                align = RIGHT if column == 3 else LEFT
                if has_text:
                    align = align ^ Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignBottom
                    item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, case.text)
                item.setTextAlignment(align)
                self.setItem(row, column, item)
        self._select_current()

    def paintEvent(self, event: QPaintEvent) -> None:
        """A case's text goes above its cells, where it has the whole width."""
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            font, width = self.font(), self.viewport().width()
            font.setBold(True)
            painter.setFont(font)
            for row, case in enumerate(self.cases):
                top, height = self.rowViewportPosition(row), self.rowHeight(row)
                if case.text is not None and -height < top < self.height():
                    box = QRectF(_GAP, top + 4, width - 2 * _GAP, height / 2 - 2)
                    write(painter, box, case.text or "(empty)", theme().text, LEFT)
                    painter.fillRect(0, top + height, width, 1, theme().border)

    def _select_current(self) -> None:
        flags, place = QItemSelectionModel.SelectionFlag, _place_of(self.current, self.cases)
        index = self.model().index(-1 if place is None else place, 0)
        self.setAutoScroll(False)  # the list must stay where it is read while training goes on
        with QSignalBlocker(self):
            self.selectionModel().setCurrentIndex(index, flags.ClearAndSelect | flags.Rows)
        self.setAutoScroll(True)

    def _pick(self) -> None:
        if selected := self.selectedIndexes():
            self.picked.emit(self.cases[selected[0].row()].index)


class Gallery(RowView):
    """As many cases as fit, each over its reconstruction or over what it was taken for."""

    def __init__(self) -> None:
        super().__init__()
        self.cases: Sequence[Case] = ()
        self._is_classifier = False
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def show_cases(self, cases: Sequence[Case], is_classifier: bool) -> None:
        self.cases, self._is_classifier = cases, is_classifier
        self.update()

    def row_at(self, point: QPointF) -> int | None:
        placed = zip(self.cases, self.tiles(), strict=False)
        return next((case.index for case, tile in placed if tile.contains(point)), None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in _STEPS:
            super().keyPressEvent(event)
            return
        tiles, (right, down) = self.tiles(), _STEPS[event.key()]
        across = sum(tile.top() == tiles[0].top() for tile in tiles)
        place = _place_of(self.current, self.cases[: len(tiles)])
        if 0 <= (wanted := 0 if place is None else place + right + down * across) < len(tiles):
            self.picked.emit(self.cases[wanted].index)

    def describe(self, point: QPointF) -> str:
        for case, tile in zip(self.cases, self.tiles(), strict=False):
            if tile.contains(point):
                facts = ("Actual", case.actual), ("Predicted", case.predicted)
                told = (*facts, _amount(case, self._is_classifier))
                return "\n".join([case.row, *(f"{name}: {text}" for name, text in told if text)])
        return ""

    def tiles(self) -> list[QRectF]:
        """The tiles that fill the most room with a fair number of cases. Each has its captions."""
        is_paired = self.cases[0].reconstruction is not None
        indent = self.line + 2 if is_paired else 0
        width, height = self.width() - indent - 1, self.height() - 1
        captions = [text for case in self.cases for text in self._captions(case)]
        least_width = min(self.width_of(captions) + 2, 7 * self.line)
        fair = min(len(self.cases), math.isqrt(width * height) // 40)

        def tiling(side: int) -> list[QRectF]:
            wide = max(side, least_width)
            high = 2 * side + 2 * _GAP if is_paired else side + 2 * self.line
            across, down = max(width // (wide + _GAP), 1), height // (high + _GAP)
            if side == _SMALLEST_TILE:
                down = max(down, 1)  # a row that is cut off is better than none
            count = min(len(self.cases), across * down)
            left = indent + _MARK_ROOM + (width - across * (wide + _GAP)) // 2
            return [
                QRectF(left + x * (wide + _GAP), _MARK_ROOM + y * (high + _GAP), wide, high)
                for y, x in (divmod(index, across) for index in range(count))
            ]

        tilings = {side: tiling(side) for side in range(_SMALLEST_TILE, _LARGEST_TILE, 2)}
        best = max(tilings, key=lambda s: (min(len(tilings[s]), fair), len(tilings[s]) * s * s))
        return tilings[best]

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, line, tiles = QPainter(self), self.line, self.tiles()
        for case, tile in zip(self.cases, tiles, strict=False):
            assert case.original is not None
            if case.index == self.current:
                below = 0 if case.reconstruction is None else 2 * _GAP - 2
                painter.setPen(QPen(QColor(theme().accent), 2))
                painter.drawRect(tile.adjusted(-2, -2, 3, 3 - below))
            if case.reconstruction is None:
                _draw(painter, tile.adjusted(1, 0, -1, -2 * line - 2), case.original, case.original)
                inks = theme().text, theme().muted
                for lines_up, text, ink in zip((2, 1), self._captions(case), inks, strict=True):
                    top = tile.bottom() - lines_up * line
                    write(painter, QRectF(tile.left(), top, tile.width(), line), text, ink)
                continue
            side = tile.width()
            halves = (0, case.original, "input"), (side + 2, case.reconstruction, "output")
            for down, array, title in halves:
                box = QRectF(tile.left(), tile.top() + down, side, side)
                _draw(painter, box, array, case.original)
                if tile.left() == tiles[0].left():
                    beside = QRectF(box.left() - line - 2, box.top() - 3, line, side + 6)
                    write_upward(painter, beside, title, theme().muted)

    def _captions(self, case: Case) -> tuple[str, ...]:
        if case.reconstruction is not None:
            return ()
        return f"is {case.actual}", f"said {case.predicted}"


def _draw(painter: QPainter, box: QRectF, array: Array, original: Array) -> None:
    """Draw an image in its own proportions, or a row's numbers on the scale of its original."""
    if array.ndim == 3:
        _, height, width = array.shape
        scale = min(box.width() / width, box.height() / height)
        frame = QRectF(0, 0, width * scale, height * scale)
        frame.moveCenter(box.center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, scale < 2)
        painter.drawImage(frame, image_of_channels(array))
        painter.setPen(theme().border)
        painter.drawRect(frame)
        return
    painter.fillRect(box, QColor(theme().field))
    span = AxisRange.around("", original)
    heights = ((array - span.low) / (span.high - span.low)).clip(0, 1) * box.height()
    places = np.linspace(box.left() + 2, box.right() - 2, len(array))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(theme().series[0 if array is original else 1]), 1))
    points = zip(places.tolist(), (box.bottom() - heights).tolist(), strict=True)
    painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in points]))
