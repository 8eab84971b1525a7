"""The preview of a prediction over the plane of two features, with rows and the example on top."""

from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPen, QPolygonF

from gradloom.app.widgets.images import image_of
from gradloom.app.widgets.plots.painted_view import LEFT, channels, tinted
from gradloom.app.widgets.plots.points import draw_marker
from gradloom.app.widgets.previews.sheet import Sheet, place_in, tiles
from gradloom.app.widgets.theme import theme
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.evaluation.results import Surface
from gradloom.core.previews.records import DecisionMap

_POINTS_ON_A_NODE = 120
# Rows with a number for a target are drawn in this many colours, each with one call.
_LEVELS = 8


def paint_decision_map(sheet: Sheet, rect: QRectF, preview: DecisionMap) -> None:
    surface = preview.surface
    area = _paint_surroundings(sheet, rect, surface) if sheet.is_large else rect
    strength = np.full(surface.predicted.shape, 0.5)
    if surface.confidence is not None:
        chance = 1 / max(len(surface.labels), 2)
        # Under a threshold, the predicted class may be less likely than chance.
        lead = np.nan_to_num((surface.confidence - chance) / (1 - chance)).clip(0)
        strength = 0.08 + 0.37 * lead
    ground = tinted(theme().field, _colors(surface, surface.predicted), strength.clip(0, 1))
    sheet.image(area, image_of(ground[::-1]), is_smooth=True)
    _paint_rows(sheet, area, surface)
    _paint_answer(sheet, area, preview)
    sheet.flag_non_finite(
        area, surface.predicted if surface.confidence is None else surface.confidence
    )
    sheet.explain(area, surface.predicted.shape, partial(_cell_text, surface))


def _paint_surroundings(sheet: Sheet, rect: QRectF, surface: Surface) -> QRectF:
    """Name the axes and the classes, and return the square between them."""
    line, ink = sheet.line, theme().muted
    key = min(sheet.width_of(surface.labels) + 2 * line, rect.width() / 4) * bool(surface.labels)
    (area,) = tiles(rect.adjusted(line + 4, 0, -key, -line - 4), 1, 1, 0)
    sheet.write(QRectF(area.left(), area.bottom() + 4, area.width(), line), surface.x.name, ink)
    beside = QRectF(area.left() - line - 4, area.top(), line, area.height())
    sheet.write_upward(beside, surface.y.name, ink)
    for index, name in enumerate(surface.labels[: int(area.height() / (1.2 * line))]):
        row = QRectF(area.right() + 1.6 * line, area.top() + 1.2 * line * index, 0, line)
        row.setRight(area.right() + key)
        color = QColor(theme().series[index % len(theme().series)])
        draw_marker(sheet.painter, QPointF(area.right() + line, row.center().y()), index, color, 4)
        sheet.write(row, name, theme().text, LEFT)
    return area


def _paint_rows(sheet: Sheet, area: QRectF, surface: Surface) -> None:
    stride = 1 if sheet.is_large else len(surface.points) // _POINTS_ON_A_NODE + 1
    x, y, actual = surface.x, surface.y, surface.actual[::stride]
    shares = (surface.points[::stride] - (x.low, y.low)) / (x.high - x.low, y.high - y.low)
    places = shares * (area.width(), -area.height()) + (area.left(), area.bottom())
    is_inside = ((shares >= 0) & (shares <= 1)).all(axis=1)
    if not surface.labels:
        low, high = _ends(surface)
        step = (high - low) / _LEVELS or 1
        actual = low + np.rint(np.nan_to_num(actual - low) / step) * step
    for value in np.unique(actual):
        points = [QPointF(*p) for p in places[is_inside & (actual == value)].tolist()]
        color = QColor(*map(int, _colors(surface, value)))
        if sheet.is_large:
            for point in points:
                draw_marker(sheet.painter, point, int(value) if surface.labels else 0, color, 3.6)
        else:  # shapes could not be told apart at this size
            sheet.painter.setPen(QPen(color, 2.6, c=Qt.PenCapStyle.RoundCap))
            sheet.painter.drawPoints(QPolygonF(points))


def _paint_answer(sheet: Sheet, area: QRectF, preview: DecisionMap) -> None:
    """Mark the example, and write its answer in the corner that is farthest from it."""
    place = place_in(area, preview.point)
    sheet.mark_example(place, 7 if sheet.is_large else 4)
    if not preview.answer:
        return
    room = area.adjusted(sheet.gap, sheet.gap, -sheet.gap, -sheet.gap)
    dot, size = sheet.line * 0.7, sheet.text_size - (0 if sheet.is_large else 2)
    width = min(sheet.width_of([preview.answer], size=size) + dot + 5, room.width())
    tag = QRectF(0, 0, width, size + sheet.gap)
    tag.moveLeft(room.left() if place.x() > area.center().x() else room.right() - width)
    tag.moveTop(room.top() if place.y() > area.center().y() else room.bottom() - tag.height())
    ground = QColor(theme().field)
    ground.setAlphaF(0.88)
    sheet.pill(tag, ground)
    sheet.mark_example(QPointF(tag.left() + dot / 2 + 1, tag.center().y()), dot / 4)
    sheet.write(tag.adjusted(dot + 1, 0, -1, 0), preview.answer, theme().text, LEFT, size=size)


def _ends(surface: Surface) -> tuple[float, float]:
    """The range of the actual values, so that a colour keeps its meaning in training."""
    known = surface.actual[np.isfinite(surface.actual)]
    return (float(known.min()), float(known.max())) if known.size else (0, 1)


def _colors(surface: Surface, values: Array) -> Array:
    if surface.labels:
        return np.take(channels(theme().series), values, axis=0, mode="wrap")
    ramp = channels(theme().gradient_ramp)
    stops, values = np.linspace(*_ends(surface), len(ramp)), np.nan_to_num(values)
    return np.stack([np.interp(values, stops, channel) for channel in ramp.T], axis=-1)


def _cell_text(surface: Surface, row: int, column: int) -> str:
    rows, columns = surface.predicted.shape
    cell = rows - 1 - row, column
    shares = (column + 0.5) / columns, (cell[0] + 0.5) / rows
    lines = [
        f"{span.name}: {amount_text(span.low + share * (span.high - span.low))}"
        for span, share in zip((surface.x, surface.y), shares, strict=True)
    ]
    value = surface.predicted[cell].item()
    answer = surface.labels[int(value)] if surface.labels else amount_text(value)
    sureness = "" if surface.confidence is None else f" ({surface.confidence[cell]:.0%})"
    return "\n".join([*lines, f"Predicted: {answer}{sureness}"])
