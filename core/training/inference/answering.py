"""Answers calls that give arrays by name, checking only once what depends on shape and dtype."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.lowering.input_binding import converted_rows, fit_rows, named_arrays
from gradloom.core.training.inference.frozen_graph import (
    Answers,
    Inference,
    Signature,
    signature_of,
)
from gradloom.core.training.inference.input_ranges import RangeCheck, range_check

_MAX_FORMS = 64

_Form = tuple[tuple[str, tuple[int, ...], np.dtype[Any]] | None, ...]
"""The name, shape and dtype of each array of a call; None for anything but a plain array."""


class _Route(NamedTuple):
    """What to do with the arrays of one form. They go by their place in the call."""

    conversions: list[tuple[int, Callable[[Array], Array]]]
    signature: Signature
    checks: list[tuple[int, RangeCheck]]


class Answerer:
    """With `by_rows`, the arrays must have equally many rows, as those for `fit` must."""

    def __init__(self, inference: Inference, by_rows: bool = False) -> None:
        self.inference = inference
        self._by_rows = by_rows
        self._routes: dict[_Form, _Route] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Answerer, (self.inference, self._by_rows)

    def answer(self, data: Mapping[str, Any]) -> tuple[Answers, list[str]]:
        """The wanted values, and warnings on arrays that are unlike those of training."""
        route = self._routes.get(_form_of(data)) if type(data) is dict else None
        if route is None:
            route, arrays = self._admit(data)
        else:
            arrays = _converted(route, list(data.values()))
        answers, warnings = self.inference.run_as(route.signature, arrays), []
        for place, check in route.checks:
            warnings += check.warnings(arrays[place])
        return answers, warnings

    def _admit(self, data: Mapping[str, object]) -> tuple[_Route, list[Array]]:
        document = self.inference.document
        given = named_arrays(document.graph, data)
        plain = {document.graph.nodes[node_id].name: array for node_id, array in given.items()}
        if (route := self._routes.get(form := _form_of(plain))) is not None:
            return route, _converted(route, list(given.values()))
        feeds = fit_rows(document.graph, given) if self._by_rows else self.inference.feeds(plain)
        route = _Route([], signature_of(feeds), [])
        for place, (name, (node_id, fed)) in enumerate(zip(plain, feeds.items(), strict=True)):
            if (fed.shape, fed.dtype) != (plain[name].shape, plain[name].dtype):
                route.conversions.append((place, partial(_fit, name, fed.shape, fed.dtype.name)))
            if node_id in self.inference.needed and (check := range_check(document, node_id, fed)):
                route.checks.append((place, check))
        if len(self._routes) >= _MAX_FORMS:
            self._routes.clear()
        self._routes[form] = route
        return route, list(feeds.values())


def _form_of(data: Mapping[str, Any]) -> _Form:
    return tuple(
        [(n, a.shape, a.dtype) if type(a) is np.ndarray else None for n, a in data.items()]
    )


def _converted(route: _Route, arrays: list[Array]) -> list[Array]:
    for place, fit in route.conversions:
        arrays[place] = fit(arrays[place])
    return arrays


def _fit(name: str, shape: tuple[int, ...], dtype: str, array: Array) -> Array:
    return converted_rows(array, dtype, f"'{name}'").reshape(shape)
