"""Draws a scene of its own into a PNG or SVG file."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QBuffer, QPointF, QRectF, QSaveFile, QSize, QSizeF
from PySide6.QtGui import QColor, QImage, QImageWriter, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication, QGraphicsItem

from gradloom.app.canvas.items.edge_style import EdgeLook
from gradloom.app.canvas.items.note_item import NoteItem
from gradloom.app.canvas.view.scene import GraphScene
from gradloom.app.canvas.view.traces import cut_edges
from gradloom.app.widgets.theme import theme
from gradloom.core.analysis import Analysis, Finding, Outline
from gradloom.core.base.errors import FileError
from gradloom.core.document.document import Document
from gradloom.core.graph.scopes import Scope

_MARGIN = 32
_PNG_SCALE = 2.0
_LONGEST_SIDE = 16_000
_MOST_PIXELS = 64_000_000


def save_image(
    document: Document,
    analysis: Outline,
    findings: Sequence[Finding],
    path: Path,
    scope: Scope | None = None,
) -> None:
    """Save an image of one scope, by default the top graph."""
    scope = scope or Scope(document.graph)
    draw = {".png": _as_png, ".svg": _as_svg}.get(path.suffix.lower())
    if draw is None:
        raise FileError(f"Cannot draw '{path}': its name must end in .png or .svg.")
    if QApplication.instance() is None:
        QApplication(["gradloom", *_platform_arguments()])
    scene = GraphScene()
    scene.setBackgroundBrush(QColor(theme().canvas))
    scene.mirror(document, analysis, findings, scope=scope)
    for edge_id in cut_edges(scope, analysis) if isinstance(analysis, Analysis) else ():
        scene.edges[edge_id].show_look(EdgeLook(is_cut=True))
    for item in scene.nodes.values():
        item.setCacheMode(QGraphicsItem.CacheMode.NoCache)  # a cache would reach the SVG as pixels
    for note_id, note in document.notes.items():
        if note.subgraph == scope.graph.name:
            scene.addItem(NoteItem(note_id, note))
    area = scene.itemsBoundingRect().adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)
    image = QBuffer()
    draw(scene, area, image)
    file = QSaveFile(str(path))
    if not file.open(QSaveFile.OpenModeFlag.WriteOnly):
        raise FileError(f"Cannot write '{path}': {file.errorString()}.")
    file.write(image.data())
    if not file.commit():
        raise FileError(f"Cannot write '{path}': {file.errorString()}.")


def _platform_arguments() -> list[str]:
    # On Windows the offscreen platform finds no fonts, and the native one needs no display.
    return [] if os.name == "nt" else ["-platform", "offscreen"]


def _as_png(scene: GraphScene, area: QRectF, out: QBuffer) -> None:
    width, height = area.width(), area.height()
    scale = min(
        _PNG_SCALE, _LONGEST_SIDE / max(width, height), math.sqrt(_MOST_PIXELS / width / height)
    )
    image = QImage(
        (area.size() * scale).toSize().expandedTo(QSize(1, 1)), QImage.Format.Format_RGB32
    )
    image.fill(QColor(theme().canvas))
    _paint(scene, area, QPainter(image), image.size())
    QImageWriter(out, b"png").write(image)


def _as_svg(scene: GraphScene, area: QRectF, out: QBuffer) -> None:
    size = area.size().boundedTo(QSizeF(1e9, 1e9)).toSize()
    generator = QSvgGenerator()
    generator.setOutputDevice(out)
    generator.setTitle("Gradloom graph")
    generator.setDescription("")
    generator.setResolution(96)
    generator.setSize(size)
    generator.setViewBox(QRectF(QPointF(), size))
    _paint(scene, area, QPainter(generator), size)


def _paint(scene: GraphScene, area: QRectF, painter: QPainter, size: QSize) -> None:
    hint = QPainter.RenderHint
    with painter:
        painter.setRenderHints(
            hint.Antialiasing | hint.TextAntialiasing | hint.SmoothPixmapTransform
        )
        scene.render(painter, QRectF(QPointF(), size), area)
