"""Calls of BatchNorm's kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import CHEAP_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel, KernelFactory
from gradloom.core.engine.cpu.kernels import normalization
from gradloom.core.engine.plan.instructions.epilogue import Epilogue
from gradloom.core.engine.plan.instructions.normalization import (
    BatchStatistics,
    Moments,
    Normalize,
    NormalizeGradient,
    NormalizeSums,
)
from gradloom.core.engine.plan.views import View

_STRIP_ROWS = 8
_MIN_BYTES_AHEAD = 4096
# A pass that adds nothing up may be cut anywhere.
_MAX_FREE_SPLITS = 64


@call_for.register
def _(i: Moments, linker: Linker) -> KernelCall:
    return _pass(linker, normalization.moments, i.moments, i.x)


@call_for.register
def _(i: BatchStatistics, linker: Linker) -> KernelCall:
    splits, _, channels = i.moments.shape
    words = *map(linker.address, i.views()), i.rows, channels, splits
    kernel = Kernel(normalization.batch_statistics)
    return KernelCall(kernel, normalization.StatisticsArgs._make(words))


@call_for.register
def _(i: Normalize, linker: Linker) -> KernelCall:
    return _pass(linker, normalization.normalize, i.out, i.x, i.statistics, i.epilogue)


@call_for.register
def _(i: NormalizeSums, linker: Linker) -> KernelCall:
    factory = normalization.normalize_sums
    return _pass(linker, factory, i.out, i.x, i.statistics, i.activation, i.upstream)


@call_for.register
def _(i: NormalizeGradient, linker: Linker) -> KernelCall:
    factory = normalization.normalize_gradient
    return _pass(linker, factory, i.out, i.x, i.statistics, i.activation, i.upstream, i.sums)


def _pass(
    linker: Linker,
    factory: KernelFactory,
    out: View,
    x: View,
    statistics: View | None = None,
    epilogue: Epilogue | None = None,
    upstream: View | None = None,
    sums: View | None = None,
) -> KernelCall:
    rows, channels = x.shape
    free_splits = min(math.ceil(rows / _STRIP_ROWS), _MAX_FREE_SPLITS)
    splits = free_splits if out.shape == x.shape else out.shape[0]
    arguments = normalization.PassArgs(
        out=linker.address(out),
        x=linker.address(x),
        upstream=linker.address(upstream),
        statistics=linker.address(statistics),
        sums=linker.address(sums),
        epilogue=linker.epilogue(epilogue or Epilogue()),
        rows=rows,
        channels=channels,
        splits=splits,
        strip_rows=_STRIP_ROWS,
        ahead=max(_STRIP_ROWS * channels * x.buffer.itemsize, _MIN_BYTES_AHEAD),
    )
    return KernelCall(Kernel(factory), arguments, splits, x.size * CHEAP_COST)
