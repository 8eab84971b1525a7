"""The one loop primitive, behind While, the recurrent layers, and the gradients of both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.differentiate import HasBackward, backpropagate
from gradloom.core.ir.program import Op, Value, live_ops
from gradloom.core.ir.types import Dim, TensorType

Item = TypeVar("Item")

INDEX = TensorType((), "int64")


class LoopInputs(NamedTuple, Generic[Item]):
    """A loop's operands, and equally the arguments of its blocks."""

    counter: Item
    """As an operand, the most iterations to make; as an argument, this iteration's index."""
    carried: Sequence[Item]
    scanned: Sequence[Item]
    """Each iteration gets one entry of axis 0."""
    captured: Sequence[Item]

    def flat(self) -> list[Item]:
        return [self.counter, *self.carried, *self.scanned, *self.captured]


class LoopResults(NamedTuple, Generic[Item]):
    carried: Sequence[Item]
    stacked: Sequence[Item]
    """What the body yields beside the carried values, one entry an iteration."""
    history: Sequence[Item]
    """The carried values as each iteration found them. They take memory only if used."""
    iterations: Item


@dataclass(frozen=True, eq=False)
class Block:
    """The body or the condition of a loop."""

    ops: Sequence[Op]
    results: Sequence[Value]


@dataclass(frozen=True, eq=False)
class Loop(HasBackward):
    """A scan over carried values, which a condition can end early."""

    arguments: LoopInputs[Value]
    body: Block
    """Yields the next carried values, and then those to stack."""
    condition: Block | None
    """If it still holds after `length` iterations, that is an error."""
    length: Dim
    is_fixed: bool
    """Whether it always makes `length` iterations."""
    reverse: bool

    def inputs(self, flat: Sequence[Item]) -> LoopInputs[Item]:
        carried = 1 + len(self.arguments.carried)
        scanned = carried + len(self.arguments.scanned)
        return LoopInputs(flat[0], flat[1:carried], flat[carried:scanned], flat[scanned:])

    def results(self, flat: Sequence[Item]) -> LoopResults[Item]:
        carried, yielded = len(self.arguments.carried), len(self.body.results)
        return LoopResults(flat[:carried], flat[carried:yielded], flat[yielded:-1], flat[-1])

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        carried = self.inputs(operands).carried
        rows = [*(value.type for value in self.body.results[len(carried) :]), *carried]
        return (*carried, *(TensorType((self.length, *t.shape), t.dtype) for t in rows), INDEX)

    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        return [
            (op.operands[operand], result)
            for result, operands in zip(op.results, self._influences, strict=False)
            for operand in sorted(operands)
        ]

    @cached_property
    def _influences(self) -> list[set[int]]:
        """For each carried and stacked result, the operands that its gradient can reach."""
        sources = {v: {i} for i, v in enumerate(self.arguments.flat()) if v.type.may_be_float}
        paths = [path for op in self.body.ops for path in op.primitive.gradient_paths(op)]
        paths += zip(self.body.results, self.arguments.carried, strict=False)
        changed = True
        while changed:
            changed = False
            for operand, result in paths:
                if not sources.get(operand, set()) <= sources.setdefault(result, set()):
                    sources[result] |= sources[operand]
                    changed = True
        carried = self.arguments.carried
        return [sources.get(v, set()) for v in (*carried, *self.body.results[len(carried) :])]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        """Runs the iterations in reverse, recomputing each from the history."""
        operands, results = self.inputs(op.operands), self.results(op.results)
        reaching = zip(upstream, self._influences, strict=False)
        reached = {i for gradient, sources in reaching if gradient is not None for i in sources}
        places = self.inputs(range(len(op.operands)))
        # A carried value passes gradients on even if its own start needs none.
        carried = [i for i in places.carried if i in reached]
        captured = [i for i in places.captured if i in reached and wanted[i]]
        scanned = [i for i in places.scanned if i in reached and wanted[i]]
        yields = self.body.results
        stacked = {
            i: gradient
            for i in range(len(places.carried), len(yields))
            if (gradient := upstream[i]) is not None
        }

        def step(index: Value, totals: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
            own_rows = len(places.carried) + len(places.scanned)
            # Each captured value gets an alias, so that one passed twice has two gradients.
            arguments = [index, *rows[:own_rows], *map(b.alias, operands.captured)]
            start = len(b.ops)
            redone = inline(b, self.arguments.flat(), self.body, arguments)
            seeds = [(redone[i - 1], total) for i, total in zip(carried, totals, strict=False)]
            seeds += [(redone[i], row) for i, row in zip(stacked, rows[own_rows:], strict=True)]
            sources = [arguments[i] for i in (*carried, *captured, *scanned)]
            flowing = backpropagate(b, b.ops[start:], seeds, sources)
            gradients = [flowing.get(source) or b.zeros_like(source) for source in sources]
            for place in range(len(carried), len(totals)):
                gradients[place] += totals[place]
            return gradients

        starts = [upstream[i - 1] or b.zeros_like(op.operands[i]) for i in carried]
        starts += [b.zeros_like(op.operands[i]) for i in captured]
        reversed_loop = build_loop(
            b,
            step,
            carried=starts,
            scanned=[*results.history, *operands.scanned, *stacked.values()],
            length=self.length,
            count=None if self.is_fixed else results.iterations,
            reverse=not self.reverse,
        )
        gradients = [*reversed_loop.carried, *reversed_loop.stacked]
        by_operand = dict(zip((*carried, *captured, *scanned), gradients, strict=True))
        return [by_operand.get(i) for i in range(len(op.operands))]


def inline(
    b: Builder, formal: Sequence[Value], block: Block, arguments: Sequence[Value]
) -> list[Value]:
    """Emit a block's operations afresh on other arguments."""
    values = dict(zip(formal, arguments, strict=True))
    outer_origin = b.origin
    for op in block.ops:
        b.origin = op.origin
        results = b.emit_all(op.primitive, *(values[operand] for operand in op.operands))
        values.update(zip(op.results, results, strict=True))
    b.origin = outer_origin
    return [values[result] for result in block.results]


def build_loop(
    b: Builder,
    body: Callable[[Value, Sequence[Value], Sequence[Value]], Sequence[Value]],
    *,
    carried: Sequence[Value],
    length: Dim,
    scanned: Sequence[Value] = (),
    condition: Callable[[Value, Sequence[Value]], Value] | None = None,
    count: Value | None = None,
    reverse: bool = False,
) -> LoopResults[Value]:
    """Emits a loop. `body(index, carried, rows)` gives the next carried values, then any to stack.

    It runs `length` times, or `count` times, or while `condition(index, carried)` holds.
    """
    index = Value(INDEX, b)
    states = [Value(value.type, b) for value in carried]
    rows = [Value(TensorType(value.shape[1:], value.dtype), b) for value in scanned]
    test = None if condition is None else _block(b, lambda: [condition(index, states)])
    step = _block(b, lambda: body(index, states, rows))
    blocks = [step] if test is None else [test, step]
    own = {index, *states, *rows, *(r for block in blocks for op in block.ops for r in op.results)}
    used = [v for block in blocks for op in block.ops for v in op.operands]
    used += [result for block in blocks for result in block.results]
    captured = [value for value in dict.fromkeys(used) if value not in own]
    is_fixed = condition is None and count is None
    loop = Loop(LoopInputs(index, states, rows, captured), step, test, length, is_fixed, reverse)
    limit = count or b.length(length, "int64")
    return loop.results(b.emit_all(loop, limit, *carried, *scanned, *captured))


def _block(b: Builder, build: Callable[[], Sequence[Value]]) -> Block:
    with b.writing_to([]) as ops:
        results = list(build())
    return Block(live_ops(ops, results), results)
