import itertools
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core import ComputeGraph, RunError
from gradloom.core.engine.cuda.engine import CudaEngine
from gradloom.core.engine.formulas import FORMULAS
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.memory import place_temporaries
from gradloom.core.engine.plan.views import Buffer, View
from gradloom.core.engine.update_rules import UPDATE_RULES
from gradloom.core.engine.verification import all_cases
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import OptimizerStep, Variable
from gradloom.core.ir.types import TensorType
from tests.plans import kernel_instructions


def elements(view):
    places = np.indices(view.shape).reshape(view.rank, -1).T @ np.array(view.strides, int)
    return (view.offset + places).reshape(view.shape)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_a_reshaped_view_shows_the_same_elements(shape, data):
    view = View.dense(Buffer("float32", int(np.prod(shape))), shape)
    view = view.broadcast((data.draw(st.integers(1, 2)), *shape))
    view = view.transposed(data.draw(st.permutations(range(view.rank))))
    rows = data.draw(st.sampled_from([n for n in range(1, view.size + 1) if view.size % n == 0]))
    reshaped = view.reshaped((rows, 1, view.size // rows))
    if reshaped is not None:
        assert elements(reshaped).ravel().tolist() == elements(view).ravel().tolist()
    assert view.reshaped((1, *view.shape)) is not None


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), st.integers(0, 9)), max_size=25))
def test_buffers_that_live_together_never_overlap(spans):
    lives = {Buffer("float32", size): range(min(a, b), max(a, b) + 1) for size, a, b in spans}
    uses = [[b for b, life in lives.items() if step in (life[0], life[-1])] for step in range(10)]
    size = place_temporaries(uses, kept=[])
    assert all(b.start % 64 == 0 and b.start + b.nbytes <= size for b in lives)
    for a, b in itertools.combinations([b for b in lives if b.size], 2):
        if set(lives[a]) & set(lives[b]):
            assert a.start + a.nbytes <= b.start or b.start + b.nbytes <= a.start


def test_a_long_chain_reuses_two_buffers():
    b = Builder()
    x = b.constant(np.zeros(1024), "float32")
    for _ in range(100):
        x = b.apply("tanh", x)
    assert plan_program(b.finish({"x": x})).arena_size == 2 * 4096


def test_a_plan_too_big_for_memory_names_its_largest_tensor():
    g = ComputeGraph(device="cpu")
    tall, wide = (g.add_input(np.ones(s, np.float32)) for s in [(10**6, 1), (1, 10**6)])
    g.add_output(g.add_node("Add", tall, wide, name="outer"))
    with pytest.raises(RunError, match=r"needs 3\.6 TB.*'outer'"):
        g.forward()


@cache
def verified_instructions():
    programs = [case.program(False)[0] for case in all_cases()]
    plans = [plan_program(p, tuning) for p in programs for tuning in (None, CudaEngine.tuning)]
    used = [instruction for plan in plans for instruction in plan.instructions]
    return [*used, *kernel_instructions(used)]


def kinds_of(parent):
    for kind in parent.__subclasses__():
        yield kind
        yield from kinds_of(kind)


def test_the_verification_cases_use_every_instruction_and_formula():
    used = verified_instructions()
    unused = set(kinds_of(Instruction)) - {type(i) for i in used}
    # No GPU gets Winograd's, and they take only shapes that are too large for the simulator.
    unused = {kind for kind in unused if not kind.__name__.startswith("Winograd")}
    assert not [kind for kind in unused if not kind.__subclasses__()]  # only bases may be left
    steps = [step for i in used for step in getattr(i, "links", [i])]
    assert {step.formula for step in steps if hasattr(step, "formula")} == set(FORMULAS)
    assert {i.rule for i in used if hasattr(i, "rule")} == set(UPDATE_RULES)


def test_the_verification_cases_use_every_kind_of_product():
    products = [i for i in verified_instructions() if isinstance(i, Gemm)]
    epilogues = [product.epilogue for product in products]
    stages = {tuple(map(bool, (e.bias, e.addend, e.relu, e.gate))) for e in epilogues}
    assert stages >= {(True,) * 4, *map(tuple, np.eye(4, dtype=bool).tolist())}
    assert any(e.low for e in epilogues)
    split = [p for p in products if p.out.shape[0] > 1]
    assert {p.axes.left_depth.size % p.split_depth > 0 for p in split} == {False, True}
    assert any(p.axes.left_depth.step is None and p.axes.out_batch.size > 1 for p in products)
    assert any(p.axes.out_rows.step is None for p in products)


def test_updates_wait_for_each_other_but_not_past_a_reader():
    b = Builder()
    weights = [Variable(n, TensorType((2, 3), "float32")) for n in range(3)]
    row = b.constant(np.ones(9), "float32")
    for weight in weights:
        if weight is weights[-1]:
            total = b.sum(b.read(weights[0]), None)
        gradient = b.transpose(b.constant(np.ones((3, 2)), "float32"), [1, 0])
        b.emit_all(OptimizerStep("sgd", weight, ()), gradient, row)
    kinds = [type(i).__name__ for i in plan_program(b.finish({"total": total})).instructions]
    assert kinds == ["Copy", "Copy", "Update", "Update", "Reduce", "Copy", "Update"]
