"""A slider over a list of round values, with the chosen one beside it."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QSlider, QStyle

from gradloom.app.widgets.basics import label


class StepSlider(QSlider):
    """A press anywhere takes the handle there, and drags it."""

    dragged = Signal()
    settled = Signal()
    """The user has chosen a value, and is not dragging."""

    def __init__(self, steps: Sequence[float]) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._usual = self._steps = steps
        self.readout = label()
        self.readout.setFixedWidth(self.fontMetrics().horizontalAdvance("20,0000"))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setPageStep(2)
        self.valueChanged.connect(self._on_moved)
        self.sliderReleased.connect(self.settled)

    @property
    def amount(self) -> float:
        return self._steps[self.value()]

    def show_amount(self, amount: float) -> None:
        """Show any value, such as a file's that lies between two steps."""
        self._steps = sorted({*self._usual, amount})
        self.blockSignals(True)
        self.setRange(0, len(self._steps) - 1)
        self.setValue(self._steps.index(amount))
        self.blockSignals(False)
        self.readout.setText(f"{amount:,g}")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(event.button() == Qt.MouseButton.LeftButton)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.isSliderDown():
            handle = self.style().pixelMetric(QStyle.PixelMetric.PM_SliderLength)
            place, span = round(event.position().x()) - handle // 2, self.width() - handle
            self.setValue(QStyle.sliderValueFromPosition(0, self.maximum(), place, span))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling a panel must not edit the document

    def _on_moved(self) -> None:
        self.readout.setText(f"{self.amount:,g}")
        (self.dragged if self.isSliderDown() else self.settled).emit()
