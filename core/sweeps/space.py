"""All the settings that a sweep may try."""

import math
from collections.abc import Mapping
from itertools import product
from random import Random
from typing import Any

from gradloom.core.base.errors import DataError
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import (
    checked_distribution,
    effective_hyperparameters,
    hyperparameter_name,
    search_space_of,
    training_values,
    user_of,
    with_values,
)
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Distribution,
    Hyperparameter,
    RangeDistribution,
    value_text,
)

Point = Mapping[str, Any]
"""By hyperparameter name, as Optuna stores it: a number in a range, or a listed value as text."""

_SWITCHES = Hyperparameter(None, "optimizer"), Hyperparameter(None, "schedule")


class SearchSpace:
    """A document's search space, with its hyperparameters by name."""

    def __init__(self, document: Document) -> None:
        search_space = search_space_of(document)
        if not search_space:
            raise DataError("Nothing varies. Mark a setting as a range or a list first.")
        self.hyperparameters = {
            hyperparameter_name(document, hyperparameter): hyperparameter
            for hyperparameter in search_space
        }
        self.distributions = {
            name: checked_distribution(document, hyperparameter, search_space[hyperparameter])
            for name, hyperparameter in self.hyperparameters.items()
        }
        self._training = document.training
        effective = effective_hyperparameters(document)
        for name, hyperparameter in self.hyperparameters.items():
            if hyperparameter.node_id is None and name not in effective:
                ((switch, choice),) = user_of(name).items()
                raise DataError(
                    f"Varying {name} would change nothing, since no trial's {switch} has it. "
                    f"Choose one that does, as with {switch}={choice}."
                )

    @property
    def size(self) -> int:
        """How many different trials there are."""
        switches = {
            n: v for n, v in self.distributions.items() if self.hyperparameters[n] in _SWITCHES
        }
        lists = [v.values for v in switches.values() if isinstance(v, CategoricalDistribution)]
        total = 0
        for chosen in product(*lists):
            counted = self._in_effect(dict(zip(switches, chosen, strict=True))) - {*switches}
            total += math.prod(_size(self.distributions[name]) for name in counted)
        return total

    def values(self, point: Point) -> dict[Hyperparameter, Any]:
        """A point's values, without those that its optimizer or schedule lacks."""
        values = {
            name: next(value for value in distribution.values if value_text(value) == point[name])
            if isinstance(distribution, CategoricalDistribution)
            else _shortened(point[name], distribution)
            for name, distribution in self.distributions.items()
        }
        in_effect = self._in_effect(values)
        return {
            self.hyperparameters[name]: value for name, value in values.items() if name in in_effect
        }

    def named(self, values: Mapping[Hyperparameter, Any]) -> dict[str, Any]:
        """The values as a trial records them, which strict JSON can hold."""
        return {
            name: _recorded(values.get(hyperparameter))
            for name, hyperparameter in self.hyperparameters.items()
        }

    def identity(self, point: Point) -> str:
        """A key that is equal for two points that would train the same."""
        return repr(self.values(point))

    def random_point(self, random: Random) -> Point:
        return {
            name: _draw(distribution, random) for name, distribution in self.distributions.items()
        }

    def _in_effect(self, values: Mapping[str, Any]) -> set[str]:
        switched = {
            name: value for name, value in values.items() if self.hyperparameters[name] in _SWITCHES
        }
        present = training_values(with_values(self._training, switched))
        return {name for name in self.hyperparameters if name in present or not user_of(name)}


def _shortened(number: float, span: RangeDistribution) -> float:
    """The number in six digits, which people can type, unless the range is too narrow."""
    if isinstance(number, int) or span.high - span.low < max(abs(span.low), abs(span.high)) / 10:
        return number
    return min(max(float(f"{number:.6g}"), span.low), span.high)


def _recorded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_recorded, value))
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def _size(distribution: Distribution) -> int:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.values)
    low, high = distribution.low, distribution.high
    spacing = 1 if isinstance(low, int) else math.ulp(max(abs(low), abs(high)))
    return int((high - low) // spacing) + 1


def _draw(distribution: Distribution, random: Random) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return value_text(random.choice(distribution.values))
    low, high = distribution.low, distribution.high
    if isinstance(low, int):
        return random.randint(low, int(high))
    if distribution.log and high > 2 * low:
        return min(max(math.exp(random.uniform(math.log(low), math.log(high))), low), high)
    return min(random.uniform(low, high), high)
