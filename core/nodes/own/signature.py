"""Reads a node type's ports, settings and help from a user's function."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_origin

import numpy as np

from gradloom.core.base.errors import GraphError
from gradloom.core.nodes.settings import (
    AxisNumbers,
    Choice,
    Flag,
    Integer,
    Number,
    Setting,
    SettingError,
)

_RESERVED = ("name", "init", "trainable", "rate_multiplier", "group")


@dataclass(frozen=True)
class _Text(Setting):
    def _validate(self, value: object) -> str:
        if not isinstance(value, str):
            raise SettingError("a text")
        return value

    def _schema(self) -> dict[str, Any]:
        return {"type": "string"}


_KINDS: dict[object, type[Setting]] = {
    bool: Flag,
    int: Integer,
    float: Number,
    str: _Text,
    tuple: AxisNumbers,
}


@dataclass(frozen=True)
class Signature:
    help: str
    ports: tuple[str, ...]
    required_ports: int
    more_ports: str | None
    settings: tuple[Setting, ...]
    positional: tuple[str, ...]
    """The ports and settings that the function takes by place, in its order."""


def read_signature(function: Callable[..., Any]) -> Signature:
    parameters = _parameters(function)
    by_place = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    ports = [p for p in by_place if p.default is p.empty or p.default is None]
    names = tuple(port.name for port in ports)
    more = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
    text, settings = inspect.getdoc(function) or "", []
    for parameter in parameters:
        if parameter.name not in (*names, more) and parameter.kind is not parameter.VAR_KEYWORD:
            line = re.search(rf"^[ \t]*{parameter.name}: *(.+)$", text, re.MULTILINE)
            text = text.replace(line[0], "", 1) if line else text
            settings.append(_setting(parameter, line[1] if line else "A setting of this node."))
    return Signature(
        help=" ".join(text.split()),
        ports=names,
        required_ports=sum(port.default is port.empty for port in ports),
        more_ports=more,
        settings=tuple(settings),
        positional=tuple(p.name for p in by_place),
    )


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those after the builder."""
    if not callable(function):
        raise GraphError("@node_type belongs above a function.")
    signature = inspect.signature(function)
    with suppress(Exception):  # an annotation may name what only a type checker imports
        signature = inspect.signature(function, eval_str=True)
    parameters = list(signature.parameters.values())
    if not parameters or parameters[0].kind > parameters[0].POSITIONAL_OR_KEYWORD:
        raise GraphError("Its function must take the builder first, as in `def bent(b, x)`.")
    return parameters[1:]


def _setting(parameter: inspect.Parameter, help: str) -> Setting:
    name, default, annotation = parameter.name, parameter.default, parameter.annotation
    default = default.item() if isinstance(default, np.generic) else default
    if name in _RESERVED:
        raise GraphError(f"Gradloom keeps the name '{name}' for itself. Rename that setting.")
    if get_origin(annotation) is Literal and isinstance(default, str):
        setting: Setting = Choice(name, default, help, options=get_args(annotation))
    elif kind := Number if annotation is float else _KINDS.get(type(default)):
        setting = kind(name, default, help)
    else:
        kinds = "a number, True or False, a text, or a tuple of whole numbers"
        raise GraphError(f"The setting '{name}' needs a default that is {kinds}.")
    try:
        return replace(setting, default=setting.validate(default))
    except SettingError as expected:
        raise GraphError(f"The default of '{name}' must be {expected}.") from None
