"""The rows that a learner's model is scored on, and the changes of data that forfeit a score."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.data import Dataset, load_dataset, load_source
from gradloom.core.data.table import name_key
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import FixedData
from gradloom.core.document.sources import DataSource, FileData, files_of
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.results import Part
from gradloom.core.evaluation.units import as_used, features_in_own_units, in_own_units

_ROWS_COMPARED = 256
_TOKEN_SLACK = 0.02
"""A tokenizer that is fitted again may break ties another way."""
_UNDO = "Take that change back, reset the weights and train again."


@lru_cache(maxsize=1)
def load_fixed(fixed: FixedData) -> Dataset:
    """The data as it was handed out: split and encoded afresh, with nothing of the learner's."""
    return load_source(fixed.source, TrainingSettings(seed=fixed.seed, validation=fixed.validation))


def held_out_part(dataset: Dataset) -> Part:
    return "test" if len(dataset.split.test) else "validation"


class FairData:
    """A document's data, beside that of its lesson. Each member raises DataError if it is unfair.

    The learner's split history is only ever evidence against a score. It never picks the rows.
    """

    def __init__(self, document: Document, own: Dataset | None = None) -> None:
        assert document.lesson is not None
        self._document, self._own = document, own
        self._fixed, self._noun = document.lesson.data, document.lesson.kind

    @property
    def exists(self) -> bool:
        return self._fixed is not None or self._document.data_source is not None

    @property
    def is_replaced(self) -> bool:
        source = self._document.data_source
        return self._fixed is not None and _origin(source) != _origin(self._fixed.source)

    @cached_property
    def own(self) -> Dataset:
        """As the learner trains on it. Data that has replaced the lesson's is never read."""
        if self.is_replaced:
            raise DataError(f"The data is not the {self._noun}'s own. {_UNDO}")
        return self._own or load_dataset(self._document)

    @property
    def given(self) -> Dataset:
        return self.own if self._fixed is None else load_fixed(self._fixed)

    @cached_property
    def scored(self) -> Dataset:
        """The learner's columns and encoding, with the lesson's split."""
        own, given = self.own, self.given
        if own is given:
            return own
        self._require_same_columns()
        if given.tokens:
            self._require_same_text()
            return own
        if len(own.features) != len(given.features) or not _has_same_answers(own, given):
            raise DataError(f"The rows or their targets are not the {self._noun}'s own. {_UNDO}")
        held = getattr(given.split, held_out_part(given))
        if seen := len(np.intersect1d(held, own.split.training)):
            raise DataError(
                f"The split has been changed, so that {seen:,} of the {self._noun}'s "
                f"{len(held):,} held-out rows are training rows. {_UNDO}"
            )
        history = own.split_history or SplitHistory()  # with these rows, and any that it had
        if any(len(met) > len(own.features) for met in history.rows.values()):
            raise DataError(
                f"The weights have also trained on rows that are not the {self._noun}'s. "
                "Reset them and train again."
            )
        return replace(own, split=given.split)

    def require_same_task(self, of_classes: bool) -> None:
        """Refuse a graph that sets itself other answers than the lesson's, or only some of them."""
        whole, used = self.scored, as_used(self.scored, self._document.graph)
        if self._fixed is None or whole.tokens:
            return
        reconstructs = self._fixed.reconstructs
        if reconstructs is None:
            reconstructs = self.given.summary.classes is not None and not of_classes
        if reconstructs or whole.target is None:
            if used.target is not None or not _has_same_features(used, self.given):
                raise DataError("The loss must compare the prediction with all of the features.")
        elif used.target is None or used.target.shape != whole.target.shape:
            raise DataError(f"The loss must compare the prediction with the {self._noun}'s target.")

    def _require_same_columns(self) -> None:
        """Features may be left out, but a column that was kept from the model stays so."""
        own, given = self.own.preprocessing, self.given.preprocessing
        if own is None or given is None:
            return
        targets = [[name_key(e.name) for e in fitted.targets] for fitted in (own, given)]
        if targets[0] != targets[1] or (own.task, own.horizon) != (given.task, given.horizon):
            raise DataError(f"The target is not the {self._noun}'s own. {_UNDO}")
        allowed = {name_key(encoder.name) for encoder in given.features}
        if added := [e.name for e in own.features if name_key(e.name) not in allowed]:
            raise DataError(f"The {self._noun} does not let the model see {listed(added)}. {_UNDO}")
        if not set(own.known_ahead) <= set(given.known_ahead):
            raise DataError(f"The model knows more columns ahead than it may. {_UNDO}")

    def _require_same_text(self) -> None:
        pairs = zip(self.own.tokens, self.given.tokens, strict=True)
        counts = [(len(own), len(given)) for own, given in pairs]
        counts += [(self.own.summary.classes or 0, self.given.summary.classes or 0)]
        if any(abs(own - given) > _TOKEN_SLACK * given for own, given in counts):
            raise DataError(f"The text's tokens or its split have been changed. {_UNDO}")


def _origin(source: DataSource | None) -> object:
    return (source.origin, files_of(source)) if isinstance(source, FileData) else source


def _sample(dataset: Dataset) -> Array:
    return fixed_sample(np.arange(len(dataset.features)), _ROWS_COMPARED)


def _has_same_answers(own: Dataset, given: Dataset) -> bool:
    """In the target's own units, since a doctored scale would shrink every error."""
    if own.target is None or given.target is None:
        return own.target is given.target
    if own.summary.classes is not None:
        return own.names.classes == given.names.classes and np.array_equal(own.target, given.target)
    rows = _sample(given)
    answers = [
        in_own_units(dataset, np.asarray(target[rows]).reshape(len(rows), -1))
        for dataset, target in ((own, own.target), (given, given.target))
    ]
    return _is_close(*answers)


def _has_same_features(own: Dataset, given: Dataset) -> bool:
    rows = _sample(given)
    return _is_close(
        *(features_in_own_units(d, np.asarray(d.features[rows])) for d in (own, given))
    )


def _is_close(own: Array, given: Array) -> bool:
    return own.shape == given.shape and np.allclose(own, given, 1e-5, 1e-3 * float(given.std()))
