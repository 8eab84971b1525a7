"""The open document with what every view shares: undo, analysis, scope, selection, notices."""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QUndoStack

from gradloom.app.session.changes import alters_model
from gradloom.app.session.commands import EditCommand
from gradloom.app.session.pacing import Pacer
from gradloom.core.analysis import Analysis, Finding, Outline, outline
from gradloom.core.analysis.findings import Severity
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.garbage import set_survivors_aside
from gradloom.core.document.document import Document
from gradloom.core.document.sources import DataSource
from gradloom.core.graph.generators import Generator, find_generator
from gradloom.core.graph.journal import Change
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import CallSite, Route, Scope, call_sites_of, follow, locate

if TYPE_CHECKING:
    from gradloom.core.data import DataSummary
    from gradloom.core.training.reports import Measurement
    from gradloom.core.training.verdict import Verdict

# Beyond this, even an outline takes long enough to be felt, and shapes wait for the full analysis.
_MOST_NODES_TO_OUTLINE = 250
# Longer than a run takes between handing back its weights, however slow its steps are.
_QUIET_MILLISECONDS = 12_000
_NO_OUTLINE = Outline([], {}, {})


class Workspace(QObject):
    opened = Signal()
    """Another document has taken the place of the last."""
    changed = Signal(object)
    """The journal's changes; `analysis` is already up to date, unless the graph is large."""
    analyzed = Signal()
    """`analysis` has other shapes."""
    outdated = Signal()
    """The full analysis has to be made again."""
    scope_changed = Signal()
    """The canvas should show another graph, or the same subgraph at another Call."""
    selection_changed = Signal()
    reveal_requested = Signal()
    """The selection should be brought into view."""
    title_changed = Signal()
    noticed = Signal(str, str)
    """A severity and a message for the user."""
    help_requested = Signal(str)
    """Help should open at this address of the manual."""
    measurement_changed = Signal()
    run_findings_changed = Signal()
    verdict_changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        self._generator: tuple[GraphModel | None, int, Generator | None] = None, 0, None
        super().__init__(parent)
        self.document = Document()
        self.scope = Scope(self.document.graph)
        self.path: Path | None = None
        self.name = "untitled"
        self.selection: frozenset[int] = frozenset()
        self.inference = False
        """Whether the graph is shown as deployed."""
        self.outline = _NO_OUTLINE
        """Of the graph as it is. That of a large graph is empty."""
        self.analysis = _NO_OUTLINE
        """The outline, until the full analysis of the same graph arrives."""
        self.measurement: Measurement | None = None
        """The run's latest."""
        self.run_findings: list[Finding] = []
        """What the run has found, muted or not."""
        self.verdict: Verdict | None = None
        """On the last run, for as long as the model is as that left it."""
        self.undo_stack = QUndoStack(self)
        self.pacer = Pacer(self)
        self._summaries: dict[DataSource, DataSummary] = {}
        self._quiet = QTimer(self, singleShot=True, interval=_QUIET_MILLISECONDS)
        self._quiet.timeout.connect(self.outdated)
        self.outdated.connect(self._quiet.stop)
        self.document.journal.subscribe(self._on_changes)
        self.undo_stack.cleanChanged.connect(self.title_changed)

    @property
    def graph(self) -> GraphModel:
        """The graph that is being shown and edited."""
        return self.scope.graph

    @property
    def selected_node(self) -> NodeRecord | None:
        """The node that is selected, if just one is."""
        return self.graph.nodes.get(min(self.selection)) if len(self.selection) == 1 else None

    @property
    def generator(self) -> Generator | None:
        """The part of the graph that makes samples, if it is a VAE or a GAN."""
        graph = self.document.graph
        if self._generator[:2] != (graph, graph.revision):
            self._generator = graph, graph.revision, find_generator(graph)
        return self._generator[2]

    @property
    def answers_rows(self) -> bool:
        """False for a model that only makes samples from noise."""
        return self.generator is None or not self.generator.is_the_answer

    @property
    def stem(self) -> str:
        """The name without its suffixes, after which exports are named."""
        return self.name.removesuffix(".json").removesuffix(".gradloom")

    @property
    def folder(self) -> Path:
        return Path.cwd() if self.path is None else self.path.parent

    @property
    def is_modified(self) -> bool:
        return not self.undo_stack.isClean()

    @property
    def data(self) -> "DataSummary | None":
        """What the document's data source holds, once it has been read."""
        source = self.document.data_source
        return None if source is None else self._summaries.get(source)

    def open(self, document: Document, name: str, path: Path | None = None) -> None:
        self.document.journal.unsubscribe(self._on_changes)
        self.document, self.name, self.path = document, name, path
        self.scope = Scope(document.graph)
        self.selection = frozenset()
        self._summaries.clear()
        self.measurement, self.run_findings, self.verdict = None, [], None
        self.inference, self.analysis = False, _NO_OUTLINE
        self._analyze()
        document.journal.subscribe(self._on_changes)
        self.opened.emit()
        self.undo_stack.clear()
        self.undo_stack.setClean()  # clearing an empty stack leaves it marked as modified
        self.outdated.emit()
        self.analyzed.emit()
        self.measurement_changed.emit()
        self.run_findings_changed.emit()
        self.verdict_changed.emit()
        self.selection_changed.emit()
        self.title_changed.emit()
        if len(document.graph.nodes) > _MOST_NODES_TO_OUTLINE:
            QTimer.singleShot(0, self, set_survivors_aside)

    def edit(
        self,
        title: str,
        change: Callable[[], object],
        merge_key: Hashable = None,
        *,
        restarts: bool = False,
    ) -> bool:
        """Make one undo step of whatever `change` does. A refusal becomes a notice.

        `restarts` is as for an `EditCommand`.
        """
        scope = self.scope
        try:
            with self.document.journal.transaction() as changes:
                change()
        except GradloomError as error:
            self.notify("warning", str(error))
            return False
        if changes:
            show = partial(self.go_to, scope.route) if self._is_at(scope, changes) else None
            self.undo_stack.push(
                EditCommand(title, self.document, changes, merge_key, show, restarts)
            )
        return True

    def mark_modified(self) -> None:
        """Note an unsaved change that is no undo step."""
        self.undo_stack.resetClean()

    def mark_saved(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self.undo_stack.setClean()
        self.title_changed.emit()

    def learn_data(self, source: DataSource, summary: "DataSummary") -> None:
        self._summaries[source] = summary
        if source == self.document.data_source:
            self._analyze_again()

    def forget_data(self) -> None:
        """Drop the data's summary, whose files have since changed."""
        source = self.document.data_source
        if source is not None and self._summaries.pop(source, None) is not None:
            self._analyze_again()

    def learn_analysis(self, analysis: Analysis) -> None:
        self.analysis = analysis
        if self.outline is _NO_OUTLINE:
            self.analyzed.emit()

    def set_inference(self, inference: bool) -> None:
        if inference != self.inference:
            self.inference = inference
            self._analyze_again()

    def set_measurement(self, measurement: "Measurement | None") -> None:
        if measurement is not self.measurement:
            self.measurement = measurement
            if self._quiet.isActive():
                self._quiet.start()
            self.measurement_changed.emit()

    def set_run_findings(self, findings: Iterable[Finding]) -> None:
        if (listed := list(findings)) != self.run_findings:
            self.run_findings = listed
            self.run_findings_changed.emit()

    def set_verdict(self, verdict: "Verdict | None") -> None:
        if verdict is not self.verdict:
            self.verdict = verdict
            self.verdict_changed.emit()

    def select(self, node_ids: Iterable[int]) -> None:
        selection = frozenset(node_ids)
        if selection != self.selection:
            self.selection = selection
            self.selection_changed.emit()

    def go_to(self, route: Route) -> None:
        """Show the scope at the end of a route, or the deepest one on it that exists."""
        scope = follow(self.document.graph, route)
        if scope != self.scope:
            self.scope, self.selection = scope, frozenset()
            self.scope_changed.emit()
            self.selection_changed.emit()

    def enter(self, node_id: int, setting: str | None = None) -> None:
        """Go into the subgraph that a setting of this node names, by default its first."""
        node = self.graph.nodes[node_id]
        call_site = call_sites_of(node)[0] if setting is None else CallSite(node_id, setting)
        if self.scope.through(call_site) is None:
            self.notify(
                "info",
                f"'{node.name}' has no {call_site.setting} yet. Choose one in the inspector.",
            )
        else:
            self.go_to((*self.scope.route, call_site))

    def go_up(self, depth: int = -1) -> None:
        """Leave for an enclosing scope, where the node that led inside is selected."""
        if route := self.scope.route:
            self.go_to(route[:depth])
            self.select([route[depth].node_id])

    def point_at(self, names: Sequence[str]) -> None:
        """Go to, select and show the culprit: the first of these nodes."""
        if names and (location := locate(self.document.graph, names[0])):
            self.go_to(location.scope.route)
            self.select([location.node_id])
            self.reveal_requested.emit()

    def notify(self, severity: Severity, message: str) -> None:
        self.noticed.emit(severity, message)

    def _is_at(self, scope: Scope, changes: Sequence[Change]) -> bool:
        """Whether an edit is one of this scope, unlike one of the training settings."""
        tables = {change.table for change in changes}
        drawn = scope.graph.nodes, scope.graph.edges, self.document.positions, self.document.notes
        is_of_nodes = tables in ({self.document.values}, {self.document.hidden_previews})
        return is_of_nodes or not tables.isdisjoint(drawn)

    def _on_changes(self, changes: Sequence[Change]) -> None:
        document = self.document
        sets_rules = any(change.table is document.taught for change in changes)  # on fixes
        needs_analysis = sets_rules or alters_model(document, changes)
        if needs_analysis:
            self._analyze()
        self.go_to(self.scope.route)  # which may now end sooner
        self.select(node_id for node_id in self.selection if node_id in self.graph.nodes)
        self.changed.emit(changes)
        if needs_analysis:
            self.outdated.emit()
            self.analyzed.emit()
        elif any(change.table is document.values for change in changes):
            self._on_other_weights()

    def _on_other_weights(self) -> None:
        """Outdate the analysis. A large graph's would stall the window, so it awaits a pause."""
        if self.outline is _NO_OUTLINE and self.measurement is not None:
            self._quiet.start()
        else:
            self.outdated.emit()

    def _analyze_again(self) -> None:
        self._analyze()
        self.outdated.emit()
        self.analyzed.emit()

    def _analyze(self) -> None:
        graph, data = self.document.graph, self.data
        size = sum(len(member.nodes) for member in (graph, *graph.subgraphs.values()))
        if size > _MOST_NODES_TO_OUTLINE:
            # The last shapes stay meanwhile, but errors that may be fixed must not block a run.
            self.outline, self.analysis = _NO_OUTLINE, replace(self.analysis, findings=[])
        else:
            types = {} if data is None else data.types(graph)
            try:
                self.outline = self.analysis = outline(self.document, types, self.inference)
            except Exception as error:  # a bug here must not keep an edit from the scene or undo
                self.outline = self.analysis = _NO_OUTLINE
                sys.excepthook(type(error), error, error.__traceback__)
