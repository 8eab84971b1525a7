"""Calls of the attention kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import MULTIPLY_ADD_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.jit.intrinsics import Address
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.kernels import attention
from gradloom.core.engine.cpu.tiles.attention import attention_product
from gradloom.core.engine.plan.instructions.attention import Attend, AttendGradient
from gradloom.core.engine.plan.views import View

_SOFTMAX_WORK = 24
"""What a score costs beside its products, in multiply-adds."""
_UNITS_PER_THREAD = 4


@call_for.register
def _(i: Attend, linker: Linker) -> KernelCall:
    batch, heads, queries, _ = i.queries.shape
    arguments, cost = _arguments(i, i.out, linker), _cost(i, products=2)
    # A query's sums are the same in any group, so the groups may follow the number of threads.
    threads = linker.threads_for(cost)
    wanted = math.ceil(_UNITS_PER_THREAD * threads / (batch * heads)) if threads > 1 else 1
    group = min(arguments.group, attention.PANEL * math.ceil(queries / wanted / attention.PANEL))
    arguments = arguments._replace(group=group, parts=math.ceil(queries / group))
    return KernelCall(Kernel(attention.attention), arguments, batch * heads * arguments.parts, cost)


@call_for.register
def _(i: AttendGradient, linker: Linker) -> KernelCall:
    splits, batch, heads, _, _ = i.query_gradient.shape
    arguments = _arguments(i, i.result, linker)._replace(
        parts=splits,
        upstream=_heads(i.upstream, linker),
        query_gradient=_heads(i.query_gradient, linker),
        key_gradient=_heads(i.key_gradient, linker),
        value_gradient=_heads(i.value_gradient, linker),
        split_pitch=4 * i.query_gradient.strides[0],
    )
    kernel = Kernel(attention.attention_gradient)
    return KernelCall(kernel, arguments, batch * heads * splits, _cost(i, products=5))


def _arguments(i: Attend | AttendGradient, result: View, linker: Linker) -> attention.AttentionArgs:
    """What both kernels take, with the largest group that fits."""
    _, heads, queries, size = i.queries.shape
    packed_pitch = math.ceil(4 * size / VECTOR_BYTES) * VECTOR_BYTES
    most = min(attention.GROUP_BYTES // packed_pitch, attention.MAX_GROUP)
    assert most >= attention.PANEL
    return attention.AttentionArgs(
        multiply=linker.kernel(Kernel(attention_product)),
        heads=heads,
        query_count=queries,
        key_count=i.keys.shape[2],
        size=size,
        packed_pitch=packed_pitch,
        causal=i.causal,
        group=most - most % attention.PANEL,
        statistics=linker.address(i.statistics),
        queries=_heads(i.queries, linker),
        keys=_heads(i.keys, linker),
        values=_heads(i.values, linker),
        result=_heads(result, linker),
    )


def _heads(view: View, linker: Linker) -> Address:
    pitches = (4 * stride for stride in view.strides[-4:-1])
    return linker.records(attention.Heads(linker.address(view), *pitches))


def _cost(i: Attend | AttendGradient, products: int) -> float:
    batch, heads, queries, size = i.queries.shape
    scores = batch * heads * queries * i.keys.shape[2] / (2 if i.causal else 1)
    return scores * (products * size + _SOFTMAX_WORK) * MULTIPLY_ADD_COST
