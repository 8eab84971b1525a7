"""Makes a node type of a user's function."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from gradloom.core.base.errors import GraphError
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import DtypeError, ShapeError
from gradloom.core.nodes.declaration import (
    BUILT_IN_TYPES,
    GROUP,
    NODE_TYPES,
    RATE_MULTIPLIER,
    Family,
    NodeBuilder,
    NodeError,
    NodeType,
)
from gradloom.core.nodes.own.builder import OwnBuilder, Tensor
from gradloom.core.nodes.own.probe import may_have_weights
from gradloom.core.nodes.own.signature import Signature, read_signature
from gradloom.core.nodes.plugins import SCRIPT, described
from gradloom.core.nodes.settings import Setting, SettingError
from gradloom.core.nodes.weights import TRAINABLE

Function = TypeVar("Function", bound=Callable[..., Any])

_LONGEST_NAME = 60


def node_type(name: str) -> Callable[[Function], Function]:
    """Declare a node type by a function `(b, *inputs, **settings)` that computes its output.

    `b` builds what operators cannot. A parameter with a default is a setting, and the docstring is
    the help. The gradient, the analysis and the exports follow from the function.
    """
    if not isinstance(name, str):
        raise GraphError('node_type takes the name of the type, as in @node_type("Bent").')

    def declare(function: Function) -> Function:
        package = NODE_TYPES.plugins.package_of(getattr(function, "__module__", None) or "")
        if package == SCRIPT:
            NODE_TYPES.plugins.load()  # their names are theirs, whoever comes first
        is_change = package == SCRIPT or name in NODE_TYPES.own
        try:
            _require_free(name, package, function)
            NODE_TYPES.own[name] = _declaration(name, package, function)
        except GraphError as error:
            if package == SCRIPT:
                raise GraphError(f"The node type {name!r} cannot be declared. {error}") from None
            NODE_TYPES.plugins.report(package, f"cannot add the node type {name!r}. {error}")
        NODE_TYPES.revision += is_change
        return function

    return declare


def _require_free(name: str, package: str, function: Callable[..., Any]) -> None:
    is_plain = name.isprintable() and name == name.strip() and not {".", "/"} & set(name)
    if not is_plain or not 0 < len(name) <= _LONGEST_NAME:
        raise GraphError(f"A name has 1 to {_LONGEST_NAME} characters, and no dot or slash.")
    if name in BUILT_IN_TYPES:
        raise GraphError("That name is taken by a built-in type.")
    if (earlier := NODE_TYPES.own.get(name)) is None or earlier.package == package == SCRIPT:
        return
    assert isinstance(earlier.expand, _Expansion)
    if _place(earlier.expand.function) != _place(function):  # else its module was reloaded
        raise GraphError(f"That name is taken by {_origin(earlier.package)}.")


def _place(function: Callable[..., Any]) -> tuple[object, ...]:
    return tuple(getattr(function, part, None) for part in ("__module__", "__qualname__"))


def _origin(package: str) -> str:
    return "your own code" if package == SCRIPT else f"the package '{package}'"


def _declaration(name: str, package: str, function: Callable[..., Any]) -> NodeType:
    signature = read_signature(function)
    expand = _Expansion(function, signature, package)
    ports = max(signature.required_ports, signature.more_ports is not None)
    has_weights = may_have_weights(function, expand, ports)
    training = (TRAINABLE, RATE_MULTIPLIER, GROUP) if has_weights else ()
    source = "" if package == SCRIPT else f"From the package {package}."
    return NodeType(
        name=name,
        family=Family.OWN,
        help=f"{signature.help} {source}".strip(),
        ports=signature.ports,
        required_ports=signature.required_ports,
        more_ports=signature.more_ports,
        settings={setting.name: setting for setting in (*signature.settings, *training)},
        expand=expand,
        package=package,
    )


def _current(setting: Setting, settings: Mapping[str, object]) -> object:
    """A setting's value at a node that may be older than its type's latest declaration."""
    value = settings.get(setting.name, setting.default)
    try:
        return setting.validate(value)
    except SettingError as expected:
        raise NodeError(f"has {setting.name} = {value!r:.80}, which must be {expected}") from None


class _Expansion:
    """Runs a user's function as a node's expansion. Whatever it raises becomes a finding."""

    def __init__(self, function: Callable[..., Any], signature: Signature, package: str) -> None:
        self.function, self._signature, self._package = function, signature, package

    def __call__(self, b: NodeBuilder, /, *operands: Value, **settings: object) -> Value:
        signature = self._signature
        if signature.more_ports is None and len(operands) > len(signature.ports):
            raise NodeError("has more wires than its type now has inputs", "unconnected-input")
        builder = OwnBuilder(b, operands, settings.get(TRAINABLE.name) is not False)
        given = {s.name: _current(s, settings) for s in signature.settings}
        try:
            result = self._call(builder, [Tensor(builder, x) for x in operands], given)
        except (ShapeError, DtypeError, NodeError):
            raise
        except (Exception, SystemExit) as error:
            raise self._failure(f"{described(error)}{self._line(error)}") from None
        if not isinstance(result, Tensor):
            kind = "nothing" if result is None else f"a {type(result).__name__}"
            raise self._failure(f"its function must return one tensor, and returns {kind}")
        return builder.value_of(result)

    def _call(self, b: OwnBuilder, inputs: list[Tensor], settings: Mapping[str, object]) -> object:
        ports = self._signature.ports
        named = {**dict.fromkeys(ports), **dict(zip(ports, inputs, strict=False)), **settings}
        by_place = [named.pop(name) for name in self._signature.positional]
        return self.function(b, *by_place, *inputs[len(ports) :], **named)

    def _failure(self, cause: str) -> NodeError:
        return NodeError(f"failed in {_origin(self._package)}: {cause}", "node-failed")

    def _line(self, error: BaseException) -> str:
        """Where the error last passed through the function's own file."""
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if code and frame.filename == code.co_filename]
        return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
