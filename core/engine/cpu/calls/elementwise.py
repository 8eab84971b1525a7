"""Calls of the kernels for formulas and copies."""

from itertools import count

from gradloom.core.engine.cpu.calls.linker import (
    CHEAP_COST,
    HIGH_COST,
    KernelCall,
    Linker,
    call_for,
    formula_cost,
)
from gradloom.core.engine.cpu.calls.transposes import transposing_call
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.intrinsics import NULL, Address
from gradloom.core.engine.cpu.kernels import (
    copies,
    elementwise,
)
from gradloom.core.engine.cpu.kernels.elementwise import ChainValue, Storage
from gradloom.core.engine.plan.instructions.elementwise import Chain, Copy, Map
from gradloom.core.engine.plan.views import View


@call_for.register
def _(instruction: Map, linker: Linker) -> KernelCall:
    out, operands = instruction.out, instruction.operands
    if not all(operand.is_dense for operand in operands):
        return call_for(Chain.of(instruction), linker)
    return KernelCall(
        Kernel(elementwise.dense_map, (instruction.formula, *(v.dtype for v in (out, *operands)))),
        elementwise.MapArgs(*map(linker.address, (out, *operands))),
        out.size,
        out.size * formula_cost(instruction.formula),
    )


@call_for.register
def _(chain: Chain, linker: Linker) -> KernelCall:
    out, dtypes = chain.outs[0], chain.dtypes
    blocking = copies.Blocking.of(out.shape)
    first_link, stored = len(chain.operands), dict(zip(chain.stored, chain.outs, strict=True))
    last_use = {n: index for index, link in enumerate(chain.links) for n in link.operands}
    # A value that is not in memory takes a slot, which is free again after its last use.
    fresh, free = count(0, elementwise.SLOT_BYTES), list[int]()
    values = [
        _in_memory(linker, v) if v.is_dense else _staged(linker, v, out, blocking, next(fresh))
        for v in chain.operands
    ]
    links = []
    for index, link in enumerate(chain.links):
        if (view := stored.get(first_link + index)) is not None:
            values.append(_in_memory(linker, view))
        else:
            values.append(ChainValue(Storage.SLOT, free.pop() if free else next(fresh), 0))
        ended = [values[n] for n in set(link.operands) if last_use[n] == index]
        free += [v.location for v in ended if v.storage in (Storage.SLOT, Storage.STAGED)]
        variant = link.formula, link.dtype, *(dtypes[n] for n in link.operands)
        kernel = linker.kernel(Kernel(elementwise.dense_map, variant))
        links.append(elementwise.ChainLink(kernel, first_link + index, *link.operands))
    arguments = elementwise.ChainArgs(
        blocking=linker.records(blocking),
        values=linker.records(*values),
        value_count=len(values),
        links=linker.records(*links),
        link_count=len(links),
    )
    cost = out.size * (CHEAP_COST + sum(formula_cost(link.formula) for link in chain.links))
    return KernelCall(Kernel(elementwise.chain), arguments, blocking.units, cost)


def _in_memory(linker: Linker, view: View) -> ChainValue:
    return ChainValue(Storage.MEMORY, linker.address(view), view.buffer.itemsize)


def _staged(
    linker: Linker, view: View, out: View, blocking: copies.Blocking, slot: int
) -> ChainValue:
    is_invariant = not any(view.strides[:-1]) and blocking.blocks_per_line == 1
    is_invariant |= not any(view.strides) and blocking.lines == 1
    itemsize = view.buffer.itemsize
    return ChainValue(
        Storage.STAGED_ONCE if is_invariant else Storage.STAGED,
        slot,
        itemsize,
        linker.kernel(Kernel(copies.strided_copy, (itemsize,))),
        linker.records(_copy_args(linker, NULL, out, view, blocking)),
    )


def _copy_args(
    linker: Linker, target: Address, out: View, source: View, blocking: copies.Blocking
) -> copies.CopyArgs:
    more = max(2 - out.rank, 0)  # axes of length 1, since the kernel needs two
    layout = linker.records(
        (1,) * more + out.shape, (0,) * more + out.strides, (0,) * more + source.strides
    )
    return copies.CopyArgs(
        target, linker.address(source), linker.records(blocking), out.rank + more, layout
    )


@call_for.register
def _(instruction: Copy, linker: Linker) -> KernelCall:
    if call := transposing_call(instruction, linker):
        return call
    out, source = instruction.out, instruction.source
    blocking = copies.Blocking.of(out.shape)
    return KernelCall(
        Kernel(copies.strided_copy, (out.buffer.itemsize,)),
        _copy_args(linker, linker.address(out), out, source, blocking),
        blocking.units,
        out.size * (CHEAP_COST if source.strides[-1] in (0, 1) else HIGH_COST),
    )
