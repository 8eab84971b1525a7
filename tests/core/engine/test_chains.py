"""Compiled chains and their sums, against NumPy in float64."""

import gc
import math
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core.engine.cpu import compiler
from gradloom.core.engine.cpu.chains.compiler import compiled_chain
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.engine.plan.instructions.elementwise import Chain
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.activations import Clip, Gelu, Swish
from gradloom.core.ir.primitives.storage import Assign
from tests.core.engine.test_optimisations import random_program

EAGER = Tuning(min_chain_size=0)
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-42, 3e38, -3e38, 1, -1, 2, -3, 0.5])


def load(b, results, tuning=EAGER):
    engine = cpu_engine()
    engine.tuning = tuning
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    return engine.load(b.finish(dict(enumerate(results))))


def run(b, results, tuning=EAGER):
    executable = load(b, results, tuning)
    executable.run()
    return list(executable.outputs().values())


def instructions(b, results):
    return plan_program(b.finish(dict(enumerate(results)))).instructions


LENGTHS = st.sampled_from([1, 2, 3, 7, 16, 24, 33, 63, 64, 101, 256, 1025, 2100])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.tuples(LENGTHS, LENGTHS, LENGTHS).filter(lambda shape: math.prod(shape) < 300_000),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.permutations(range(3)),
    st.sets(st.integers(0, 2), min_size=1),
    st.sampled_from(["float32", "float32", "float64"]),
)
def test_sums_of_a_chain_over_any_axes_with_an_operand_of_any_layout(
    shape, kept, order, axes, dtype
):
    b, lengths = CaseBuilder(large=False), np.where(kept, shape, 1)
    x, turned = b.random(shape, dtype, 0, 1), b.random(lengths[order].tolist(), dtype, 0, 1)
    y = x * b.transpose(turned, np.argsort(order).tolist())
    results = [b.sum(y, axes), b.sum(y * x, axes), y]
    plain_x, plain_turned = (array.astype(np.float64) for array in b.arrays.values())
    plain = plain_x * plain_turned.transpose(np.argsort(order))
    expected = [plain.sum(tuple(axes)), (plain * plain_x).sum(tuple(axes)), plain]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADLOOM_THREADS", "3")
        fused = run(b, results)
        patch.setenv("GRADLOOM_THREADS", "1")
        apart = run(b, results, Tuning(fuses=False))
    for found, same, exact in zip(fused, apart, expected, strict=True):
        np.testing.assert_array_equal(found, same)
        np.testing.assert_allclose(found, exact, rtol=4 * np.finfo(dtype).eps ** 0.9)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_fusing_even_the_smallest_formulas_changes_no_bit(seed):
    b, results = random_program(seed)
    for found, plain in zip(run(b, results), run(b, results, Tuning(fuses=False)), strict=True):
        np.testing.assert_array_equal(found, plain)


def test_what_lies_past_the_end_of_a_row_is_not_summed():
    b = CaseBuilder(large=False)
    inverse = 1 / b.read(b.holding(np.full((37, 27), 0.5, np.float32)))
    found = run(b, [b.sum(inverse, [0]), b.sum(inverse, [1])])
    assert [set(sums.tolist()) for sums in found] == [{74}, {54}]


def assert_within_four_units(found, exact):
    rounded = exact.astype(np.float32)
    is_plain = np.isfinite(rounded) & (rounded != 0)
    np.testing.assert_array_equal(found[~is_plain], rounded[~is_plain])
    errors = np.abs(found[is_plain] - exact[is_plain]) / np.spacing(np.abs(rounded[is_plain]))
    assert errors.max() <= 4


def floats_of_every_size(seed):
    random = np.random.default_rng(seed)
    any_bits = random.integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    return np.concatenate([any_bits, random.uniform(-9, 9, 50_000).astype(np.float32)])


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_are_within_four_units_in_the_last_place(name):
    b, near_zeros = CaseBuilder(large=False), np.float32(np.pi / 2 * np.arange(0, 2**26, 9973))
    x = np.concatenate([floats_of_every_size(0), near_zeros, SPECIAL])
    (found,) = run(b, [b.apply(name, b.read(b.holding(x)))])
    with np.errstate(all="ignore"):
        assert_within_four_units(found, getattr(np, name)(x.astype(np.float64)))


def test_powers_are_within_four_units_in_the_last_place_and_exact_where_they_can_be():
    b, (first, second) = CaseBuilder(large=False), np.meshgrid(SPECIAL, SPECIAL)
    base = np.concatenate([np.tile(floats_of_every_size(1), 2), first.ravel()])
    whole = np.float32(np.random.default_rng(0).integers(-9, 9, 100_000))
    exponent = np.concatenate([floats_of_every_size(2)[::-1], whole, second.ravel()])
    operands = (b.read(b.holding(array)) for array in (base, exponent, np.arange(99, dtype="f")))
    found, squares = run(
        b, [b.apply("power", next(operands), next(operands)), b.apply("power", next(operands), 2)]
    )
    with np.errstate(all="ignore"):
        assert_within_four_units(found, base.astype(np.float64) ** exponent)
    assert squares.tolist() == [n * n for n in range(99)]


