"""The window that grades the files which students have handed in."""

import csv
import io
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QApplication,
    QGridLayout,
    QHBoxLayout,
    QHeaderView,
    QScrollArea,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.session import Session
from gradloom.app.system.text import elided, tooltip
from gradloom.app.teaching.goal_list import GoalList, GoalState
from gradloom.app.widgets.activity import Activity, link
from gradloom.app.widgets.basics import dialog_button, label, named
from gradloom.app.widgets.file_choosers import (
    DATA_FILTER,
    ask_for_file,
    ask_for_files,
    ask_for_folder,
)
from gradloom.app.widgets.icons import severity_icon
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.client import Worker
from gradloom.app.workers.job import Job
from gradloom.app.workers.serve import Failure
from gradloom.app.workers.teaching import grade_file
from gradloom.core.formats.output_file import is_same_file
from gradloom.core.teaching.grading import OWN_GOALS, Grade

_FILTER = "Gradloom graphs (*.json);;All files (*)"
_UNCHECKED = "None chosen, so each file is graded by its own goals, which a student can edit."
_NO_SECRET = "The held-out rows. You may choose a labelled file that students have not had."
_FORMULA_SIGNS = ("=", "+", "-", "@")


class GradingWindow(ToolWindow):
    """Lists each file with the goals that it meets. A worker of its own grades them in turn."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "grading_window", "Grade Files", QSize(860, 520))
        self._session = session
        self._exercise: Path | None = None
        self._secret: Path | None = None
        self._folder: Path | None = None
        self.grades: dict[Path, Grade | None] = {}
        """By file. None until it has been graded."""
        self._worker: Worker[None] = Worker(parent=self)
        self._job = Job(self)
        self._exercise_name = named(label(_UNCHECKED, "reason", wrap=True), "graded_against", "")
        self._secret_name = named(label(_NO_SECRET, "muted", wrap=True), "graded_on", "")
        self._no_secret = link("Remove", "remove_secret")
        self._no_secret.clicked.connect(lambda: self.set_secret(None))
        self._no_secret.hide()
        self._table = table = named(QTreeWidget(), "graded_files", "Files")
        table.setRootIsDecorated(False)
        table.setHeaderLabels(["File", "Goals met"])
        table.header().setStretchLastSection(False)
        table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        table.currentItemChanged.connect(self._show_details)
        table.itemActivated.connect(self._open)
        self.goals = GoalList("graded_goals", "Goals")
        self._remarks = named(label(role="reason", wrap=True), "graded_remarks", "")
        self._prompt = label("Add the files that were handed in, or their folder.", "muted")
        self._open_button = dialog_button("Open", "open_graded", "Open the selected file.")
        self._open_button.clicked.connect(self._open)
        self._copy_button = dialog_button("Copy Table", "copy_grades", "Copy it for a spreadsheet.")
        self._copy_button.clicked.connect(lambda: QApplication.clipboard().setText(self.table()))
        self._clear_button = dialog_button("Clear", "clear_graded", "Empty the list.")
        self._clear_button.clicked.connect(self._clear)
        self._lay_out()
        self._show_details()
        session.closed.connect(self._worker.stop)

    def set_exercise(self, path: Path) -> None:
        """Take the goals and the data from this file, and grade all again."""
        self._exercise = path
        self._exercise_name.setText(f"{elided(path.name, 60)} gives the goals and the data.")
        self._exercise_name.setProperty("role", "")
        self._exercise_name.style().polish(self._exercise_name)
        self.add(list(self.grades))

    def set_secret(self, path: Path | None) -> None:
        """Score on this labelled file in the place of the held-out rows, and grade all again."""
        self._secret = path
        self._secret_name.setText(_NO_SECRET if path is None else elided(path.name, 60))
        self._no_secret.setVisible(path is not None)
        self.add(list(self.grades))

    def add(self, paths: Iterable[Path]) -> None:
        """Grade these files, and again those that are listed already."""
        for path in paths:
            if path not in self.grades:
                self._table.addTopLevelItem(QTreeWidgetItem())
            self.grades[path], self._folder = None, path.parent
        if self._table.currentIndex().row() < 0 and (first := self._table.topLevelItem(0)):
            self._table.setCurrentItem(first)
        self._grade_next()

    def table(self) -> str:
        """A row for each graded file, and a column for each goal, with tabs between them."""
        graded = {path: grade for path, grade in self.grades.items() if grade is not None}
        goals = list(dict.fromkeys(g.text for grade in graded.values() for g in grade.goals))
        rows = [["File", "Goals met", "Goals", *goals, "Remarks"]]
        for path, grade in graded.items():
            met = {goal.text: str(int(goal.met)) for goal in grade.goals}
            counts = str(grade.met), str(len(grade.goals))
            ticks = (met.get(text, "") for text in goals)
            rows.append([self._name_of(path), *counts, *ticks, " ".join(grade.remarks)])
        text = io.StringIO()
        # A spreadsheet would work out a student's text that looks like a formula.
        safe = (["'" * cell.startswith(_FORMULA_SIGNS) + cell for cell in row] for row in rows)
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(safe)
        return text.getvalue()

    def _lay_out(self) -> None:
        choose = dialog_button("Choose…", "choose_exercise", "Choose the file that you handed out.")
        choose.clicked.connect(
            lambda: ask_for_file(self, "The Exercise", self._where(), _FILTER, self.set_exercise)
        )
        files = dialog_button("Add Files…", "add_graded", "Grade files that were handed in.")
        files.setProperty("primary", True)
        files.clicked.connect(
            lambda: ask_for_files(self, "Files to Grade", self._where(), _FILTER, self.add)
        )
        folder = dialog_button("Add Folder…", "add_graded_folder", "Grade every graph in a folder.")
        folder.clicked.connect(
            lambda: ask_for_folder(self, "Folder to Grade", self._where(), self._add_folder)
        )
        activity = Activity(self._job, "grading_progress")
        activity.cancel_clicked.connect(self._cancel)
        rows = dialog_button("Choose…", "choose_secret", "Choose a labelled file to score on.")
        rows.clicked.connect(
            lambda: ask_for_file(self, "Rows to Score", self._where(), DATA_FILTER, self.set_secret)
        )
        top = QGridLayout()
        top.setColumnStretch(1, 1)
        top.addWidget(label("Exercise", "heading"), 0, 0)
        top.addWidget(self._exercise_name, 0, 1, 1, 2)
        top.addWidget(choose, 0, 3)
        top.addWidget(label("Scored on", "heading"), 1, 0)
        for place, cell in enumerate((self._secret_name, self._no_secret, rows), 1):
            top.addWidget(cell, 1, place)
        page = QWidget()
        details = QVBoxLayout(page)
        details.setContentsMargins(6, 3, 0, 0)
        for part in (self._prompt, self.goals, self._remarks):
            details.addWidget(part)
        details.addStretch()
        scroll = named(QScrollArea(widgetResizable=True), "graded_details", "The selected file")
        scroll.setWidget(page)
        middle = QHBoxLayout()
        middle.addWidget(self._table, 1)
        middle.addWidget(scroll, 1)
        buttons = QHBoxLayout()
        for control in (files, folder, self._clear_button, activity):
            buttons.addWidget(control)
        buttons.addStretch()
        buttons.addWidget(self._copy_button)
        buttons.addWidget(self._open_button)
        column = QVBoxLayout(self)
        column.addLayout(top)
        column.addLayout(middle, 1)
        column.addLayout(buttons)

    def _where(self) -> Path:
        known = self._folder or (self._exercise and self._exercise.parent)
        return known or self._session.workspace.folder

    def _add_folder(self, folder: Path) -> None:
        """A course's site often gives each student's file a folder of its own."""
        found = sorted([*folder.glob("*.json"), *folder.glob("*/*.json")])
        own = self._exercise
        paths = [p for p in found if p.name[0] != "." and not (own and is_same_file(p, own))]
        self.add(paths)
        if not paths:
            self._remarks.setText(f"There are no graph files in {folder.name}.")

    def _name_of(self, path: Path) -> str:
        is_shared = any(other.name == path.name and other != path for other in self.grades)
        return f"{path.parent.name}/{path.name}" if is_shared else path.name

    def _grade_next(self) -> None:
        waiting = [path for path, grade in self.grades.items() if grade is None]
        if waiting:
            take = partial(self._take, waiting[0])
            reply = self._worker.run(grade_file, waiting[0], self._exercise, self._secret)
            progress = len(self.grades) - len(waiting), len(self.grades)
            self._job.follow(reply, take, take, "Grading…", progress)
        self._show_rows()

    def _take(self, path: Path, grade: Grade | Failure) -> None:
        if isinstance(grade, Failure):
            grade = Grade("", (), (grade.message,))
        remarks = tuple(remark for remark in grade.remarks if remark != OWN_GOALS)  # said above
        self.grades[path] = replace(grade, remarks=remarks)
        self._grade_next()

    def _cancel(self) -> None:
        self._job.cancel()
        self._worker.stop()
        self._show_rows()

    def _clear(self) -> None:
        self._table.clear()
        self.grades.clear()
        self._cancel()

    def _show_rows(self) -> None:
        for row, (path, grade) in enumerate(self.grades.items()):
            if (item := self._table.topLevelItem(row)) is None:
                continue
            item.setText(0, self._name_of(path))
            item.setToolTip(0, tooltip(str(path)))
            if grade is None or not grade.goals:
                is_due = grade is None and self._job.is_waiting
                item.setText(1, "…" if is_due else "Not graded")
                item.setIcon(0, GoalState("", None).mark if is_due else severity_icon("error"))
            else:
                item.setText(1, f"{grade.met} of {len(grade.goals)}")
                mark = GoalState("", grade.met == len(grade.goals)).mark
                item.setIcon(0, severity_icon("warning") if grade.remarks else mark)
        self._show_details()

    def _selected(self) -> Path | None:
        row = self._table.currentIndex().row()
        return None if row < 0 else list(self.grades)[row]

    def _show_details(self) -> None:
        path = self._selected()
        grade = (path and self.grades[path]) or Grade("", ())
        self.goals.show_goals([GoalState(goal.text, goal.met, goal.reason) for goal in grade.goals])
        self._remarks.setText("\n\n".join(grade.remarks))
        self._prompt.setVisible(not self.grades)
        self._clear_button.setEnabled(bool(self.grades))
        self._open_button.setEnabled(path is not None)
        self._copy_button.setEnabled(any(self.grades.values()))

    def _open(self) -> None:
        if (path := self._selected()) is not None:
            self._session.open_requested.emit(path)
