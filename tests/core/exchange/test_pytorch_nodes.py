"""Every node type, subgraphs, and names of any kind, against the canvas."""

import ast
import builtins
import keyword
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core import ComputeGraph
from gradloom.core.base.errors import GraphError
from gradloom.core.data.encoders import OneHotEncoder, Standardizer
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.exchange.pytorch import Subject, list_source, write_pytorch
from gradloom.core.exchange.pytorch.modules import TRANSLATIONS
from gradloom.core.exchange.pytorch.spelling import TAKEN_FROM_ATTRIBUTES
from gradloom.core.nodes import BUILT_IN_TYPES, Family
from tests.core.exchange.pytorch_loading import assert_close, load, run, torch
from tests.core.nodes.cases import CASES

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def assert_same_prediction(g, x=X):
    model, names = load(g)
    g.set_input(g._document.graph.of_type("Input")[0].name, x)
    g.forward(training=False)
    assert_close(run(model, x), g.get_output())
    return model, names


def test_every_node_type_has_a_translation():
    others = ("Input", "Argument", "Output", "Call", "While", "WeightOf", "Formula")
    assert {*TRANSLATIONS, *others} == set(BUILT_IN_TYPES)


def test_a_graph_of_any_one_unwired_node_is_valid_source():
    for type_name in BUILT_IN_TYPES:
        document = Document()
        document.graph.add_node(type_name)
        source = list_source(Subject.of(document)).source
        assert "Not ready to export" in source
        ast.parse(source)


def test_no_attribute_of_a_module_is_handed_out():
    assert {n for n in dir(torch.nn.Module()) + dir(torch.nn.Module) if n[0] != "_"} <= (
        TAKEN_FROM_ATTRIBUTES
    )


@pytest.mark.parametrize("type_name", sorted({case.type for case in CASES}))
def test_node(type_name):
    cases = [case for case in CASES if case.type == type_name]
    if BUILT_IN_TYPES[type_name].family in (Family.ARITHMETIC, Family.LOGIC, Family.ACTIVATIONS):
        kinds = {(str(c.settings), getattr(c.operands[0], "dtype", None)): c for c in cases[::-1]}
        cases = kinds.values()  # shapes do not change how these are written
    for case in cases:
        if any(str(getattr(operand, "dtype", "")).startswith("uint") for operand in case.operands):
            continue
        g, _ = case.build("float64")
        graph = g._document.graph
        if type_name != "Output":
            g._document.remove_nodes(node.id for node in graph.of_type("Output"))
            g.add_output("it")
        g.forward(training=False)
        needed = graph.ancestors([graph.find("it").id])
        inputs = [g[node.name].value for node in graph.of_type("Input") if node.id in needed]
        actual = run(load(g)[0], *inputs)
        np.testing.assert_allclose(
            actual, g["it"].value, 1e-7, 1e-9, err_msg=str(case), strict=True
        )


def test_unsigned_arithmetic_is_refused_by_name():
    g = ComputeGraph()
    x = g.add_input((3,), dtype="uint32")
    g.add_output(g.add_node("Add", x, x, name="twice"))
    with pytest.raises(GraphError, match="'twice' computes with uint32"):
        write_pytorch(g._document, "model.py")


def block(g, name, *steps):
    inner = g.subgraph(name)
    x = inner.add_node("Argument", name="x")
    for type_name, options in steps:
        x = inner.add_node(type_name, x, **options)
    inner.add_output(x)
    return name


def test_shared_frozen_and_bypassed():
    g = ComputeGraph()
    block(g, "layer", ("Dense", {"units": 3}))
    block(g, "outer", ("Call", {"subgraph": "layer", "share_weights": True}), ("Tanh", {}))
    x = g.add_input(("batch", 3), name="x")
    for subgraph, shares in [("layer", True), ("layer", True), ("outer", False), ("layer", False)]:
        x = g.add_node("Call", x, subgraph=subgraph, share_weights=shares)
    x = g.add_node("Dense", x, units=7, name="skipped")
    g._document.graph.set_bypassed(x.id, True)
    g.add_output(g.add_node("Dense", x, units=2, trainable=False, name="frozen"))
    model, _ = assert_same_prediction(g)
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == 2 * 12
    assert not model.frozen.weight.requires_grad


def test_a_subgraph_gets_a_class_for_each_width_and_the_lengths_that_it_names():
    g = ComputeGraph()
    block(g, "layer", ("Dense", {"units": 4}))
    block(g, "fold", ("Reshape", {"shape": ("batch", -1)}))
    x = g.add_input(("batch", 3), name="x")
    for _ in range(3):
        x = g.add_node("Call", x, subgraph="layer")
    x = g.add_node("Call", g.add_node("Reshape", x, shape=(-1,)), subgraph="fold")
    rows = g.add_node("Iota", shape=("batch", 4))
    table = g.add_node("Constant", value=np.arange(400.0).reshape(100, 4).tolist())
    g.add_output(g.add_node("Mul", g.add_node("Add", x, rows), g.add_node("Slice", table, index=2)))
    _, names = assert_same_prediction(g)
    assert sum(name.startswith("Layer") for name in names) == 2


