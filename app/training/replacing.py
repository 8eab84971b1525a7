"""The edits that replace all weights. Neither happens if another document was opened meanwhile."""

from gradloom.app.placing.layout import place_missing
from gradloom.app.workspace import Workspace
from gradloom.core.graph.document import Document
from gradloom.core.graph.restoring import restore_run
from gradloom.core.graph.runs import Run


def reset_weights(workspace: Workspace, document: Document) -> None:
    if workspace.document is document:
        workspace.edit("Reset Training", document.reset_training)


def restore(workspace: Workspace, document: Document, run: Run) -> None:
    def change() -> None:
        restore_run(document, run)
        place_missing(document)

    if workspace.document is document and workspace.edit(f"Restore {run.name}", change):
        weights = "with its weights."
        if not run.has_weights:
            weights = "untrained: its weights were not kept. Pin a run to keep them."
        workspace.notify("info", f"Restored {run.name}, {weights}")
