"""Keeps the canvas in order."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from gradloom.app import edits

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class Arranging(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._workspace, self._scene = window.workspace, window.canvas.graph_scene

    def selected_notes(self) -> list[int]:
        return []

    def store_moves(self) -> None:
        """Make one undo step of all that a drag has moved."""
        moved = {
            item.node_id: (float(round(item.x())), float(round(item.y())))
            for item in self._scene.selected_nodes()
        }
        edits.move_nodes(self._workspace, moved)
