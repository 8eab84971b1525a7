"""Which rows each step takes."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.state import TrainingSettings

_SHUFFLE_STREAM = 1
_MOST_ROWS_KEPT, _EPOCHS_KEPT = 4096, 64
"""Every fresh model and trial starts with the same shuffles, each as dear as ten tiny steps."""


class BatchIndices(NamedTuple):
    """The rows of consecutive steps, with batches of one size."""

    rows: Array
    """(steps, batch size) positions in the data."""

    @property
    def steps(self) -> int:
        return len(self.rows)

    @property
    def batch_size(self) -> int:
        return int(self.rows.shape[1])


class Batches:
    """Cuts the rows into batches, in a shuffle that depends only on the seed and the epoch."""

    def __init__(self, split: Split, settings: TrainingSettings, a_pass: int | None = None) -> None:
        """`a_pass` is how many rows cover the data once, if they overlap."""
        self._seed = settings.seed
        self.training_rows, self.validation_rows, _ = split
        self.batch_size = min(settings.batch_size, len(self.training_rows))
        steps = settings.steps_per_epoch or math.ceil(
            (a_pass or len(split.training)) / self.batch_size
        )
        most = steps * self.batch_size
        self.epoch_rows = min(len(self.training_rows), most)
        self.steps_per_epoch = math.ceil(self.epoch_rows / self.batch_size)
        self._shuffled = -1, self.training_rows

    @property
    def spans_epochs(self) -> bool:
        """Whether nothing has to happen between two epochs: no short batch and no validation."""
        return not len(self.validation_rows) and not self.epoch_rows % self.batch_size

    def training(
        self, epoch: int, position: int, max_steps: int, last_epoch: int = 0
    ) -> BatchIndices:
        """The next steps, starting `position` rows into an epoch and going on up to the last."""
        parts = [self._order(epoch)[position:]]
        rows = len(parts[0])
        while (
            epoch < last_epoch and rows < max_steps * self.batch_size and not rows % self.batch_size
        ):
            epoch += 1
            parts.append(self._order(epoch))
            rows += self.epoch_rows
        return self._indices(parts[0] if len(parts) == 1 else np.concatenate(parts), max_steps)

    def validation(self, max_steps: int, start: int = 0) -> Iterator[BatchIndices]:
        remaining = self.validation_rows[start:]
        while len(remaining):
            indices = self._indices(remaining, max_steps)
            yield indices
            remaining = remaining[indices.rows.size :]

    def _order(self, epoch: int) -> Array:
        """An epoch's rows. A short one takes the next of a shuffle, and then of the one after."""
        shuffle, start = divmod(epoch * self.epoch_rows, len(self.training_rows))
        rows = self._shuffle(shuffle)[start : start + self.epoch_rows]
        if lacking := self.epoch_rows - len(rows):
            return np.concatenate([rows, self._shuffle(shuffle + 1)[:lacking]])
        return rows

    def _shuffle(self, epoch: int) -> Array:
        if self._shuffled[0] != epoch and len(self.training_rows) > 1:
            is_kept = len(self.training_rows) <= _MOST_ROWS_KEPT and epoch < _EPOCHS_KEPT
            shuffle = _kept_shuffle if is_kept else _shuffle
            places = shuffle(self._seed, epoch, len(self.training_rows))
            self._shuffled = epoch, self.training_rows[places]
        return self._shuffled[1]

    def _indices(self, remaining: Array, max_steps: int) -> BatchIndices:
        size = min(self.batch_size, len(remaining))
        steps = min(max_steps, len(remaining) // size)
        return BatchIndices(remaining[: steps * size].reshape(steps, size))


def _shuffle(seed: int, epoch: int, rows: int) -> Array:
    return np.random.default_rng([seed, _SHUFFLE_STREAM, epoch]).permutation(rows)


_kept_shuffle = lru_cache(_EPOCHS_KEPT)(_shuffle)
