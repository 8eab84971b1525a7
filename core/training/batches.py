"""Which rows each step takes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gradloom.core.data.splits import Split
from gradloom.core.dtypes import Array
from gradloom.core.graph.state import TrainingSettings

_SHUFFLE_STREAM = 1


class Stretch(NamedTuple):
    """Consecutive steps with batches of one size."""

    rows: Array
    """(steps, batch size) positions in the data."""

    @property
    def steps(self) -> int:
        return len(self.rows)

    @property
    def batch_size(self) -> int:
        return int(self.rows.shape[1])


class Batches:
    """A shuffle that depends only on the seed and the epoch's number."""

    def __init__(self, split: Split, settings: TrainingSettings) -> None:
        self._seed = settings.seed
        self.training_rows, self.validation_rows, _ = split
        self.batch_size = min(settings.batch_size, len(self.training_rows))
        self.steps_per_epoch = -(-len(self.training_rows) // self.batch_size)
        self._shuffled = -1, self.training_rows

    def training(self, epoch: int, position: int, max_steps: int) -> Stretch:
        """The next steps of an epoch, starting `position` rows into it."""
        if self._shuffled[0] != epoch and len(self.training_rows) > 1:
            generator = np.random.default_rng([self._seed, _SHUFFLE_STREAM, epoch])
            self._shuffled = epoch, generator.permutation(self.training_rows)
        return self._stretch(self._shuffled[1][position:], max_steps)

    def validation(self, max_steps: int) -> Iterator[Stretch]:
        remaining = self.validation_rows
        while len(remaining):
            stretch = self._stretch(remaining, max_steps)
            yield stretch
            remaining = remaining[stretch.rows.size :]

    def _stretch(self, remaining: Array, max_steps: int) -> Stretch:
        size = min(self.batch_size, len(remaining))
        steps = min(max_steps, len(remaining) // size)
        return Stretch(remaining[: steps * size].reshape(steps, size))
