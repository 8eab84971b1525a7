"""The kinds of setting whose values are lists."""

import csv
import json
import math
import re
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gradloom.core.limits import MAX_RANK, MAX_WINDOW
from gradloom.core.nodes.settings import NON_FINITE, Setting, SettingError, whole_number, words_in

_INTEGERS = {"type": "array", "items": {"type": "integer"}}


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _whole_numbers(value: object, expected: str) -> tuple[int, ...]:
    value = _plain(value)
    if not isinstance(value, list | tuple):
        raise SettingError(expected)
    return tuple(whole_number(item, expected) for item in value)


@dataclass(frozen=True)
class AxisNumbers(Setting):
    """A list of axes. A lone number is a list of one."""

    def _validate(self, value: object) -> tuple[int, ...]:
        return _whole_numbers([value] if isinstance(value, Integral) else value, "a list of axes")

    def _parse(self, text: str) -> object:
        return words_in(text)

    def _format(self, value: tuple[int, ...]) -> str:
        return ", ".join(map(str, value)) or "()"

    def _schema(self) -> dict[str, Any]:
        return {"anyOf": [{"type": "integer"}, _INTEGERS]}


@dataclass(frozen=True)
class Sizes(AxisNumbers):
    """One number for every axis of an image, or one for each."""

    minimum: int = 1
    maximum: int = MAX_WINDOW

    def _validate(self, value: object) -> Any:
        expected = "a whole number, or one for each axis"
        if isinstance(value, Integral):
            return whole_number(value, expected)
        sizes = _whole_numbers(value, expected)
        return sizes[0] if len(sizes) == 1 else sizes

    def _format(self, value: int | tuple[int, ...]) -> str:
        return str(value) if isinstance(value, int) else super()._format(value)

    def problem(self, value: int | tuple[int, ...] | None) -> str | None:
        sizes = (value,) if isinstance(value, int) else value or ()
        if all(self.minimum <= size <= self.maximum for size in sizes):
            return None
        return f"at least {self.minimum}, and within the limit of {self.maximum:,}"


@dataclass(frozen=True)
class Names(Setting):
    """Typed with commas between them, and quotes around one that holds a comma."""

    def _validate(self, value: object) -> tuple[str, ...]:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
            raise SettingError("a list of names")
        return tuple(names)

    def _parse(self, text: str) -> object:
        rows = csv.reader(text.splitlines(), skipinitialspace=True)
        return [name.strip() for row in rows for name in row if name.strip()]

    def _format(self, value: tuple[str, ...]) -> str:
        quoted = ('"' + n.replace('"', '""') + '"' if re.search('[,"]', n) else n for n in value)
        return ", ".join(quoted)

    def _schema(self) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "string"}}


@dataclass(frozen=True)
class _Nested(Setting):
    """Typed as JSON; round brackets do as well, and the outer ones may be left out."""

    def _parse(self, text: str) -> object:
        text = re.sub(r",\s*\]", "]", text.casefold().replace("(", "[").replace(")", "]"))
        text = re.sub(r"(-?inf|nan)", r'"\1"', text)
        for attempt in (text, f"[{text}]"):
            try:
                return json.loads(attempt)
            except (ValueError, RecursionError):
                continue
        return text

    def _format(self, value: Any) -> str:
        return json.dumps(self.to_json(value)).replace('"', "")


@dataclass(frozen=True)
class AxisLists(_Nested):
    """A list of axes for each of two operands."""

    def _validate(self, value: object) -> tuple[tuple[int, ...], ...]:
        expected = "a pair of axis lists, such as [[1], [0]]"
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise SettingError(expected)
        return tuple(_whole_numbers(axes, expected) for axes in value)

    def _schema(self) -> dict[str, Any]:
        return {"type": "array", "items": _INTEGERS, "minItems": 2, "maxItems": 2}


@dataclass(frozen=True)
class Margins(_Nested):
    """As NumPy's `pad` takes them: one number, one (before, after) pair, or a pair an axis."""

    def _validate(self, value: object) -> tuple[tuple[int, ...], ...]:
        expected = "a pair (before, after) for each axis, such as [[0, 0], [1, 2]]"
        value = _plain(value)
        if isinstance(value, Integral):
            value = [value, value]
        if not isinstance(value, list | tuple):
            raise SettingError(expected)
        listed = [value] if value and isinstance(value[0], Integral) else value
        pairs = tuple(_whole_numbers(pair, expected) for pair in listed)
        if any(len(pair) != 2 for pair in pairs):
            raise SettingError(expected)
        return pairs

    def problem(self, value: tuple[tuple[int, ...], ...]) -> str | None:
        return "at least 0 throughout" if any(min(pair) < 0 for pair in value) else None

    def _schema(self) -> dict[str, Any]:
        return {"anyOf": [{"type": "integer"}, _INTEGERS, {"type": "array", "items": _INTEGERS}]}


@dataclass(frozen=True)
class Tensor(_Nested):
    """A number, or rectangular nested lists of numbers."""

    def _validate(self, value: object) -> object:
        return _frozen(_plain(value), MAX_RANK)[0]

    def to_json(self, value: Any) -> object:
        if isinstance(value, tuple):
            return [self.to_json(item) for item in value]
        return repr(value) if isinstance(value, float) and not math.isfinite(value) else value

    def _schema(self) -> dict[str, Any]:
        return {"anyOf": [{"type": ["number", "boolean", "array"]}, {"enum": list(NON_FINITE)}]}


def _frozen(value: object, axes_left: int) -> tuple[object, tuple[int, ...]]:
    """The value as nested tuples, and its shape."""
    expected = f"a number, or rectangular lists of numbers with at most {MAX_RANK} axes"
    if isinstance(value, list | tuple) and axes_left:
        items = [_frozen(_plain(item), axes_left - 1) for item in value]
        shapes = {shape for _, shape in items}
        if len(shapes) > 1:
            raise SettingError(expected)
        return tuple(item for item, _ in items), (len(items), *next(iter(shapes), ()))
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise SettingError("made of numbers within 64 bits")
        return value, ()
    if isinstance(value, Real) or (isinstance(value, str) and value in NON_FINITE):
        return float(value), ()
    raise SettingError(expected)
