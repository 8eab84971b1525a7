"""The list of runs, newest first: a table where there is room, and two lines a run in the dock.

The trials of a sweep lie under one row.
"""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from gradloom.app.session.pacing import Throttle
from gradloom.app.session.sweeps.trials import by_sweep, values_text
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.system.text import elided
from gradloom.app.training.runs.run_rows import RunColumn, TwoLines, fill_run, fill_sweep
from gradloom.app.training.runs.wording import best_ids, changes_text
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.theme import theme_events
from gradloom.core.document.model import Model
from gradloom.core.document.runs import RunRecord, tied_with_best

_LONGEST_CHANGES = 300
_RUN_ID = Qt.ItemDataRole.UserRole
"""A sweep's row has the id that its first trial had."""


class RunList(QTreeWidget):
    def __init__(self, training: TrainingController, object_name: str, is_compact: bool) -> None:
        super().__init__()
        self.setIndentation(11)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        named(self, object_name, "Runs")
        self._training, self._history = training, training.history
        self._is_refreshing = False
        self._items: dict[int, QTreeWidgetItem] = {}
        self._sweeps: dict[int, QTreeWidgetItem] = {}
        self._revealed: frozenset[int] = frozenset()
        self._shown_from: dict[int, object] = {}
        self._changes: dict[tuple[Model, Model | None], str] = {}
        self.setHeaderLabels([column.name.capitalize() for column in RunColumn])
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHeaderHidden(is_compact)
        for column in list(RunColumn)[1:]:
            self.setColumnHidden(column, is_compact)
        if is_compact:
            self.setItemDelegate(TwoLines(self))
        else:
            self.setColumnWidth(RunColumn.RUN, 150)
            for column in (RunColumn.RESULT, RunColumn.LENGTH, RunColumn.STATE):
                self.header().setSectionResizeMode(column, QHeaderView.ResizeMode.ResizeToContents)
        training.updated.connect(Throttle(self, self._refresh).request)
        self._history.changed.connect(self._refresh)
        training.workspace.opened.connect(self._start_over)
        theme_events().changed.connect(self._recolor)
        self.itemChanged.connect(self._on_item_changed)
        self.itemSelectionChanged.connect(self._on_selection_changed)
        self.itemDoubleClicked.connect(self._on_double_click)
        self._refresh()

    def start_renaming(self, run_id: int) -> None:
        if not self._history.runs([run_id])[0].is_running_trial:
            self.editItem(self._items[run_id], RunColumn.RUN)

    def _recolor(self) -> None:
        self._shown_from = dict.fromkeys(self._shown_from)
        self._refresh()

    def _refresh(self) -> None:
        """Update the items in place, so that a name can be typed while training goes on."""
        history, self._is_refreshing = self._history, True
        runs = history.runs()
        # A star promises a model to go back to, so a run that has lost its weights gets none.
        lost = {r.id for r in runs if not (r.has_weights or r.trial or r.id == history.open_id)}
        sweeps, best = by_sweep(runs), best_ids(runs) - lost
        ties = {run_id: leader.name for run_id, leader in tied_with_best(runs).items()}
        self._remove_all_but({run.id for run in runs}, set(sweeps))
        for run, changes in zip(runs, self._describe(runs), strict=True):
            if run.id not in self._items:
                self._add(run)
            marks = [
                run.id in ids for ids in (best, history.ticked, history.selected, {history.open_id})
            ]
            tie = ties.get(run.id, "")
            if (source := (run, changes, marks, tie)) != self._shown_from.get(run.id):
                self._shown_from[run.id] = source
                self._fill(self._items[run.id], run, changes, run.id in best, tie)
        for number, trials in sweeps.items():
            fill_sweep(self._sweeps[number], trials)
            if not any(run.id in history.selected for run in trials):
                self._sweeps[number].setSelected(False)
        self.setRootIsDecorated(bool(sweeps))
        self._reveal_selection()
        self._is_refreshing = False

    def _describe(self, runs: list[RunRecord]) -> list[str]:
        """Describe a trial by its values, and any other run by what differs from the one before."""
        known, self._changes, previous, texts = self._changes, {}, None, []
        for run in runs:
            if run.trial is not None:
                text = values_text(run.trial)
            else:
                key = run.setup, previous.setup if previous else None
                text = self._changes[key] = known.get(key) or changes_text(run, previous)
                previous = run
            texts.append(elided(text, _LONGEST_CHANGES))
        return texts

    def _remove_all_but(self, run_ids: set[int], sweeps: set[int]) -> None:
        for items, kept in ((self._items, run_ids), (self._sweeps, sweeps)):
            for key in items.keys() - kept:
                item = items.pop(key)
                (item.parent() or self.invisibleRootItem()).removeChild(item)
        self._shown_from = {n: source for n, source in self._shown_from.items() if n in run_ids}

    def _start_over(self) -> None:
        """Empty the list: in another document, the same id may belong under another sweep."""
        self._is_refreshing = True
        self._remove_all_but(set(), set())
        self._refresh()

    def _add(self, run: RunRecord) -> None:
        """Add a row. A new sweep is unfolded, and folds the earlier ones away."""
        parent = self.invisibleRootItem()
        if run.trial is not None:
            if run.trial.sweep not in self._sweeps:
                self.collapseAll()
                self._sweeps[run.trial.sweep] = _insert(parent, run.id)
                self._sweeps[run.trial.sweep].setExpanded(True)
                self.scrollToItem(self._sweeps[run.trial.sweep])
            parent = self._sweeps[run.trial.sweep]
        item = self._items[run.id] = _insert(parent, run.id)
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)

    def _fill(
        self, item: QTreeWidgetItem, run: RunRecord, changes: str, is_best: bool, tie: str
    ) -> None:
        activity = ""
        if run.id == self._history.open_id:
            activity = "training" if self._training.is_training else "paused"
        fill_run(item, run, changes, is_best, tie, activity)
        check = Qt.CheckState
        item.setCheckState(
            RunColumn.RUN, check.Checked if run.id in self._history.ticked else check.Unchecked
        )
        item.setSelected(run.id in self._history.selected)

    def _reveal_selection(self) -> None:
        """Show the selected run, which may have been chosen elsewhere, as in a plot."""
        selected, known = self._history.selected, self._revealed
        self._revealed = selected
        if selected != known and len(selected) == 1 and (item := self._items.get(min(selected))):
            self.scrollToItem(item)

    def _on_double_click(self, item: QTreeWidgetItem) -> None:
        if not item.childCount():
            self.start_renaming(item.data(RunColumn.RUN, _RUN_ID))

    def _on_item_changed(self, item: QTreeWidgetItem) -> None:
        if not self._is_refreshing:
            run_id = item.data(RunColumn.RUN, _RUN_ID)
            self._shown_from[run_id] = None  # a refused name has to be put back
            is_ticked = item.checkState(RunColumn.RUN) == Qt.CheckState.Checked
            if is_ticked != (run_id in self._history.ticked):
                self._history.tick(run_id, is_ticked)
            else:
                self._history.rename(run_id, item.text(RunColumn.RUN))

    def _on_selection_changed(self) -> None:
        """Pass the selection on.

        A sweep's row stands for all its trials, unless some of them are selected.
        """
        if not self._is_refreshing:
            items = []
            for item in self.selectedItems():
                trials = _children(item)
                if not any(trial.isSelected() for trial in trials):
                    items += trials or [item]
            self._revealed = frozenset(item.data(RunColumn.RUN, _RUN_ID) for item in items)
            self._history.select(self._revealed)


def _insert(parent: QTreeWidgetItem, run_id: int) -> QTreeWidgetItem:
    item = QTreeWidgetItem()
    item.setData(RunColumn.RUN, _RUN_ID, run_id)
    newer = sum(child.data(RunColumn.RUN, _RUN_ID) > run_id for child in _children(parent))
    parent.insertChild(newer, item)
    return item


def _children(item: QTreeWidgetItem) -> list[QTreeWidgetItem]:
    return [child for child in map(item.child, range(item.childCount())) if child is not None]
