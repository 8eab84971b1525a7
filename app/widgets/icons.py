"""Icons, whose colours follow the theme."""

from functools import cache
from pathlib import Path
from typing import Literal

import qtawesome
from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QIcon, QIconEngine, QPainter, QPixmap

from gradloom import resources
from gradloom.app.widgets.theme import theme
from gradloom.core.analysis.findings import Severity
from gradloom.core.nodes import Family

Tone = Literal["good", "neutral", "bad"]

ENTER_ICON = "arrow-expand"
_FAMILY_ICONS = {
    "ENDS": "import",
    "LAYERS": "layers-outline",
    "ACTIVATIONS": "chart-bell-curve-cumulative",
    "LOSSES": "target",
    "ARITHMETIC": "plus-minus-variant",
    "LOGIC": "gate-and",
    "PRODUCTS": "matrix",
    "REDUCTIONS": "sigma",
    "SHAPE": "shape-outline",
    "STRUCTURE": "sitemap-outline",
    "OWN": "puzzle-outline",
}
_SEVERITY_ICONS = {"error": "close-circle", "warning": "alert", "info": "information"}


@cache
def icon(name: str, color: str | None = None) -> QIcon:
    """A Material Design icon by name. A colour of the theme changes with the theme."""
    return QIcon(_ThemedIcon(name, color or theme().text))


def family_icon(family: Family | None, color: str | None = None) -> QIcon:
    """Without a colour, the icon takes a tint of its family's."""
    name = _FAMILY_ICONS.get(family.name if family else "", "cube-outline")
    return icon(name, color or theme().tint(theme().of_family(family)))


def severity_icon(severity: Severity) -> QIcon:
    return icon(_SEVERITY_ICONS[severity], theme().of_severity(severity))


def tone_icon(tone: Tone) -> QIcon:
    if tone == "good":
        return icon("check-circle", theme().accent)
    return severity_icon("warning" if tone == "bad" else "info")


def application_icon() -> QIcon:
    return QIcon(str(Path(resources.__file__).parent / "icon.svg"))


class _ThemedIcon(QIconEngine):
    def __init__(self, name: str, color: str) -> None:
        super().__init__()
        self._name, self._color = name, color

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        if not rect.isEmpty():  # Qt would warn of a font with no size
            self._glyph().paint(painter, rect, Qt.AlignmentFlag.AlignCenter, mode, state)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        return self._glyph().pixmap(size, 1.0, mode, state)

    def clone(self) -> QIconEngine:
        return _ThemedIcon(self._name, self._color)

    def _glyph(self) -> QIcon:
        return _glyph(self._name, theme().matching(self._color), theme().faint)


@cache
def _glyph(name: str, color: str, disabled: str) -> QIcon:
    found: QIcon = qtawesome.icon(f"mdi6.{name}", color=color, color_disabled=disabled)
    return found
