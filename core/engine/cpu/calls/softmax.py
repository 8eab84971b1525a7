"""Calls of the softmax and cross-entropy kernels."""

from gradloom.core.engine.cpu.calls.linker import HIGH_COST, KernelCall, Linker, call_for
from gradloom.core.engine.cpu.compiler import Kernel, KernelFactory
from gradloom.core.engine.cpu.kernels import (
    softmax,
)
from gradloom.core.engine.plan.instructions.softmax import (
    CrossEntropyGradientRows,
    CrossEntropyRows,
    SoftmaxRows,
)
from gradloom.core.engine.plan.views import View


def _softmax_call(
    linker: Linker,
    factory: KernelFactory,
    out: View,
    logits: View,
    labels: View | None = None,
    upstream: View | None = None,
    fault: int = 0,
) -> KernelCall:
    (rows, width), address = logits.shape, linker.address
    arguments = softmax.SoftmaxArgs(
        address(out),
        address(logits),
        width,
        address(labels),
        address(upstream),
        linker.faults,
        fault,
    )
    cost = logits.size * HIGH_COST + 30 * rows
    return KernelCall(Kernel(factory, (out.dtype,)), arguments, rows, cost)


@call_for.register
def _(i: SoftmaxRows, linker: Linker) -> KernelCall:
    return _softmax_call(linker, softmax.log_softmax if i.log else softmax.softmax, i.out, i.logits)


@call_for.register
def _(i: CrossEntropyRows, linker: Linker) -> KernelCall:
    return _softmax_call(linker, softmax.cross_entropy, i.out, i.logits, i.labels, fault=i.fault)


@call_for.register
def _(i: CrossEntropyGradientRows, linker: Linker) -> KernelCall:
    factory = softmax.cross_entropy_gradient
    return _softmax_call(linker, factory, i.out, i.logits, i.labels, i.upstream)
