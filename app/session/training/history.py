"""The open document's runs as every view shares them: the one under way, ticks and selection."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand

from gradloom.app.session.workspace import Workspace
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.runs import Outcome, RunRecord, RunTable
from gradloom.core.document.state import TrainingSettings
from gradloom.core.training.recording import Layers, Recording
from gradloom.core.training.reports import Snapshot


class RunHistory(QObject):
    """The document's runs, the recording of the one under way, and the user's picks among them."""

    changed = Signal()
    """The runs, ticks or selection. Further steps of the run under way do not count."""

    recording: Recording | None
    ticked: frozenset[int]
    selected: frozenset[int]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self._table = RunTable()
        self._table.journal.subscribe(self._on_changes)
        self._on_opened()
        workspace.opened.connect(self._on_opened)

    @property
    def open_id(self) -> int | None:
        """The run that Train would carry on."""
        return None if self.recording is None else self.recording.run_id

    def runs(self, ids: Iterable[int] | None = None) -> list[RunRecord]:
        """These runs or all, oldest first."""
        table, recording = self._table, self.recording
        runs = [table[n] for n in sorted(table.keys() if ids is None else table.keys() & ids)]
        return [recording.so_far(r) if recording and r.id == self.open_id else r for r in runs]

    def chosen(self) -> list[RunRecord]:
        """The runs to export: the ticked, else the selected, else all."""
        return self.runs(self.ticked) or self.runs(self.selected) or self.runs()

    def tick(self, run_id: int, is_ticked: bool) -> None:
        self.ticked = self.ticked | {run_id} if is_ticked else self.ticked - {run_id}
        self.changed.emit()

    def select(self, ids: Iterable[int]) -> None:
        if (selected := frozenset(ids)) != self.selected:
            self.selected = selected
            self.changed.emit()

    def rename(self, run_id: int, name: str) -> None:
        run = self._table[run_id]
        try:
            name = replace(run, name=" ".join(name.split())).name
        except GradloomError as error:
            self.workspace.notify("warning", str(error))
            name = run.name
        if name != run.name:
            self._push(_Relabel("Rename Run", self._table, {run_id: {"name": name}}))
        self.changed.emit()

    def pin(self, ids: Iterable[int], is_pinned: bool) -> None:
        changes = {run_id: {"is_pinned": is_pinned} for run_id in ids}
        self._push(_Relabel("Pin Run" if is_pinned else "Unpin Run", self._table, changes))

    def delete(self, ids: Iterable[int]) -> None:
        self._push(_Delete(self._table, sorted(ids)))

    def begin_trainer_session(
        self, settings: TrainingSettings, metric: str | None, followed: str | None
    ) -> None:
        if self.recording is None:
            self.recording = Recording(self.workspace.document, settings, metric, followed)
        self.recording.settings, self.recording.metric = settings, metric
        self.recording.followed = followed

    def add(self, snapshot: Snapshot, layers: Layers, trained: Document) -> None:
        if self.recording is not None:
            self.recording.add(snapshot, layers)
            if self.open_id not in self._table:
                self.recording.announce(self.workspace.document, trained)
                if self.open_id is not None and self.runs(self.ticked):
                    self.tick(self.open_id, True)  # or the plots would not show it

    def keep(self, trained: Document) -> None:
        if self.recording is not None:
            self.recording.keep(self.workspace.document, "unfinished", trained)

    def end(self, outcome: Outcome | None = None) -> None:
        run_id, self.recording = self.open_id, None
        if outcome is not None and run_id is not None and run_id in self._table:
            self._table.put(run_id, replace(self._table[run_id], outcome=outcome))
            self.workspace.mark_modified()
        self.changed.emit()

    def _push(self, command: QUndoCommand) -> None:
        self.workspace.undo_stack.push(command)

    def _on_opened(self) -> None:
        self._table.journal.unsubscribe(self._on_changes)
        self._table = self.workspace.document.runs
        self._table.journal.subscribe(self._on_changes)
        self.recording = None
        self.ticked = self.selected = frozenset()
        self.changed.emit()

    def _on_changes(self, _: object) -> None:
        self.changed.emit()


class _Relabel(QUndoCommand):
    """The undo step for renaming or pinning runs.

    It swaps fields and not whole runs, since training may update a run in between.
    """

    def __init__(self, title: str, table: RunTable, fields: Mapping[int, dict[str, Any]]) -> None:
        super().__init__(title)
        self._table, self._fields = table, dict(fields)

    def redo(self) -> None:
        with self._table.journal.transaction():
            for run_id, fields in self._fields.items():
                run = self._table[run_id]
                self._fields[run_id] = {name: getattr(run, name) for name in fields}
                self._table.put(run_id, replace(run, **fields))

    def undo(self) -> None:
        self.redo()


class _Delete(QUndoCommand):
    def __init__(self, table: RunTable, ids: list[int]) -> None:
        super().__init__(f"Delete {table[ids[0]].name if len(ids) == 1 else 'Runs'}")
        self._table, self._ids = table, ids
        self._removed: dict[int, RunRecord] = {}

    def redo(self) -> None:
        self._removed = {run_id: self._table[run_id] for run_id in self._ids}
        with self._table.journal.transaction():
            for run_id in self._ids:
                self._table.put(run_id, None)

    def undo(self) -> None:
        with self._table.journal.transaction():
            self._table.put_all(self._removed)
