"""Notices that training has diverged, and holds the last good weights to fall back on.

Weights are judged by their loss on one fixed sample of the training rows. So an odd batch raises no
alarm, and the very weights that would be kept are the ones that are judged.
"""

import math
from contextlib import nullcontext
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.state import Checkpoint, Progress
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.graph.generators import find_gan
from gradloom.core.training.batches import Batches, BatchIndices
from gradloom.core.training.diagnosis.rates import takes_bounded_steps
from gradloom.core.training.diagnosis.trend import LossTrend
from gradloom.core.training.steps.stepper import Stepper

DIVERGED = "diverged"

_SAMPLE_ROWS = 64  # more would slow a short run of a large model
_FIRST_LOOK, _LONGEST_GAP = 16, 250
_GAP_SECONDS = 0.04
"""The longest gap is at least this, which is a hundred looks at a tiny network."""
_FREE_SECONDS, _SHARE_OF_RUN = 0.002, 0.01
"""What a look costs beyond the first is kept to the second, by longer gaps."""
_EXPLOSION = 100
"""How many times the lowest loss, or 1, a loss has to grow where nothing was learned yet."""
_LEARNED_SHARE = 0.2
"""Weights have learned once they have shed this share of the untrained loss."""
_LOST_SHARE = 0.5
"""They have collapsed once this share of that gain is gone again, and their loss has doubled."""
_SWING_SHARE = 0.3
"""A rise by this share of the starting loss is no noise."""
_CHECKPOINT_LOST_SHARE = 0.02
"""No one may be there to mend a checkpoint, so it gives way much sooner."""


class _Judged(NamedTuple):
    loss: float
    learned: Checkpoint


