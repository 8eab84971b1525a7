"""The profile on the canvas: each node is tinted by its cost, and tagged with the figure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter

from gradloom.app.canvas.items.drawing import draw_text, mixed
from gradloom.app.system.cost_tables import cost_share_text, duration_text
from gradloom.app.widgets.previews.sheet import canvas_font
from gradloom.app.widgets.theme import theme
from gradloom.core.base.limits import format_bytes
from gradloom.core.graph.scopes import Scope
from gradloom.core.training.inspection.profiling import StepCost, StepProfile

SHADES = 16
_STRONGEST_UNDER_TEXT = 0.3


class Measure(NamedTuple):
    of: Callable[[StepCost], float]
    format: Callable[[Any], str]


MEASURES = {
    "Time": Measure(lambda cost: cost.seconds, duration_text),
    "Memory": Measure(lambda cost: cost.memory_bytes, format_bytes),
}


@dataclass(frozen=True)
class Heat:
    shade: int
    """From 0 to SHADES, which the scope's costliest node has."""
    tag: str


def heats(
    profile: StepProfile, measure: Measure, scope: Scope, node_ids: Iterable[int]
) -> tuple[dict[int, Heat], str]:
    """Each node's heat, and the figure at the top of the scale."""
    costs = {node_id: measure.of(profile.cost_at(scope.path_to(node_id))) for node_id in node_ids}
    top, whole = max(costs.values(), default=0), measure.of(profile.cost_at(()))
    return {
        node_id: Heat(
            round(SHADES * cost / top) if top else 0,
            f"{cost_share_text(cost, whole)} · {measure.format(cost)}" if cost else "",
        )
        for node_id, cost in costs.items()
    }, measure.format(top)


def heat_color(shade: int, is_under_text: bool = True) -> QColor:
    colors, share = theme(), shade / SHADES
    if is_under_text:
        return mixed(colors.raised, colors.warning, share * _STRONGEST_UNDER_TEXT)
    return mixed(colors.border, colors.warning, share)


def paint_tag(painter: QPainter, heat: Heat) -> None:
    """Paint the cost's tag astride the node's top border."""
    if heat.tag:
        colors, font = theme(), canvas_font(11, bold=2 * heat.shade > SHADES)
        box = QRectF(6, -10.5, QFontMetricsF(font).horizontalAdvance(heat.tag) + 12, 14)
        painter.setPen(heat_color(heat.shade, is_under_text=False))
        painter.setBrush(heat_color(heat.shade))
        painter.drawRoundedRect(box, 4, 4)
        draw_text(painter, box, heat.tag, colors.text, Qt.AlignmentFlag.AlignHCenter, font)
