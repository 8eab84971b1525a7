"""What a node shows, as plain data, and where its parts lie."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF, QRectF

from gradloom.app.canvas.items.drawing import text_width
from gradloom.app.system.text import elided, type_text
from gradloom.core.analysis import Outline
from gradloom.core.analysis.findings import Severity
from gradloom.core.edits.freezing import is_frozen
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import Scope
from gradloom.core.layout.boxes import ROW, WIDTH, node_height, row_top
from gradloom.core.layout.previews import preview_height
from gradloom.core.nodes import Family
from gradloom.core.nodes.settings import Flag, Names

if TYPE_CHECKING:
    from gradloom.core.data import DataSummary

INSET = 9.0
_LONGEST_VALUE = 60
_LONGEST_FORMULA = 200
"""The face elides it further, and the tooltip shows this much."""


@dataclass(frozen=True)
class NodeAppearance:
    name: str
    subtitle: str
    family: Family | None
    ports: tuple[str, ...]
    wired_ports: frozenset[int]
    needed_ports: int
    """The ports after so many are optional."""
    has_output: bool
    can_enter: bool
    shape: str
    tuple_size: int | None
    badge: Severity | None
    readout: tuple[str, str] | None
    """The value and gradient of the current pass."""
    is_bypassed: bool
    is_frozen: bool
    preview_height: float
    """What its preview asks for. It has none while its shape is unknown."""

    @property
    def box(self) -> QRectF:
        return QRectF(0, 0, WIDTH, node_height(len(self.ports)))

    @property
    def brief_shape(self) -> str:
        """A shape as a node shows it. A long tuple's shapes are left to the tooltip."""
        is_told = self.tuple_size is None or text_width(self.shape) <= WIDTH - 2 * INSET
        return self.shape if is_told else f"tuple of {self.tuple_size}"

    @property
    def port_numbers(self) -> list[int | None]:
        """The numbers of the inputs, and None for the output."""
        inputs = range(len(self.ports))
        return [*inputs, None] if self.has_output else [*inputs]

    def port_center(self, port: int | None) -> QPointF:
        """The centre of a port. None is the output."""
        return QPointF(WIDTH if port is None else 0, row_top(1 + (port or 0)) + ROW / 2)


def face_of(
    scope: Scope,
    node: NodeRecord,
    analysis: Outline,
    badge: Severity | None,
    readout: tuple[str, str] | None,
    data: "DataSummary | None" = None,
) -> NodeAppearance:
    graph, result = scope.graph, analysis.type_at(scope.path_to(node.id))
    ports, wired = graph.ports(node.id), frozenset(graph.edges.into(node.id))
    can_enter = any(name in graph.subgraphs for name in node.callees)
    required = node.declaration.required_ports if node.declaration else 0
    frozen = is_frozen(graph, [node.id])
    return NodeAppearance(
        node.name,
        _subtitle(graph, node, data, frozen),
        node.declaration.family if node.declaration else None,
        ports,
        wired,
        len(ports)
        if can_enter or node.type == "Formula"
        else max(required, max(wired, default=-1) + 1),
        graph.has_output(node.id),
        can_enter,
        "" if result is None else type_text(result),
        len(result) if isinstance(result, tuple) else None,
        badge,
        readout,
        node.is_bypassed,
        frozen,
        0.0 if result is None else preview_height(node, result),
    )


def _subtitle(graph: GraphModel, node: NodeRecord, data: "DataSummary | None", frozen: bool) -> str:
    fed = elided(_fed_by(node, data), _LONGEST_VALUE)
    fed = "".join(c if c.isprintable() else " " for c in fed)  # SVG holds no control characters
    if fed and text_width(f"{node.type} · {fed}") > WIDTH - 2 * INSET:
        return fed  # its icon and colour say that it is an Input
    if node.type == "Formula":  # its icon and its name say what it is
        return elided(node.settings["expression"], _LONGEST_FORMULA) or node.type
    if node.type == "WeightOf" and node.settings["transposed"]:
        return f"{elided(node.settings['part'], _LONGEST_VALUE)}, transposed"
    if node.group and text_width(f"{node.type} · {node.group}") > WIDTH - 2 * INSET:
        return f"group {elided(node.group, _LONGEST_VALUE)}"
    detail = fed or node.group or _detail(graph, node)
    if node.rate_multiplier != 1 and not frozen:
        detail = f"rate ×{node.rate_multiplier:g}"
    return f"{node.type} · {elided(detail, _LONGEST_VALUE)}" if detail else node.type


def _fed_by(node: NodeRecord, data: "DataSummary | None") -> str:
    """What an Input takes from the data, by the user's names for it."""
    if node.type != "Input" or not (feed := node.settings["feed"]):
        return ""
    columns = ", ".join(node.settings["columns"])
    if feed != "target":
        return columns or (data.title if data else str(feed))
    if data and not columns:
        targets = data.preprocessing.targets if data.preprocessing else ()
        columns = ", ".join(target.name for target in targets) or data.target_name
    return f"target: {columns}" if columns else "target"


def _detail(graph: GraphModel, node: NodeRecord) -> str:
    if node.declaration is None:
        return "unknown"
    if graph.name is not None and node.type in ("Argument", "Output"):
        peers = graph.of_type(node.type)  # callers go by their order
        return f"{peers.index(node) + 1} of {len(peers)}" if len(peers) > 1 else ""
    setting = node.declaration.main_setting
    if setting is None or setting.name == "shape":  # the shape has its own place
        return ""
    value = node.settings[setting.name]
    if value is None or isinstance(setting, Flag | Names):
        return ""
    if isinstance(value, str) or setting.name in ("value", "scalar"):
        return setting.format(value)
    has_room = text_width(f"{node.type} · {setting.name} 0") <= WIDTH - 2 * INSET
    return f"{setting.name} {setting.format(value)}" if has_room else ""