def test_a_named_axis_does_not_make_the_prediction_take_the_target():
    g = ComputeGraph()
    target, x = g.add_input(("batch", 3)), g.add_input(("batch", 3))
    y = g.add_node("Add", x, g.add_node("Iota", shape=("batch", 1)))
    g.add_node("MeanSquaredError", y, target)
    assert_close(run(load(g)[0], X), X + np.arange(5)[:, None])


def test_a_loop_over_nested_tuples_and_its_limit():
    g = ComputeGraph()
    body, cond = g.subgraph("body"), g.subgraph("cond")
    a, b, count = (body.add_node("Argument") for _ in range(3))
    body.add_output(body.add_node("Dense", b, units=3))
    body.add_output(body.add_node("Tuple", a, body.add_node("ScalarAdd", count)))
    *_, count = (cond.add_node("Argument") for _ in range(3))
    cond.add_output(cond.add_node("Less", count, cond.add_node("Constant", value=3)))
    x = g.add_input(("batch", 3), name="x")
    pair = g.add_node("Tuple", x, g.add_node("Neg", x))
    loop = g.add_node("While", pair, g.add_node("Constant"), body="body", cond="cond", name="loop")
    g._document.set_settings(loop.id, {"max_iterations": 3})
    g.add_output(g.add_node("Element", g.add_node("Element", loop), index=1))
    assert_same_prediction(g)
    g._document.set_settings(loop.id, {"max_iterations": 2})
    with pytest.raises(RuntimeError, match="loop needs more than 2"):
        run(load(g)[0], X)


def test_a_placeholder_is_an_error_in_a_file_and_a_comment_in_the_live_view():
    g = ComputeGraph()
    x, graph = g.add_input(("batch", 3)), g._document.graph
    graph.connect(x.id, graph.add_node("Warp\nraise 1", "odd", allow_placeholder=True).id, 0)
    g.add_output(g.add_node("Dense", "odd"))
    with pytest.raises(GraphError, match="'odd'"):
        write_pytorch(g._document, "model.py")
    source = list_source(Subject.of(g._document)).source
    assert any(line.strip().startswith("#") and "'odd'" in line for line in source.splitlines())
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(source)))


AWKWARD = [
    *keyword.kwlist,
    *dir(builtins),
    *dir(torch.nn.Module),
    *["self", "torch", "nn", "F", "np", "Model", "Tensor", "Path", "FEATURES", "train", "loss"],
]
ALIKE = [
    "a b",
    "a-b",
    "a_b",
    "a_b_",
    "ﬁ",
    "fi",
    "\uff53elf",
    "\uff49f",
    "_",
    "__x",
    "1",
    "²",
    "é",
    "e\u0301",
]
ESCAPES = ['"""', "'''", "\\", "#", '"; 1 / 0; "', "{0}", "\u202e", "coding: rot13", "😀"]
PRINTABLE = st.characters(exclude_categories=("Cc", "Cs", "Zl", "Zp"))
NAMES = st.one_of(
    *map(st.sampled_from, (AWKWARD, ALIKE, ESCAPES)), st.text(PRINTABLE).filter(str.strip)
)
LABELS = st.one_of(NAMES, st.text(), st.sampled_from(["\n1 / 0", "\r1 / 0", "\0", "\ud800"]))


@settings(max_examples=25)
@given(st.lists(NAMES, min_size=8, max_size=8, unique=True), st.lists(LABELS, min_size=3))
def test_names_change_nothing_but_names(names, labels):
    def build(names):
        g = ComputeGraph()
        block(g, names[0], ("Dense", {"units": 3, "name": names[1]}))
        x = g.add_input(("batch", 3), name=names[1])
        y = g.add_node("Call", x, subgraph=names[0], name=names[2])
        y = g.add_node("Add", y, g.add_node("Parameter", shape=(3,), name=names[3]), name=names[0])
        y = g.add_node("Mul", y, g.add_node("Constant", value=2, name=names[4]), name=names[5])
        g.add_output(
            g.add_node("Add", x, g.add_node("Dense", y, units=3, name=names[6]), name=names[7]),
            name="." * 99,
        )
        return g

    g = build(names)
    classes = OneHotEncoder(labels[0], tuple(labels), (1,) * len(labels))
    features = (
        Standardizer(labels[1], "number", (0.0,), (1.0,)),
        replace(classes, name=labels[1] + "+"),
    )
    g._document.preprocessing = Preprocessing("classification", features, (classes,))
    model, defined = load(g)
    np.testing.assert_array_equal(run(model, X), run(load(build("abcdefgh"))[0], X))
    assert defined["LABELS"] == labels
    assert list(defined["FEATURES"]) == [feature.name for feature in features]
