"""The optimizers, as immutable settings with PyTorch's formulas and defaults.

The engine applies a per-element update `rule`. Whatever depends only on the settings and the step
number is worked out here, as one row of coefficients a step, so it can change without a new plan.
"""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.numeric_settings import Allowed, NumericSettings

COEFFICIENT_COUNT = 9

_BELOW_ONE = frozenset({"beta1", "beta2", "alpha", "rho"})


@dataclass(frozen=True)
class Optimizer(NumericSettings):
    lr: float = 1e-3

    rule: ClassVar[str]
    moment_count: ClassVar[int]

    @np.errstate(over="ignore", invalid="ignore")  # the step that takes the row reports it
    def coefficients(self, steps: Array, rate_factors: Array | float = 1.0) -> Array:
        """One row for each step number (from 1), in the order that the rule unpacks."""
        table = np.zeros((len(steps), COEFFICIENT_COUNT))
        columns = self._columns(steps.astype(np.float64), self.lr * rate_factors)
        for column, values in enumerate(columns):
            table[:, column] = values
        return table

    def _allowed(self, setting: str) -> Allowed:
        if setting in _BELOW_ONE:
            return Allowed("from 0 to below 1", lambda value: value < 1)
        return Allowed("that is finite and not negative", lambda _: True)

    @abstractmethod
    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]: ...


@dataclass(frozen=True)
class SGD(Optimizer):
    """Plain gradient descent."""

    weight_decay: float = 0.0

    rule = "sgd"
    moment_count = 0

    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]:
        return self.weight_decay, lr


@dataclass(frozen=True)
class Momentum(Optimizer):
    """Gradient descent along a decaying sum of past gradients."""

    momentum: float = 0.9
    weight_decay: float = 0.0

    rule = "momentum"
    moment_count = 1

    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]:
        return self.weight_decay, lr, self.momentum


@dataclass(frozen=True)
class AdaGrad(Optimizer):
    """Steps decay_factor with the sum of all past squared gradients."""

    lr: float = 1e-2
    eps: float = 1e-10
    weight_decay: float = 0.0

    rule = "rms"
    moment_count = 1

    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]:
        return self.weight_decay, lr, 1.0, 1.0, self.eps


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """Steps are scaled by a running mean of squared gradients."""

    lr: float = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0

    rule = "rms"
    moment_count = 1

    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]:
        return self.weight_decay, lr, self.alpha, 1 - self.alpha, self.eps


@dataclass(frozen=True)
class _AdamFamily(Optimizer):
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0

    rule = "adam"
    moment_count = 2

    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]:
        weight_decay, decay_factor = self._decay(lr)
        gradient_factor, mean_factor = self._step_factors(steps)
        return (
            weight_decay,
            decay_factor,
            lr * gradient_factor,
            lr * mean_factor,
            1 - self.beta1,
            self.beta2,
            1 - self.beta2,
            1 / np.sqrt(1 - self.beta2**steps),  # the second moment's bias correction
            self.eps,
        )

    def _decay(self, lr: Array | float) -> tuple[float, Array | float]:
        """The L2 decay added to the gradient, and the decoupled one, as a factor on the weight."""
        return self.weight_decay, 1.0

    def _step_factors(self, steps: Array) -> tuple[Array | float, Array]:
        """The bias-corrected factors on the gradient and on its running mean, in a step."""
        return 0.0, 1 / (1 - self.beta1**steps)


@dataclass(frozen=True)
class Adam(_AdamFamily):
    """Momentum and RMSprop together, corrected for their start at zero."""


@dataclass(frozen=True)
class AdamW(_AdamFamily):
    """Adam whose weight decay shrinks the weights directly."""

    weight_decay: float = 1e-2

    def _decay(self, lr: Array | float) -> tuple[float, Array | float]:
        return 0.0, 1 - lr * self.weight_decay


@dataclass(frozen=True)
class NAdam(_AdamFamily):
    """Adam with Nesterov's look-ahead."""

    lr: float = 2e-3
    momentum_decay: float = 4e-3

    def _step_factors(self, steps: Array) -> tuple[Array | float, Array]:
        now = _scheduled_momentum(self.beta1, self.momentum_decay, steps)
        ahead = _scheduled_momentum(self.beta1, self.momentum_decay, steps + 1)
        products = _momentum_products(self.beta1, self.momentum_decay)
        product = products[np.minimum(steps.astype(np.int64), len(products)) - 1]
        return (1 - now) / (1 - product), ahead / (1 - product * ahead)


@dataclass(frozen=True)
class AdaDelta(Optimizer):
    """Steps are scaled by the ratio of past steps to past gradients."""

    lr: float = 1.0
    rho: float = 0.9
    eps: float = 1e-6
    weight_decay: float = 0.0

    rule = "adadelta"
    moment_count = 2

    def _columns(self, steps: Array, lr: Array | float) -> tuple[Array | float, ...]:
        return self.weight_decay, lr, self.rho, 1 - self.rho, self.eps


def _scheduled_momentum(beta1: float, decay: float, steps: Array) -> Array:
    momentum: Array = beta1 * (1 - 0.5 * 0.96 ** (steps * decay))
    return momentum


@lru_cache(maxsize=8)
def _momentum_products(beta1: float, decay: float) -> Array:
    """NAdam's running product of momenta, up to the step at which it stops mattering."""
    count = 256
    while True:
        products = np.cumprod(_scheduled_momentum(beta1, decay, np.arange(1.0, count + 1)))
        if products[-1] < 1e-20 or count >= 1 << 22:
            return products
        count *= 4


OPTIMIZERS: dict[str, type[Optimizer]] = {
    kind.__name__: kind for kind in (SGD, Momentum, AdaGrad, RMSprop, Adam, AdamW, NAdam, AdaDelta)
}


def switched(old: Optimizer, name: str) -> Optimizer:
    """An optimizer of this type. A rate or decay that was chosen carries over, unlike a default."""
    if name == old.name:
        return old
    now, defaults = asdict(old), asdict(type(old)())
    chosen = {key: now[key] for key in ("lr", "weight_decay") if now[key] != defaults[key]}
    return OPTIMIZERS[name](**chosen)
