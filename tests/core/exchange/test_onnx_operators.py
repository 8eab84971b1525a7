"""Single operators on open axes, across their attributes, against onnxruntime."""

import random

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.helper import make_node

from gradloom.core import predict
from gradloom.core.base.errors import GradloomError, GraphError
from gradloom.core.exchange import onnx_backend
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.training.inference.frozen_graph import Inference
from tests.core.exchange.onnx_models import error_messages, model_of, noise, opened, types_in

SEEDS = range(3)
SIZES = [{"batch": 2, "h": 7, "w": 5}, {"batch": 3, "h": 4, "w": 9}]


def serialized(nodes, inputs, stored=None, outputs=("y",), opset=19):
    """`inputs` gives each one's shape, which is float32 unless it is a pair with a dtype."""
    declared = []
    for name, spec in inputs.items():
        shape, dtype = spec if isinstance(spec, tuple) else (spec, "float32")
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        declared.append(helper.make_tensor_value_info(name, code, shape))
    tensors = [numpy_helper.from_array(np.asarray(a), n) for n, a in (stored or {}).items()]
    results = [*map(helper.make_empty_tensor_value_info, outputs)]
    graph = helper.make_graph(nodes, "g", declared, results, tensors)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def by_onnxruntime(data, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(data, options).run(None, feeds)


def by_gradloom(graph, feeds):
    wanted = [((node.id,), "") for node in graph._document.graph.of_type("Output")]
    inference = Inference(graph._document, wanted, "cpu")
    return inference.run(inference.feeds(feeds))


def drawn(inputs, sizes):
    return {name: noise(*(sizes.get(n, n) for n in shape)) for name, shape in inputs.items()}


def assert_agrees(data, batches, exports=True):
    """The import agrees with onnxruntime on each batch, and so does its export."""
    graph, notes = opened(data)
    assert notes + error_messages(graph) == []
    again = write_onnx(graph._document, "a.onnx").files["a.onnx"] if exports else data
    for feeds in batches:
        expected = by_onnxruntime(data, feeds)
        for results in (by_gradloom(graph, feeds), by_onnxruntime(again, feeds)):
            for ours, theirs in zip(results, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5, strict=True)
    return graph


@pytest.mark.parametrize("seed", SEEDS)
def test_cumulative_sums_and_rankings(seed):
    pick, inputs = random.Random(seed), {"x": ["batch", "h", "w"]}
    flags = {name: pick.randrange(2) for name in ("exclusive", "reverse")}
    axis = pick.randrange(-3, 3)
    nodes = [
        make_node("CumSum", ["x", "axis"], ["y"], **flags),
        make_node("Round", ["x"], ["tied"]),
        make_node("Shape", ["x"], ["all"], start=axis % 3, end=axis % 3 + 1),
        make_node("TopK", ["tied", pick.choice(["k", "all"])], "vi", axis=axis, largest=seed % 2),
    ]
    data = serialized(nodes, inputs, {"axis": axis, "k": [2]}, "yvi")
    assert_agrees(data, [drawn(inputs, sizes) for sizes in SIZES])


def test_top_k_takes_each_infinity_once():
    x = np.float32([[-np.inf, 1, -np.inf, np.inf]])
    _, positions = onnx_backend.run_node(make_node("TopK", ["x", "k"], "vi"), [x, np.int64([4])])
    assert positions.tolist() == [[3, 1, 0, 2]]


@pytest.mark.parametrize(("shared", "depth"), [(0, 1), (0, 3), (1, 2), (2, 1)])
def test_gather_nd(shared, depth):
    shape = ["batch", "h", "w"]
    index_shape = [*shape[:shared], 2, depth]
    node = make_node("GatherND", ["x", "i"], ["y"], batch_dims=shared)
    data = serialized([node], {"x": shape, "i": (index_shape, "int64")})
    batches = [drawn({"x": shape, "i": index_shape}, sizes) for sizes in SIZES]
    for feeds in batches:
        feeds["i"] = (feeds["i"] * 2).clip(-2, 1).astype(np.int64)
    graph = assert_agrees(data, batches)
    with pytest.raises(GradloomError, match="9"):  # though the flattened tensor has such a place
        predict(
            graph,
            batches[0] | {"i": np.where(np.arange(depth) == depth - 1, 9, 0 * batches[0]["i"])},
        )


def test_slices_that_follow_an_open_length():
    nodes = [
        make_node("Shape", ["x"], ["h"], start=1),
        make_node("Add", ["h", "one"], ["beyond"]),
        make_node("Sub", ["h", "one"], ["last"]),
        make_node("Concat", ["x", "x"], ["twice"], axis=1),
        make_node("Slice", ["twice", "one", "beyond", "one"], ["a"]),
        make_node("Slice", ["twice", "h", "end", "one"], ["b"]),
        make_node("Slice", ["x", "last", "h", "one"], ["c"]),
    ]
    inputs = {"x": ["batch", "h"]}
    data = serialized(nodes, inputs, {"one": [1], "end": [2**63 - 1]}, "abc")
    assert_agrees(data, [drawn(inputs, sizes) for sizes in SIZES])


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_resize(seed):
    pick, inputs = random.Random(seed), {"x": ["batch", 2, "h", "w"]}
    mappings = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    roundings = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
    method = {
        "mode": ("nearest", "linear", "cubic")[seed % 3],
        "coordinate_transformation_mode": pick.choice(mappings),
        "nearest_mode": pick.choice(roundings),
    }
    stored = {"scales": np.float32([1, 1, *pick.choices([0.6, 1, 1.5, 2, 3], k=2)])}
    stored["plane"] = pick.choices(range(2, 12), k=2)
    nodes = [
        make_node("Shape", ["x"], ["front"], end=2),
        make_node("Concat", ["front", "plane"], ["sizes"], axis=0),
        make_node("Resize", ["x", "", *(["", "sizes"] if seed % 2 else ["scales"])], "y", **method),
    ]
    assert_agrees(serialized(nodes, inputs, stored), [drawn(inputs, sizes) for sizes in SIZES])


def test_resize_follows_the_tensor_that_was_measured():
    """The two pools have the same length at even sizes only."""
    pool = {"kernel_shape": [1, 1], "strides": [2, 2]}
    nodes = [
        make_node("MaxPool", ["x"], ["up"], **pool),
        make_node("MaxPool", ["x"], ["down"], **pool | {"kernel_shape": [2, 2]}),
        make_node("Shape", ["down"], ["front"], end=2),
        make_node("Shape", ["up"], ["shape"]),
        make_node("Gather", ["shape", "axes"], ["plane"]),
        make_node("Mul", ["plane", "factors"], ["larger"]),
        make_node("Concat", ["front", "larger"], ["sizes"], axis=0),
        make_node("Resize", ["down", "", "", "sizes"], ["y"], mode="linear"),
    ]
    inputs = {"x": ["batch", 2, "h", "w"]}
    data = serialized(nodes, inputs, {"axes": [2, 3], "factors": [1, 3]})
    assert_agrees(data, [drawn(inputs, sizes) for sizes in SIZES])


def test_resize_to_a_size_that_is_worked_out_from_the_inputs():
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Sub", ["shape", "less"], ["reduced"]),
        make_node("Div", ["reduced", "strides"], ["steps"]),
        make_node("Add", ["more", "steps"], ["sizes"]),
        make_node("Resize", ["x", "", "", "sizes"], ["y"]),
    ]
    inputs = {"x": ["batch", 2, "h", "w"]}
    stored = {"less": [0, 0, 3, 1], "strides": [1, 1, 2, 3], "more": [0, 0, 1, 4]}
    assert_agrees(serialized(nodes, inputs, stored), [drawn(inputs, sizes) for sizes in SIZES])


