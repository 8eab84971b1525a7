"""The kinds of setting that a node type can declare.

`validate` refuses a value of the wrong type. A value of the right type that cannot work, such as
zero units, is kept, and `problem` explains it as a finding.
"""

import csv
import json
import math
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import DTYPES
from gradloom.core.base.limits import MAX_RANK, MAX_WINDOW

NON_FINITE = ("nan", "inf", "-inf")
_LARGEST_INTEGER = 2**63 - 1
_LONGEST_GROUP = 60


class SettingError(Exception):
    """A refused value. It carries what the setting must be, such as 'a whole number'."""


def whole_number(value: object, expected: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise SettingError(expected)
    if abs(int(value)) > _LARGEST_INTEGER:
        raise SettingError(f"{expected} within 64 bits")
    return int(value)


def words_in(text: str) -> list[int | str]:
    """The items of a typed list such as '(batch, 64)' or 'batch × 64'."""
    words = [word for word in re.split(r"[\s,×()\[\]]+", text) if word and word != "x"]
    return [int(word) if re.fullmatch(r"-?\d{1,30}", word) else word for word in words]


@dataclass(frozen=True)
class Setting(ABC):
    """A node type's option, which validates, parses and formats its values."""

    name: str
    default: Any
    help: str
    optional: bool = False
    """Whether None is a value too."""

    def validate(self, value: object) -> Any:
        """The value in its stored, immutable form. Accepts what `to_json` gives."""
        return None if value is None and self.optional else self._validate(value)

    def parse(self, text: str) -> Any:
        """The value that a person means by this text."""
        text = text.strip()
        if self.optional and text.casefold() in ("", "none"):
            return None
        return self._validate(self._parse(text))

    def format(self, value: Any) -> str:
        """Text that `parse` reads back."""
        return "none" if value is None else self._format(value)

    def to_json(self, value: Any) -> object:
        return value

    def schema(self) -> dict[str, Any]:
        schema = {"anyOf": [self._schema(), {"type": "null"}]} if self.optional else self._schema()
        return {**schema, "description": self.help, "default": self.to_json(self.default)}

    def problem(self, value: Any) -> str | None:
        """What the value must be instead, if it cannot work."""
        return None

    @abstractmethod
    def _validate(self, value: object) -> Any: ...

    @abstractmethod
    def _schema(self) -> dict[str, Any]: ...

    def _parse(self, text: str) -> object:
        return text

    def _format(self, value: Any) -> str:
        return str(value)


@dataclass(frozen=True)
class Flag(Setting):
    def _validate(self, value: object) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise SettingError("true or false")
        return bool(value)

    def _parse(self, text: str) -> object:
        return {"true": True, "false": False}.get(text.casefold())

    def _schema(self) -> dict[str, Any]:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Integer(Setting):
    minimum: int | None = None

    def _validate(self, value: object) -> int:
        return whole_number(value, "a whole number")

    def _parse(self, text: str) -> object:
        words = words_in(text)
        return words[0] if len(words) == 1 else text

    def problem(self, value: int | None) -> str | None:
        if value is not None and self.minimum is not None and value < self.minimum:
            return f"at least {self.minimum}"
        return None

    def _schema(self) -> dict[str, Any]:
        return {"type": "integer"}


@dataclass(frozen=True)
class Number(Setting):
    bounds: tuple[float, float] | None = None
    may_be_nan: bool = False
    """Otherwise NaN stands for a value that an imported file did not keep."""

    def _validate(self, value: object) -> float:
        if isinstance(value, str) and value in NON_FINITE:
            return float(value)
        if not isinstance(value, Real) or isinstance(value, bool):
            raise SettingError("a number")
        try:
            return float(value)
        except OverflowError:
            raise SettingError("a number that fits float64") from None

    def _parse(self, text: str) -> object:
        try:
            return float(text)
        except ValueError:
            return text

    def _format(self, value: float) -> str:
        return repr(value).removesuffix(".0")

    def to_json(self, value: float | None) -> object:
        return value if value is None or math.isfinite(value) else repr(value)

    def problem(self, value: float | None) -> str | None:
        if value is None:
            return None
        if self.bounds is None:
            is_unknown = math.isnan(value) and not self.may_be_nan
            return "a number. It is not known, so enter it" if is_unknown else None
        low, high = self.bounds
        if low <= value <= high:
            return None
        return f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"

    def _schema(self) -> dict[str, Any]:
        return {"anyOf": [{"type": "number"}, {"enum": list(NON_FINITE)}]}


@dataclass(frozen=True)
class Choice(Setting):
    options: tuple[str, ...] = ()

    def _validate(self, value: object) -> str:
        if not isinstance(value, str) or value not in self.options:
            raise SettingError("one of " + ", ".join(self.options))
        return value

    def _schema(self) -> dict[str, Any]:
        return {"enum": list(self.options)}


@dataclass(frozen=True)
class Dtype(Choice):
    """A dtype by name; NumPy's dtypes and scalar types are understood too."""

    options: tuple[str, ...] = DTYPES

    def _validate(self, value: object) -> str:
        if isinstance(value, np.dtype | type):
            with suppress(TypeError):  # such as np.floating, which is no one dtype
                value = np.dtype(value).name
        return super()._validate(value)


@dataclass(frozen=True)
class Lengths(Setting):
    """A shape. A name in it is an axis whose length the data fixes."""

    named_axes: bool = True
    minimum: int = 0

    def _validate(self, value: object) -> tuple[int | str, ...]:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        expected = "a list of whole numbers" + (" and axis names" if self.named_axes else "")
        if not isinstance(value, list | tuple):
            raise SettingError(expected)
        if len(value) > MAX_RANK:
            raise SettingError(f"a shape within the limit of {MAX_RANK} axes")
        return tuple(
            str(length)
            if self.named_axes and isinstance(length, str) and length[:1].isidentifier()
            else whole_number(length, expected)
            for length in value
        )

    def _parse(self, text: str) -> object:
        return words_in(text)

    def _format(self, value: tuple[int | str, ...]) -> str:
        return ", ".join(map(str, value)) or "()"

    def problem(self, value: tuple[int | str, ...] | None) -> str | None:
        if any(isinstance(length, int) and length < self.minimum for length in value or ()):
            return f"a shape with no length below {self.minimum}"
        return None

    def _schema(self) -> dict[str, Any]:
        kinds = ["integer", "string"] if self.named_axes else "integer"
        return {"type": "array", "items": {"type": kinds}, "maxItems": MAX_RANK}


@dataclass(frozen=True)
class SubgraphName(Setting):
    """The name of one of the document's subgraphs; empty while none is chosen."""

    def _validate(self, value: object) -> str:
        if not isinstance(value, str):
            raise SettingError("a subgraph or its name")
        return value

    def _schema(self) -> dict[str, Any]:
        return {"type": "string"}


@dataclass(frozen=True)
class GroupName(Setting):
    """The name of an optimizer group; empty for none."""

    def _validate(self, value: object) -> str:
        if not isinstance(value, str) or not value.isprintable() or len(value) > _LONGEST_GROUP:
            raise SettingError(f"a name of up to {_LONGEST_GROUP} characters, such as 'generator'")
        return value.strip()

    def _schema(self) -> dict[str, Any]:
        return {"type": "string"}


@dataclass(frozen=True)
class PartName(Setting):
    """The name of one of a layer's tensors."""

    def _validate(self, value: object) -> str:
        if not isinstance(value, str) or not value.isprintable():
            raise SettingError("the name of one of a layer's tensors, such as 'weight'")
        return value

    def _schema(self) -> dict[str, Any]:
        return {"type": "string"}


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
    """A list of names, typed with commas between them, and quotes around one that holds a comma."""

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
    """Nested lists, typed as JSON.

    Round brackets do as well, and the outer ones may be left out.
    """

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
    """Padding as NumPy takes it: one number, one (before, after) pair, or a pair an axis."""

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
