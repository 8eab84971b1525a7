from importlib.util import find_spec

import numpy as np
import pytest

from gradloom.core import ComputeGraph, analyze
from gradloom.core.engine.plan import plan_program
from gradloom.core.nodes import BUILT_IN_TYPES
from tests import oracle
from tests.core.nodes.cases import CASES
from tests.core.nodes.composed import COMPOSED
from tests.plans import kernel_instructions

HAS_CUDA = find_spec("numba_cuda") is not None
TOLERANCE = {"float32": {"rtol": 2e-4, "atol": 2e-5}, "float64": {"rtol": 1e-6, "atol": 1e-7}}


def test_every_node_type_has_a_case():
    tested = {case.type for case in CASES}
    tested |= {node.operation for build in COMPOSED for node in everything(build())}
    assert set(BUILT_IN_TYPES) - tested == set(), "give it a case"


def require_cuda_kernels(g):
    """Every instruction of the passes that have just run must have a launch on a GPU too."""
    if HAS_CUDA:
        from gradloom.core.engine.cuda.engine import CudaEngine
        from gradloom.core.engine.cuda.launches import launches_for

        plan = plan_program(g._worksheet.passes._passes[True].loaded.program, CudaEngine.tuning)
        assert all(launches_for(i) for i in kernel_instructions(plan.instructions))


@pytest.mark.parametrize("build", COMPOSED)
def test_composed_graphs_have_cuda_kernels(build):
    g = build()
    g.forward()
    g.backward()
    require_cuda_kernels(g)


def everything(g):
    return [*g, *(node for name in g._graph.subgraphs for node in g.subgraph(name))]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_value_and_gradients(case, dtype):
    g, objective = case.build(dtype)
    declared = g["it"].shape, g["it"].dtype
    g.forward()
    g.backward()
    if dtype == "float32":
        require_cuda_kernels(g)
    expected = oracle.evaluate(g)["it"]
    tolerance = TOLERANCE["float32" if g["it"].dtype == np.float32 else dtype]
    assert (g["it"].value.shape, g["it"].value.dtype) == declared
    assert g["it"].value.shape == expected.shape
    if g["it"].dtype.kind == "f":
        np.testing.assert_allclose(g["it"].value, expected, **tolerance)
    else:
        np.testing.assert_array_equal(g["it"].value, expected)
    for name in analyze(g).param_nodes:
        numeric, gradient = oracle.numeric_gradient(g, name, objective), g[name].gradient
        if gradient is None:
            assert not numeric.any()
        else:
            assert (gradient.shape, gradient.dtype) == (g[name].shape, g[name].dtype)
            np.testing.assert_allclose(gradient, numeric, **tolerance)


@pytest.mark.parametrize(("dtype", "precision"), [("float16", 2.0**-10), ("bfloat16", 2.0**-7)])
@pytest.mark.parametrize("case", {case.type: case for case in CASES[::-1]}.values(), ids=str)
def test_16_bit_floats_round_once_a_node(case, dtype, precision):
    g, objective = case.build(dtype)
    declared = g["it"].dtype
    g.forward()
    g.backward()
    value = g["it"].value
    assert value.dtype == declared
    expected = oracle.evaluate(g)["it"]
    np.testing.assert_allclose(oracle.widened(value), expected, rtol=precision, atol=1e-5)
    if case.type in ("Dense", "Conv2D", "LSTM", "Mul", "CrossEntropy"):
        numeric = oracle.numeric_gradient(g, "operand0", objective)
        assert g["operand0"].gradient.dtype == dtype
        gradient = oracle.widened(g["operand0"].gradient)
        np.testing.assert_allclose(gradient, numeric, rtol=precision, atol=1e-5)


def run(type_name, *operands, **settings):
    g = ComputeGraph()
    leaves = [g.add_input(np.float32(operand), requires_grad=True) for operand in operands]
    g.add_output(g.add_node(type_name, *leaves, **settings))
    g.forward()
    g.backward()
    return g.get_output(), leaves[0].gradient


@pytest.mark.parametrize(
    ("type_name", "values", "gradients"),
    [
        ("Tanh", [-1, 1], [0, 0]),
        ("Sigmoid", [0, 1], [0, 0]),
        ("Swish", [0, 1000], [0, 1]),
        ("ELU", [-1, 1000], [0, 1]),
        ("Softmax", [0, 1], [0, 0]),
    ],
)
def test_huge_inputs_stay_finite(type_name, values, gradients):
    np.testing.assert_allclose(run(type_name, [-1000, 1000]), [values, gradients], atol=1e-30)


@pytest.mark.parametrize(
    "type_name", [t.name for t in BUILT_IN_TYPES.values() if t.family.name == "ACTIVATIONS"]
)
def test_nan_passes_through(type_name):
    assert np.isnan(run(type_name, [np.nan, 1.0])[0][0])


def test_binary_cross_entropy_is_clamped_at_certainty():
    value, gradient = run("BinaryCrossEntropy", [0, 1, 0, 1], [1, 0, 0, 1])
    assert value == 50
    np.testing.assert_allclose(gradient, [-2.5e11, 2.5e11, 0, 0], rtol=1e-6)


def test_logit_cross_entropy_handles_huge_logits():
    value, gradient = run("BinaryCrossEntropyWithLogits", [-1000, 1000], [1, 1])
    assert (value, gradient.tolist()) == (500, [-0.5, 0])


def test_a_cast_to_integers_saturates_and_sends_nan_to_zero():
    value, gradient = run("Cast", [-2.9, 2.9, np.nan, np.inf, -1e30], dtype="int32")
    assert value.tolist() == [-2, 2, 0, 2**31 - 1, -(2**31)]
    assert gradient is None
