"""Tuples, subgraphs and loops."""

from collections.abc import Sequence

from gradloom.core.base.limits import MAX_NESTING, MAX_PORTS
from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import depth, flatten, unflatten
from gradloom.core.ir.types import (
    DtypeError,
    Shape,
    ShapeError,
    format_shape,
    product,
    require_dtype,
    shapes_match,
)
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, Result, node_type
from gradloom.core.nodes.settings import Dtype, Flag, Integer, Lengths, SubgraphName


@node_type(
    "Argument",
    Family.STRUCTURE,
    [
        Lengths("shape", None, "The shape that callers must pass; none takes any.", optional=True),
        Dtype("dtype", None, "The dtype that callers must pass; none takes any.", optional=True),
    ],
)
def argument(b: NodeBuilder, *, shape: Shape | None, dtype: str | None) -> Value:
    """Inside a subgraph, a value that the caller passes. The oldest Argument gets the first."""
    return b.argument(shape, dtype)


@node_type(
    "Call",
    Family.STRUCTURE,
    [
        SubgraphName("subgraph", "", "The subgraph to run."),
        Flag(
            "share_weights",
            False,
            "Whether to use the one set of weights that all sharing Calls of this subgraph use, "
            "instead of its own.",
        ),
    ],
    aliases=["Block", "Subgraph", "Module"],
)
def call(b: NodeBuilder, *inputs: Result, subgraph: str, share_weights: bool) -> Result:
    """Runs a subgraph. A tuple fills one Argument for each element, and several Outputs come
    back as a tuple."""
    return b.call(subgraph, flatten(inputs), share_weights)


def is_within_limits(group: tuple[object, ...]) -> bool:
    """Whether a tuple is small enough. Tuples of tuples could otherwise double with every node."""
    return depth(group) <= MAX_NESTING and len(flatten(group)) <= MAX_PORTS


def bounded(group: tuple[Result, ...]) -> Result:
    if not is_within_limits(group):
        limits = f"{MAX_PORTS} tensors, nested {MAX_NESTING} deep"
        raise NodeError(f"makes a tuple beyond the limit of {limits}", "too-large")
    return group


@node_type("Tuple", Family.STRUCTURE)
def tuple_(b: NodeBuilder, first: Result, *more: Result) -> Result:
    """Bundles any number of values on one wire."""
    return bounded((first, *more))


@node_type("Element", Family.STRUCTURE, [Integer("index", 0, "Which one to take, from 0.")])
def element(b: NodeBuilder, group: Result, *, index: int) -> Result:
    """Takes one value out of a tuple."""
    if not isinstance(group, tuple):
        raise ShapeError("it needs a tuple; Slice takes part of a tensor")
    if not -len(group) <= index < len(group):
        raise ShapeError(f"a tuple of {len(group)} has no element {index}")
    return group[index]


@node_type(
    "While",
    Family.STRUCTURE,
    [
        SubgraphName("body", "", "The subgraph that turns the state into the next one."),
        SubgraphName("cond", "", "The subgraph that says, in one bool, whether to go on."),
        Integer(
            "max_iterations",
            1000,
            "Needing more is an error. Gradients reserve memory for this many states.",
            minimum=0,
        ),
    ],
    aliases=["Loop", "Repeat"],
)
def while_(
    b: NodeBuilder, state: Result, *more: Result, body: str, cond: str, max_iterations: int
) -> Result:
    """Repeats state = body(state) for as long as cond(state) holds. Several inputs, or a tuple,
    arrive as one Argument each, and must keep their shapes and dtypes."""
    state = bounded((state, *more)) if more else state

    def goes_on(index: Value, now: Sequence[Value]) -> Value:
        answer, *surplus = flatten(b.call(cond, now, iteration=index))
        if surplus or product(answer.shape) != 1:
            raise ShapeError(f"its cond '{cond}' must give a single bool")
        require_dtype(answer.dtype, ("bool",), f"the Output of its cond '{cond}'")
        return b.reshape(answer, ())

    def advance(index: Value, now: Sequence[Value], _: Sequence[Value]) -> list[Value]:
        following = flatten(b.call(body, now, iteration=index))
        if len(following) != len(now):
            raise ShapeError(f"its body '{body}' gives {len(following)} values, not {len(now)}")
        for old, new in zip(now, following, strict=True):
            if not shapes_match(old.shape, new.shape):
                change = f"{format_shape(old.shape)} into {format_shape(new.shape)}"
                raise ShapeError(f"its body '{body}' turns the shape {change}")
            if old.dtype and new.dtype and old.dtype != new.dtype:
                raise DtypeError(f"its body '{body}' turns {old.dtype} into {new.dtype}")
        return following

    loop = build_loop(b, advance, carried=flatten(state), length=max_iterations, condition=goes_on)
    return unflatten(state, loop.carried)
