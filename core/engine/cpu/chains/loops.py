"""Writes a chain's kernel: a loop over rows, which are its units, around a loop over vectors.

Its arguments are the number of elements and a row's width, and then the address and the pitch of
each out and each operand. The last row may be short. Sums are taken in float64.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gradloom.core.engine.cpu.chains.lanes import ELEMENTS, Lanes, LaneWriter
from gradloom.core.engine.cpu.chains.translation import Translator
from gradloom.core.engine.cpu.jit.machine_code import ENTRY
from gradloom.core.engine.cpu.jit.target import HAS_MASKS
from gradloom.core.engine.cpu.jit.vectors import LANES
from gradloom.core.engine.formulas import FORMULAS


class Signature(NamedTuple):
    """All that a chain's kernel depends on. It has no size and no stride."""

    dtypes: tuple[str, ...]
    """Of each operand."""
    repeats: tuple[bool, ...]
    """Whether each operand has one element for a whole row. If not, a row's are adjacent."""
    links: tuple[tuple[str, tuple[int, ...], str], ...]
    """Each one's formula, operands and dtype."""
    stored: tuple[int, ...]
    summed: tuple[int, ...]
    sums_columns: bool
    """Whether a row is added to one of float64, in whole vectors. If not, its sum is stored."""


def kernel_ir(signature: Signature) -> str:
    return _KernelWriter(signature).text()


def _in_memory(dtype: str) -> str:
    return "i8" if dtype == "bool" else ELEMENTS[dtype]


_SUFFIXES = {"i8": "i8", "i32": "i32", "i64": "i64", "float": "f32", "double": "f64"}