class DivergenceGuard:
    """Keeps the weights with the lowest loss so far, the starting ones among them."""

    def __init__(
        self, document: Document, stepper: Stepper, batches: Batches, trend: LossTrend
    ) -> None:
        """`document` is as training found it, and is not edited afterwards."""
        self._document, self._stepper, self._batches = document, stepper, batches
        self._trend = trend
        self._loss_node = document.graph.losses()[0]
        is_contest = find_gan(document.graph) is not None  # whose lowest loss is not its best
        self._is_muted = is_contest or DIVERGED in document.muted.get(self._loss_node.id, ())
        self._lowest: _Judged | None = None
        costs = stepper.costs
        look = max(_SAMPLE_ROWS, batches.batch_size) * costs.row + costs.snapshot
        self._shortest_gap = round((look - _FREE_SECONDS) / (_SHARE_OF_RUN * costs.step))
        self._longest_gap = max(_LONGEST_GAP, round(_GAP_SECONDS / costs.step))
        self.next_look = max(_FIRST_LOOK, self._shortest_gap)
        """The number of steps after which to `look`. It is fixed, so that runs repeat exactly."""
        self._has_looked = False
        self.finding: Finding | None = None
        """Set while the weights that were last looked at have diverged."""
        self.verdict: Checkpoint | None = None
        """The last good weights, once a run has ended with worse."""
        self._is_concluded = False
        self.swing: str | None = None
        """A clause on the loss's widest rise, if that was more than noise."""
        self._widest = 0.0

    def look(self, done: int, progress: Progress) -> None:
        """Judge the present weights, after `done` steps."""
        self.next_look = done + max(min(done, self._longest_gap), self._shortest_gap)
        if self._is_muted:
            return
        self._has_looked = True
        loss = self._loss()
        if loss < self._good.loss:
            self._lowest = _Judged(loss, self._stepper.learned(done, progress))
        self._judge(self._borne_out(loss), self._good.loss)

    def fallback(self, best_epoch: Checkpoint | None, is_checkpoint: bool) -> Checkpoint | None:
        """The last good weights, if the best epoch's, or else the present ones, have diverged."""
        if self._is_concluded or self._is_muted:
            return self.verdict
        share = _CHECKPOINT_LOST_SHARE if is_checkpoint else _LOST_SHARE
        loss = self._loss(best_epoch) if is_checkpoint else self._kept_loss(best_epoch)
        is_lost = self._has_lost(loss, self._standard(best_epoch), share)
        return self._good.learned if is_lost else None

    def conclude(self, best_epoch: Checkpoint | None) -> None:
        """Judge the weights that a finished run keeps: its best epoch's, or else the present."""
        if not self._is_muted and (self._has_looked or self._is_in_doubt()):
            self._judge(self._kept_loss(best_epoch), self._standard(best_epoch))
            self.verdict = self._good.learned if self.finding else None
        self._is_concluded = True

    def conclude_halt(self) -> None:
        """Judge the weights of a run that has halted.

        On the way to a NaN, any rise of the loss counts. The halt has a finding of its own.
        """
        if not self._is_muted and self._loss() > self._good.loss:
            self.verdict = self._good.learned
        self.finding, self._is_concluded = None, True

    def _is_in_doubt(self) -> bool:
        """Whether a run that ended before its first look may have diverged.

        The logs show every step but the last, which is like the others if steps are bounded.
        """
        if not self._trend.is_calm:
            return True
        is_bounded = takes_bounded_steps(self._stepper.optimizer)
        return not (is_bounded or self._trend.is_like_first(self._loss()))

    @cached_property
    def _sample(self) -> BatchIndices:
        rows, size = self._batches.training_rows, self._batches.batch_size
        steps = min(math.ceil(_SAMPLE_ROWS / size), len(rows) // size, self._stepper.capacity)
        return BatchIndices(rows[_drawn(len(rows), steps * size)].reshape(steps, size))

    @property
    def _good(self) -> _Judged:
        return self._lowest or self._start

    @cached_property
    def _start(self) -> _Judged:
        document = self._document
        learned = Checkpoint(self._stepper.start_values, dict(document.moments), document.progress)
        return _Judged(self._loss(learned), learned)

    @cached_property
    def _untrained_loss(self) -> float:
        """The loss of freshly drawn weights, or of the starting ones if that is higher."""
        values = self._stepper.untrained_values(self._document)
        loss = self._loss(Checkpoint(values, {}, Progress()))
        return max(filter(math.isfinite, (loss, self._start.loss, self._good.loss)))

    def _kept_loss(self, best_epoch: Checkpoint | None) -> float:
        return self._borne_out(self._loss()) if best_epoch is None else self._loss(best_epoch)

    def _borne_out(self, loss: float) -> float:
        """The present weights' loss, as far as the logs agree with it.

        Running statistics lag behind the weights, which sways the sample's loss in a sound run.
        """
        stepper = self._stepper
        lags = len(stepper.changing) > len(stepper.trained)
        is_excused = lags and takes_bounded_steps(stepper.optimizer) and math.isfinite(loss)
        return self._trend.mean if is_excused and self._trend.mean < loss else loss

    def _standard(self, best_epoch: Checkpoint | None) -> float:
        """The loss to hold weights to. Overfitting beats a best epoch, so the start serves it."""
        return (self._good if best_epoch is None else self._start).loss

    def _has_lost(self, loss: float, good: float, share: float) -> bool:
        if loss <= good + abs(good):
            return False
        gain = self._untrained_loss - good
        if gain > _LEARNED_SHARE * abs(self._untrained_loss):
            return loss > good + share * gain
        return loss > _EXPLOSION * max(abs(good), 1)

    def _loss(self, weights: Checkpoint | None = None) -> float:
        """The sample's loss with these weights, or the present ones. Infinity for any failure."""
        try:
            with self._stepper.holding(weights.values) if weights else nullcontext():
                losses: list[float] = self._stepper.evaluate(self._sample).losses.tolist()
        except KernelFaultError:
            return math.inf
        loss = sum(losses) / len(losses)
        return loss if math.isfinite(loss) else math.inf

    def _judge(self, loss: float, standard: float) -> None:
        good, self.finding = self._good, None
        if loss - standard > max(self._widest, _SWING_SHARE * abs(self._start.loss)):
            self._widest, verb = loss - standard, "rose" if loss > self._start.loss else "bounced"
            self.swing = (
                f"its steps overshot, and the loss {verb} from {standard:.3g} to {loss:.3g}"
            )
        if self._has_lost(loss, standard, _LOST_SHARE):
            kept = f"of step {good.learned.progress.step:,}" if self._lowest else "at its start"
            message = (
                f"Training diverged: the loss grew from {good.loss:.3g} to {loss:.3g}. The last "
                f"good weights are those {kept}. Try a lower learning rate, or gradient clipping."
            )
            nodes = [self._loss_node.name]
            self.finding = Finding(DIVERGED, "warning", nodes, message, confidence="observed")


@lru_cache(8)
def _drawn(rows: int, count: int) -> Array:
    return np.random.default_rng(0).choice(rows, count, replace=False)
