"""On seeded random graphs, what the analysis promises is what the engine does."""

import numpy as np
import pytest

from gradloom.core import ComputeGraph, analyze
from gradloom.core.analysis.ranges.functions import RULES
from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.ir.primitives.elementwise import FUNCTIONS
from gradloom.core.ir.trees import flatten
from tests.core.nodes.cases import CASES
from tests.core.nodes.composed import COMPOSED, counted_loop, run_loop

UNARY = """Neg Abs Sign Floor Ceil Round Square Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Erf
ReLU Sigmoid Tanh Swish GELU Softplus LeakyReLU ELU HardSigmoid HardSwish Softmax LogSoftmax
Detach Transpose LayerNorm BatchNorm Dropout RandomNormal"""
BINARY = "Add Sub Mul Div Mod Pow Maximum Minimum MatMul"
LOSSES = "MeanSquaredError MeanAbsoluteError BinaryCrossEntropy BinaryCrossEntropyWithLogits"
SCALARS = [-100.0, -2.0, -1.0, -0.5, 0.0, 1e-7, 0.5, 1.0, 2.0, 3.0, 1e4]
SIZES = [1e-30, 1e-3, 1, 1, 5, 100, 1e4, 1e30]
BATCHES = 4


class Maker:
    def __init__(self, seed, dtype):
        self.generator, self.dtype = np.random.default_rng(seed), dtype

    def pick(self, options):
        options = options.split() if isinstance(options, str) else options
        return options[self.generator.integers(len(options))]

    def array(self):
        values = self.generator.normal(size=(3, 3)) * self.pick(SIZES)
        values = self.pick([values, abs(values), abs(values) + 1, np.round(values), -abs(values)])
        limit = 6e4 if self.dtype == "float16" else np.inf
        return np.clip(values, -limit, limit).astype(numpy_dtype(self.dtype))

    def constant(self, g):
        return g.add_node("Constant", value=self.pick(SCALARS), dtype=self.dtype)

    def grow(self, g, nodes):
        """One more (3, 3) node, often by an idiom that the analysis treats specially."""
        x, y, add = self.pick(nodes[-3:]), self.pick(nodes), g.add_node
        match self.generator.integers(12):
            case 0 | 1 | 2 | 3:
                return add(self.pick(UNARY), x)
            case 4 | 5:
                return add(self.pick(BINARY), x, y)
            case 6:
                return add(self.pick("Add Mul Div Pow Maximum Mod"), x, self.constant(g))
            case 7:
                return add(
                    "Clip", x, min=self.pick([None, *SCALARS]), max=self.pick([None, 1, 1e4])
                )
            case 8 | 9:
                axes, keepdims = self.pick([None, 0, 1]), self.pick([True, False])
                reduced = add(
                    self.pick("Max Sum Min Mean"),
                    self.pick([x, x, y]),
                    axes=axes,
                    keepdims=keepdims,
                )
                return add(self.pick("Sub Div"), x, reduced)
            case 10:
                tested = self.pick([x, x, add("Abs", x)])
                comparison = self.pick("Less LessEqual Greater GreaterEqual Equal NotEqual")
                condition = add(comparison, tested, self.pick([y, self.constant(g)]))
                condition = self.pick([condition, add("Not", condition)])
                branches = [
                    self.pick([x, y, add(self.pick(UNARY), x), add("Div", y, x)]) for _ in "ab"
                ]
                return add("Where", condition, *branches)
        through = add("Cast", x, dtype=self.pick("int32 uint32 bool float16 bfloat16 float64"))
        return add("Cast", through, dtype=self.dtype)

    def graph(self):
        g = ComputeGraph(device="cpu")
        nodes = [g.add_input(self.array(), requires_grad) for requires_grad in (True, False, False)]
        nodes.append(g.add_node("Dense", self.pick(nodes), units=3))
        self.generator.shuffle(nodes)
        for _ in range(10):
            nodes.append(self.grow(g, nodes))
        g.add_node(self.pick(LOSSES), nodes[-1], self.pick(nodes))
        return g

    def looped_graph(self):
        g = ComputeGraph(device="cpu")
        body, nodes = counted_loop(g, "loop", [(3, 3), (3, 3)], int(self.generator.integers(6)))
        for _ in range(4):
            node = self.grow(body, nodes)
            nodes += [node] * all(n.operation != "BatchNorm" for n in body)
        for norm in [node for node in body if node.operation == "BatchNorm"]:
            body.remove(norm)
        body.add_output(nodes[-1])
        body.add_output(self.pick(nodes))
        g.add_node(
            "Loss", run_loop(g, "loop", g.add_input(self.array()), g.add_input(self.array()))[0]
        )
        return g


