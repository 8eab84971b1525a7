"""The distribution that a setting gets when it first joins the search space."""

import math

from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import (
    checked_distribution,
    declared_setting,
    hyperparameter_value,
)
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Distribution,
    Hyperparameter,
    RangeDistribution,
)
from gradloom.core.nodes.settings import Choice, Flag, Number

LEARNING_RATE = Hyperparameter(None, "learning_rate")

_USUAL: dict[str, Distribution] = {
    "weight_decay": RangeDistribution(1e-6, 0.01, log=True),
    "momentum": RangeDistribution(0.5, 0.99),
    "beta1": RangeDistribution(0.8, 0.99),
    "beta2": RangeDistribution(0.9, 0.9999),
    "alpha": RangeDistribution(0.8, 0.999),
    "rho": RangeDistribution(0.8, 0.999),
    "warmup_steps": CategoricalDistribution((0, 50, 200)),
    "clip_norm": RangeDistribution(0.1, 10.0, log=True),
    "patience": CategoricalDistribution((2, 5, 10)),
    "schedule_epochs": CategoricalDistribution((5, 10, 20)),
    "schedule_factor": RangeDistribution(0.1, 0.9),
    "seed": CategoricalDistribution((0, 1, 2, 3, 4)),
}
_USUAL_RATE = 0.003


def suggested_distribution(document: Document, hyperparameter: Hyperparameter) -> Distribution:
    """Values around the present one, or just that one where there is no telling."""
    alone = CategoricalDistribution((hyperparameter_value(document, hyperparameter),))
    try:
        return checked_distribution(
            document, hyperparameter, _around(document, hyperparameter) or alone
        )
    except GradloomError:
        return alone


def _around(document: Document, hyperparameter: Hyperparameter) -> Distribution | None:
    setting, value = (
        declared_setting(document, hyperparameter),
        hyperparameter_value(document, hyperparameter),
    )
    if hyperparameter.node_id is None and hyperparameter.setting in _USUAL:
        return _USUAL[hyperparameter.setting]
    if isinstance(setting, Choice):
        return CategoricalDistribution((*[None] * setting.optional, *setting.options))
    if isinstance(setting, Flag):
        return CategoricalDistribution((True, False))
    if hyperparameter == LEARNING_RATE:
        return _magnitudes(value or _USUAL_RATE, 33)
    if isinstance(setting, Number):
        if setting.bounds is not None and setting.bounds[1] <= 1:
            return RangeDistribution(setting.bounds[0], max(0.5, value or 0))
        return (
            _magnitudes(value, 10)
            if value and 0 < value < math.inf
            else RangeDistribution(0.0, 1.0)
        )
    if not isinstance(value, int) or value < 0:
        return None
    near = {value // 2, value, 2 * value} if value > 3 else {value, value + 1, value + 2}
    if hyperparameter.setting == "kernel":
        near = {value - 2, value, value + 2}
    return CategoricalDistribution(tuple(sorted(n for n in near if setting.problem(n) is None)))


def _magnitudes(value: float, factor: float) -> RangeDistribution:
    powers = (round(math.log10(value) + side * math.log10(factor)) for side in (-1, 1))
    low, high = (float(f"1e{power}") for power in powers)
    return RangeDistribution(low, high, log=True)
