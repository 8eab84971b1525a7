"""Keeps answers about the model up to date during edits and training, at a bounded cost."""

import copy
import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from gradloom.app.session.changes import alters_model
from gradloom.app.session.training.controller import TrainingController
from gradloom.app.workers.client import Reply, Worker
from gradloom.app.workers.engine import EngineWorker
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import LiveModel, ModelUpdate, Timed
from gradloom.app.workers.serve import Failure
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.graph.journal import Change

Answer = TypeVar("Answer")
Question = Callable[[LiveModel], Answer]
"""It runs in the engine worker, so it is a module's function, or a `partial` of one."""

# An answer that takes longer than this after an edit waits as long again, up to the longer time,
# so that the next edit or Train does not have to queue behind it.
_FELT_SECONDS, _LONGEST_WAIT_SECONDS = 0.15, 2.0

# Sessions may share a worker, so no number is used twice, and each notes which the worker has.
_structures = itertools.count()
_last_sent: WeakKeyDictionary[Worker[EngineWorker], int] = WeakKeyDictionary()


class ModelMirror(QObject):
    """Keeps the engine worker's `LiveModel` in step, and sends the document only after a change."""

    edited = Signal()
    """The graph, the data or the document's weights have changed."""

    def __init__(self, training: TrainingController, engine: Worker[EngineWorker]) -> None:
        super().__init__(training)
        self.training, self._engine = training, engine
        self._workspace = workspace = training.workspace
        self.structure = next(_structures)
        """It changes with the graph and the data, but not with the weights."""
        self._data = workspace.data
        self._sent_to: int | None = None
        """The process that has the document as it is."""
        self._was_live = False
        self._survived: int | None = None
        workspace.opened.connect(self._restructure)
        workspace.analyzed.connect(self._follow_data)
        workspace.changed.connect(self._on_changes)
        engine.died.connect(self._on_engine_died)

    @property
    def live_step(self) -> int | None:
        """The step of the trainer's weights, if those are ahead of the document's."""
        return self.training.progress.step if self.training.is_ahead else None

    @property
    def is_ready(self) -> bool:
        """False while a trainer starts, which nothing should delay, or hands its weights back."""
        return self.training.is_settled or self.training.is_following

    def ask(self, question: Question[Answer], is_urgent: bool = False) -> Reply[Timed[Answer]]:
        """An urgent question goes before any training that has not yet begun."""
        is_live, workspace = self.training.is_following, self._workspace
        pid = self._engine.start().pid
        is_sent = self._sent_to == pid and _last_sent.get(self._engine) == self.structure
        # The worker's copy has taken a trainer's weights, which the document may never get.
        is_spoiled = self._was_live and not is_live
        self._sent_to, self._was_live, _last_sent[self._engine] = pid, is_live, self.structure
        document = None if is_sent and not is_spoiled else _slimmed(workspace.document)
        update = ModelUpdate(document, self.structure, is_live, workspace.data is not None)
        reply = self._engine.call(EngineWorker.answer, update, question)
        if is_urgent:
            self._engine.hurry()
        return reply

    def _restructure(self) -> None:
        self.structure, self._data, self._sent_to = next(_structures), self._workspace.data, None
        self.edited.emit()

    def _follow_data(self) -> None:
        if self._workspace.data is not self._data:
            self._restructure()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        document = self._workspace.document
        if alters_model(document, changes):
            self._restructure()
        elif not document.is_cosmetic(c for c in changes if c.table is not document.muted):
            self._sent_to = None
            self.edited.emit()

    def _on_engine_died(self) -> None:
        """Have all ask again, but only once, since it may have died of a question."""
        self._sent_to = None
        if self._survived != self.structure:
            self._survived = self.structure
            self.edited.emit()


def _slimmed(document: Document) -> Document:
    """A copy only for sending, without the optimizer's memory, which outweighs the weights."""
    slim = copy.copy(document)
    slim.weights = document.weights.only_values()
    return slim


