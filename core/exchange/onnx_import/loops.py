"""ONNX's Loop as a While, whose state also carries all that the body reads from outside."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.conversion import convert_graph
from gradloom.core.exchange.onnx_import.operation import Operation, ValueScope, converts
from gradloom.core.exchange.onnx_import.values import (
    DraftNode,
    Operand,
    StaticValue,
    UnsupportedError,
    in_trial,
)
from gradloom.core.exchange.onnx_wiring import names_read

_MOST_ITERATIONS = 10_000


def _arguments(state: Sequence[Operand]) -> list[DraftNode]:
    return [DraftNode("Argument", x.name, dtype=x.dtype, lengths=x.shape) for x in state]


def _outputs(d: DraftBuilder, results: Sequence[Operand]) -> list[DraftNode]:
    return [DraftNode("Output", "next", [d.draft(result)]) for result in results]


def _while(
    name: str, state: Sequence[DraftNode], body: list[DraftNode], cond: list[DraftNode], most: int
) -> list[Operand]:
    """The final state. Each subgraph is given as its Arguments and Outputs."""
    subgraphs = {"body": body, "cond": cond}
    loop = DraftNode("While", name, state, {"max_iterations": most}, subgraphs=subgraphs)
    return [
        DraftNode("Element", name, [loop], {"index": index}, dtype=x.dtype, lengths=x.shape)
        for index, x in enumerate(state)
    ]


def scan(
    d: DraftBuilder,
    step: Callable[[Sequence[Operand], Sequence[Operand], Sequence[Operand]], list[Operand]],
    start: Sequence[Operand],
    sequences: Sequence[Operand],
    shared: Sequence[Operand],
) -> list[Operand]:
    """A While along the sequences' first axis. It gives the last state, and then a stack.

    `step(state, rows, shared)` gives the next state, and then the stack's next entry, which is
    shaped like the state's first member.
    """
    length, count = sequences[0].shape[0], StaticValue.of(np.int64(0), "step")
    limit = StaticValue((np.array(in_trial([length], 0)[0]), np.array(in_trial([length], 1)[0])))
    blank = d.full((length, *start[0].shape), 0, start[0].dtype)
    state = [count, *start, blank, *sequences, *shared, limit]
    index, *rest = arguments = _arguments(state)
    carried, (stack, *unchanged) = rest[: len(start)], rest[len(start) :]
    rows = [d.add("Gather", whole, index) for whole in unchanged[: len(sequences)]]
    *following, entry = step(carried, rows, unchanged[len(sequences) : -1])
    results = [d.add("Add", index, 1), *following, d.add("Set", stack, entry, index), *unchanged]
    seen = _arguments(state)
    cond = seen + _outputs(d, [d.add("Less", seen[0], seen[-1])])
    most = length if isinstance(length, int) else _MOST_ITERATIONS
    final = _while(d.name, [*map(d.draft, state)], arguments + _outputs(d, results), cond, most)
    return final[1 : 2 + len(start)]


def _is_true(x: Operand) -> bool:
    return isinstance(x, StaticValue) and bool(x.array.all())


def _outside(o: Operation) -> tuple[dict[str, Operand], dict[str, Operand]]:
    """What the body reads from around it: constants that it may copy, and all else."""
    copied: dict[str, Operand] = {}
    passed: dict[str, Operand] = {}
    read = Counter(names_read(o.node))
    for name in read - Counter(o.node.input):
        x = o.scope.values[name]
        if isinstance(x, StaticValue) and (not x.is_weight or o.scope.readers[name] == read[name]):
            copied[name] = replace(x, draft=None)
        else:
            passed[name] = x
    return copied, passed


@converts("Loop")
def _loop(d: DraftBuilder, o: Operation) -> list[Operand]:
    name, body, (copied, passed) = d.name, o.get("body"), _outside(o)
    limit = o[0] if o.has(0) else StaticValue.of(np.iinfo(np.int64).max)
    begins = o[1] if o.has(1) else StaticValue.of(True)
    carried = [o[index] for index in range(2, len(o.node.input))]
    count = StaticValue.of(np.int64(0), "iteration")
    state = [count, d.reshape(begins, ()), *carried, d.reshape(limit, ()), *passed.values()]
    arguments, own = _arguments(state), 2 + len(carried)
    values = copied | dict(zip(passed, arguments[own + 1 :], strict=True))
    values.update(zip((value.name for value in body.input), arguments[:own], strict=True))
    goes_on, *results = convert_graph(body, ValueScope(d, o.opset, o.scope.folder, values))
    d.name = name
    never_stops = not o.has(1) or (
        _is_true(begins) and (goes_on is arguments[1] or _is_true(goes_on))
    )
    following = [
        d.add("Add", arguments[0], 1),
        arguments[1] if never_stops else d.reshape(goes_on, ()),
    ]
    following += [*results[: len(carried)], *arguments[own:]]
    if any(old.shape != new.shape for old, new in zip(arguments, following, strict=True)):
        raise UnsupportedError("its state changes shape")
    steps = limit.as_lengths()[0] if isinstance(limit, StaticValue) else None
    wanted = [*range(2, own)]
    for row in results[len(carried) :]:
        if not never_stops or steps is None:
            raise UnsupportedError("it gathers a number of results that only running it can tell")
        wanted.append(len(state))
        state.append(d.full((steps, *row.shape), 0, row.dtype))
        arguments += _arguments(state[-1:])
        following.append(d.add("Set", arguments[-1], row, arguments[0]))
    seen = _arguments(state)
    test = d.add("And", seen[1], d.add("Less", seen[0], seen[own]))
    stepping, cond = arguments + _outputs(d, following), seen + _outputs(d, [test])
    most = min(max(steps, 0), _MOST_ITERATIONS) if isinstance(steps, int) else _MOST_ITERATIONS
    final = _while(name, [*map(d.draft, state)], stepping, cond, most)
    return [final[index] for index in wanted]
