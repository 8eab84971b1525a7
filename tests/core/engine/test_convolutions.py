"""Every way of convolving and pooling, held against NumPy in float64."""

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gradloom.core import Adam, ComputeGraph, RunError, fit
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.elementwise import Copy
from gradloom.core.engine.plan.instructions.winograd import (
    WinogradConvolution,
    WinogradWeightGradient,
)
from gradloom.core.engine.plan.selection import winograd
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.differentiate import backpropagate
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.primitives.windows import (
    Convolution,
    MaxPool,
    SumPool,
    TransposedConvolution,
    Window,
)
from gradloom.core.ir.types import TensorType

FILTER_ORDER, CHANNELS_LAST = (2, 3, 1, 0), (0, 2, 3, 1)
SAME = Window((3, 3), (1, 1), (1, 1))


def oracle(image, weight, upstream, window, groups):
    """The convolution, and its gradients for the image and the weight."""
    (top, left), (height, width) = window.padding, image.shape[2:]
    x = np.pad(image.astype(np.float64), [(0, 0), (0, 0), (top, top), (left, left)])
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    w = weight.astype(np.float64).reshape(groups, -1, *weight.shape[1:])
    dy = upstream.astype(np.float64).reshape(len(x), groups, -1, *upstream.shape[2:])
    y, dx, dw = map(np.zeros_like, (dy, x, w))
    for taps in product(*map(range, window.kernel)):
        axes = zip(taps, window.dilation, window.stride, dy.shape[3:], strict=True)
        seen = (..., *(slice(t * gap, t * gap + n * step, step) for t, gap, step, n in axes))
        y += np.einsum("ngchw,gfc->ngfhw", x[seen], w[(..., *taps)], optimize=True)
        dx[seen] += np.einsum("ngfhw,gfc->ngchw", dy, w[(..., *taps)], optimize=True)
        dw[(..., *taps)] = np.einsum("ngfhw,ngchw->gfc", dy, x[seen], optimize=True)
    dx = dx[..., top : top + height, left : left + width]
    return y.reshape(upstream.shape), dx.reshape(image.shape), dw.reshape(weight.shape)


def stored(b, shape, order=None):
    variable = Variable(len(b.arrays), TensorType(tuple(shape), "float32"), order)
    b.arrays[variable] = b.draw(shape, "float32")
    return b.read(variable)


