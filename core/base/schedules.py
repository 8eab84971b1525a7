"""Learning-rate schedules. Each depends only on how far training has come, so a resume is exact."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.numeric_settings import Allowed, NumericSettings


@dataclass(frozen=True)
class Schedule(NumericSettings):
    epochs: float = 10.0

    def _allowed(self, setting: str) -> Allowed:
        if setting == "epochs":
            return Allowed("above 0", lambda value: value > 0)
        return Allowed("from 0 to 1", lambda value: value <= 1)

    @abstractmethod
    def factors(self, elapsed: Array) -> Array:
        """What the learning rate is multiplied by after so many epochs, fractions included."""


@dataclass(frozen=True)
class StepDecay(Schedule):
    """Multiplies the learning rate by `factor` every `epochs` epochs."""

    factor: float = 0.1

    def factors(self, elapsed: Array) -> Array:
        factors: Array = self.factor ** np.floor(elapsed / self.epochs)
        return factors


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """Lowers the learning rate along half a cosine over `epochs`, to `factor` times its start.

    Training on starts a new cycle at the full rate.
    """

    factor: float = 0.0

    def factors(self, elapsed: Array) -> Array:
        height = (1 + np.cos(np.pi * (elapsed % self.epochs / self.epochs))) / 2
        factors: Array = self.factor + (1 - self.factor) * height
        return factors


SCHEDULES: dict[str, type[Schedule]] = {kind.__name__: kind for kind in (StepDecay, CosineDecay)}
