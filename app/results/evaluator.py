"""Keeps the evaluation of the model up to date, while someone looks at it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.workers.scoring import evaluation
from gradloom.core.evaluation.results import Evaluation, Part
from gradloom.core.training.verdict import Verdict

_ENGINE_SHARE = 0.05
_SHORTEST_REST_SECONDS = 0.15
# Weights that are about to change get only a glance, since training waits for an evaluation.
_ROWS_AT_A_GLANCE = 500
_ROWS_AT_REST = 20_000

_PROMISE = "The score beside a baseline, and the worst mistakes, appear here"


class ResultSource(QObject):
    """An evaluation to show, and what is known of the weights behind it."""

    updated = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.outcome: Evaluation | str = f"{_PROMISE}."
        """A sentence if there is nothing to show."""
        self.is_trained = False
        """Whether the weights behind `outcome` were."""
        self.is_kept = False
        """Whether those weights are the best epoch's, which a run with patience keeps."""
        self.origin = ""
        """Where the rows are from, unless they are a part of the model's own data."""

    @property
    def evaluation(self) -> Evaluation | None:
        return self.outcome if isinstance(self.outcome, Evaluation) else None

    @property
    def verdict(self) -> Verdict | None:
        return None

    def show(self, outcome: Evaluation | str) -> None:
        self.outcome = outcome
        self.updated.emit()


class Evaluator(ResultSource):
    """The evaluation that the Results panel shows."""

    def __init__(self, session: Session, is_watched: Callable[[], bool], parent: QObject) -> None:
        super().__init__(parent)
        self._workspace, self._training = session.workspace, session.training
        self._is_watched = is_watched
        self.part: Part | None = None
        """The user's choice. None takes the validation rows, or without any the training rows."""
        self._asked: tuple[Part | None, bool, bool] | None = None
        """`part`, `is_trained` and `is_kept` at the last question."""
        self._was_settled = True
        self._query = LiveQuery(
            session.mirror, self._question, self, _ENGINE_SHARE, _SHORTEST_REST_SECONDS
        )
        self._query.updated.connect(self._take)
        session.mirror.edited.connect(self._leave_test_rows)
        self._workspace.opened.connect(self._on_opened)
        self._workspace.analyzed.connect(self._on_analyzed)
        self._workspace.verdict_changed.connect(self.updated)
        self._training.updated.connect(self._on_training)

    @property
    def is_current(self) -> bool:
        return self._query.is_current or self.outcome == self._obstacle()

    @property
    def verdict(self) -> Verdict | None:
        return self._workspace.verdict

    def choose(self, part: Part) -> None:
        self.part, self._asked = part, None
        self.show(f"Scoring the {part} rows…")
        self._query.outdate()

    def refresh(self) -> None:
        """Ask again soon, if anything has changed."""
        self._query.refresh()

    def _on_opened(self) -> None:
        self.part = self._asked = None
        self.show(f"{_PROMISE}.")

    def _on_analyzed(self) -> None:
        if self._obstacle():
            self._query.outdate()
        self._query.refresh()

    def _on_training(self) -> None:
        if self._training.is_settled and not self._was_settled:
            self._query.outdate()  # the last glance is not of all rows
        self._was_settled = self._training.is_settled

    def _leave_test_rows(self) -> None:
        """A model that is tuned while its test score is in view has seen the test rows."""
        if self.part == "test":
            self.part = None

    def _obstacle(self) -> str | None:
        workspace = self._workspace
        if workspace.document.data_source is None:
            return f"{_PROMISE} once the graph has data."
        if workspace.data is None:
            return f"{_PROMISE} once the data has been read."
        if workspace.document.graph.output_node() is None:
            return f"{_PROMISE} once the graph has a loss or an Output."
        if workspace.analysis.errors:
            return f"{_PROMISE} once the errors in Problems are mended."
        return None

    def _question(self) -> Question[Evaluation] | None:
        training, document = self._training, self._workspace.document
        is_live = not training.is_settled
        # What nobody looks at goes, or it would be out of date when it came into view.
        if message := self._obstacle() or ("" if self._is_watched() else "Scoring…"):
            if message != self.outcome:
                self.show(message)
            return None
        if is_live and not training.is_training:
            return None
        if self._asked is not None and self._asked[0] == "test":
            self._leave_test_rows()  # it is training that has moved on
        is_trained = is_live or document.is_trained
        self._asked = self.part, is_trained, bool(training.outcome) and not is_live
        most_rows = _ROWS_AT_REST if is_trained and not is_live else _ROWS_AT_A_GLANCE
        rows = None if self.part == "test" else most_rows
        return partial(evaluation, part=self.part, most_rows=rows)

    def _take(self) -> None:
        outcome = self._query.answer or self._query.problem
        if outcome and self._asked is not None:
            _, self.is_trained, self.is_kept = self._asked
            self.show(outcome)
