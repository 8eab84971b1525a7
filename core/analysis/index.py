"""Look-ups over a lowered program: who makes a value, who reads it, and where it leads."""

from collections.abc import Iterable, Iterator, Sequence

from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.views import Broadcast, Reshape, Transpose
from gradloom.core.ir.program import Op, Value


def function_of(op: Op | None) -> str | None:
    """The name of an elementwise operation's function."""
    return op.primitive.function.name if op and isinstance(op.primitive, Elementwise) else None


def is_alias(op: Op) -> bool:
    """Whether its result is its operand, element for element."""
    is_plain = isinstance(op.primitive, (Reshape, Detach, Cast))
    return is_plain and op.result.type == op.operands[0].type


def is_view(op: Op) -> bool:
    """Whether its result shows every element of its operand, and nothing else."""
    return isinstance(op.primitive, (Reshape, Transpose, Broadcast)) or is_alias(op)


def _with_loop_bodies(ops: Sequence[Op]) -> Iterator[Op]:
    for op in ops:
        if isinstance(op.primitive, Loop):
            for block in filter(None, (op.primitive.condition, op.primitive.body)):
                yield from _with_loop_bodies(block.ops)
        yield op


class ProgramIndex:
    """Use-def chains: the operation that makes each value, and those that read it."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.ops = list(_with_loop_bodies(ops))
        """In order, with each loop's own operations just before it."""
        self.producer = {result: op for op in self.ops for result in op.results}
        self.positions = {op: place for place, op in enumerate(self.ops)}
        self._readers: dict[Value, list[Op]] = {}
        for op in self.ops:
            for operand in dict.fromkeys(op.operands):
                self._readers.setdefault(operand, []).append(op)

    def readers(self, value: Value) -> Sequence[Op]:
        return self._readers.get(value, ())

    def original(self, value: Value) -> Value:
        """The value behind any aliases."""
        while (op := self.producer.get(value)) and is_alias(op) and not self._rounds(op):
            value = op.operands[0]
        return value

    def _rounds(self, op: Op) -> bool:
        """Whether a Cast rounds. One to its own dtype does, for a 16-bit value just computed."""
        if not isinstance(op.primitive, Cast):
            return False
        maker = self.producer.get(op.operands[0])
        return maker is not None and bool(maker.operands) and not is_alias(maker)

    def maker(self, value: Value) -> Op | None:
        """The operation that computed a value's elements, looking through views."""
        while (op := self.producer.get(value)) and is_view(op):
            value = op.operands[0]
        return op

    def upstream(self, values: Iterable[Value]) -> set[Value]:
        """These values and all that they are computed from, whether or not gradients follow."""
        found = set(values)
        for op in reversed(self.ops):
            if not found.isdisjoint(op.results):
                found.update(op.operands)
                if isinstance(op.primitive, Loop):
                    found.update(op.primitive.body.results)
        return found

    def downstream(self, values: Iterable[Value]) -> set[Value]:
        """These values and all that is computed from them outside of loops' bodies."""
        found = set(values)
        for op in self.ops:
            if not found.isdisjoint(op.operands):
                found.update(op.results)
        return found
