"""A document is everything that one file holds: a model, its curves, runs and lesson."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from gradloom.core.base.errors import DataError
from gradloom.core.document.curves import Curves
from gradloom.core.document.lesson import Lesson, LessonProgress
from gradloom.core.document.model import Model
from gradloom.core.document.packed import PackedData
from gradloom.core.document.runs import RunTable
from gradloom.core.document.state import TrainingSettings
from gradloom.core.graph.journal import Change, JournalTable

_NO_CURVES = Curves()


class Document(Model):
    """The model that is being edited, with the history of its training."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        self.plotted: JournalTable[str, Curves] = JournalTable(self.journal)
        """Backs `curves`."""
        self.runs = RunTable(self.weights)
        self.taught: JournalTable[str, Lesson] = JournalTable(self.journal)
        """Backs `lesson`."""
        self.lesson_progress = LessonProgress()
        """It is outside the journal, so that mending a model by Undo unticks nothing."""
        self.packed_data: PackedData | None = None
        """The data files that its own file holds."""

    def __getstate__(self) -> dict[str, Any]:
        # Pickling sends it to a worker at every edit, and workers have no use for its history.
        history = {"plotted": JournalTable(self.journal), "runs": RunTable(self.weights)}
        return self.__dict__ | history | {"packed_data": None}

    @property
    def curves(self) -> Curves:
        """The training that led to the present weights."""
        return self.plotted.get("curves", _NO_CURVES)

    @curves.setter
    def curves(self, curves: Curves) -> None:
        self.plotted.put("curves", curves)

    @property
    def lesson(self) -> Lesson | None:
        """The lesson or exercise that this document is."""
        return self.taught.get("lesson")

    @lesson.setter
    def lesson(self, lesson: Lesson | None) -> None:
        if lesson != self.lesson:
            self.taught.put("lesson", lesson)

    @property
    def allows_fixes(self) -> bool:
        return self.lesson is None or self.lesson.allows_fixes

    @property
    def allows_doctor(self) -> bool:
        return self.lesson is None or self.lesson.allows_doctor

    def require_doctor(self) -> None:
        if self.lesson is not None and not self.lesson.allows_doctor:
            raise DataError(f"This {self.lesson.kind} is to be done without the doctor.")

    def split_settings(self, settings: TrainingSettings) -> TrainingSettings:
        """The settings to split the data by. A lesson holds out the same rows under any seed."""
        fixed = self.lesson and self.lesson.data
        return replace(settings, seed=fixed.seed) if fixed else settings

    def is_cosmetic(self, changes: Iterable[Change]) -> bool:
        return super().is_cosmetic(c for c in changes if c.table is not self.taught)

    def without_history(self, tensors: bool = True) -> Self:
        copy = super().without_history(tensors)
        copy.taught.fill_from(self.taught)
        copy.lesson_progress, copy.packed_data = self.lesson_progress, self.packed_data
        return copy

    def copy(self) -> "Document":
        """An independent document. It shares the arrays, which are never changed in place."""
        copy = self.without_history()
        copy.plotted.put_all(self.plotted)
        copy.runs.put_all(self.runs)
        return copy

    def reset_training(self, keep_starts: bool = True) -> None:
        with self.journal.transaction():
            super().reset_training(keep_starts)
            self.curves = Curves()