def recurrent_model(kind, pick, are_fed, more=None, **attributes):
    direction = pick.choice(["forward", "reverse", "bidirectional"])
    count, width = 1 + (direction == "bidirectional"), {"LSTM": 8, "GRU": 6, "RNN": 2}[kind]
    states = ["h0", "c0"][: 1 + (kind == "LSTM")]
    stored = {
        "W": noise(count, width, 3),
        "R": noise(count, width, 2),
        "B": noise(count, 2 * width),
    }
    inputs, nodes = {"x": ["h", "batch", 3]}, []
    if are_fed:
        inputs |= {name: [count, "batch", 2] for name in states}
    else:
        stored |= {f"{name}.weight": noise(count, 1, 2) + n for n, name in enumerate(states)}
        stored["one"] = [1]
        nodes.append(make_node("Shape", ["x"], ["rows"], start=1, end=2))
        nodes.append(make_node("Concat", ["rows", "one"], ["shape"], axis=0))
        nodes += [make_node("Expand", [f"{name}.weight", "shape"], [name]) for name in states]
    operands = ["x", "W", "R", "B", "lengths" * (more == "lengths"), *states]
    if more == "peepholes":
        operands.append("P")
        stored["P"] = noise(count, 6)
    if "activations" in attributes:
        attributes["activations"] = attributes["activations"] * count
    outputs = ["y", "last_hidden", "last_cell"][: 1 + len(states)]
    nodes.append(
        make_node(kind, operands, outputs, direction=direction, hidden_size=2, **attributes)
    )
    batches = [drawn(inputs, sizes) for sizes in SIZES]
    if more == "lengths":
        inputs["lengths"] = (["batch"], "int32")
        for feeds in batches:
            feeds["lengths"] = np.int32([2, 4, 1])[: feeds["x"].shape[1]]
    return serialized(nodes, inputs, stored, outputs), batches


