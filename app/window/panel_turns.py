"""Brings a tab to the front when it has something to show, and the one in front has less."""

from PySide6.QtCore import QObject

from gradloom.app.session.diagnosis import FindingKey, key_of
from gradloom.app.session.session import Session
from gradloom.app.widgets.dock import Dock
from gradloom.app.widgets.icons import severity_icon
from gradloom.app.window.docks import Docks


class PanelTurns(QObject):
    """Results and the Inspector take turns, as do Problems and the curves.

    No panel is shown that the user has closed.
    """

    def __init__(self, session: Session, docks: Docks) -> None:
        super().__init__(session)
        self._session, self._docks = session, docks
        self._was_training = False
        self._known: set[FindingKey] = set()
        self._covered: Dock | None = None
        """The tab that Problems came in front of unasked."""
        session.training.updated.connect(self._on_training)
        session.workspace.selection_changed.connect(self._on_selection)
        session.diagnosis.updated.connect(self._on_findings)
        session.diagnosis.focus_changed.connect(self._on_focus)

    def _on_training(self) -> None:
        workspace, is_training = self._session.workspace, self._session.training.is_training
        has_started, self._was_training = is_training and not self._was_training, is_training
        if not has_started:
            return
        if workspace.data is not None and workspace.selected_node is None:
            self._swap("Inspector", self._docks.leading or "Results")
        self._uncover()
        self._swap("Problems", "Loss")

    def _on_selection(self) -> None:
        if self._session.workspace.selection:
            self._swap("Results", "Inspector")
            self._swap("Data", "Inspector")
            self._swap(self._docks.leading or "Results", "Inspector")

    def _on_findings(self) -> None:
        findings, problems = self._session.diagnosis.findings, self._docks["Problems"]
        grave = {key_of(finding) for finding in findings if finding.severity != "info"}
        self._docks.mark(problems, severity_icon(findings[0].severity) if grave else None)
        is_new, self._known = not grave <= self._known, grave
        if not grave:
            self._uncover()
        # What a run finds must not hide the curves that show it, unless it has stopped the run.
        elif is_new and not self._session.training.is_training and self._is_urgent():
            self._cover()

    def _is_urgent(self) -> bool:
        gravest = self._session.diagnosis.findings[0]
        of_run = map(key_of, self._session.workspace.run_findings)
        return gravest.severity == "error" or key_of(gravest) not in of_run

    def _on_focus(self) -> None:
        if self._session.diagnosis.focus is not None:
            self._cover()

    def _cover(self) -> None:
        problems = self._docks["Problems"]
        if (front := self._docks.in_front_of(problems)) is not None:
            self._covered = front
            problems.raise_()

    def _uncover(self) -> None:
        covered, self._covered = self._covered, None
        if covered is not None and self._docks.in_front_of(covered) is self._docks["Problems"]:
            covered.raise_()

    def _swap(self, front: str, behind: str) -> None:
        if self._docks.in_front_of(self._docks[behind]) is self._docks[front]:
            self._docks[behind].raise_()
