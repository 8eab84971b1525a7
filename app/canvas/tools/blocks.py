"""The commands that group, ungroup and expand, also during a run."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject

from gradloom.app.canvas.tools.anatomy_window import AnatomyWindow
from gradloom.app.canvas.tools.arranging import Arranging
from gradloom.app.canvas.tools.saved_blocks import SavedBlocks
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.session.editing import block_edits
from gradloom.app.session.session import Session
from gradloom.app.session.training.controller import Phase
from gradloom.core.base.errors import GradloomError
from gradloom.core.edits.expanding import look_inside


class BlockTools(QObject):
    def __init__(
        self, session: Session, canvas: Canvas, arranging: Arranging, saved: SavedBlocks
    ) -> None:
        super().__init__(canvas)
        self._workspace, self._training = session.workspace, session.training
        self._canvas, self._arranging = canvas, arranging
        self.saved = saved
        self._waiting: list[Callable[[], object]] = []
        self._resumes = False
        """Whether the run was paused only for the edits that are waiting."""
        session.training.updated.connect(self._edit_if_settled)
        self._workspace.opened.connect(self._on_opened)

    def group(self) -> None:
        notes = self._arranging.selected_notes()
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
        if (node := workspace.selected_node) is None:
            return
        try:
            types = block_edits.input_types(workspace)
            anatomy = look_inside(workspace.document, workspace.scope.path_to(node.id), types)
        except GradloomError as error:
            workspace.notify("info", str(error))
            return
        inside = AnatomyWindow(self._canvas.window(), workspace, node, anatomy)
        edit = partial(block_edits.expand, workspace, node.id)
        inside.accepted.connect(lambda: self._between_steps(edit))
        inside.bring_up()

    def _on_opened(self) -> None:
        self._waiting, self._resumes = [], False

    def _edit_selected(self, edit: Callable[..., object]) -> None:
        if (node := self._workspace.selected_node) is not None:
            self._between_steps(partial(edit, self._workspace, node.id))

    def _between_steps(self, edit: Callable[[], object]) -> None:
        """Make the edit once the trainer has handed back, so that any copy is of fresh weights."""
        workspace, training = self._workspace, self._training
        state = workspace.scope, workspace.graph.revision

        def edit_if_unchanged() -> None:
            if (workspace.scope, workspace.graph.revision) == state:
                edit()

        self._waiting.append(edit_if_unchanged)
        if training.is_training and not training.is_settled:
            self._resumes = True
            training.pause()
        self._edit_if_settled()

    def _edit_if_settled(self) -> None:
        training = self._training
        if self._waiting and training.is_settled:
            edits, resumes = self._waiting, self._resumes
            self._waiting, self._resumes = [], False
            for edit in edits:
                edit()
            if resumes and training.phase is Phase.PAUSED:
                training.train()
