"""Makes and unmakes subgraphs, and keeps the personal palette."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path
from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QInputDialog

from gradloom.app import block_edits
from gradloom.app.block_library import BlockLibrary
from gradloom.app.layout import Position
from gradloom.app.panels.anatomy_window import AnatomyWindow
from gradloom.app.panels.widgets import named
from gradloom.app.training.controller import Phase
from gradloom.core.errors import GradloomError
from gradloom.core.graph.expanding import look_inside
from gradloom.core.graph.fragments import free_name
from gradloom.core.graph.records import NodeRecord

if TYPE_CHECKING:
    from gradloom.app.window import MainWindow


class Blocks(QObject):
    library_changed = Signal()

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        data = os.environ.get("GRADLOOM_DATA_DIR") or user_data_path("gradloom", appauthor=False)
        self._library = BlockLibrary(Path(data) / "blocks")
        self._complaints: list[str] = []
        self._waiting: list[Callable[[], object]] = []
        self._resumes = False
        window.training.updated.connect(self._edit_if_settled)
        self._workspace.opened.connect(self._on_opened)

    @property
    def selected_node(self) -> NodeRecord | None:
        selection = self._workspace.selection
        return self._workspace.graph.nodes.get(min(selection)) if len(selection) == 1 else None

    def group(self) -> None:
        notes = self._window.arranging.selected_notes()
        self._between_steps(
            partial(block_edits.group, self._workspace, self._workspace.selection, notes)
        )

    def ungroup(self) -> None:
        self._edit_selected(block_edits.ungroup)

    def reuse(self, share: bool) -> None:
        self._edit_selected(partial(block_edits.reuse, share=share))

    def expand(self) -> None:
        self._edit_selected(block_edits.expand)

    def move_port(self, step: int) -> None:
        self._edit_selected(partial(block_edits.move_port, step=step))

    def look_inside(self) -> None:
        workspace = self._workspace
        if (node := self.selected_node) is None:
            return
        try:
            types = block_edits.input_types(workspace)
            anatomy = look_inside(workspace.document, workspace.level.path_to(node.id), types)
        except GradloomError as error:
            workspace.notify("info", str(error))
            return
        inside = AnatomyWindow(self._window, workspace, node, anatomy)
        edit = partial(block_edits.expand, workspace, node.id)
        inside.accepted.connect(lambda: self._between_steps(edit))
        inside.bring_up()

    # The personal palette

    def saved_names(self) -> list[str]:
        names, complaints = self._library.scan()
        self._complaints += complaints
        if complaints and self._window.has_document:
            QTimer.singleShot(0, self, self._complain)
        return names

    def ask_to_save(self) -> None:
        node = self.selected_node
        wanted = node.callees[0] if node and node.type == "Call" else ""
        dialog = named(QInputDialog(self._window), "block_name_dialog", "Save Block")
        dialog.setWindowTitle("Save Block")
        dialog.setLabelText("Its name in your palette. A block of the same name is replaced.")
        dialog.setTextValue(free_name(wanted or "block", self.saved_names()))
        dialog.setOkButtonText("Save")
        dialog.textValueSelected.connect(self.save)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def save(self, name: str) -> None:
        """Keep the selection, with its newest weights."""
        workspace, name = self._workspace, name.strip()
        document, selection = workspace.document, workspace.selection

        def write() -> None:
            self._library.save(name, block_edits.block_of(workspace, selection, name))
            workspace.notify("info", f"'{name}' is now in your palette, in every document.")

        def write_if_unchanged() -> None:
            if selection and workspace.document is document and workspace.selection == selection:
                self._with_library(write)

        self._window.training.fetch_weights(write_if_unchanged)

    def add_saved(self, name: str, position: Position) -> None:
        try:
            block = self._library.load(name)
        except GradloomError as error:
            self._workspace.notify("error", str(error))
            self.library_changed.emit()
        else:
            block_edits.add_block(self._workspace, block, position)

    def remove_saved(self, name: str) -> None:
        self._with_library(partial(self._library.remove, name))

    def _with_library(self, change: Callable[[], object]) -> None:
        try:
            change()
        except GradloomError as error:
            self._workspace.notify("error", str(error))
        self.library_changed.emit()

    def _on_opened(self) -> None:
        self._waiting, self._resumes = [], False
        QTimer.singleShot(0, self, self._complain)  # opening clears the notice

    def _complain(self) -> None:
        if self._complaints:
            self._workspace.notify("warning", self._complaints[0])
            self._complaints.clear()

    # Editing while a run is under way

    def _edit_selected(self, edit: Callable[..., object]) -> None:
        if (node := self.selected_node) is not None:
            self._between_steps(partial(edit, self._workspace, node.id))

    def _between_steps(self, edit: Callable[[], object]) -> None:
        """A trainer knows weights by their old keys, so it hands them all back before the edit."""
        workspace, training = self._workspace, self._window.training
        state = workspace.level, workspace.graph.revision

        def edit_if_unchanged() -> None:
            if (workspace.level, workspace.graph.revision) == state:
                edit()

        self._waiting.append(edit_if_unchanged)
        if training.is_training and not training.is_settled:
            self._resumes = True
            training.pause()
        self._edit_if_settled()

    def _edit_if_settled(self) -> None:
        training = self._window.training
        if self._waiting and training.is_settled:
            edits, resumes = self._waiting, self._resumes
            self._waiting, self._resumes = [], False
            for edit in edits:
                edit()
            if resumes and training.phase is Phase.PAUSED:
                training.train()
