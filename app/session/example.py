"""The one example that the canvas, the inspector and the explanations all show."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Signal

from gradloom.app.session.live import Answer, ModelMirror, Question
from gradloom.app.workers import example_rows
from gradloom.app.workers.example_rows import DataRows
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import Timed
from gradloom.app.workers.serve import Failure
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GradloomError
from gradloom.core.data.readers.media.medium import PICTURES, Medium
from gradloom.core.document.leaves import input_leaf, set_leaf
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.example_answer import Mistakes
from gradloom.core.evaluation.own.stand_in import takes_typed_text
from gradloom.core.evaluation.row_index import RowIndex
from gradloom.core.graph.records import NodeRecord

if TYPE_CHECKING:
    from gradloom.core.data import DataSummary


class CurrentExample(QObject):
    """The example on show. It is no part of the document."""

    changed = Signal()
    rows_changed = Signal()
    """The data has been read anew, or has gone."""
    remark_changed = Signal()
    file_offered = Signal(object)
    """The picture or recording at this path should become the user's own example."""

    def __init__(self, mirror: ModelMirror) -> None:
        super().__init__(mirror)
        self.mirror = mirror
        self.example = Example()
        self.rows: RowIndex | None = None
        """None while there is no data."""
        self.remark = ""
        """How the example was found, such as 'mistake 2 of 5'."""
        self._workspace = workspace = mirror.training.workspace
        self._media: tuple[Medium, ...] = ()
        self._summary: DataSummary | None = None
        self._is_typed = False
        """Whether a made-up row stands in for data, for the user to type a text in."""
        self._origin: object = None
        self._earlier_rows: RowIndex | None = None
        """Those that the example's index refers to, while the data is read again."""
        self._is_chosen = False
        self._mistakes: Mistakes | None = None
        self._mistake: int | None = None
        self._reading = Job(self, interrupts=False)
        self._searching = Job(self, interrupts=False)
        workspace.opened.connect(self._start_over)
        workspace.analyzed.connect(self._follow_data)
        mirror.edited.connect(self._forget_mistakes)
        mirror.training.updated.connect(self._follow_training)

    @property
    def has_data(self) -> bool:
        return self.rows is not None and not self._is_typed

    def show(self, example: Example) -> None:
        self.example, self._is_chosen, self._mistake = example, True, None
        self._searching.cancel()
        self._set_remark("")
        self.changed.emit()

    def show_row(self, index: int) -> None:
        """Show a row of the data, by its index in the data set's arrays."""
        self.show(Example(index))

    def step(self, direction: int) -> None:
        if self.rows is not None:
            self.show_row(self.rows.stepped(self.example.index, direction))

    def pick_at_random(self) -> None:
        if self.rows is not None:
            self.show_row(self.rows.random(self.example.index))

    def back_to_row(self) -> None:
        self.show_row(self.example.index)

    def next_mistake(self) -> None:
        if self._mistakes is not None:
            self._show_mistake(self._mistakes)
        elif not self._searching.is_waiting:
            self._set_remark("looking for mistakes…")
            self._ask(self._searching, example_rows.mistakes, self._show_mistake)

    def takes_file(self, path: Path) -> bool:
        """Whether this is a picture or a recording, and the model one that could be given it."""
        media = self._media if self._picture_input() is None else (PICTURES,)
        return any(medium.holds(path) for medium in media)

    def take_file(self, path: Path) -> None:
        """Make a file the example. Without data, a picture becomes the Input's stored value."""
        if (node := self._picture_input()) is None:
            self.file_offered.emit(path)
            return

        def store(row: Array) -> None:
            size, document = node.settings["shape"][0], self._workspace.document
            batch = row.repeat(size if isinstance(size, int) else 1, axis=0)
            if self._picture_input() == node:
                change = partial(set_leaf, document, input_leaf(node), batch)
                self._workspace.edit("Set Picture", change)

        self._ask(self._searching, partial(example_rows.picture_for, node.id, path), store)

    def _picture_input(self) -> NodeRecord | None:
        """The only Input of a graph without data, if it takes pictures."""
        document = self._workspace.document
        inputs = document.graph.of_type("Input")
        if document.data_source is not None or len(inputs) != 1:
            return None
        match inputs[0].settings["shape"]:
            case (_, 1 | 3, int(), int()):
                return inputs[0]
        return None

    def _ask(self, job: Job, question: Question[Answer], take: Callable[[Answer], object]) -> None:
        def fail(failure: Failure) -> None:
            self._set_remark("")
            if job is not self._reading:  # the data's own banner tells why it cannot be read
                self._workspace.notify("warning", failure.message)

        def settle(reply: Timed[Answer]) -> None:
            if isinstance(reply.outcome, GradloomError):
                fail(Failure(str(reply.outcome)))
            else:
                take(reply.outcome)

        job.follow(self.mirror.ask(question, is_urgent=True), settle, fail)

    def _show_mistake(self, mistakes: Mistakes) -> None:
        self._mistakes = None if self.mirror.training.is_training else mistakes
        rows, index = mistakes.rows, self.example.index
        if not len(rows):
            self._set_remark("no mistakes")
            self._workspace.notify("info", f"There are no mistakes in {mistakes.searched}.")
            return
        if not mistakes.are_ranked:
            place = int(np.searchsorted(rows, index, "right")) % len(rows)
        elif self._mistake is not None and index in rows:
            place = (int(np.flatnonzero(rows == index)[0]) + 1) % len(rows)
        else:
            place = 0
        self.show_row(int(rows[place]))
        self._mistake = place
        kind = "largest error" if mistakes.are_ranked else "mistake"
        self._set_remark(f"{kind} {place + 1:,} of {len(rows):,}")

    def _set_remark(self, remark: str) -> None:
        if remark != self.remark:
            self.remark = remark
            self.remark_changed.emit()

    def _forget_mistakes(self) -> None:
        self._mistakes = None
        if not self._searching.is_waiting:
            self._set_remark("")

    def _follow_training(self) -> None:
        if self.mirror.training.is_ahead:
            self._forget_mistakes()

    def _start_over(self) -> None:
        self._summary = self._origin = self._earlier_rows = None
        self._is_typed = False
        self._reading.cancel()
        self._set_rows(None)
        self.show(Example())
        self._is_chosen = False

    def _follow_data(self) -> None:
        summary, source = self._workspace.data, self._workspace.document.data_source
        if (origin := getattr(source, "origin", source)) != self._origin:
            self._start_over()
            self._origin = origin
        is_typed = takes_typed_text(self._workspace.document)
        if summary is self._summary and is_typed == self._is_typed:
            return
        earlier, self._summary, self._is_typed = self._summary, summary, is_typed
        self._searching.cancel()
        if is_typed:
            self._ask(self._reading, example_rows.data_rows, self._set_rows)
            return
        if summary is None:
            self._reading.cancel()
            self._set_rows(None)
            return
        # The user's own values were encoded as the earlier rows were.
        keeps_own = earlier is not None and earlier.preprocessing == summary.preprocessing
        self._ask(self._reading, example_rows.data_rows, partial(self._take_rows, keeps_own))

    def _take_rows(self, keeps_own: bool, found: DataRows) -> None:
        rows, example, index = found.rows, self.example, None
        if self._earlier_rows is not None:
            index = rows.counterpart(self._earlier_rows, example.index)
        elif self._is_chosen and example.index < len(rows):
            index, keeps_own = example.index, True
        self._earlier_rows = self.rows = rows
        if index != example.index or (example.own and not keeps_own):
            self.show_row(rows.first if index is None else index)
        self._set_rows(found)

    def _set_rows(self, found: DataRows | None) -> None:
        self.rows, self._media = found or (None, ())
        self._forget_mistakes()
        self.rows_changed.emit()
