"""Launches for formulas and copies."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.cuda.arguments import Launch, span, word_for
from gradloom.core.engine.cuda.compiler import chain_kernel
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.formulas import FORMULAS
from gradloom.core.engine.plan.instructions.elementwise import Chain, Copy, Map
from gradloom.core.engine.plan.views import View, merge_axes
from gradloom.cuda_kernels import elementwise
from gradloom.cuda_kernels.block_reduce import lane_layout
from gradloom.cuda_kernels.runtime import THREADS, LaunchConfig, grid_for


def _layout(views: Sequence[View]) -> Array:
    """What a kernel needs to index views of one shape: the shape, then each one's strides."""
    return np.array([views[0].shape, *(view.strides for view in views)], np.int64)


@launch_for.register
def _(instruction: Map) -> Launch:
    return launch_for(Chain.of(instruction))


@launch_for.register
def _(chain: Chain) -> Launch:
    arrays = [span(view) for view in chain.views()]
    count = chain.operands[0].size
    word = word_for([*arrays, *chain.operands])
    links = tuple((FORMULAS[link.formula], link.operands, link.dtype) for link in chain.links)
    summed = tuple((value, chain.dtypes[value]) for value in chain.summed)
    kernel = chain_kernel(len(chain.operands), links, chain.stored, summed, word)
    layout = _layout(merge_axes(chain.operands)).astype(word)
    if chain.sum_shape is None:
        config = LaunchConfig(math.ceil(count / THREADS), THREADS)
        return Launch(kernel, config, (count, layout, *arrays))
    sums, (length, inner) = chain.outs[-1].size, chain.sum_shape
    config, lanes, spacing = lane_layout(sums, length, inner == 1)
    return Launch(kernel, config, (count, layout, sums, length, inner, lanes, spacing, *arrays))


@launch_for.register
def _(instruction: Copy) -> Launch:
    views = out, source = instruction.out, instruction.source
    spans = span(out), span(source)
    starts = tuple(view.offset - flat.offset for view, flat in zip(views, spans, strict=True))
    word = word_for([*spans, out])
    arguments = *spans, starts, out.size, _layout(views).astype(word)
    return Launch(elementwise.copy_kernel(word), grid_for(out.size), arguments)