class LiveQuery(QObject, Generic[Answer]):
    """The latest answer to a question that is asked again as the model changes.

    `question` gives None while no one is looking; call `refresh` when someone does. During
    training it takes at most `share` of the engine's time, and `interval` seconds between answers.
    """

    updated = Signal()

    def __init__(
        self,
        mirror: ModelMirror,
        question: Callable[[], Question[Answer] | None],
        parent: QObject,
        share: float = 0.05,
        interval: float = 0.3,
    ) -> None:
        super().__init__(parent)
        self.answer: Answer | None = None
        self.problem = ""
        """Why there is no answer."""
        self._mirror, self._question = mirror, question
        self._share, self._interval = share, interval
        self._is_due, self._is_urgent, self._was_urgent = True, False, False
        self._asked_structure: int | None = None
        self._asked_step: int | None = None
        self._rested_at = self._edited_at = 0.0
        # The lesser of two counts, as a first answer may have had to plan or to compile.
        self._costs = deque([0.0], maxlen=2)
        self._planning_costs = deque([0.0], maxlen=2)
        self._job = Job(self, interrupts=False)
        self._timer = QTimer(self, singleShot=True)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._ask)
        mirror.edited.connect(self._on_edited)
        mirror.training.updated.connect(self.refresh)
        mirror.training.workspace.opened.connect(self._forget)

    @property
    def is_current(self) -> bool:
        is_behind = self._is_due or self._asked_step != self._mirror.live_step
        return not is_behind and not self._job.is_waiting

    @property
    def is_waiting(self) -> bool:
        return self._job.is_waiting

    def outdate(self) -> None:
        """Ask again at once. An answer to an earlier `outdate` is still shown meanwhile."""
        self._is_due = self._is_urgent = True
        if self._job.is_waiting and self._mirror.training.is_training and not self._was_urgent:
            self._job.cancel()  # a routine one may wait behind much training
        self.refresh()

    def refresh(self) -> None:
        if self._can_ask():
            self._timer.start(round(1000 * max(self._next_time() - time.monotonic(), 0)))

    def _can_ask(self) -> bool:
        return not self.is_current and not self._job.is_waiting and self._mirror.is_ready

    def _next_time(self) -> float:
        if self._asked_structure != self._mirror.structure:
            cost = min(self._planning_costs)
            return self._edited_at + min(cost, _LONGEST_WAIT_SECONDS) * (cost > _FELT_SECONDS)
        return self._rested_at if self._mirror.training.is_training and not self._is_urgent else 0

    def _on_edited(self) -> None:
        self._is_due, self._edited_at = True, time.monotonic()
        self.refresh()

    def _ask(self) -> None:
        if not self._can_ask() or (question := self._question()) is None:
            return
        mirror = self._mirror
        is_new = self._asked_structure != mirror.structure
        reply = mirror.ask(question, self._is_urgent)
        self._was_urgent, self._is_due, self._is_urgent = self._is_urgent, False, False
        self._asked_structure, self._asked_step = mirror.structure, mirror.live_step
        take = partial(self._take, time.monotonic(), is_new)
        self._job.follow(reply, take, take)

    def _take(self, asked_at: float, is_new: bool, reply: Timed[Answer] | Failure) -> None:
        if isinstance(reply, Timed):
            (self._planning_costs if is_new else self._costs).append(reply.seconds)
        self._rested_at = asked_at + max(min(self._costs) / self._share, self._interval)
        if self._asked_structure == self._mirror.structure:  # or it is about another graph
            outcome = reply if isinstance(reply, Failure) else reply.outcome
            if isinstance(outcome, Failure | GradloomError):
                self.answer = None
                self.problem = outcome.message if isinstance(outcome, Failure) else str(outcome)
            else:
                self.answer, self.problem = outcome, ""
            self.updated.emit()
        self.refresh()

    def _forget(self) -> None:
        self._job.cancel()
        self._costs.append(0.0)
        self._planning_costs.append(0.0)
        self.answer, self.problem = None, ""
        self.updated.emit()
        self.outdate()
