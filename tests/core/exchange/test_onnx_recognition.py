"""Layers that an ONNX model writes out become single nodes, and near misses do not."""

import math

import numpy as np
import pytest
from onnx import helper, numpy_helper

from gradloom.core import predict
from gradloom.core.exchange.onnx_export import write_onnx
from tests.core.exchange.onnx_models import by_onnxruntime, model_of, opened, types_in

WIDTH, HEADS, SIZE = 6, 2, 3
X = np.random.default_rng(1).normal(size=(2, 5, WIDTH)).astype(np.float32)


class Model:
    """Writes operators as calls, such as `m.Add(x, 1.0)`. Numbers become initializers."""

    def __init__(self):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(0)

    def __getattr__(self, operator):
        def add(*operands, **attributes):
            output = f"v{len(self.nodes)}"
            inputs = [x if isinstance(x, str) else self.stored(x) for x in operands]
            self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
            return output

        return add

    def stored(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == float else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def drawn(self, *shape):
        return self.random.normal(size=shape) / 2

    def dense(self, x, units=WIDTH):
        return self.Add(self.drawn(units), self.MatMul(x, self.drawn(WIDTH, units)))

    def imported(self, y, shape=("batch", "time", WIDTH)):
        """The graph, which must agree with onnxruntime."""
        nodes = [*self.nodes, helper.make_node("Identity", [y], ["y"])]
        data = model_of(nodes, shape, self.weights, opset=14).SerializeToString()
        graph, _ = opened(data)
        expected = by_onnxruntime(data, {"x": X})
        np.testing.assert_allclose(predict(graph, {"x": X}), expected, atol=2e-5, rtol=1e-5)
        return graph


def layers_in(graph):
    return [kind for kind in types_in(graph) if kind not in ("Input", "Output")]


def exact_gelu(m, x, root=2**0.5):
    return m.Mul(m.Mul(x, m.Add(m.Erf(m.Div(x, root)), 1.0)), 0.5)


def tanh_gelu(m, x, cubic=0.044715):
    inner = m.Mul(m.Add(x, m.Mul(m.Pow(x, 3.0), cubic)), math.sqrt(2 / math.pi))
    return m.Mul(m.Mul([0.5], x), m.Add(1.0, m.Tanh(inner)))


def layer_norm(m, x, axis=-1, eps_inside=True, leaks=False):
    centred = m.Sub(x, m.ReduceMean(x, axes=[axis]))
    variance = m.ReduceMean(m.Pow(centred, 2.0), axes=[axis])
    spread = m.Sqrt(m.Add(variance, 0.01)) if eps_inside else m.Add(m.Sqrt(variance), 0.01)
    y = m.Add(m.Mul(m.Div(centred, spread), m.drawn(WIDTH)), m.drawn(WIDTH))
    return m.Mul(y, variance) if leaks else y


def tensorflow_layer_norm(m, x):
    mean = m.ReduceMean(x, axes=[2])
    centred = m.Sub(x, mean)
    variance = m.ReduceMean(m.Mul(centred, centred), axes=[2])
    factor = m.Mul(m.Reciprocal(m.Sqrt(m.Add(variance, 1e-3))), m.drawn(WIDTH))
    return m.Add(m.Mul(x, factor), m.Sub(m.drawn(WIDTH), m.Mul(mean, factor)))


def gemm(m, x):
    rows = m.Gemm(m.Reshape(x, [-1, WIDTH]), m.drawn(WIDTH, WIDTH), m.drawn(WIDTH))
    return m.Reshape(rows, m.Shape(x))


def attention(m, x, mask=None, scale=SIZE**0.5, axis=-1, split=(HEADS, SIZE), leaks=False):
    def by_head(order):
        order = order if split == (HEADS, SIZE) else [{2: 3, 3: 2}.get(a, a) for a in order]
        return m.Transpose(m.Reshape(m.dense(x), [0, 0, *split]), perm=order)

    scores = m.Div(m.MatMul(by_head([0, 2, 1, 3]), by_head([0, 2, 3, 1])), scale)
    weights = m.Softmax(mask(m, scores) if mask else scores, axis=axis)
    gathered = m.Transpose(m.MatMul(weights, by_head([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = m.dense(m.Reshape(gathered, [0, 0, WIDTH]))
    return m.Mul(y, m.ReduceMax(weights, keepdims=0)) if leaks else y


def packed_attention(m, x, has_empty_cache=False):
    """One Dense gives each head's queries, keys and values in turn."""
    packed = m.Transpose(m.Reshape(m.dense(x, 18), [0, 0, HEADS, 3 * SIZE]), perm=[0, 2, 1, 3])
    q, k, v = (m.Slice(packed, [start], [start + SIZE], [3]) for start in (0, 3, 6))
    if has_empty_cache:
        k, v = m.Concat(k, axis=-2), m.Concat(v, axis=-2)
    weights = m.Softmax(m.MatMul(m.Mul(q, SIZE**-0.5), m.Transpose(k, perm=[0, 1, 3, 2])))
    return m.dense(m.Reshape(m.Transpose(m.MatMul(weights, v), perm=[0, 2, 1, 3]), [0, 0, WIDTH]))


def lag(m):
    steps = m.Range(0, m.Gather(m.Shape("x"), 1), 1)
    return m.Sub(m.Unsqueeze(steps, [1]), steps)


def causal(m, scores):
    return m.Where(m.Less(lag(m), 0), -np.inf, scores)


def causal_table(m, scores):
    length = m.Slice(m.Shape("x"), [1], [2])
    table = m.Slice(np.tri(200, dtype=bool), [0, 0], m.Concat(length, length, axis=0))
    return m.Where(table, scores, -1e4)


def window(m, scores):
    """Causal, for any length up to 500."""
    return m.Where(m.Or(m.Less(lag(m), 0), m.Greater(lag(m), 500)), -np.inf, scores)


def is_token(m):
    return m.Unsqueeze(m.Greater(m.Gather("x", 0, axis=2), 0.4), [1, 2])


def padding(m, scores):
    return m.Add(scores, m.Mul(m.Cast(m.Not(is_token(m)), to=1), -1e4))


def causal_then_padding(m, scores):
    """The first query of the first row sees no key, and so weighs the future too."""
    scores = m.Where(m.Less(lag(m), 0), -1e30, scores)
    return m.Add(scores, m.Where(is_token(m), 0.0, -1e30))


@pytest.mark.parametrize(
    ("write", "kind", "settings"),
    [
        (exact_gelu, "GELU", {"approximate": False}),
        (tanh_gelu, "GELU", {"approximate": True}),
        (lambda m, x: m.Mul(m.Sigmoid(x), x), "Swish", {}),
        (layer_norm, "LayerNorm", {"eps": 0.01, "trainable": True}),
        (tensorflow_layer_norm, "LayerNorm", {"eps": 0.001}),
        (gemm, "Dense", {"bias": True}),
        (attention, "MultiHeadAttention", {"heads": HEADS, "causal": False}),
        (packed_attention, "MultiHeadAttention", {"heads": HEADS}),
        (lambda m, x: packed_attention(m, x, True), "MultiHeadAttention", {"heads": HEADS}),
        (lambda m, x: attention(m, x, causal), "MultiHeadAttention", {"causal": True}),
        (lambda m, x: attention(m, x, causal_table), "MultiHeadAttention", {"causal": True}),
    ],
)
def test_a_layer_that_is_written_out_becomes_one_node(write, kind, settings):
    m = Model()
    graph = m.imported(write(m, "x"))
    assert layers_in(graph) == [kind]
    assert settings.items() <= graph._document.graph.of_type(kind)[0].settings.items()


@pytest.mark.parametrize("mask", [padding, window, causal_then_padding])
def test_any_other_mask_is_wired_to_the_attention(mask):
    m = Model()
    graph = m.imported(attention(m, "x", mask))._document.graph
    (node,) = graph.of_type("MultiHeadAttention")
    assert len(graph.parents(node.id)) == 4
    assert not node.settings["causal"]


@pytest.mark.parametrize("mask", [causal, padding])
def test_attention_comes_back_from_an_export(mask):
    m = Model()
    graph = m.imported(attention(m, "x", mask))
    (data,) = write_onnx(graph._document, "model").files.values()
    again, _ = opened(data)
    assert layers_in(again).count("MultiHeadAttention") == 1
    np.testing.assert_allclose(predict(again, {"x": X}), predict(graph, {"x": X}), atol=1e-6)


@pytest.mark.parametrize(
    ("write", "change"),
    [
        (exact_gelu, {"root": 1.41}),
        (tanh_gelu, {"cubic": 0.044}),
        (layer_norm, {"axis": 1}),
        (layer_norm, {"eps_inside": False}),
        (layer_norm, {"leaks": True}),
        (attention, {"scale": WIDTH**0.5}),
        (attention, {"axis": 2}),
        (attention, {"split": (SIZE, HEADS)}),
        (attention, {"leaks": True}),
        (attention, {"mask": lambda m, scores: m.Where(is_token(m), scores, -5.0)}),
    ],
)
def test_a_near_miss_stays_as_it_is(write, change):
    m = Model()
    graph = m.imported(write(m, "x", **change))
    assert not {"GELU", "LayerNorm", "MultiHeadAttention"} & set(types_in(graph))


@pytest.mark.parametrize("longest", [8, 64, 100, 512])
def test_a_table_of_positions_may_have_any_length(longest):
    m = Model()
    places = m.Slice(np.arange(longest)[None], [0], m.Slice(m.Shape("x"), [1], [2]), [1])
    places = m.Expand(places, m.Slice(m.Shape("x"), [0], [2]))
    m.imported(m.Add("x", m.Gather(m.drawn(longest, WIDTH), places)))
