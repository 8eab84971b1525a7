"""The threshold as the user moves it: shown at once, and saved when it comes to rest."""

from functools import partial
from typing import Literal

from PySide6.QtCore import QObject, Signal

from gradloom.app.results.evaluator import Evaluator
from gradloom.app.results.verdict import threshold_offer
from gradloom.app.session.session import Session
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import Timed
from gradloom.app.workers.scoring import Aim, threshold_for
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.formatting import counted
from gradloom.core.document.threshold import STALE_THRESHOLD, Threshold
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks.thresholds import OperatingPoint, ThresholdCurve

_DEFAULT_PROBABILITY = 0.5
_FEW_POSITIVES = 30

Obstacle = Literal["untrained", "other rows"]


def binary_curve(evaluation: Evaluation | None) -> ThresholdCurve | None:
    """The positive class's curve, if each row is of one of two classes, and both occur."""
    if evaluation is None or evaluation.positive is None or not evaluation.curves:
        return None
    curve = evaluation.curves[0]
    is_one_each = curve.positives + curve.negatives == evaluation.rows
    return curve if is_one_each and curve.positives and curve.negatives else None


def saved_point(evaluation: Evaluation | None) -> OperatingPoint | None:
    """The counts at the threshold that an evaluation was made with."""
    if evaluation is None or (curve := binary_curve(evaluation)) is None:
        return None
    return curve.at(_DEFAULT_PROBABILITY if evaluation.threshold is None else evaluation.threshold)


class ThresholdTuner(QObject):
    moved = Signal()

    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._session, self._workspace, self._evaluator = session, session.workspace, evaluator
        self._unsaved: float | None = None
        """Where the threshold is being dragged, or is about to be saved."""
        self._is_dragging = False
        self._refusal = ""
        self._search = Job(self, interrupts=False)
        evaluator.updated.connect(self.moved)
        self._workspace.undo_stack.indexChanged.connect(self._on_edit)
        self._workspace.opened.connect(self._forget)

    @property
    def is_default(self) -> bool:
        return self._workspace.document.threshold is None

    @property
    def labels(self) -> tuple[str, ...]:
        evaluation = self._evaluator.evaluation
        return () if evaluation is None else tuple(evaluation.classes)

    @property
    def positive(self) -> int:
        """The index of the class that the curves are of."""
        curve = binary_curve(self._evaluator.evaluation)
        return 1 if curve is None else self.labels.index(curve.label)

    @property
    def point(self) -> OperatingPoint | None:
        evaluation, document = self._evaluator.evaluation, self._workspace.document
        if (curve := binary_curve(evaluation)) is None:
            return None
        if self._unsaved is not None:
            return curve.at(self._unsaved)
        # The document is ahead of the evaluation, until the worker has answered.
        if document.threshold is not None and document.positive_class == self.positive:
            return curve.at(document.threshold.probability)
        return saved_point(evaluation)

    @property
    def obstacle(self) -> Obstacle | None:
        """Why the threshold cannot be moved now."""
        if not self._evaluator.is_trained:
            return "untrained"
        evaluation = self._evaluator.evaluation
        return None if evaluation and evaluation.part == self._part else "other rows"

    @property
    def note(self) -> str:
        """What the user should know before trusting the figures."""
        if self.obstacle == "untrained":
            return "Train the model, and then choose its threshold."
        if self.obstacle == "other rows":
            return f"A threshold is tuned on the {self._part} rows, so that a test stays fair."
        if self._refusal:
            return self._refusal
        if self._part == "training":
            return "No rows are held out for validation, so these figures are too hopeful."
        if self._is_stale:
            return STALE_THRESHOLD
        curve = binary_curve(self._evaluator.evaluation)
        if curve is not None and curve.positives < _FEW_POSITIVES:
            rows = counted(curve.positives, "row")
            return f"These figures rest on only {rows} of the class, so they are rough."
        return ""

    @property
    def offer(self) -> str:
        """A short reason to choose a threshold now, if there is one."""
        evaluation = self._evaluator.evaluation
        if evaluation is None or binary_curve(evaluation) is None or self.obstacle:
            return ""
        return (
            "The threshold is for earlier weights."
            if self._is_stale
            else threshold_offer(evaluation)
        )

    def show_tuning_rows(self) -> None:
        self._evaluator.choose(self._part)

    def drag(self, probability: float) -> None:
        self._search.cancel()
        self._unsaved, self._is_dragging, self._refusal = probability, True, ""
        self.moved.emit()

    def release(self) -> None:
        if self._is_dragging and self._unsaved is not None:
            self._is_dragging = False
            self.set(self._unsaved)

    def abandon(self) -> None:
        self._unsaved, self._is_dragging = None, False
        self.moved.emit()

    def set(self, probability: float, *, merges: bool = False) -> None:
        """With `merges`, calls in quick succession are one undo step."""
        self._unsaved = probability
        self._save("Set Threshold", self.positive, probability, merges)

    def choose_positive(self, index: int) -> None:
        """Turn the threshold round, so that the predictions stay as they are."""
        if index != self.positive and (point := self.point) is not None:
            self._save("Set Positive Class", index, round(1 - point.threshold, 12))

    def reset(self) -> None:
        self._forget()
        document = self._workspace.document
        self._workspace.edit("Remove Threshold", partial(setattr, document, "threshold", None))

    def aim(self, aim: Aim, share: float = 1) -> None:
        """Find the threshold for a goal, on all the rows, of which the panel may show a sample."""

        def take(reply: Timed[float]) -> None:
            if isinstance(reply.outcome, GradloomError):
                self.refuse(str(reply.outcome))
            else:
                self.set(reply.outcome)

        question = partial(threshold_for, part=self._part, aim=aim, share=share)
        reply = self._session.mirror.ask(question, is_urgent=True)
        self._search.follow(reply, take, lambda failure: self.refuse(failure.message))

    def refuse(self, reason: str) -> None:
        self._refusal = reason
        self.moved.emit()

    @property
    def _is_stale(self) -> bool:
        is_at_rest = self._session.training.is_settled and self._unsaved is None
        return is_at_rest and self._workspace.document.is_threshold_stale

    @property
    def _part(self) -> Literal["validation", "training"]:
        data = self._workspace.data
        return "training" if data is not None and not data.split_sizes[1] else "validation"

    def _save(self, title: str, positive: int, probability: float, merges: bool = False) -> None:
        document = self._workspace.document

        def change() -> None:
            document.threshold = Threshold(document.threshold_labels[positive], probability)

        def save() -> None:
            if self._workspace.document is document:
                self._workspace.edit(title, change, "threshold" if merges else None)
            if self._unsaved == probability and not self._is_dragging:
                self._unsaved = None
            self.moved.emit()

        self._search.cancel()
        self.refuse("")
        # In a first run, only the trainer knows the classes that the threshold names.
        self._session.training.fetch_weights(save)

    def _on_edit(self) -> None:
        self._search.cancel()
        self.refuse("")

    def _forget(self) -> None:
        self._on_edit()
        self.abandon()
