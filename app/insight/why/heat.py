"""A picture beside its overlay of heat, with the legend."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent

from gradloom.app.widgets.images import image_of
from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT, PaintedView, write
from gradloom.app.widgets.theme import theme
from gradloom.core.explanations.pictures import enlarged, heat_colors, overlay
from gradloom.core.explanations.records import Heat
from gradloom.core.explanations.wording import method_text

_GAP = 8
_RAMP_HEIGHT = 8
_RAMP_STEPS = 256
_SPECTROGRAM_SHAPE = QSizeF(2, 1)
_STACKING_GAIN = 1.25
"""The two go one above the other only if that makes them so much larger."""


class HeatView(PaintedView):
    def __init__(self) -> None:
        super().__init__()
        self.explained: Heat | None = None
        self._images: tuple[QImage, ...] = ()
        self._ramp = image_of(heat_colors(np.linspace(0, 1, _RAMP_STEPS)[None]))

    def show_heat(self, explained: Heat) -> None:
        self.explained = explained
        self._images = image_of(enlarged(explained.picture)), image_of(overlay(explained))
        self.update()

    def boxes(self) -> tuple[QRectF, QRectF]:
        """Of the picture and of the overlay. Each has a caption above, and the second a legend."""
        caption = self.line + _GAP / 2
        width, height = self.width(), self.height() - self.line - _RAMP_HEIGHT - 1.5 * _GAP

        def fitted(across: float, down: float) -> QSizeF:
            room = QSizeF(max(across, 1), max(down, 1))
            is_sound = self.explained is not None and self.explained.extent
            size = _SPECTROGRAM_SHAPE if is_sound else QSizeF(self._images[0].size())
            return size.scaled(room, Qt.AspectRatioMode.KeepAspectRatio)

        beside = fitted((width - _GAP) / 2, height - caption)
        stacked = fitted(width, (height - _GAP) / 2 - caption)
        if stacked.width() > _STACKING_GAIN * beside.width():
            first = QRectF(QPointF((width - stacked.width()) / 2, caption), stacked)
            return first, first.translated(0, stacked.height() + _GAP + caption)
        first = QRectF(QPointF((width - _GAP) / 2 - beside.width(), caption), beside)
        return first, first.translated(beside.width() + _GAP, 0)

    def describe(self, point: QPointF) -> str:
        if self.explained is None or not (box := self.boxes()[1]).contains(point):
            return ""
        heat, offset = self.explained.heat, point - box.topLeft()
        shares = np.array([offset.y() / box.height(), offset.x() / box.width()])
        down, across = np.minimum(shares * heat.shape, np.subtract(heat.shape, 1)).astype(int)
        return f"{method_text(self.explained)}: {heat[down, across]:.0%} of the highest"

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.explained is None:
            return
        boxes, muted = self.boxes(), theme().muted
        extent = self.explained.extent
        captions = f"Spectrogram of {extent}" if extent else "Picture", method_text(self.explained)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for box, image, caption in zip(boxes, self._images, captions, strict=True):
                above = QRectF(box.left(), box.top() - self.line - _GAP / 2, box.width(), self.line)
                write(painter, above, caption, muted, LEFT)
                painter.drawImage(box, image)
            ramp = QRectF(box.left(), box.bottom() + _GAP, box.width(), _RAMP_HEIGHT)
            painter.drawImage(ramp, self._ramp)
            ends = QRectF(ramp.left(), ramp.bottom() + _GAP / 2, ramp.width(), self.line)
            write(painter, ends, "none", muted, LEFT)
            write(painter, ends, "most", muted, RIGHT)
