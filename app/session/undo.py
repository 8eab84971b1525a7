"""Undo and Redo as the user asks for them, which may be in the middle of a run."""

from gradloom.app.session.commands import EditCommand
from gradloom.app.session.training.controller import TrainingController


def step_through_edits(training: TrainingController, is_undo: bool) -> None:
    workspace = training.workspace
    stack, document = workspace.undo_stack, workspace.document

    def next_edit() -> EditCommand | None:
        index = stack.index() - 1 if is_undo else stack.index()
        command = stack.command(index) if 0 <= index < stack.count() else None
        return command if isinstance(command, EditCommand) else None

    def step() -> None:
        if workspace.document is document:
            edit = next_edit()
            (stack.undo if is_undo else stack.redo)()
            if edit is not None and edit.has_spared_weights:
                workspace.notify("info", "The weights that were learned since that edit are kept.")

    edit = next_edit()
    if edit is not None and edit.touches_weights:
        training.fetch_weights(step)  # to tell which of them training has overwritten
    else:
        step()