class _KernelWriter(LaneWriter):
    def __init__(self, signature: Signature) -> None:
        super().__init__(LANES)
        self._signature = signature

    def text(self) -> str:
        self._write_rows()
        header = f"define void @{ENTRY}(ptr %arguments, i64 %start, i64 %stop) nounwind {{"
        return "\n".join([*sorted(self.declarations), header, *self.lines, "}"])

    def _write_rows(self) -> None:
        s = self._signature
        self.start_block("entry")
        size, width = self._argument(0, "i64"), self._argument(1, "i64")
        self.continue_in("rows")
        self.lines += [
            "%row = phi i64 [%start, %entry], [%next_row, %rows.end]",
            f"%done = mul i64 %row, {width}",
            f"%rest = sub i64 {size}, %done",
            "%count = " + self.call("i64", "llvm.smin.i64", ("i64", "%rest"), ("i64", width)),
            f"%odd = and i64 %count, {self.count - 1}",
            "%tail_end = shl i64 1, %odd",
            "%tail = sub i64 %tail_end, 1",
        ]
        first_operand = len(s.stored) + len(s.summed)
        rows = [self._row_of(view) for view in range(first_operand + len(s.dtypes))]
        outs, sums = rows[: len(s.stored)], rows[len(s.stored) : first_operand]
        totals = self._write_columns(outs, sums, rows[first_operand:])
        dtypes = [*s.dtypes, *(dtype for _, _, dtype in s.links)]
        for total, row, value in zip(totals, sums, s.summed, strict=False):
            self._store_sum(total, row, dtypes[value])
        self.lines += [
            "%next_row = add i64 %row, 1",
            "%has_rows = icmp slt i64 %next_row, %stop",
            "br i1 %has_rows, label %rows, label %exit",
            "exit:",
            "ret void",
        ]

    def _write_columns(
        self, outs: list[str], sums: list[str], operands: list[str]
    ) -> Sequence[Lanes]:
        """The loop along a row. It gives the row's sums, which are still spread over the lanes."""
        s = self._signature
        places = list(enumerate(zip(operands, s.dtypes, strict=True)))
        known = {n: self._load_repeated(*place) for n, place in places if s.repeats[n]}
        carried = [Lanes(f"%total{n}", "float64") for n in range(len(sums)) if not s.sums_columns]
        self.continue_in("columns")
        self.lines.append("%column = phi i64 [0, %rows], [%next_column, %columns.end]")
        phis = len(self.lines)
        self.lines += [
            f"%next_column = add i64 %column, {self.count}",
            "%is_full = icmp sle i64 %next_column, %count",
        ]
        moving = {n: place for n, place in places if n not in known}
        loaded = self._masked(lambda mask: [self._load(*place, mask) for place in moving.values()])
        known.update(zip(moving, loaded, strict=True))
        values, translator = [known[n] for n in range(len(operands))], Translator(self)
        for formula, taken, dtype in s.links:
            result = translator.call(FORMULAS[formula], *(values[n] for n in taken))
            values.append(self.cast(result, dtype))

        def put_away(mask: Lanes | None) -> list[Lanes]:
            for row, value in zip(outs, s.stored, strict=True):
                self._store(values[value], row, mask)
            terms = [
                values[n] if mask is None else self.where(mask, values[n], 0) for n in s.summed
            ]
            if not s.sums_columns:
                return [self.binary("+", *pair) for pair in zip(carried, terms, strict=True)]
            for row, term in zip(sums, terms, strict=True):
                self._store(self.binary("+", self._load(row, "float64", None), term), row, None)
            return []

        totals = self._masked(put_away)
        self.lines[phis:phis] = [
            f"{old.name} = phi {self.type('float64')} [zeroinitializer, %rows], "
            f"[{new.name}, %columns.end]"
            for old, new in zip(carried, totals, strict=True)
        ]
        self.continue_in("columns.end")
        self.lines += [
            "%has_columns = icmp slt i64 %next_column, %count",
            "br i1 %has_columns, label %columns, label %rows.end",
        ]
        self.start_block("rows.end")
        return totals

    def _masked(self, access: Callable[[Lanes | None], Sequence[Lanes]]) -> Sequence[Lanes]:
        """Touches only the lanes within the row. Where masks are slow, full vectors take none."""

        def with_mask() -> Sequence[Lanes]:
            bits = self.write("select i1 %is_full, i64 -1, i64 %tail")
            bits = self.write(f"trunc i64 {bits} to i{self.count}")
            return access(
                self.compute(f"bitcast i{self.count} {bits} to {self.type('bool')}", "bool")
            )

        return (
            with_mask() if HAS_MASKS else self.branch("%is_full", lambda: access(None), with_mask)
        )

    def _argument(self, index: int, kind: str) -> str:
        place = self.write(f"getelementptr i64, ptr %arguments, i64 {index}")
        return self.write(f"load {kind}, ptr {place}")

    def _row_of(self, view: int) -> str:
        address, pitch = self._argument(2 + 2 * view, "ptr"), self._argument(3 + 2 * view, "i64")
        offset = self.write(f"mul i64 %row, {pitch}")
        return self.write(f"getelementptr i8, ptr {address}, i64 {offset}")

    def _load_repeated(self, row: str, dtype: str) -> Lanes:
        element = _in_memory(dtype)
        kind, scalar = f"<{self.count} x {element}>", self.write(f"load {element}, ptr {row}")
        first = self.write(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        spread = (
            f"shufflevector {kind} {first}, {kind} poison, {self.type('int32')} zeroinitializer"
        )
        return self._from_memory(self.write(spread), dtype)

    def _load(self, row: str, dtype: str, mask: Lanes | None) -> Lanes:
        element = _in_memory(dtype)
        kind = f"<{self.count} x {element}>"
        place = self.write(f"getelementptr {element}, ptr {row}, i64 %column")
        if mask is None:
            return self._from_memory(self.write(f"load {kind}, ptr {place}, align 1"), dtype)
        function = f"llvm.masked.load.v{self.count}{_SUFFIXES[element]}.p0"
        where = ("ptr", place), ("i32", "1"), (self.type("bool"), mask.name)
        loaded = self.write(self.call(kind, function, *where, (kind, "zeroinitializer")))
        return self._from_memory(loaded, dtype)

    def _from_memory(self, name: str, dtype: str) -> Lanes:
        if dtype != "bool":
            return Lanes(name, dtype)
        return self.compute(f"icmp ne <{self.count} x i8> {name}, zeroinitializer", dtype)

    def _store(self, value: Lanes, row: str, mask: Lanes | None) -> None:
        element = _in_memory(value.dtype)
        kind, name = f"<{self.count} x {element}>", value.name
        if value.dtype == "bool":
            name = self.write(f"zext {self.typed(value)} to {kind}")
        place = self.write(f"getelementptr {element}, ptr {row}, i64 %column")
        if mask is None:
            self.lines.append(f"store {kind} {name}, ptr {place}, align 1")
            return
        function = f"llvm.masked.store.v{self.count}{_SUFFIXES[element]}.p0"
        where = ("ptr", place), ("i32", "1"), (self.type("bool"), mask.name)
        self.lines.append(self.call("void", function, (kind, name), *where))

    def _store_sum(self, total: Lanes, place: str, dtype: str) -> None:
        """Adds a vector's halves until one number is left, and stores that."""
        name, count = total.name, self.count
        while count > 1:
            kind, count = f"<{count} x double>", count // 2
            low, high = (
                self.write(f"shufflevector {kind} {name}, {kind} poison, {_indices(start, count)}")
                for start in (0, count)
            )
            name = self.write(f"fadd <{count} x double> {low}, {high}")
        name = self.write(f"extractelement <1 x double> {name}, i32 0")
        if dtype == "float32":
            name = self.write(f"fptrunc double {name} to float")
        self.lines.append(f"store {ELEMENTS[dtype]} {name}, ptr {place}")


def _indices(start: int, count: int) -> str:
    return f"<{count} x i32> <{', '.join(f'i32 {start + n}' for n in range(count))}>"