@pytest.mark.parametrize(
    "activation", [Clip(0, 6), Clip(-math.inf, 1), Clip(2, -1), Gelu(), Swish()]
)
def test_an_activation_and_its_gradient_equal_its_definition_in_float64(activation):
    x = np.concatenate([np.arange(-15, 15, 1 / 64, np.float32), SPECIAL[:6]])
    upstream, found = np.random.default_rng(0).uniform(-1, 1, x.size), []
    for dtype in "float32", "float64":
        b = CaseBuilder(large=False)
        given_x = b.random(x.shape, dtype)
        results = b.with_gradients(b.composite(activation, given_x)[0])
        b.arrays = dict(zip(b.arrays, (x.astype(dtype), upstream.astype(dtype)), strict=True))
        found.append(run(b, results, Tuning()))
    for single, double in zip(*found, strict=True):
        np.testing.assert_allclose(single, double, rtol=5e-7, atol=3e-7)


def test_a_sum_of_squares_in_float64_makes_no_wide_copy():
    b = CaseBuilder(large=False)
    wide = b.cast(b.random([301, 97], "float32"), "float64")
    first, second = instructions(b, [b.sum(wide * wide)])
    assert (first.stored, len(first.summed)) == ((), 1)
    assert second.source.size < 100


def test_sums_that_read_one_tensor_share_a_pass_and_cheap_values_are_not_stored():
    b = CaseBuilder(large=False)
    x, shift = b.random([1000, 24], "float32"), b.random([24], "float32")
    shifted = x + shift
    mean, power = b.mean(x, [0]), b.mean(shifted * shifted, [0])
    planned = instructions(b, [(shifted - mean) / b.apply("sqrt", power)])
    large = [i for i in planned if any(view.size == 24_000 for view in i.views())]
    assert [(len(chain.stored), len(chain.summed)) for chain in large] == [(0, 2), (1, 0)]


def test_work_on_a_broadcast_is_not_repeated():
    b = CaseBuilder(large=False)
    spread = b.broadcast(b.read(b.holding(np.float32([[1], [2]]))), (3, 2, 5000))
    results = [b.sum(-spread, [2]), b.mean(spread * spread, [0, 1, 2])]
    assert max(view.size for i in instructions(b, results) for view in i.views()) == 6
    assert [found.tolist() for found in run(b, results)] == [[[-5000, -10_000]] * 3, 2.5]


def test_a_recomputed_value_comes_from_a_variable_as_it_was():
    b = CaseBuilder(large=False)
    variable = b.holding(np.float32([1, 2]))
    doubled = b.read(variable) * 2
    first = b.apply("sqrt", doubled * 2)
    b.emit_all(Assign(variable), b.constant([5, 6], "float32"))
    found = run(b, [first * first, doubled + b.read(variable)])
    np.testing.assert_allclose(found, [[4, 8], [7, 10]], rtol=1e-6)


def scaled_tanh(rows, columns):
    b = CaseBuilder(large=False)
    y = b.apply("tanh", b.random([rows, columns], "float32") * b.random([columns], "float32"))
    return b, [b.sum(y, [0]), y]


def test_other_sizes_need_no_other_machine_code():
    run(*scaled_tanh(128, 256), Tuning())
    loaded = compiled_chain.cache_info().misses
    for shape in (5000, 3), (999, 24), (40, 3001):
        assert isinstance(instructions(*scaled_tanh(*shape))[0], Chain)
        run(*scaled_tanh(*shape), Tuning())
    assert compiled_chain.cache_info().misses == loaded


def test_machine_code_lasts_as_long_as_an_executable_needs_it(monkeypatch):
    run(*scaled_tanh(9, 9))  # the other kernels stay loaded
    loaded, load_code = [], compiler.MachineCode
    monkeypatch.setattr(
        compiler, "MachineCode", lambda code: loaded.append(load_code(code)) or loaded[-1]
    )
    compiled_chain.cache_clear()
    executable = load(*scaled_tanh(9, 9))
    compiled_chain.cache_clear()
    alive = [weakref.ref(loaded.pop()) for _ in range(len(loaded))]
    executable.run()
    assert {code() is None for code in alive} == {False}
    del executable
    gc.collect()
    assert {code() is None for code in alive} == {True}


def test_a_damaged_chain_on_disk_is_compiled_again(monkeypatch, tmp_path):
    monkeypatch.setattr(compiler, "_cache_folder", lambda: tmp_path)
    compiled_chain.cache_clear()
    expected = run(*scaled_tanh(9, 9))
    (path,) = tmp_path.glob("chain-*")
    sound = path.read_bytes()
    path.write_bytes(sound[:100] + bytes(len(sound) - 100))
    compiled_chain.cache_clear()
    np.testing.assert_array_equal(run(*scaled_tanh(9, 9))[0], expected[0])
    assert path.read_bytes() == sound
