"""Launches for attention."""

import math

from gradloom.core.engine.cuda.arguments import Argument, Launch, span
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.plan.instructions.attention import Attend, AttendGradient
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels import attention
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, THREADS, LaunchConfig


@launch_for.register
def _(i: Attend) -> Launch:
    (_, _, queries, size), keys = i.queries.shape, i.keys.shape[2]
    operands = _tensors(i.queries, i.keys, i.values)
    return Launch(
        attention.attention_kernel(attention.slab_columns(size)),
        _grid(i.queries, queries, roles=1),
        (*_tensors(i.out), i.statistics, operands, keys, size, int(i.causal)),
    )


@launch_for.register
def _(i: AttendGradient) -> Launch:
    (splits, _, _, queries, size), keys = i.query_gradient.shape, i.keys.shape[2]
    operands = _tensors(i.queries, i.keys, i.values, i.upstream, i.result)
    settings = keys, size, int(i.causal), splits, i.query_gradient.strides[0]
    return Launch(
        attention.attention_gradient_kernel(attention.slab_columns(size)),
        _grid(i.queries, max(queries, keys), roles=attention.GRADIENTS - 1 + splits),
        (_tensors(*i.written()), i.statistics, operands, *settings),
    )


def _tensors(*views: View) -> tuple[Argument, ...]:
    return tuple((span(view), *view.strides[-4:-1]) for view in views)


def _grid(queries: View, rows: int, roles: int) -> LaunchConfig:
    batch, heads, _, size = queries.shape
    slabs = math.ceil(size / (attention.slab_columns(size) * attention.SIDE))
    blocks = batch * heads * roles * math.ceil(rows / attention.TILE) * slabs
    return LaunchConfig(min(blocks, MAX_BLOCKS), THREADS)
