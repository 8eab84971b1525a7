"""The programs that verify a back end. Their sizes are ragged, so that every edge is met."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from gradloom.core.base.dtypes import DTYPES, HALVES, INTEGERS
from gradloom.core.base.optimizers import OPTIMIZERS, Adam, Optimizer
from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.differentiate import differentiate
from gradloom.core.ir.primitives.elementwise import FUNCTIONS, ElementwiseFunction
from gradloom.core.ir.primitives.loop import build_loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Assign, AssignRow, OptimizerStep
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, Window
from gradloom.core.ir.program import Value

# 16-bit floats run on the float32 kernels, and are checked through their casts.
FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, *INTEGERS)
STORED = (*NUMBERS, "bool")

_RANGES = {
    **dict.fromkeys(
        ["binary_cross_entropy", "divide", "log", "log1p", "power", "sqrt"], (0.05, 0.95)
    ),
    **dict.fromkeys(["integer_divide", "integer_remainder"], (-9, -1)),
    **dict.fromkeys(["shift_left", "shift_right"], (-3, 70)),
    "scramble": (0, 1e19),
    "unit_interval": (0, 1e19),
}


# Each with its number of groups.
_WINDOWS = {
    "plain": (Window((3, 3), (1, 1), (1, 1)), 1),
    "grouped and dilated": (Window((3, 2), (2, 1), (1, 2), (1, 2)), 2),
    "with gaps": (Window((2, 1), (3, 2), (0, 0)), 1),
}


def _function(function: ElementwiseFunction, dtype: str, b: CaseBuilder) -> list[Value]:
    rows, columns = b.sized(2, 301), b.sized(5, 1031)
    low, high = _RANGES.get(function.name, (-4, 4))
    shapes = [(rows, columns), (columns,), (rows, 1)][: len(function.partials)]
    dtypes = ["bool" if function.takes_condition else dtype, dtype, dtype]
    operands = [b.random(*kind, low, high) for kind in zip(shapes, dtypes, strict=False)]
    return b.with_gradients(b.apply(function.name, *operands))


def _casts(dtype: str, b: CaseBuilder) -> list[Value]:
    source = b.random([b.sized(7, 70_001)], dtype, -100, 100)
    if dtype in FLOATS:
        edges = b.constant([0, 1e-7, -3e-5, 65519, 65520, -3e9, 1e30, np.inf, -np.inf], dtype)
        source = b.concat([source, edges], 0)
    return [b.cast(source, target) for target in DTYPES]


def _copies(dtype: str, b: CaseBuilder) -> list[Value]:
    source = b.random([b.sized(2, 67), 3, b.sized(2, 131)], dtype)
    joined = b.concat([source, b.narrow(source, 1, 2, 2, step=-2)], 1)
    return b.with_gradients(b.transpose(joined, [2, 0, 1]), b.broadcast(source, (2, *source.shape)))


def _reductions(dtype: str, b: CaseBuilder) -> list[Value]:
    source = b.random([b.sized(2, 37), b.sized(5, 1009), 3], dtype, 0, 100)
    sums = [b.sum(source, axes) for axes in (None, [0], [1], [2], [0, 2])]
    extremes = [
        b.emit(Extreme("maximum", (1,)), source),
        b.emit(Extreme("minimum", (0, 2)), source),
    ]
    return [
        *sums,
        *extremes,
        b.emit(ArgExtreme("max", 1), source),
        b.emit(ArgExtreme("min", 2), source),
    ]


def _softmaxes(dtype: str, b: CaseBuilder) -> list[Value]:
    rows, classes = b.sized(3, 1013), b.sized(5, 37)
    logits, labels = b.random([rows, classes], dtype, -9, 9), b.random([rows], "int64", 0, classes)
    losses = b.emit(CrossEntropy(), logits, labels)
    return b.with_gradients(b.emit(Softmax(), logits), b.emit(Softmax(log=True), logits), losses)


def _indexing(dtype: str, b: CaseBuilder) -> list[Value]:
    length, width = b.sized(4, 211), b.sized(3, 307)
    source = b.random([2, length, width], dtype)
    picked = b.gather(source, b.random([b.sized(3, 401)], "int32", 0, length), axis=1)
    table = b.holding(b.draw([length, width], dtype))
    b.emit_all(AssignRow(table), b.constant(2, "int64"), b.random([width], dtype))
    return b.with_gradients(picked)


def _batched_gemms(dtype: str, b: CaseBuilder) -> list[Value]:
    rows, depth, columns = b.sized(4, 131), b.sized(5, 277), b.sized(2, 67)
    left, right = b.random([2, rows, depth], dtype), b.random([depth, columns], dtype)
    transposed = b.swap_last_axes(b.random([2, columns, depth], dtype))
    return b.with_gradients(b.matmul(left, right), b.matmul(left, transposed))


def _epilogues(dtype: str, b: CaseBuilder) -> list[Value]:
    """A GEMM with each stage of the epilogue alone, and all of them together."""
    rows, depth, columns = b.sized(7, 131), b.sized(2, 37), b.sized(5, 67)
    bias, addend, gate = (b.random(s, dtype) for s in ([columns], *[[rows, columns]] * 2))
    sums = [
        b.matmul(b.random([rows, depth], dtype), b.random([depth, columns], dtype))
        for _ in range(5)
    ]
    return [
        sums[0] + bias,
        sums[1] + addend,
        b.apply("relu", sums[2]),
        b.apply("relu_gradient", sums[3], gate),
        b.apply("relu_gradient", b.apply("relu", sums[4] + bias + addend), gate),
    ]


def _orientations(b: CaseBuilder) -> list[Value]:
    def matrix(shape: list[int], dtype: str, is_transposed: bool) -> Value:
        if not is_transposed:
            return b.random(shape, dtype)
        return b.swap_last_axes(b.random([*shape[:-2], shape[-1], shape[-2]], dtype))

    rows, depth, columns = b.sized(3, 67), b.sized(9, 131), b.sized(2, 37)
    return [
        b.matmul(matrix([2, rows, depth], dtype, left), matrix([2, depth, columns], dtype, right))
        for dtype, left, right in product((*FLOATS, *HALVES), (False, True), (False, True))
    ]


def _split_k(b: CaseBuilder) -> list[Value]:
    """Deep GEMMs, whose last split is short in all but the first product."""
    depths = [2048, 2051, 4099, 9001, 17_001, 33_001, 70_001] if b.large else [2048, 2051]
    return [
        b.matmul(b.random([2, depth], "float32", 0), b.random([depth, 3], "float32", 0))
        for depth in depths
    ]


def _many_tiles(b: CaseBuilder) -> list[Value]:
    """Tall GEMMs, of which large ones take a GPU's narrow and square tiles."""
    left = b.random([b.sized(13, 17_001), b.sized(2, 19)], "float32")
    widths = 1, b.sized(3, 19), b.sized(9, 131)
    return [b.matmul(left, b.random([left.type.lengths[1], n], "float32")) for n in widths]


