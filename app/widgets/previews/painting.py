"""Draws any preview, with calls that serve a screen, an image and an SVG file alike."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from gradloom.app.widgets.previews import charts, images
from gradloom.app.widgets.previews.decision_map import paint_decision_map
from gradloom.app.widgets.previews.descriptions import describe, is_empty
from gradloom.app.widgets.previews.sheet import NODE_TEXT, Sheet
from gradloom.app.widgets.previews.tokens import paint_tokens
from gradloom.app.widgets.theme import theme
from gradloom.core.previews import records
from gradloom.core.previews.records import Preview

__all__ = ["describe", "paint_on", "paint_preview"]

_PAINTERS: Mapping[type, Callable[[Sheet, QRectF, Any], None]] = {
    records.Pictures: images.paint_pictures,
    records.FeatureMaps: images.paint_feature_maps,
    records.UnitPlanes: images.paint_unit_planes,
    records.AttentionMaps: images.paint_attention,
    records.HeatMap: images.paint_heat_map,
    records.NamedValues: charts.paint_named_values,
    records.Tokens: paint_tokens,
    records.ClassScores: charts.paint_class_scores,
    records.Bars: charts.paint_bars,
    records.Lines: charts.paint_lines,
    records.DecisionMap: paint_decision_map,
}


def paint_preview(painter: QPainter, rect: QRectF, preview: Preview) -> None:
    """Draw a preview as a node shows it, on the node's own ground."""
    paint_on(Sheet(painter, NODE_TEXT, is_large=False), rect, preview)


def paint_on(sheet: Sheet, rect: QRectF, preview: Preview) -> None:
    """Draw a preview at the sheet's size. The painter is left as it was."""
    if rect.isEmpty():
        return
    sheet.painter.save()
    try:
        sheet.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if is_empty(preview):
            sheet.write(rect, "empty", theme().muted)
        else:
            with np.errstate(all="ignore"):  # what is not finite is drawn as such
                _PAINTERS[type(preview)](sheet, rect, preview)
    finally:
        sheet.painter.restore()
