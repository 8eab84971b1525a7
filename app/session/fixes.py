"""Applies a fix, or mutes a finding. Each is one undo step."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.diagnosis import Diagnosis
from gradloom.app.session.editing.fix_layout import placing_new_nodes
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.workspace import Workspace
from gradloom.core.analysis import Finding, Fix
from gradloom.core.analysis.fixes import ResetWeights
from gradloom.core.graph.scopes import locate


class Fixes(QObject):
    """Applies fixes, also in the middle of a run, which then goes on with the mended model."""

    applied = Signal()

    def __init__(self, diagnosis: Diagnosis, training: TrainingController) -> None:
        super().__init__(training.workspace)
        self._workspace, self._diagnosis, self._training = training.workspace, diagnosis, training

    def mend(self, finding: Finding) -> None:
        """Apply a finding's fix, with the scope of its node in view."""
        workspace = self._workspace
        if finding.fix is None:
            return
        is_fresh = finding in workspace.outline.findings or finding in workspace.run_findings
        if not self._diagnosis.is_current and not is_fresh:
            message = "The last edit is still being checked. Try again in a moment."
            workspace.notify("info", message)
            return
        workspace.point_at(finding.nodes)
        self.apply(finding.fix)

    def apply(self, fix: Fix, then: Callable[[], object] = lambda: None) -> None:
        """Make the edits, and select the new nodes. `then` is called if that has worked."""
        workspace, training = self._workspace, self._training
        document, edits_made = workspace.document, workspace.undo_stack.index()

        def change() -> None:
            with placing_new_nodes(document):
                fix.apply_to(document)

        def make() -> None:
            if workspace.document is not document or workspace.undo_stack.index() != edits_made:
                return  # it may no longer fit, or have been applied by a first click
            was_training, old_nodes = training.is_training, set(workspace.graph.nodes)
            if not workspace.edit(fix.label, change, restarts=ResetWeights() in fix.steps):
                return
            self._diagnosis.forget_mended(fix)
            training.forget_findings()
            workspace.select(workspace.graph.nodes.keys() - old_nodes or workspace.selection)
            self.applied.emit()
            if was_training and not training.is_training:  # the fix has reset the weights
                training.train()
            then()

        training.fetch_weights(make)  # so that undo can bring back all that was learned


def set_muted(workspace: Workspace, finding: Finding, muted: bool) -> None:
    document = workspace.document
    if finding.nodes and (location := locate(document.graph, finding.nodes[0])):
        title = f"{'Mute' if muted else 'Unmute'} {finding.code}"
        workspace.edit(title, lambda: document.mute(location.node_id, finding.code, muted))
