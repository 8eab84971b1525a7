"""The settings of a Formula: its expression, and its learnable scalars."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from gradloom.core.nodes.formula.parser import NUMBERS, names_in
from gradloom.core.nodes.formula.tokens import tokenize
from gradloom.core.nodes.settings import Setting, SettingError

MAX_LENGTH = 2000
_MOST_SCALARS = 100
_LARGEST_START = 1e38

Starts = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Expression(Setting):
    """The text of a formula. One that does not parse is kept, and is a finding."""

    def _validate(self, value: object) -> str:
        text = re.sub(r"\s", " ", value).strip() if isinstance(value, str) else None
        if text is None or not text.isprintable():
            raise SettingError("visible text, such as 'x * x'")
        if len(text) > MAX_LENGTH:
            raise SettingError(f"within the limit of {MAX_LENGTH:,} characters")
        return text

    def _schema(self) -> dict[str, Any]:
        return {"type": "string", "maxLength": MAX_LENGTH}


@dataclass(frozen=True)
class Scalars(Setting):
    """Names with starting values, typed as 'a = 1, b = 0'. A name alone starts at 1."""

    def _validate(self, value: object) -> Starts:
        expected = "names with their starting values, such as a = 1, b = 0.5"
        if isinstance(value, str):
            value = _pairs_in(value)
        entries = list(value.items()) if isinstance(value, Mapping) else value
        if not isinstance(entries, list | tuple):
            raise SettingError(expected)
        if len(entries) > _MOST_SCALARS:
            raise SettingError(f"at most {_MOST_SCALARS} scalars")
        starts: dict[str, float] = {}
        for entry in entries:
            match (entry, 1) if isinstance(entry, str) else entry:
                case (str(name), Real() as start) if _is_name(name):
                    if name in NUMBERS or name in starts:
                        raise SettingError(f"names that are free, and '{name}' is taken")
                    if not abs(start) <= _LARGEST_START:  # type: ignore[operator]
                        raise SettingError("names with finite starting values")
                    starts[name] = float(start)
                case _:
                    raise SettingError(expected)
        return tuple(sorted(starts.items()))

    def _format(self, value: Starts) -> str:
        return ", ".join(f"{name} = {start!r}".removesuffix(".0") for name, start in value)

    def to_json(self, value: Starts) -> object:
        return dict(value)

    def _schema(self) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": {"type": "number"}}


def _is_name(text: str) -> bool:
    return len(text) <= MAX_LENGTH and tokenize(text)[0][:2] == ("name", text)


def _pairs_in(text: str) -> list[tuple[str, float]]:
    pairs = []
    text = re.sub(r"\[(\w+),", r"\1=", text)  # a sweep lists them as [[a,1],[b,0]]
    joined = "=".join(side.strip() for side in text.replace(":", "=").split("="))
    for entry in re.findall(r"[^\s,;{}\[\]]+", joined):
        name, equals, start = entry.partition("=")
        try:
            pairs.append((name.strip("'\""), float(start) if equals else 1.0))
        except ValueError:
            pairs.append((entry, math.nan))
    return pairs


def inputs_of(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """A Formula's ports: the names in its expression that are not learnable."""
    learnable = dict(settings["learnable"])
    return tuple(name for name in names_in(settings["expression"]) if name not in learnable)