def convolution(shape, filters, window=SAME, groups=1, orders=None, is_transposed=False):
    """A builder with three operands, and the three results that the oracle gives for them."""
    b, (image_order, weight_order) = CaseBuilder(False), orders or (CHANNELS_LAST, FILTER_ORDER)
    image = stored(b, shape, image_order)
    weight = stored(b, (filters, shape[1] // groups, *window.kernel), weight_order)
    features = stored(b, (shape[0], filters, *window.positions(shape)), image_order)
    if is_transposed:
        dx = b.emit(TransposedConvolution(window, groups, shape), features, weight)
        found = backpropagate(b, list(b.ops), [(dx, image)], [features, weight])
        return b, [found[features], dx, found[weight]]
    y = b.emit(Convolution(window, groups), image, weight)
    found = backpropagate(b, list(b.ops), [(y, features)], [image, weight])
    return b, [y, found[image], found[weight]]


def run(b, results):
    engine = cpu_engine()
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    executable = engine.load(b.finish(dict(enumerate(results))))
    executable.run()
    return list(executable.outputs().values())


def planned(b, results):
    return plan_program(b.finish(dict(enumerate(results)))).instructions


def assert_close(found, expected):
    for array, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(array, exact, rtol=0, atol=5e-6 * np.abs(exact).max() + 1e-6)


def pairs(low, high):
    return st.tuples(*[st.integers(low, high)] * 2)


layouts = st.tuples(
    st.sampled_from([None, CHANNELS_LAST]), st.sampled_from([None, FILTER_ORDER, (2, 3, 0, 1)])
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.builds(Window, pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2)),
    pairs(1, 9) | pairs(16, 25),
    st.integers(1, 3),
    pairs(1, 20),
    st.integers(1, 2),
    layouts,
    st.booleans(),
)
def test_any_window(window, sides, batch, widths, groups, orders, is_transposed):
    assume(all(sides[axis] + 2 * window.padding[axis] >= window.span(axis) for axis in (0, 1)))
    shape, filters = (batch, groups * widths[0], *sides), groups * widths[1]
    b, results = convolution(shape, filters, window, groups, orders, is_transposed)
    assert_close(run(b, results), oracle(*b.arrays.values(), window, groups))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(pairs(0, 3), pairs(1, 15), st.integers(1, 5), pairs(1, 150), layouts, st.booleans())
def test_winograd_on_ragged_sizes(padding, sides, batch, widths, orders, is_transposed):
    assume(all(side + 2 * margin >= 3 for side, margin in zip(sides, padding, strict=True)))
    window, shape = Window((3, 3), (1, 1), padding), (batch, widths[0] + 1, *sides)
    b, results = convolution(shape, widths[1], window, 1, orders, is_transposed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "is_faster", lambda *_: True)
        assert_close(run(b, results), oracle(*b.arrays.values(), window, 1))


@pytest.mark.parametrize(("shape", "filters"), [((7, 20, 29, 31), 37), ((5, 150, 11, 8), 133)])
def test_winograd_gives_the_same_bits_on_any_number_of_threads(shape, filters, monkeypatch):
    b, results = convolution(shape, filters)
    assert {WinogradConvolution, WinogradWeightGradient} <= set(map(type, planned(b, results)))
    monkeypatch.setenv("GRADLOOM_THREADS", "1")
    alone = run(b, results)
    assert_close(alone, oracle(*b.arrays.values(), SAME, 1))
    monkeypatch.setenv("GRADLOOM_THREADS", "3")
    for found, expected in zip(run(b, results), alone, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_winograd_takes_an_epilogue_and_keeps_a_nan_in_its_example():
    b, (y, *_) = convolution((6, 24, 15, 14), 40)
    bias, shortcut = stored(b, (40, 1, 1)), stored(b, y.shape, CHANNELS_LAST)
    results = [b.apply("relu", y + bias + shortcut)]
    (fused,) = (i for i in planned(b, results) if isinstance(i, WinogradConvolution))
    assert all((fused.epilogue.bias, fused.epilogue.addend, fused.epilogue.relu))
    image, weight, upstream, *addends = b.arrays.values()
    expected = np.maximum(oracle(image, weight, upstream, SAME, 1)[0] + sum(addends), 0)
    image[2, :, [0, -1], [0, -1]] = np.nan
    (found,) = run(b, results)
    assert np.isnan(found[2, :, :2, :2]).all()
    assert_close([np.delete(found, 2, 0)], [np.delete(expected, 2, 0)])


@pytest.mark.parametrize("window", [SAME, Window((1, 1), (1, 1), (0, 0))])
def test_a_layer_copies_neither_its_image_nor_its_filters(window):
    b, (y, dx, dw) = convolution((8, 32, 16, 16), 48, window)
    results = [*(b.transpose(v, CHANNELS_LAST) for v in (y, dx)), b.transpose(dw, FILTER_ORDER)]
    assert not any(isinstance(i, Copy) for i in planned(b, results))


@pytest.mark.parametrize("shape", [(5, 3, 2, 2), (130, 77, 3, 3), (300, 250, 1, 1)])
def test_a_variable_reads_back_whatever_its_order(shape):
    engine, variable = cpu_engine(), Variable(0, TensorType(shape, "float32"), FILTER_ORDER)
    array = np.random.default_rng(0).random(shape, np.float32)
    for written in array, np.asfortranarray(array), np.repeat(array, 2, 0)[::2]:
        engine.write(variable, written)
        engine.write(variable, engine.read(variable))
        np.testing.assert_array_equal(engine.read(variable), array)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(pairs(1, 4), pairs(1, 4), pairs(0, 2), pairs(4, 12), st.integers(1, 40), st.booleans())
def test_pooling_any_window(kernel, stride, padding, sides, channels, is_max):
    margins = [min(margin, taps // 2) for margin, taps in zip(padding, kernel, strict=True)]
    window, b = Window(kernel, stride, tuple(margins)), CaseBuilder(False)
    image = b.random((2, channels, *sides), "float32")
    results = b.with_gradients(b.emit_all((MaxPool if is_max else SumPool)(window), image)[0])
    x, dy = (array.astype(np.float64) for array in b.arrays.values())
    x = np.pad(x, [(0, 0), (0, 0), *zip(margins, margins, strict=True)], constant_values=np.nan)
    y, dx = np.zeros_like(dy), np.zeros_like(x)
    for place in np.ndindex(dy.shape[2:]):
        axes = zip(place, stride, kernel, strict=True)
        seen = (..., *(slice(n * step, n * step + taps) for n, step, taps in axes))
        y[(..., *place)] = (np.nanmax if is_max else np.nansum)(x[seen], axis=(2, 3))
        share = x[seen] == y[(..., *place, None, None)] if is_max else 1
        dx[seen] += share * dy[(..., *place, None, None)]
    assert_close(run(b, results), [y, dx[~np.isnan(x)].reshape(image.shape)])


def deep_network(layers, dtype):
    g, generator = ComputeGraph("cpu"), np.random.default_rng(0)
    x = g.add_input(("batch", 16, 16, 16), name="x", dtype=dtype)
    for n in range(layers):
        x = g.add_node("Conv2D", x, filters=16, padding=1, bias=False, name=f"conv{n}")
        g.set_input(f"conv{n}.weight", generator.normal(0, 0.12, (16, 16, 3, 3)).astype(dtype))
        x = g.add_node("ReLU", x, name=f"relu{n}")
    g.add_node("Loss", x)
    return g, {"x": generator.normal(size=(4, 16, 16, 16)).astype(dtype)}


def test_winograds_rounding_stays_small_through_many_layers():
    networks = (deep_network(24, dtype) for dtype in ("float32", "float64"))
    found, exact = (g.compile(["relu23"]).run(data)[0][0] for g, data in networks)
    assert np.abs(found - exact).max() < 1e-5 * exact.max()


def test_an_overflow_in_winograds_method_names_its_layer():
    g, data = deep_network(3, "float32")
    g.set_input("conv1.weight", np.full((16, 16, 3, 3), 1e37, np.float32))
    with pytest.raises(RunError, match="forward pass, Conv2D 'conv1'"):
        fit(g, data, optimizer=Adam(), batch_size=4, epochs=1)
