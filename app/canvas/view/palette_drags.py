"""What a drag from the palette carries to the canvas."""

from PySide6.QtCore import QMimeData

from gradloom.core.nodes import NODE_TYPES

NODE_MIME_TYPE = "application/x-gradloom-node-type"
BLOCK_MIME_TYPE = "application/x-gradloom-saved-block"


def dragged_type(mime: QMimeData) -> str | None:
    """The node type that a drag from a palette carries."""
    name = bytes(mime.data(NODE_MIME_TYPE).data()).decode(errors="replace")
    return name if name in NODE_TYPES else None


def dragged_block(mime: QMimeData) -> str | None:
    """The name of the saved block that a drag from a palette carries."""
    return bytes(mime.data(BLOCK_MIME_TYPE).data()).decode(errors="replace") or None
