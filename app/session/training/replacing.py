"""The edits that replace all weights. Neither happens if another document was opened meanwhile."""

from gradloom.app.session.workspace import Workspace
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.edits.restoring import restore_run
from gradloom.core.layout.arrange import place_missing


def reset_weights(workspace: Workspace, document: Document) -> None:
    if workspace.document is document:
        workspace.edit("Reset Training", document.reset_training)


def restore(workspace: Workspace, document: Document, run: RunRecord) -> None:
    def change() -> None:
        restore_run(document, run)
        place_missing(document)

    if workspace.document is document and workspace.edit(f"Restore {run.name}", change):
        weights = "with its weights."
        if not run.has_weights:
            weights = "untrained: its weights were not kept. Pin a run to keep them."
        workspace.notify("info", f"Restored {run.name}, {weights}")
