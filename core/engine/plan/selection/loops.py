"""Instruction selection for loops."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.faults import FaultKind
from gradloom.core.engine.plan.instructions.control import Assert, Repeat
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select, select_all
from gradloom.core.engine.plan.selection.indexing import take
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.loop import Block, Loop, LoopInputs
from gradloom.core.ir.program import Op


@select.register
def _(primitive: Loop, e: Emitter, op: Op, *operands: View) -> tuple[View, ...]:
    given, results = primitive.inputs(operands), primitive.results(op.results)
    length = int(primitive.length)
    counter = e.copy_of(e.zeros((), "int64"))
    carried = [e.copy_of(view) for view in given.carried]
    stacks = {value: result_buffer(e, value) for value in (*results.stacked, *results.history)}
    filled = {value: view for value, view in stacks.items() if value in e.used and view.size}
    if length == 0 and primitive.condition is None:
        return (*carried, *stacks.values(), counter)
    scanned = [e.dense(view) for view in given.scanned]

    with e.collecting() as test:
        goes_on = e.map("less", [counter, given.counter], "bool")
        if primitive.condition is not None:
            arguments = LoopInputs(counter, carried, scanned, given.captured)
            (wants_more,) = _select_block(e, op, primitive, primitive.condition, arguments)
            wants_more = e.copy_of(wants_more)
            goes_on = e.map("bitwise_and", [goes_on, wants_more], "bool")

    with e.collecting() as body:
        following = e.map("add", [counter, e.constant(np.array(1), "int64")], "int64")
        index = (
            e.map("subtract", [given.counter, following], "int64") if primitive.reverse else counter
        )
        rows = [take(e, view, index, axis=0) for view in scanned]
        arguments = LoopInputs(index, carried, rows, given.captured)
        yielded = _select_block(e, op, primitive, primitive.body, arguments)
        for value, row in zip(stacks, (*yielded[len(carried) :], *carried), strict=True):
            if value in filled:
                e.put_row(filled[value], index, row)
        _assign(e, [*carried, counter], [*yielded[: len(carried)], following])

    live = (counter, *carried, *filled.values())
    captured = (given.counter, *scanned, *given.captured)
    trips = length if primitive.is_fixed else None
    e.instructions.append(Repeat(goes_on, live, captured, test, body, trips))
    if primitive.condition is not None:
        e.emit(Assert(e.dense(wants_more, [1]), e.fault(FaultKind.ENDLESS_LOOP, length)))
    return (*carried, *stacks.values(), counter)


def _select_block(
    e: Emitter, op: Op, loop: Loop, block: Block, arguments: LoopInputs[View]
) -> list[View]:
    views = dict(zip(loop.arguments.flat(), arguments.flat(), strict=True))
    select_all(e, block.ops, views, block.results)
    e.origin = op.origin
    return [views[result] for result in block.results]


def _assign(e: Emitter, targets: Sequence[View], sources: Sequence[View]) -> None:
    """Overwrite the targets all at once, even where a source shows one of them."""
    overwritten = {target.buffer for target in targets}
    moves = [
        (target, e.copy_of(source) if source.buffer in overwritten else source)
        for target, source in zip(targets, sources, strict=True)
        if source != target
    ]
    for target, source in moves:
        e.copy(target, source)
