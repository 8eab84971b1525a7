"""The window in which a teacher makes an exercise of the open document, or edits it again."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.session import Session
from gradloom.app.teaching.goal_forms import GoalForm, usual_goals
from gradloom.app.teaching.tutor import GoalChecker
from gradloom.app.widgets.activity import Activity
from gradloom.app.widgets.basics import Dropdown, add_menu_entry, clear, dialog_button, label, named
from gradloom.app.widgets.file_choosers import ask_where_to_save
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.job import Job
from gradloom.app.workers.teaching import Start, write_exercise
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.goals import Goal
from gradloom.core.document.lesson import Lesson, LessonProgress, Step
from gradloom.core.formats.output_file import is_same_file
from gradloom.core.tasks import TASKS
from gradloom.core.tasks.metric import METRICS, Metric, metrics_of

_SUFFIX = "gradloom.json"
_LOCKED = "Only the teacher's own document can turn help back on."
_STARTS: dict[Start, str] = {
    "untrained": "This graph, untrained",
    "trained": "This graph, with its weights",
    "ends": "Only its Inputs, losses and Outputs",
}


class ExerciseWindow(ToolWindow):
    """The teacher's document keeps both exercise and model. Students get a copy with the data.

    Of an exercise with several steps, as a file may have, it edits the last.
    """

    written = Signal(object)
    """The path of the students' file."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "exercise_window", "Make Exercise", QSize(680, 620))
        self._session, self._workspace = session, session.workspace
        self._forms: list[GoalForm] = []
        self._base = _blank()
        self._loaded_for: tuple[object, Lesson | None] | None = None
        self._checker = GoalChecker(session, self)
        self._writing = Job(self)
        self._title = named(QLineEdit(), "exercise_title", "Title")
        self._text = _text_box(
            "exercise_text", "Instructions", "What to do. **Bold**, *italics* and lists work.", 5
        )
        self._hints = _text_box(
            "exercise_hints", "Hints", "One a line. Students ask for them one at a time.", 2
        )
        self._goals = QVBoxLayout()
        self._goals.setSpacing(4)
        self._add = dialog_button("Add Goal    ", "add_goal", "Add a goal that a model must meet.")
        self._add.setMenu(QMenu(self._add))
        self._fixes = named(QCheckBox("Allow fixes"), "allow_fixes", "Allow fixes")
        self._doctor = named(QCheckBox("Allow the doctor"), "allow_doctor", "Allow the doctor")
        self._lock_note = label(_LOCKED, "muted", wrap=True)
        self._start = named(Dropdown(_STARTS.values()), "exercise_start", "Students start from")
        self._message = named(label(role="reason", wrap=True), "exercise_message", "")
        self._remove = dialog_button(
            "Remove", "remove_exercise", "Make this a plain document again."
        )
        self._remove.clicked.connect(self._remove_exercise)
        self._lay_out()
        self._checker.updated.connect(self._show_states)
        self._workspace.opened.connect(self._drop)

    def bring_up(self) -> None:
        """What was typed stays when it is closed, until the document or its exercise changes."""
        document = self._workspace.document
        if self._loaded_for != (document, document.lesson):
            self._load()
        self._say("")
        super().bring_up()
        self._check()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._checker.check(None)

    def _lay_out(self) -> None:
        page = QWidget()
        form, top_down = QFormLayout(), QVBoxLayout(page)
        form.setSpacing(8)
        top_down.setContentsMargins(0, 0, 4, 0)
        top_down.addLayout(form)
        top_down.addStretch(1)
        goals = QVBoxLayout()
        goals.setSpacing(6)
        goals.addLayout(self._goals)
        goals.addWidget(self._add, alignment=Qt.AlignmentFlag.AlignLeft)
        help_row = QHBoxLayout()
        help_row.setSpacing(18)
        help_row.addWidget(self._fixes)
        help_row.addWidget(self._doctor)
        help_row.addWidget(self._lock_note, 1)
        help_row.addStretch()
        form.addRow("Title", self._title)
        form.addRow("Instructions", self._text)
        form.addRow("Hints", self._hints)
        form.addRow("Goals", goals)
        form.addRow("Help", help_row)
        form.addRow("Start from", self._start)
        note = "Students get one file with the data packed in, and none of your runs."
        form.addRow("", label(note, "muted", wrap=True))
        scroll = named(QScrollArea(widgetResizable=True), "exercise_page", "The exercise")
        scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll.setWidget(page)
        activity = Activity(self._writing, "exercise_progress")
        activity.cancel_clicked.connect(self._writing.cancel)
        close = dialog_button("Close", "close_exercise", "Leave the document as it is.")
        close.clicked.connect(self.reject)
        keep = dialog_button("Apply", "apply_exercise", "Put the exercise in the open document.")
        keep.clicked.connect(self._apply_and_close)
        save = dialog_button("Save for Students…", "save_exercise", "Apply, and write their file.")
        save.setProperty("primary", True)
        save.clicked.connect(self._ask_where)
        buttons = QHBoxLayout()
        buttons.addWidget(self._remove)
        buttons.addStretch()
        for button in (close, keep, save):
            buttons.addWidget(button)
        column = QVBoxLayout(self)
        column.addWidget(scroll, 1)
        column.addWidget(self._message)
        column.addWidget(activity)
        column.addLayout(buttons)

    def _load(self) -> None:
        document = self._workspace.document
        old = document.lesson if document.lesson and document.lesson.kind == "exercise" else None
        self._loaded_for, self._base = (document, document.lesson), old or _blank()
        step = self._base.steps[-1]
        self.setWindowTitle("Edit Exercise" if old else "Make Exercise")
        self._title.setText(old.title if old else self._workspace.stem.capitalize())
        self._text.setPlainText(step.text)
        self._hints.setPlainText("\n".join(" ".join(hint.splitlines()) for hint in step.hints))
        self._show_rules(old)
        offered, menu = usual_goals(self._metrics()), self._add.menu()
        menu.clear()
        for title, goal in offered.items():
            add_menu_entry(menu, title, "", partial(self._add_goal, goal))
        clear(self._goals)
        self._forms = []
        for goal in step.goals if old else list(offered.values())[:1]:
            self._add_goal(goal)

    def _show_rules(self, old: Lesson | None) -> None:
        """Help that is off stays off in a students' file, which is known by its fixed data."""
        rules = {self._fixes: self._base.allows_fixes, self._doctor: self._base.allows_doctor}
        for box, is_allowed in rules.items():
            box.setChecked(is_allowed)
            box.setEnabled(is_allowed or not (self._base.data or self._base.inputs))
        is_locked = not all(box.isEnabled() for box in rules)
        self._remove.setVisible(old is not None and not is_locked)
        self._lock_note.setVisible(is_locked)

    def _metrics(self) -> list[Metric]:
        """Those of the data's task, with its headline first."""
        if (data := self._workspace.data) is None:
            return list(METRICS.values())
        task = TASKS[data.task]
        return sorted(metrics_of(task), key=lambda metric: metric.name != task.metric)

    def _add_goal(self, goal: Goal) -> None:
        form = GoalForm(goal, self._metrics())
        form.edited.connect(self._check)
        form.removed.connect(partial(self._remove_goal, form))
        self._forms.append(form)
        self._goals.addWidget(form)
        QTimer.singleShot(0, self, self._order_tabs)
        self._check()

    def _remove_goal(self, form: GoalForm) -> None:
        self._add.setFocus()
        self._forms.remove(form)
        form.hide()
        form.deleteLater()
        self._check()

    def _order_tabs(self) -> None:
        fields = [
            field
            for form in self._forms
            for field in form.findChildren(
                QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly
            )
            if field.focusPolicy() & Qt.FocusPolicy.TabFocus
        ]
        for first, second in zip([self._hints, *fields], [*fields, self._add], strict=True):
            QWidget.setTabOrder(first, second)

    def _goals_set(self) -> tuple[Goal, ...]:
        return tuple(form.read() for form in self._forms)

    def _check(self) -> None:
        if self.isVisible():
            self._say("")
            self._checker.check(replace(_blank(), steps=(Step(goals=self._goals_set()),)))
            self._show_states()

    def _show_states(self) -> None:
        if self.isVisible():
            for index, form in enumerate(self._forms):
                form.show_state(self._checker.state_of(0, index))

    def _exercise(self) -> Lesson:
        if not self._title.text().strip():
            raise GradloomError("Give the exercise a title.")
        if not self._forms:
            raise GradloomError("Add a goal, or there is nothing to grade.")
        *earlier, last = self._base.steps
        hints = tuple(filter(None, map(str.strip, self._hints.toPlainText().splitlines())))
        text = self._text.toPlainText().strip()
        return replace(
            self._base,
            title=self._title.text().strip(),
            steps=(*earlier, replace(last, text=text, hints=hints, goals=self._goals_set())),
            allows_fixes=self._fixes.isChecked(),
            allows_doctor=self._doctor.isChecked(),
        )

    def _apply(self) -> bool:
        try:
            exercise = self._exercise()
        except GradloomError as error:
            self._say(str(error))
            return False
        self._set_lesson(self.windowTitle(), exercise)
        self._load()
        return True

    def _apply_and_close(self) -> None:
        if self._apply():
            self.accept()

    def _remove_exercise(self) -> None:
        self._set_lesson("Remove Exercise", None)
        self.accept()

    def _set_lesson(self, title: str, lesson: Lesson | None) -> None:
        document = self._workspace.document
        if lesson != document.lesson:
            document.lesson_progress = LessonProgress()
            self._workspace.edit(title, lambda: setattr(document, "lesson", lesson))

    def _ask_where(self) -> None:
        if self._apply():
            workspace = self._workspace
            suggested = workspace.folder / f"{workspace.stem}-exercise.{_SUFFIX}"
            name_filter = "Gradloom graphs (*.json)"
            ask_where_to_save(
                self, suggested, name_filter, _SUFFIX, self._write, "Save for Students"
            )

    def _write(self, path: Path) -> None:
        workspace, document = self._workspace, self._workspace.document
        if workspace.path is not None and is_same_file(path, workspace.path):
            self._say(f"{path.name} is the open document. Give the students' file another name.")
            return

        def write() -> None:
            start = list(_STARTS)[self._start.currentIndex()]
            reply = self._session.reader.run(write_exercise, document, start, path)
            self._writing.follow(
                reply, written, lambda failure: self._say(failure.message), "Packing the data…"
            )

        def written(notes: list[str]) -> None:
            self.accept()
            saved = f"Saved {path.name}. Hand that file to your students."
            workspace.notify("warning" if notes else "info", " ".join([saved, *notes]))
            self.written.emit(path)

        self._session.training.fetch_weights(write)

    def _say(self, message: str) -> None:
        self._message.setText(message)
        self._message.setVisible(bool(message))

    def _drop(self) -> None:
        self._loaded_for = None
        self.hide()


def _blank() -> Lesson:
    return Lesson(title="Exercise", kind="exercise", steps=(Step(),))


def _text_box(object_name: str, spoken: str, prompt: str, lines: int) -> QPlainTextEdit:
    box = named(QPlainTextEdit(tabChangesFocus=True, placeholderText=prompt), object_name, spoken)
    box.setProperty("role", "prose")
    box.setFixedHeight(lines * box.fontMetrics().lineSpacing() + 16)
    return box
