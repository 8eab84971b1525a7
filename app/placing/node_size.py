"""How large a node is on the canvas."""

from gradloom.app.placing.layout import PORT_PITCH

WIDTH = 148.0
HEADER = 26.0
ROW = PORT_PITCH
_PADDING = 4.0


def row_top(row: int) -> float:
    return HEADER + _PADDING + row * ROW


def node_height(port_count: int) -> float:
    return row_top(1 + max(1, port_count)) + _PADDING