@pytest.mark.parametrize("are_fed", [True, False])
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_layer_starts_from_a_state(kind, are_fed):
    attributes = {"linear_before_reset": 1} if kind == "GRU" else {}
    pick = random.Random(f"{kind}{are_fed}0")
    assert kind in types_in(assert_agrees(*recurrent_model(kind, pick, are_fed, **attributes)))


@pytest.mark.parametrize(
    ("kind", "more", "attributes"),
    [
        ("LSTM", "lengths", {"activations": ["HardSigmoid", "Relu", "Tanh"]}),
        ("LSTM", "peepholes", {"clip": 0.75}),
        ("GRU", "lengths", {}),
        ("RNN", None, {"activations": ["Sigmoid"]}),
    ],
)
def test_an_unusual_cell_is_written_out(kind, more, attributes):
    model = recurrent_model(kind, random.Random(f"{kind}{more}0"), True, more, **attributes)
    assert "While" in types_in(assert_agrees(*model))


@pytest.mark.parametrize(
    ("operator", "attributes", "mean", "deviation", "quiet"),
    [
        ("RandomNormalLike", {"mean": 2.0, "scale": 3.0, "seed": 1.0}, 2, 3, 2),
        ("RandomUniform", {"low": -1.0, "high": 5.0, "shape": [20_000]}, 2, 3**0.5, 2),
        ("Bernoulli", {}, 0.5, 0.5, [0, 1]),
        ("Multinomial", {"sample_size": 2}, 0.646, 0.478, 1),
    ],
)
def test_noise_is_drawn_in_training_only(operator, attributes, mean, deviation, quiet):
    node = make_node(operator, [] if "shape" in attributes else ["x"], ["y"], **attributes)
    model, x = model_of([node], ["n", 2]), np.tile(np.float32([0.2, 0.8]), (10_000, 1))
    graph, (note,) = opened(model.SerializeToString())
    assert "predicts without them" in note
    graph.set_input("x", x)
    graph.forward()
    found = graph.get_output()
    np.testing.assert_allclose([found.mean(), found.std()], [mean, deviation], rtol=0.03)
    graph.forward(training=False)
    assert (graph.get_output() == quiet).all()
    with pytest.raises(GraphError, match="random"):
        onnx_backend.run_model(model, [x])


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Scaler", {"offset": [1.0], "scale": [0.5]}),
        *[("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("Binarizer", {"threshold": 0.25}),
        ("Imputer", {"imputed_value_floats": [4.0, 5.0, 6.0], "replaced_value_float": 0.0}),
        ("LinearRegressor", {"coefficients": noise(6), "intercepts": [1.0, 2.0], "targets": 2}),
    ],
)
def test_scikit_learns_steps(operator, attributes):
    node = make_node(operator, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    x = np.vstack([noise(5, 3), np.zeros((1, 3), np.float32)])
    assert_agrees(serialized([node], {"x": ["n", 3]}), [{"x": x}], exports=False)


@pytest.mark.parametrize(
    ("attributes", "named"),
    [
        ({"antialias": 1}, "antialias"),
        ({"coordinate_transformation_mode": "tf_crop_and_resize"}, "tf_crop_and_resize"),
        ({"mode": "cubic", "cubic_coeff_a": -0.5}, "cubic_coeff_a"),
    ],
)
def test_an_unsupported_resize_is_refused_by_name(attributes, named):
    node = make_node("Resize", ["x", "", "scales"], ["y"], **attributes)
    _, (note,) = opened(serialized([node], {"x": ["n", 4]}, {"scales": np.float32([1, 0.5])}))
    assert named in note
