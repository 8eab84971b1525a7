"""Spreads the work of a frozen body over a run's first epoch, so that the run stays responsive."""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.training.batches import Batches, BatchIndices
from gradloom.core.training.frozen_body.body import FrozenBody, cut_of
from gradloom.core.training.frozen_body.cut import has_frozen_layers
from gradloom.core.training.steps.answer_tables import comparison

_DROPOUT_NOTE = (
    "A Dropout among the frozen layers changes their results at every step, so they have to run "
    "in every epoch. Bypass it, and they run once."
)
_AUGMENTATION_NOTE = (
    "Augmentation changes the pictures at every step, so the frozen layers have to run in every "
    "epoch. Without it they run once, and later epochs take next to no time."
)
_ROWS_AT_ONCE = 32
_LEAST_GAIN = 1.5
"""A note is worth giving if so many times as much work could be cached."""


def body_for_run(
    document: Document, arrays: Mapping[int, Array], augmented: Collection[int], device: str
) -> tuple[FrozenBody | None, str | None]:
    """The run's frozen body, and a note if augmentation or a Dropout keeps it from being cached."""
    if not has_frozen_layers(graph := document.graph):
        return None, None
    roots = {loss.id for loss in graph.losses()}
    if (compared := comparison(graph, arrays)) is not None:
        roots |= {compared.prediction, compared.target}
    body = FrozenBody.of(document, arrays, roots, device, augmented, is_run=True)
    drops = any(not n.is_bypassed for scope in graph.scopes() for n in scope.of_type("Dropout"))
    best = cut_of(document, arrays, roots, draws=False) if augmented or drops else None
    if best is None or best.work <= _LEAST_GAIN * (body.whole_work if body else 0):
        return body, None
    return body, _DROPOUT_NOTE if set(augmented).isdisjoint(best.inputs) else _AUGMENTATION_NOTE


class CacheFiller:
    """Keeps runs of steps short while they meet new rows, and fills in the validation rows too."""

    def __init__(self, body: FrozenBody, batches: Batches) -> None:
        self.body, self._batches = body, batches
        self._is_done = False

    @property
    def progress(self) -> tuple[int, int] | None:
        """The rows that have been through the body, and all. None unless it is computing them."""
        if not self.body.computed_rows or not (left := self._unmet):
            return None
        total = len(self._batches.training_rows) + len(self._batches.validation_rows)
        return total - left, total

    @property
    def work(self) -> int:
        """What another row may take. Earlier runs do not count, so that findings repeat."""
        return self.body.work if self._unmet or not self.body.fits else 0

    @property
    def _unmet(self) -> int:
        parts = (
            () if self._is_done else (self._batches.training_rows, self._batches.validation_rows)
        )
        return sum(len(self.body.unmet(rows)) for rows in parts)

    def fill(self) -> Iterator[tuple[int, int]]:
        """Pass all rows through the body now, if they can be kept. Yields those done, and all."""
        rows = np.concatenate([self._batches.training_rows, self._batches.validation_rows])
        size = max(self.body.rows_a_call, _ROWS_AT_ONCE)
        for start in range(0, len(rows) if self.body.fits else 0, size):
            yield start, len(rows)
            self.body.records(rows[start : start + size])

    def prepared(self, indices: BatchIndices) -> BatchIndices:
        """The first of these steps whose rows are quick to get. There is at least one."""
        body, batches = self.body, self._batches
        if self._is_done:
            return indices
        lacking = body.lacks(indices.rows).sum(axis=1).cumsum()
        if not lacking[-1]:
            rows = np.concatenate([batches.training_rows, batches.validation_rows])
            if not body.lacks(rows).any():
                self._is_done = True
                body.release_plans()
            return indices
        indices = BatchIndices(indices.rows[: max(int((lacking <= body.rows_a_call).sum()), 1)])
        if not body.is_full and (left := len(body.unmet(batches.training_rows))):
            waiting = body.unmet(batches.validation_rows)
            body.records(waiting[: math.ceil(len(waiting) * indices.rows.size / left)])
            body.records(indices.rows.ravel())  # here Ctrl-C need not wait, as it does in a step
        return indices
