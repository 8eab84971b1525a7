"""The Try panel: the current example as a form or a pad, of which the user makes their own."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtWidgets import QHBoxLayout, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from gradloom.app.example.answer import AnswerLine
from gradloom.app.example.fields import CellEditor, CellTable, FieldForm
from gradloom.app.example.pad import PictureEditor
from gradloom.app.example.recording_editor import RecordingEditor
from gradloom.app.example.text_editor import TextEditor
from gradloom.app.session.live import Answer, Question
from gradloom.app.session.session import Session
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import label, named, placeholder
from gradloom.app.widgets.dock import dock_of
from gradloom.app.workers.example_rows import encode_draft, form_of
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import Timed
from gradloom.core.base.errors import GradloomError
from gradloom.core.data.readers.media.medium import RECORDINGS
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.own.records import Cell, Draft, EncodedDraft, Field, RowForm

_MOST_FORM_LINES = 40
_NO_DATA = "Choose data, and then give the model an example of your own here."


class OwnPanel(QWidget):
    def __init__(self, session: Session, answer: AnswerLine) -> None:
        super().__init__()
        named(self, "own_panel", "Try your own")
        self._session, self._example, self._answer = session, session.example, answer
        self._base: Example | None = None
        """What the form was made of. None until it is made for the current example."""
        self._form: RowForm | None = None
        self._made: Example | None = None
        self._cells: dict[Cell, str] = {}
        self._has_errors = False
        self._editors: list[CellEditor] = []
        self._pictures: list[PictureEditor] = []
        self._texts: list[TextEditor] = []
        self._recordings: list[RecordingEditor] = []
        self._offered: Path | None = None
        self._wants_focus = self._is_due = False
        self._job = Job(self, interrupts=False)
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._load)
        self._status = named(label(role="strong", wrap=True), "own_answer", "The model's answer")
        self._status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._back = link("Back to the row", "own_back")
        self._back.clicked.connect(self._example.back_to_row)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        foot = QHBoxLayout()
        foot.setContentsMargins(10, 0, 6, 0)
        foot.addWidget(self._status, 1)
        foot.addWidget(self._back)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 6, 0, 8)
        column.addWidget(self._scroll, 1)
        column.addLayout(foot)
        self._example.changed.connect(self._follow_example)
        self._example.rows_changed.connect(self._follow_rows)
        self._example.file_offered.connect(self._take_file)
        answer.query.updated.connect(self._show_status)
        self._follow_rows()

    def bring_up(self) -> None:
        dock_of(self).bring_up()
        self._wants_focus = True
        self._load()
        self._finish_loading()

    def event(self, event: QEvent) -> bool:
        # A tab that comes to the front is painted, but not shown anew.
        if event.type() in (QEvent.Type.Show, QEvent.Type.Paint) and self._base is None:
            self._soon.start()
        return super().event(event)

    def _take_file(self, path: Path) -> None:
        self._offered = path
        self.bring_up()

    def _follow_example(self) -> None:
        if self._example.example is not self._made:
            self._start_over()

    def _follow_rows(self) -> None:
        if self._example.rows is None:
            self._show_page(placeholder(_NO_DATA))
        if self._example.rows is None or self._example.example is not self._made:
            self._start_over()

    def _start_over(self) -> None:
        self._job.cancel()
        self._base = self._form = self._made = None
        self._cells, self._has_errors, self._is_due = {}, False, False
        self._scroll.setEnabled(self._example.rows is None)
        self._show_status()
        self._soon.start()

    def _ask(self, question: Question[Answer], take: Callable[[Answer], object]) -> None:
        def settle(reply: Timed[Answer]) -> None:
            if isinstance(reply.outcome, GradloomError):
                self._fail(str(reply.outcome))
            else:
                take(reply.outcome)

        reply = self._session.mirror.ask(question, is_urgent=True)
        self._job.follow(reply, settle, lambda failure: self._fail(failure.message))

    def _fail(self, message: str) -> None:
        if self._form is None:
            self._show_page(placeholder(message))
        else:
            self._session.workspace.notify("warning", message)

    def _load(self) -> None:
        is_wanted = self._wants_focus or (self.isVisible() and dock_of(self).is_in_front)
        if self._base is None and self._example.rows is not None and is_wanted:
            self._base = self._example.example
            self._ask(partial(form_of, self._base), self._build)

    def _build(self, form: RowForm) -> None:
        folder, page = self._session.workspace.folder, QWidget()
        self._show_page(page)
        self._form = form
        self._pictures = [PictureEditor(field, folder) for field in form.pictures]
        by_steps: dict[int, list[Field]] = defaultdict(list)
        for field in form.fields:
            by_steps[len(field.cells) // field.across].append(field)
        column = QVBoxLayout(page)
        column.setContentsMargins(10, 0, 10, 0)
        self._texts = [TextEditor(field) for field in form.texts]
        self._recordings = [RecordingEditor(field, folder) for field in form.recordings]
        boxes: list[TextEditor | RecordingEditor] = [*self._texts, *self._recordings]
        for box in boxes:
            column.addWidget(box)
            box.edited.connect(self._encode)
        for picture in self._pictures:
            column.addWidget(picture, 1)
            picture.edited.connect(self._encode)
        for field in by_steps.pop(0, []):
            column.addWidget(label(f"{field.name}: {field.hint}", "muted", wrap=True))
        for fields in by_steps.values():
            is_form = len(fields) <= _MOST_FORM_LINES and all(len(f.cells) == 1 for f in fields)
            editor = FieldForm(fields) if is_form else CellTable(fields)
            editor.edited.connect(self._enter)
            self._editors.append(editor)
            column.addWidget(editor, int(not is_form))
        column.addStretch()
        for child in (*boxes, *self._pictures, *self._editors):
            child.show()
        self._finish_loading()

    def _show_page(self, page: QWidget) -> None:
        self._editors, self._pictures, self._texts, self._recordings = [], [], [], []
        if (old := self._scroll.takeWidget()) is not None:
            old.setParent(self)
            old.deleteLater()  # one of its own signals may have led here
        self._scroll.setWidget(page)
        self._scroll.setEnabled(True)

    def _finish_loading(self) -> None:
        if self._form is None:
            return
        offered, self._offered = self._offered, None
        if offered is not None and self._recordings and RECORDINGS.holds(offered):
            self._recordings[0].take_recording(offered)
        elif offered is not None and self._pictures:
            self._pictures[0].take_picture(offered)
        if self._wants_focus:
            self._wants_focus = False
            children = self._scroll.viewport().findChildren(QWidget)
            for child in children:
                if child.focusPolicy() & Qt.FocusPolicy.TabFocus and child.isVisibleTo(self):
                    child.setFocus(Qt.FocusReason.TabFocusReason)
                    break

    def _enter(self, cell: Cell, text: str) -> None:
        self._cells[cell] = text
        self._encode()

    def _encode(self) -> None:
        self._is_due = self._job.is_waiting
        if self._is_due or self._base is None or self._form is None:
            return
        sketches = {p.field.name: p.sketch for p in self._pictures if p.sketch is not None}
        texts = {box.name: box.text for box in self._texts if box.text is not None}
        recordings = {r.name: r.path for r in self._recordings if r.path is not None}
        draft = Draft(dict(self._cells), sketches, texts, recordings)
        self._ask(partial(encode_draft, self._base, draft), partial(self._take, self._base, draft))

    def _take(self, base: Example, draft: Draft, outcome: EncodedDraft) -> None:
        is_due, self._has_errors = self._is_due, not draft.cells.keys().isdisjoint(outcome.errors)
        if not outcome.errors:
            own = Example(base.index, outcome.own, {**base.own_texts, **draft.texts})
            self._made = own if draft != Draft() else base
            self._example.show(self._made)
        for editor in self._editors:
            editor.show_notes(outcome.errors, outcome.warnings)
        for picture in self._pictures:
            picture.show_outcome(draft.sketches.get(picture.field.name), outcome)
        for recording in self._recordings:
            recording.show_outcome(draft.recordings.get(recording.name), outcome)
        for box in self._texts:
            if box.name in outcome.texts:
                box.show_field(outcome.texts[box.name])
        self._show_status()
        if is_due:
            self._encode()

    def _show_status(self) -> None:
        text = "No answer until the value is mended." if self._has_errors else self._answer.text()
        self._status.setText("" if self._example.rows is None else text)
        has_left_row = self._has_errors or not self._example.example.has_target
        self._back.setVisible(has_left_row and self._example.has_data)