def _convolution(window: Window, groups: int, b: CaseBuilder) -> list[Value]:
    channels = b.sized(2, 6)
    image = b.random([b.sized(2, 9), channels, b.sized(4, 29), b.sized(3, 37)], "float32")
    weight = b.random([4, channels // groups, *window.kernel], "float32")
    convolved = b.emit(Convolution(window, groups), image, weight)
    return b.with_gradients(convolved + b.random([4, 1, 1], "float32"))


def _cublas_trial(b: CaseBuilder) -> list[Value]:
    return [*_orientations(b), *_epilogues("float32", b)]


# Two repeats, so that a GPU also captures and replays the calls.
CUBLAS_TRIAL = VerificationCase("products in every orientation", _cublas_trial, repeats=2)


def _pools(dtype: str, b: CaseBuilder) -> list[Value]:
    image = b.random([b.sized(1, 5), b.sized(2, 6), b.sized(4, 29), b.sized(3, 37)], dtype)
    overlapping = Window((3, 2), (2, 1), (1, 1))
    return b.with_gradients(*(b.emit(pool(overlapping), image) for pool in (MaxPool, SumPool)))


def _chains(dtype: str, b: CaseBuilder) -> list[Value]:
    """Operands of every layout, values of several dtypes, and more than one result."""
    shape = [b.sized(2, 37), 3, b.sized(2, 1031)]
    x, gain = b.random(shape, dtype), b.random([3, 1], dtype)
    scaled = x * gain + b.transpose(b.random(shape[::-1], dtype), [2, 1, 0])
    kept = b.cast(b.cast(x < gain, "int32"), dtype)
    return b.with_gradients(scaled, b.apply("tanh", scaled) * kept * 0.5)


def _ties(b: CaseBuilder) -> list[Value]:
    """The first of equal extremes wins, and NaN beats every number."""
    rows = np.tile(b.draw([3, b.sized(5, 701)], "float32").round(), 2)
    rows[1, [2, 5]] = np.nan
    source = b.read(b.holding(rows))
    places = [b.emit(ArgExtreme(kind, 1), source) for kind in ("max", "min")]
    return [*places, b.emit(Extreme("maximum", (1,)), source), b.emit(Softmax(), source)]


def _long_sums(b: CaseBuilder) -> list[Value]:
    """Sums, of which large ones come in two stages."""
    source = b.random([b.sized(6, 1 << 15), 3], "float32", 0, 1)
    return [b.sum(source, None), b.sum(source, [0])]


def _loops(b: CaseBuilder) -> list[Value]:
    """A fixed loop over rows inside one whose condition decides, and the gradients of both."""
    width = b.sized(2, 301)
    rows, gain = b.random([b.sized(2, 9), width], "float32"), b.random([width], "float32", -1, 1)

    def inner(_: Value, state: Sequence[Value], row: Sequence[Value]) -> list[Value]:
        return [b.apply("tanh", state[0] * gain + row[0])]

    def outer(_: Value, state: Sequence[Value], __: Sequence[Value]) -> Sequence[Value]:
        return build_loop(b, inner, carried=state, scanned=[rows], length=rows.shape[0]).carried

    start = [b.random([width], "float32")]
    loop = build_loop(b, outer, carried=start, length=5, condition=lambda index, _: index < 3)
    return b.with_gradients(*loop.carried, loop.iterations)


def _endless_loop(b: CaseBuilder) -> list[Value]:
    start = [b.random([2], "float32")]
    loop = build_loop(
        b, lambda _, x, __: [-x[0]], carried=start, length=3, condition=lambda index, _: index >= 0
    )
    return list(loop.carried)


def _zero_divisor(b: CaseBuilder) -> list[Value]:
    lowest = b.constant(-(2**63), "int64")
    return [b.apply("integer_divide", lowest, b.constant([-1, 0, 2], "int64"))]


def _bad_index(b: CaseBuilder) -> list[Value]:
    return [b.gather(b.random([3, 2], "float32"), b.constant([0, 2**40, 1, 3], "int64"))]


def _bad_label(b: CaseBuilder) -> list[Value]:
    return [b.emit(CrossEntropy(), b.random([3, 2], "float32"), b.constant([0, -7, 1], "int64"))]


def _step(b: CaseBuilder, optimizer: Optimizer, weight: Value, gradient: Value) -> None:
    variable = next(v for v in b.arrays if v.type is weight.type)
    shape, dtype = weight.type.lengths, str(weight.dtype)
    moments = [b.holding(b.draw(shape, dtype, 0.1, 1)) for _ in range(optimizer.moment_count)]
    row = b.constant(optimizer.coefficients(np.array([3]))[0], dtype)
    b.emit_all(OptimizerStep(optimizer.rule, variable, tuple(moments)), gradient, row)


def _update(optimizer: Optimizer, dtype: str, b: CaseBuilder) -> list[Value]:
    for shape in ([b.sized(19, 70_001)], [1], [2, 3]):
        _step(b, optimizer, b.random(shape, dtype), b.random(shape, dtype))
    return []


def _training_step(b: CaseBuilder) -> list[Value]:
    rows, features, hidden = b.sized(5, 131), b.sized(4, 67), b.sized(3, 37)
    x, labels = b.random([rows, features], "float32"), b.random([rows], "int64", 0, 3)
    weights = [b.random(s, "float32", -1, 1) for s in ([features, hidden], [hidden], [hidden, 3])]
    logits = b.matmul(b.apply("relu", b.matmul(x, weights[0]) + weights[1]), weights[2])
    loss = b.mean(b.emit(CrossEntropy(), logits, labels))
    gradients = differentiate(b, [loss], weights)
    for weight in weights:
        _step(b, Adam(0.05), weight, gradients[weight])
    counter = b.holding(np.zeros((), np.int64))
    b.emit_all(Assign(counter), b.read(counter) + 1)
    return [loss]


# Two repeats, so that a GPU also captures and replays the step.
TRAINING_STEP = VerificationCase("training step", _training_step, repeats=2)


def all_cases() -> Iterator[VerificationCase]:
    for function in FUNCTIONS.values():
        for dtype in function.dtypes:
            if dtype not in HALVES:
                yield VerificationCase(
                    f"{function.name} {dtype}", partial(_function, function, dtype)
                )
    for name, build, dtypes in (
        ("casts", _casts, STORED),
        ("copies", _copies, STORED),
        ("indexing", _indexing, STORED),
        ("reductions", _reductions, NUMBERS),
        ("products", _batched_gemms, NUMBERS),
        ("epilogues", _epilogues, FLOATS),
        ("pools", _pools, FLOATS),
        ("chains", _chains, FLOATS),
        ("softmax", _softmaxes, FLOATS),
    ):
        for dtype in dtypes:
            yield VerificationCase(f"{name} {dtype}", partial(build, dtype))
    for name, kind in OPTIMIZERS.items():
        for dtype in FLOATS:
            yield VerificationCase(f"{name} {dtype}", partial(_update, kind(0.1), dtype))
    yield VerificationCase("orientations", _orientations)
    yield VerificationCase("deep products", _split_k)
    yield VerificationCase("many tiles", _many_tiles)
    for name, (window, groups) in _WINDOWS.items():
        yield VerificationCase(f"convolution {name}", partial(_convolution, window, groups))
    yield VerificationCase("ties", _ties)
    yield VerificationCase("long sums", _long_sums)
    yield VerificationCase("loops", _loops, repeats=2)
    yield VerificationCase("endless loop", _endless_loop)
    yield VerificationCase("zero divisor", _zero_divisor)
    yield VerificationCase("bad index", _bad_index)
    yield VerificationCase("bad label", _bad_label)
    yield TRAINING_STEP
