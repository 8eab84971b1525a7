"""The CPU's GEMM on views that are made by hand, and the thread pool that shares it out."""

import math
import threading
import time

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

from gradloom.core.engine.base import Placement
from gradloom.core.engine.cpu.bytecode import Bytecode
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.epilogue import Epilogue
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.views import Buffer, View
from gradloom.core.engine.verification.comparison import CaseBuilder


class Arena:
    """Random float32 tensors with NaN in every gap, which shows a stray read or write."""

    def __init__(self, seed):
        self.random, self.pieces, self.end = np.random.default_rng(seed), [], 0

    def view(self, shape, strides, fill=None):
        reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
        buffer = Buffer("float32", 1 + sum(map(abs, reaches)), start=4 * self.end)
        view = View(buffer, shape, strides, -sum(min(reach, 0) for reach in reaches))
        piece = np.full(buffer.size + 17, np.nan, np.float32)
        elements = as_strided(piece[view.offset :], shape, [4 * stride for stride in strides])
        elements[...] = self.random.uniform(-1, 1, shape) if fill is None else fill
        self.pieces.append(piece)
        self.end += piece.size
        return view, elements.astype(np.float64)

    def strides(self, shape, fastest):
        """Axes in their order or in any, and with gaps or without."""
        order = list(range(len(shape)))
        if self.random.random() < 0.3:
            self.random.shuffle(order)
        order.sort(key=lambda axis: axis in fastest)
        strides, stride = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis] = stride
            stride = stride * shape[axis] + int(self.random.choice([0, 0, 0, 3]))
        return tuple(strides)

    def run(self, gemm):
        engine = cpu_engine()
        memory = engine.memory_holding(np.concatenate(self.pieces))
        placement = Placement(memory, memory, engine.allocate(64), None)
        Bytecode([gemm], placement).run(1)
        floats, out = memory.data.view(np.float32), gemm.out
        assert np.isnan(floats).sum() == sum(np.isnan(piece).sum() for piece in self.pieces)
        return as_strided(floats[out.byte_offset // 4 :], out.shape, [4 * s for s in out.strides])


def random_product(seed, rows, depth, columns, splits=1):
    """A GEMM with two axes each of rows and of depth, and its result in float64."""
    arena = Arena(seed)
    random, batches = arena.random, 1 + seed % 2
    shape = (batches, *rows, *depth)
    left, plain_left = arena.view(shape, arena.strides(shape, [(1, 2), (3, 4)][random.integers(2)]))
    shape = (batches, *depth, columns)
    strides = list(arena.strides(shape, [(3,), (3,), (1, 2), ()][random.integers(4)]))
    strides[1] *= int(random.choice([1, 1, -1]))
    right, plain_right = arena.view(shape, tuple(strides))
    expected = plain_left.reshape(batches, -1, math.prod(depth)) @ plain_right.reshape(
        batches, -1, columns
    )
    shape = (splits, batches, *rows, columns)
    out, _ = arena.view(shape, arena.strides(shape, (4,)), fill=7)
    expected, stages = expected.reshape(shape[1:]), {}

    def wanted():
        return splits == 1 and random.random() < 0.4

    if wanted():
        stages["bias"], bias = arena.view((columns,), (1,))
        expected = expected + bias
    if wanted():
        stages["addend"], addend = arena.view(out.shape, out.strides)
        expected = expected + addend[0]
    if wanted():
        stages["relu"], expected = True, np.maximum(expected, 0)
    if wanted():
        stages["low"], stages["high"] = (arena.view((1,), (1,), x)[0] for x in (-0.5, 1.5))
        expected = expected.clip(-0.5, 1.5)
    if wanted():
        stages["gate"], gate = arena.view(out.shape, out.strides)
        expected = np.where(gate[0] <= 0, 0, expected)
    return arena, Gemm(out, left, right, 1, 2, None, epilogue=Epilogue(**stages)), expected


@settings(max_examples=150)
@given(
    st.integers(0, 10**6),
    st.tuples(st.sampled_from([1, 1, 3, 31]), st.integers(1, 27)),
    st.tuples(st.sampled_from([1, 1, 3, 9]), st.integers(1, 70)),
    st.integers(1, 150) | st.sampled_from([16, 128, 400]),
    st.sampled_from([1, 1, 1, 2]),
)
def test_products_of_any_layout_with_any_epilogue(seed, rows, depth, columns, splits):
    arena, gemm, expected = random_product(seed, rows, depth, columns, min(splits, depth[1]))
    found = arena.run(gemm).sum(0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=3e-6 * math.prod(depth) ** 0.75)


@pytest.mark.parametrize(("rows", "strides"), [((1, 401), (0, 1)), ((9, 23), (26, 1))])
def test_a_transposed_left_operand_that_is_packed(monkeypatch, rows, strides):
    monkeypatch.setenv("GRADLOOM_THREADS", "3")
    arena = Arena(0)
    left, plain_left = arena.view((*rows, 301), (*strides, 403))
    right, plain_right = arena.view((301, 601), (601, 1))
    out, _ = arena.view((1, *rows, 601), (0, rows[1] * 601, 601, 1))
    found = arena.run(Gemm(out, left, right, 0, 2, None))
    np.testing.assert_allclose(found[0], plain_left @ plain_right, rtol=0, atol=1e-4)


@pytest.mark.parametrize("rows", [(1, 1), (2, 19), (31, 27)])
@pytest.mark.parametrize("columns", [40, 200, 401])
def test_the_threads_change_no_bit_of_a_product(monkeypatch, rows, columns):
    arena, gemm, _ = random_product(columns, rows, (7, 90), columns)
    found = set()
    for threads in "123":
        monkeypatch.setenv("GRADLOOM_THREADS", threads)
        found.add(arena.run(gemm).tobytes())
    assert len(found) == 1


def test_one_row_takes_a_bias_and_a_residual_into_its_epilogue():
    b = CaseBuilder(large=False)
    product = b.matmul(b.random([1, 600], "float32"), b.random([600, 5], "float32"))
    result = product + b.random([5], "float32") + b.random([1, 5], "float32")
    (gemm,) = plan_program(b.finish({0: result})).instructions
    assert gemm.epilogue.bias
    assert gemm.epilogue.addend


def test_workers_fall_asleep_and_are_woken_again(monkeypatch):
    monkeypatch.setenv("GRADLOOM_THREADS", "2")
    arena, gemm, expected = random_product(0, (31, 27), (3, 70), 100)

    def workers_have_run_for():
        workers = {t.native_id for t in threading.enumerate() if t.name == "gradloom-kernels"}
        return sum(sum(t[1:]) for t in psutil.Process().threads() if t.id in workers)

    for _ in range(2):
        np.testing.assert_allclose(arena.run(gemm)[0], expected, atol=1e-4)
        before, deadline = None, time.monotonic() + 30
        while before != (before := workers_have_run_for()):
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_narrow_weight_gradient_is_made_transposed(batch):
    b, engine = CaseBuilder(large=False), cpu_engine()
    x, upstream = (b.random([*batch, 2100, n], "float32") for n in (90, 7))
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    executable = engine.load(b.finish({0: b.matmul(b.swap_last_axes(x), upstream)}))
    executable.run()
    assert [i.out.shape[-1] for i in executable.plan.instructions if isinstance(i, Gemm)] == [90]
    first, second = (array.astype(np.float64) for array in b.arrays.values())
    np.testing.assert_allclose(executable.outputs()[0], first.mT @ second, rtol=0, atol=1e-3)
