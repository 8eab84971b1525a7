"""A starter graph is one long chain, whose nodes would be too small to read in a single row."""

import math

from gradloom.app.layout import COLUMN_PITCH, ROW_PITCH, place_missing
from gradloom.core.graph.document import Document

_MOST_COLUMNS = 5
_LINE_PITCH = ROW_PITCH + 30  # a wire runs back between two lines


def place_in_lines(document: Document) -> None:
    """Break the columns into lines, as text is."""
    place_missing(document)
    cells = {node: (round(x / COLUMN_PITCH), y) for node, (x, y) in document.positions.items()}
    count = max(column for column, _ in cells.values()) + 1
    width = math.ceil(count / math.ceil(count / _MOST_COLUMNS))
    top = 0.0
    for first in range(0, count, width):
        line = {node: cell for node, cell in cells.items() if first <= cell[0] < first + width}
        heights = [y for _, y in line.values()]
        for node, (column, y) in line.items():
            document.positions.put(node, ((column - first) * COLUMN_PITCH, top + y - min(heights)))
        top += max(heights) - min(heights) + _LINE_PITCH
