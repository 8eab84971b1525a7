"""The decision threshold of a model with two classes."""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError

UNNAMED_CLASSES = "0", "1"
"""The labels of a model that has no preprocessing to name them."""
STALE_THRESHOLD = (
    "The weights have changed since the threshold was chosen, so its recall and precision may "
    "have too. Choose it again."
)


@dataclass(frozen=True)
class Threshold:
    """The class `positive` is predicted if its probability is at least `probability`."""

    positive: str
    """A label, as `predict` writes it."""
    probability: float
    weights: int | None = field(default=None, compare=False, repr=False)
    """The checksum of the weights that it was chosen for. A model fills it in."""

    def __post_init__(self) -> None:
        given: object = self.probability
        if not isinstance(given, Real) or isinstance(given, bool) or not 0 <= float(given) <= 1:
            raise DataError(f"A threshold must be a probability from 0 to 1, not {given!r:.80}.")
        object.__setattr__(self, "probability", float(given))

    def __str__(self) -> str:
        return f"'{self.positive}' is predicted from a probability of {self.probability:.10g}"


def confidence_in(classes: Array, probabilities: Array) -> Array:
    """The probability of each predicted class. Under a threshold it need not be the highest."""
    return np.take_along_axis(probabilities, np.asarray(classes)[..., None], -1)[..., 0]
