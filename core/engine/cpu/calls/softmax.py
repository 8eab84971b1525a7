"""Calls of the softmax and cross-entropy kernels."""

from gradloom.core.engine.cpu.calls.linker import HIGH_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import softmax
from gradloom.core.engine.plan.instructions.softmax import (
    CrossEntropyGradientRows,
    CrossEntropyRows,
    SoftmaxGradientRows,
    SoftmaxRows,
)
from gradloom.core.engine.plan.views import View

_ROW_COST = 15


def _call(kernel: Kernel, arguments: tuple[int, ...], rows: View) -> KernelCall:
    count, width = rows.shape
    return KernelCall(kernel, arguments, count, count * (_ROW_COST + width * HIGH_COST))


@call_for.register
def _(i: SoftmaxRows, linker: Linker) -> KernelCall:
    kernel = Kernel(softmax.log_softmax if i.log else softmax.softmax, (i.out.dtype,))
    words = *map(linker.address, i.views()), i.out.shape[1]
    return _call(kernel, softmax.SoftmaxArgs._make(words), i.out)


@call_for.register
def _(i: SoftmaxGradientRows, linker: Linker) -> KernelCall:
    kernel = Kernel(softmax.softmax_gradient, (i.out.dtype, i.log))
    words = *map(linker.address, i.views()), i.out.shape[1]
    return _call(kernel, softmax.SoftmaxGradientArgs._make(words), i.out)


@call_for.register
def _(i: CrossEntropyRows, linker: Linker) -> KernelCall:
    kernel = Kernel(softmax.cross_entropy, (i.out.dtype,))
    words = *map(linker.address, i.views()), i.logits.shape[1], linker.faults, i.fault
    return _call(kernel, softmax.CrossEntropyArgs._make(words), i.logits)


@call_for.register
def _(i: CrossEntropyGradientRows, linker: Linker) -> KernelCall:
    kernel = Kernel(softmax.cross_entropy_gradient, (i.out.dtype,))
    words = *map(linker.address, i.views()), i.logits.shape[1], i.upstream.strides[0]
    return _call(kernel, softmax.CrossEntropyGradientArgs._make(words), i.logits)