def assert_within_ranges(g, analysis):
    for node in g:
        if node.value is None:
            continue
        bounds = analysis.value_range(node)
        bounds = [bounds] if hasattr(bounds, "low") else bounds
        for array, bound in zip(flatten(node.value), bounds, strict=True):
            values = array.astype(np.float64)
            finite = values[np.isfinite(values)]
            report = f"{node.name} = {node.operation}{node.parents}: {bound} misses {values}"
            assert ((finite >= bound.low) & (finite <= bound.high)).all(), report
            assert bound.nan or not np.isnan(values).any(), report
            assert bound.infinite or not np.isinf(values).any(), report


def test_every_function_has_a_range_rule():
    assert set(RULES) == set(FUNCTIONS)


@pytest.mark.parametrize(("batch", "dtype"), list(enumerate(["float32", "float64", "float16"] * 2)))
def test_values_lie_in_their_ranges_whatever_the_weights_become(batch, dtype):
    for seed in range(20 * batch, 20 * batch + 20):
        maker = Maker(seed, dtype)
        g = maker.graph()
        analysis = analyze(g)
        for _ in range(3):
            g.forward()
            assert_within_ranges(g, analysis)
            for name in analysis.param_nodes:
                g.set_input(name, maker.array() if len(g[name].shape) == 2 else maker.array()[0])


@pytest.mark.parametrize("batch", range(BATCHES))
def test_ranges_hold_through_loops(batch):
    for seed in range(20 * batch, 20 * batch + 20):
        g = Maker(seed, "float64").looped_graph()
        analysis = analyze(g)
        g.forward()
        assert_within_ranges(g, analysis)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_node_type_stays_in_its_range(case):
    g, _ = case.build("float32")
    for node in g:  # frozen operands give narrow ranges, which are the ones that can be wrong
        if "trainable" in node.settings:
            g.configure(node, trainable=False)
    g.forward()
    assert_within_ranges(g, analyze(g))


@pytest.mark.parametrize("build", COMPOSED)
def test_structured_graphs_stay_in_their_ranges(build):
    g = build()
    analysis = analyze(g)
    g.forward()
    assert_within_ranges(g, analysis)


SHIFTS = (
    """BatchNorm LayerNorm Softmax LogSoftmax Neg Transpose Detach Tanh Round ScalarMul Dense"""
)


def test_a_parameter_called_dead_gets_no_gradient():
    cancelled = cut = 0
    for seed in range(150):
        maker, g = Maker(seed, "float64"), ComputeGraph(device="cpu", seed=seed)
        nodes = [g.add_node("Dense", g.add_input(maker.generator.normal(size=(3, 3))), units=3)]
        for _ in range(4):
            kind = maker.pick(SHIFTS + " Add Sub centre shift")
            x, settings = nodes[-1], {"units": 3} if kind == "Dense" else {}
            if kind == "centre":
                mean = g.add_node(
                    "Mean", x, axes=maker.pick([0, 1]), keepdims=maker.pick([True, False])
                )
                nodes.append(g.add_node("Sub", x, mean))
            elif kind == "shift":
                offset = g.add_input(np.ones(maker.pick([(3,), (3, 1), (1,)])), requires_grad=True)
                nodes.append(g.add_node("Add", x, offset))
            else:
                operands = [x, maker.pick(nodes)][: 1 + (kind in ("Add", "Sub"))]
                nodes.append(g.add_node(kind, *operands, **settings))
        g.add_node("MeanSquaredError", nodes[-1], g.add_input(maker.generator.normal(size=(3, 3))))
        g.forward()
        g.backward()
        for name in analyze(g).dead_params():
            gradient = g[name].gradient
            assert gradient is None or abs(gradient).max() < 1e-9, (seed, name)
            cancelled, cut = cancelled + (gradient is not None), cut + (gradient is None)
    assert min(cancelled, cut) > 30
