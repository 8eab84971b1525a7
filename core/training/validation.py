"""Scores the held-out rows after each epoch, and names those that have no finite score."""

from collections.abc import Callable, Mapping

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import FLOATS, Array, dtype_for
from gradloom.core.base.lazy_arrays import by_blocks, finite_rows, lazy_rows
from gradloom.core.training.batches import Batches, BatchIndices
from gradloom.core.training.means import Means
from gradloom.core.training.steps.stepper import Logs, Stepper


class Validator:
    """Scores the validation rows with the present weights."""

    def __init__(
        self,
        stepper: Stepper,
        batches: Batches,
        capacity: int,
        data: Mapping[str, Array],
        loss_name: str,
        name_of: Callable[[int], str],
    ) -> None:
        """`data` goes by Input name, and `name_of` words a row's number for the user."""
        self.findings: list[Finding] = []
        self._stepper, self._batches, self._capacity = stepper, batches, capacity
        self._data, self._loss_name, self._name_of = data, loss_name, name_of
        self._has_checked_data = False

    def scores(
        self, metric: str | None, known: Logs | None = None
    ) -> tuple[float | None, float | None]:
        """The loss and the metric. Neither, if no row is held out or the loss is not finite.

        `known` are the logs of the first full batches, if those have just been evaluated.
        """
        held_out = Means()
        if known is not None and np.isfinite(known.losses).all():
            held_out.add(known, self._batches.batch_size)
        for indices in self._batches.validation(self._capacity, held_out.rows):
            logs = self._stepper.evaluate(indices)
            if not np.isfinite(logs.losses).all():
                if self._leave_out_bad_data():
                    return self.scores(metric)
                self._blame_model(indices.rows[np.isfinite(logs.losses).argmin()])
                return None, None
            held_out.add(logs, indices.batch_size)
        return held_out.result(metric) if held_out.rows else (None, None)

    def _leave_out_bad_data(self) -> bool:
        """Drop validation rows that hold NaN or infinity, and say whether there were any.

        Only once a loss has failed, since a graph may deal with NaN itself.
        """
        if self._has_checked_data:
            return False
        self._has_checked_data, found = True, len(self.findings)
        for name, array in self._data.items():
            rows = self._batches.validation_rows
            if dtype_for(array) not in FLOATS:
                continue
            is_bad = ~by_blocks(finite_rows, lazy_rows(array, rows))
            if count := int(is_bad.sum()):
                self._batches.validation_rows = rows[~is_bad]
                more = f", and in {count - 1:,} more" if count > 1 else ""
                self._report(
                    name,
                    f"Input '{name}' holds NaN or infinity in validation "
                    f"{self._name_of(int(rows[is_bad][0]))}{more}. The validation score leaves "
                    "such rows out. Fill them in, or remove them.",
                )
        return len(self.findings) > found

    def _blame_model(self, batch: Array) -> None:
        """Name a row whose data is finite, but whose loss is not.

        Leaving these rows out would flatter the model, so the epoch has no score.
        """
        if any(finding.nodes == [self._loss_name] for finding in self.findings):
            return
        while len(np.unique(batch)) > 1:  # halves, repeated to the size that is already planned
            halves = [np.resize(half, len(batch)) for half in np.array_split(np.unique(batch), 2)]
            is_sound = np.isfinite(self._stepper.evaluate(BatchIndices(halves[0][None])).losses[0])
            batch = halves[int(is_sound)]
        self._report(
            self._loss_name,
            f"The loss is NaN or infinity for validation {self._name_of(int(batch[0]))}, although "
            "its data is finite, so that epoch has no validation score. Look for a value far "
            "from the others in that row, or lower the learning rate.",
        )

    def _report(self, node: str, message: str) -> None:
        finding = Finding("non-finite", "warning", [node], message, confidence="observed")
        self.findings = [*self.findings, finding]
