"""The depthwise kernels equal NumPy in float64, tap by tap."""

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.depthwise import Depthwise
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.windows import Convolution, Window
from tests.core.engine.test_optimisations import run


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def oracle(window, groups, image, weight, upstream):
    """The features, and the gradients of the image and of the weight."""
    (down, across), batch, size = window.padding, len(image), upstream.shape[2:]
    padded = np.pad(image, [(0, 0), (0, 0), (down, down), (across, across)])
    padded = padded.reshape(batch, groups, -1, *padded.shape[2:])
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    grouped = upstream.reshape(batch, groups, -1, *size)
    features, to_image, to_weight = map(np.zeros_like, (grouped, padded, filters))
    for tap in product(*map(range, window.kernel)):
        axes = zip(tap, window.dilation, size, window.stride, strict=True)
        under = ..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in axes)
        features += np.einsum("ngihw,goi->ngohw", padded[under], filters[..., *tap])
        to_image[under] += np.einsum("ngohw,goi->ngihw", grouped, filters[..., *tap])
        to_weight[..., *tap] = np.einsum("ngohw,ngihw->goi", grouped, padded[under])
    to_image = to_image[..., down : down + image.shape[2], across : across + image.shape[3]]
    shapes = upstream.shape, image.shape, weight.shape
    return list(map(np.reshape, (features, to_image, to_weight), shapes))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    window=st.builds(Window, pairs(1, 5), pairs(1, 4), pairs(0, 5), pairs(1, 4)),
    size=st.tuples(st.integers(1, 9), st.integers(1, 35)),
    groups=st.sampled_from([4, 7, 16, 21, 40]),
    group=st.sampled_from([(1, 1), (1, 1), (1, 1), (3, 1), (1, 2), (2, 2)]),
    batch=st.integers(1, 3),
)
@example(Window((3, 3), (1, 1), (1, 1)), (19, 33), 37, (1, 1), 5)
@example(Window((3, 3), (1, 1), (1, 1)), (1, 1), 5, (1, 1), 2)
@example(Window((3, 3), (2, 2), (1, 1)), (24, 47), 48, (1, 1), 5)
def test_values_and_gradients_equal_numpys(window, size, groups, group, batch):
    assume(all(size[n] + 2 * window.padding[n] >= window.span(n) for n in (0, 1)))
    b, (filters, inputs) = CaseBuilder(large=False), group
    image = b.random([batch, groups * inputs, *size], "float32")
    weight = b.random([groups * filters, inputs, *window.kernel], "float32")
    found = run(b, b.with_gradients(b.emit(Convolution(window, groups), image, weight)))
    expected = oracle(window, groups, *map(np.float64, b.arrays.values()))
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, exact, atol=3e-6 * np.abs(exact).max(), rtol=0)


def layer(b, activation, side=3):
    image = b.random([5, 19, 21, 37], "float32")
    pixels = b.move_axis(image, 3, 1)
    window = Window((side, side), (1, 1), (side // 2, side // 2))
    weight = b.random([37, 1, side, side], "float32")
    y = b.emit(Convolution(window, 37), pixels, weight) + b.random([37, 1, 1], "float32")
    return activation(y + pixels)


@pytest.mark.parametrize("side", [3, 5])
def test_an_epilogue_and_threads_change_no_bit(side, monkeypatch):
    b = CaseBuilder(large=False)
    results = b.with_gradients(layer(b, lambda y: b.apply("relu", y), side))
    instructions = plan_program(b.finish(dict(enumerate(results)))).instructions
    epilogue = next(i for i in instructions if isinstance(i, Depthwise)).epilogue
    assert all([epilogue.bias, epilogue.addend, epilogue.relu])
    assert not any(isinstance(i, Gemm) for i in instructions)
    monkeypatch.setenv("GRADLOOM_THREADS", "1")
    expected = run(b, results, fuses=False)
    monkeypatch.setenv("GRADLOOM_THREADS", "3")
    for found, plain in zip(run(b, results), expected, strict=True):
        np.testing.assert_array_equal(found, plain)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(value):
    b = CaseBuilder(large=False)
    result = layer(b, lambda y: y)
    next(iter(b.arrays.values()))[2, 0, 20, 36] = value
    expected = np.zeros(result.shape, bool)
    expected[2, 36, :2, 19:] = True
    np.testing.assert_array_equal(~np.isfinite(run(b, [result])[0]), expected)
