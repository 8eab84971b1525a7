"""The user's own blocks in the palette: saving the selection as one, and adding it again."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from platformdirs import user_data_path
from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QInputDialog

from gradloom.app.canvas.palette import Palette
from gradloom.app.canvas.tools.block_library import BlockLibrary
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.session.editing import block_edits
from gradloom.app.session.session import Session
from gradloom.app.session.writing import is_quick_to_write, write_in_background, write_now
from gradloom.app.widgets.basics import named
from gradloom.core.base.errors import GradloomError
from gradloom.core.edits.fragments import free_name
from gradloom.core.layout.arrange import Position


class SavedBlocks(QObject):
    def __init__(self, session: Session, canvas: Canvas, palette: Palette) -> None:
        super().__init__(canvas)
        self._session, self._workspace = session, session.workspace
        self._canvas, self._palette = canvas, palette
        data = os.environ.get("GRADLOOM_DATA_DIR") or user_data_path("gradloom", appauthor=False)
        self._library = BlockLibrary(Path(data) / "blocks")
        self._errors: list[str] = []
        """About damaged files. They wait until there is a canvas to show them over."""
        canvas.block_dropped.connect(self.add)
        palette.block_chosen.connect(self._add_in_free_location)
        palette.removal_requested.connect(self._remove)
        self._workspace.opened.connect(self._report_soon)
        QTimer.singleShot(0, self, self._fill_palette)  # reading them must not delay the window

    @property
    def listed(self) -> list[str]:
        """The names that the palette shows."""
        return self._palette.block_names

    def ask_to_save(self) -> None:
        node = self._workspace.selected_node
        wanted = node.callees[0] if node and node.type == "Call" else ""
        dialog = named(QInputDialog(self._canvas.window()), "block_name_dialog", "Save Block")
        dialog.setWindowTitle("Save Block")
        dialog.setLabelText("Its name in your palette. A block of the same name is replaced.")
        dialog.setTextValue(free_name(wanted or "block", self._names()))
        dialog.setOkButtonText("Save")
        dialog.textValueSelected.connect(self.save)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def save(self, name: str) -> None:
        """Keep the selection, with its newest weights."""
        workspace, name = self._workspace, name.strip()
        document, selection = workspace.document, workspace.selection

        def write() -> None:
            block = block_edits.block_of(workspace, selection, name)
            save = write_now if is_quick_to_write(block) else write_in_background
            save(block, self._library.path_for(name), written, partial(workspace.notify, "error"))

        def written(_: object) -> None:
            self._fill_palette()
            workspace.notify("info", f"'{name}' is now in your palette, in every document.")

        def write_if_unchanged() -> None:
            if selection and workspace.document is document and workspace.selection == selection:
                self._change_library(write)

        self._session.training.fetch_weights(write_if_unchanged)

    def add(self, name: str, position: Position, source: int | None = None) -> None:
        try:
            block = self._library.load(name)
        except GradloomError as error:
            self._workspace.notify("error", str(error))
            self._fill_palette()
        else:
            block_edits.add_block(self._workspace, block, position, source)

    def _add_in_free_location(self, name: str) -> None:
        self.add(name, self._canvas.location_for_new_node(1))

    def _remove(self, name: str) -> None:
        self._change_library(partial(self._library.remove, name))

    def _change_library(self, change: Callable[[], object]) -> None:
        try:
            change()
        except GradloomError as error:
            self._workspace.notify("error", str(error))
        self._fill_palette()

    def _fill_palette(self) -> None:
        self._palette.show_blocks(self._names())

    def _names(self) -> list[str]:
        names, errors = self._library.scan()
        self._errors += errors
        if self._session.has_document:
            self._report_soon()
        return names

    def _report_soon(self) -> None:
        """Report damaged blocks, but not at once, since opening a document clears the notice."""
        QTimer.singleShot(0, self, self._report)

    def _report(self) -> None:
        if self._errors:
            self._workspace.notify("warning", self._errors[0])
            self._errors.clear()
