"""The large window: overlaid curves above, and the runs beside what differed below."""

from functools import partial
from itertools import groupby

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QSplitter,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.pacing import Throttle
from gradloom.app.session.sweeps.trials import leading
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.session.undo import step_through_edits
from gradloom.app.system.text import elided, tooltip
from gradloom.app.training.runs.export import export_runs
from gradloom.app.training.runs.lines import draw_runs, marker_of, shared_metric
from gradloom.app.training.runs.run_bar import RunBar
from gradloom.app.training.runs.run_list import RunList
from gradloom.app.training.runs.wording import ComparedRow, comparison
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.plots.line_plot import Plot
from gradloom.app.widgets.theme import theme, theme_events
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.core.document.runs import RunRecord

_MOST_UNASKED_RUNS = 6
_HELP = "Tick runs to overlay them. Select two, with Ctrl, to see what differed."


class ComparisonWindow(ToolWindow):
    def __init__(self, parent: QWidget, training: TrainingController) -> None:
        super().__init__(parent, "run_comparison", "Compare Runs", QSize(1140, 660))
        self._history = history = training.history
        self._rows: list[ComparedRow] = []
        self.loss = Plot("compared_loss", "Runs appear here once you press Train.", is_large=True)
        self.score = Plot("compared_score", "", is_large=True)
        self.runs = RunList(training, "compared_runs", is_compact=False)
        self.differences = named(QTreeWidget(), "run_differences", "What differed")
        self.differences.setRootIsDecorated(False)
        self.differences.setItemsExpandable(False)
        self.differences.setIndentation(12)
        self.differences.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.differences.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        listing = QWidget()
        column = QVBoxLayout(listing)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.runs)
        column.addWidget(RunBar(training, self.runs))
        halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=12)
        for pair, sizes in (
            ((self.loss, self.score), [570, 570]),
            ((listing, self.differences), [640, 500]),
        ):
            row = QSplitter(childrenCollapsible=False, handleWidth=12)
            for part in pair:
                row.addWidget(part)
            row.setSizes(sizes)
            halves.addWidget(row)
        halves.setSizes([340, 300])
        whole = QVBoxLayout(self)
        whole.addWidget(halves, 1)
        self._footer = named(label(_HELP, "muted", wrap=True), "comparison_footer", "Message")
        whole.addWidget(self._footer)
        # This window covers the place where notices appear.
        training.workspace.noticed.connect(lambda _, message: self._footer.setText(message))
        history.changed.connect(lambda: self._footer.setText(_HELP))
        for plot in (self.loss, self.score):
            export_runs(training.workspace, plot, self._drawn)
        step = partial(step_through_edits, training)
        QShortcut(QKeySequence.StandardKey.Undo, self, lambda: step(is_undo=True))
        QShortcut(QKeySequence.StandardKey.Redo, self, lambda: step(is_undo=False))
        training.updated.connect(Throttle(self, self._refresh).request)
        history.changed.connect(self._refresh)
        theme_events().changed.connect(self._recolor)
        training.workspace.opened.connect(self.hide)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._footer.setText(_HELP)
        self._refresh()

    def _recolor(self) -> None:
        self._rows = []
        self._refresh()

    def _drawn(self) -> list[RunRecord]:
        history = self._history
        shown = {run.id for run in leading(history.runs(history.selected))}
        runs = history.runs(history.ticked | shown)
        if len(runs) == 1 and not history.runs(history.ticked):
            return self._compared()
        return runs or leading(history.runs())[-_MOST_UNASKED_RUNS:]

    def _compared(self) -> list[RunRecord]:
        """The two runs to compare.

        The first and last of those chosen. A lone run is set against the one before it.
        """
        history = self._history
        selected, ticked = history.runs(history.selected), history.runs(history.ticked)
        if len(selected) < 2 and len(ticked) == 2:
            return ticked
        runs = selected or ticked or leading(history.runs(), 1)[-1:]
        if len(runs) != 1:
            return runs[:1] + runs[-1:]
        return [run for run in history.runs() if run.id <= runs[0].id][-2:]

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        runs = self._drawn()
        metric = shared_metric(runs)
        draw_runs(self.loss, runs, None)
        self.score.setVisible(metric is not None)
        if metric is not None:
            draw_runs(self.score, runs, metric)
        self._show_differences(self._compared())

    def _show_differences(self, runs: list[RunRecord]) -> None:
        tree, rows = self.differences, comparison(runs) if runs else []
        tree.setColumnCount(len(runs) + 1)
        names = [f"{marker_of(run)} {elided(run.name, 24)}" for run in runs]
        tree.setHeaderLabels(["What differed" if len(runs) == 2 else "", *names])
        if rows == self._rows:
            return
        self._rows, scrolled = rows, tree.verticalScrollBar().value()
        tree.clear()
        for group, members in groupby(rows, lambda row: row.group):
            heading = QTreeWidgetItem(tree, [group])
            heading.setForeground(0, QColor(theme().accent))
            for row in members:
                texts = [row.subject, *row.texts]
                item = QTreeWidgetItem(heading, texts)
                for column, text in enumerate(texts):
                    item.setToolTip(column, tooltip(elided(text, 600)))
        tree.expandAll()
        tree.verticalScrollBar().setValue(scrolled)
