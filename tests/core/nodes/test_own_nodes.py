"""Users' own node types, declared in a script or by an installed package."""

import json
import math
import os
import subprocess
import sys
import textwrap
from typing import Literal

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, GraphError, analyze, fit, node_type, predict
from gradloom.core.edits.rewiring import change_type
from gradloom.core.exchange.files import write_model
from gradloom.core.formats.graph_file.schema import file_schema
from gradloom.core.formats.node_reference import node_reference
from gradloom.core.nodes import NODE_TYPES, plugins
from gradloom.core.teaching.exercises import handout_notes

X = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
DATA = {"x": X}
BENT = '''
from gradloom.core import node_type

@node_type("Bent")
def bent(b, x, *, by=4.0):
    """Its help."""
    return b.weight("gain", start=1) * x + x * x / by
'''


@pytest.fixture(autouse=True)
def restart(monkeypatch):
    """Forgets all own types, as a new process would have."""

    def forget():
        monkeypatch.setattr(NODE_TYPES, "own", {})
        monkeypatch.setattr(NODE_TYPES, "plugins", plugins.Plugins())
        plugins.installed.cache_clear()
        for name in [name for name in sys.modules if name.endswith("_nodes_plugin")]:
            del sys.modules[name]

    forget()
    yield forget
    forget()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, source, function=""):
        module, site = f"{package}_nodes_plugin", tmp_path / f"site-{package}"
        (info := site / f"{package}-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[gradloom.nodes]\nit = {module}{function}\n")
        (site / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(site)
        plugins.installed.cache_clear()
        return site

    return install


def around(type_name, **settings):
    g = ComputeGraph("cpu")
    x = g.add_input(("batch", 3), name="x")
    g.add_output(it := g.add_node(type_name, x, name="it", **settings))
    g.add_node("Loss", g.add_node("Square", it))
    return g


def output(g):
    g.set_input("x", X)
    g.forward(training=False)
    return g.get_output()


def errors(g):
    return [f.message for f in analyze(g).findings if f.severity == "error"]


def test_parameters_become_ports_and_settings():
    @node_type("Mix")
    def mix(b, x, other=None, share=0.5, *more, mode: Literal["a", "b"] = "a", scale: float = 2):
        """Mixes.

        share: How much.
        """
        assert (other, more) == (None, ())
        scale = scale if mode == "b" else 0
        return scale * (x > share) * x[:, ::-1] - 2**x + np.float32(1) / (1 + x[:, -1, None] ** 2)

    declared = NODE_TYPES["Mix"]
    assert (declared.ports, declared.required_ports) == (("x", "other"), 1)
    assert declared.defaults() == {"share": 0.5, "mode": "a", "scale": 2.0}
    assert (declared.help, declared.settings["share"].help) == ("Mixes.", "How much.")
    expected = 1.5 * (X > 0) * X[:, ::-1] - 2**X + 1 / (1 + X[:, 2:] ** 2)
    np.testing.assert_allclose(output(around("Mix", share=0, mode="b", scale=1.5)), expected, 1e-5)


def test_both_exports_match_and_pytorch_trains_as_we_do(tmp_path):
    from tests.core.exchange.pytorch_loading import assert_close, load, run, torch

    node_type("Leak")(lambda b, x: b.where(x > 0, x, b.weight("forward", start=0.25) * x))

    @node_type("Block")
    def block(b, x, *, units=4):
        h = b.node("Leak", b.node("BatchNorm", b.node("Dense", x, units=units)))
        h = h / b.sqrt(b.mean(h**2, -1, keepdims=True) + 1)
        return b.concat([h @ b.weight("mix", (units, 2)), b.node("Dense", h, units=1)])

    g = around("Block")
    model, _ = load(g)
    fit(g, DATA, optimizer=SGD(0.1), batch_size=len(X), epochs=3)
    optimizer = torch.optim.SGD(model.train().parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model.loss(torch.tensor(X)).backward()
        optimizer.step()
    assert g["it.leak_forward"].value != 0.25
    assert_close(run(model.eval(), X), predict(g, DATA))
    write_model(g._document, path := tmp_path / "m.onnx", "onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    assert_close(session.run(None, DATA)[0], predict(g, DATA))
    g.configure("it", trainable=False)
    assert not any(weight.requires_grad for weight in load(g)[0].parameters())


def test_only_a_type_with_weights_can_be_frozen():
    def scaled(b, x):
        return b.weight("w") * x

    node_type("Through a helper")(lambda b, x: scaled(b, x))
    node_type("By a setting")(lambda b, x, kind="Conv2D": b.node(kind, x))
    node_type("Plain")(lambda b, x: b.node("MaxPool2D", b.node("Dropout", x)))
    assert ["trainable" in kind.settings for kind in NODE_TYPES.own.values()] == [True, True, False]


def test_declaring_again_changes_graphs_that_exist(tmp_path):
    node_type("Cell")(lambda b, x, old=2.0: x * old)
    np.testing.assert_allclose(predict(g := around("Cell"), DATA), 2 * X)
    node_type("Cell")(lambda b, x, new=3.0: x * new)
    np.testing.assert_allclose(predict(g, DATA), 3 * X)
    g.save(tmp_path / "g.json")
    np.testing.assert_allclose(predict(ComputeGraph.load(tmp_path / "g.json"), DATA), 3 * X)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda b, x: x if x > 0 else -x, "Use b.where (test_own_nodes.py, line"),
        (lambda b, x: math.exp(x), "Use b.exp"),
        (lambda b, x: np.exp(x), "Use b.exp"),
        (lambda b, x: b.tahn(x), "'tanh'"),
        (lambda b, x: None, "returns nothing"),
        (lambda b, x: x / x.shape[0], "'batch' is no number"),
        (lambda b, x: b.node("Dense", x, units=0), "at least 1"),
        (lambda b, x: b.node("Slip", x), "RecursionError"),
        (lambda b, x: x @ b.weight("w", (2, 2)), "inner sizes 3 and 2"),
    ],
)
def test_a_mistake_is_a_finding(function, words):
    node_type("Slip")(function)
    (message,) = errors(around("Slip"))
    assert words in message


def test_a_script_cannot_take_a_name(install):
    install("good", BENT)
    for name, owner in (("Dense", "built-in"), ("Bent", "package 'good'")):
        with pytest.raises(GraphError, match=owner):
            node_type(name)(lambda b, x: x)


def test_faulty_packages_are_named_and_stop_nothing(install, caplog):
    before = file_schema(), node_reference()
    install("broken", "import not_there")
    install("empty", "def bent(b, x): return x", ":bent")
    install("good", BENT, ":bent")
    install("rival", BENT + "node_type('Raises')(lambda b, x: 1 / 0)")
    around("Dense")
    assert "good_nodes_plugin" not in sys.modules
    np.testing.assert_allclose(output(around("Bent")), X + X * X / 4, 1e-6)
    broken, empty, rival = caplog.messages
    assert "'broken' failed to load its nodes: ModuleNotFoundError" in broken
    assert "'empty' declares no node" in empty
    assert "'rival' cannot add the node type 'Bent'. That name is taken by the package" in rival
    assert "package 'rival': ZeroDivisionError" in errors(around("Raises"))[0]
    assert (file_schema(), node_reference()) == before


def test_a_file_outlives_its_package(install, restart, tmp_path):
    site = install("good", BENT)
    g = around("Bent", by=2)
    g.set_input("it.gain", 3)
    g.save(first := tmp_path / "first.json")
    command = [sys.executable, "-m", "gradloom.app.cli", "check", first, "--json"]
    path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    checked = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    assert not [f for f in json.loads(checked.stdout)["findings"] if "it" in f["nodes"]]

    (site / "good-1.0.dist-info" / "entry_points.txt").unlink()
    restart()
    bare = ComputeGraph.load(first)
    assert "pip install good" in errors(bare)[0]
    assert "good_nodes_plugin" not in sys.modules
    bare.save(second := tmp_path / "second.json")
    assert second.read_text() == first.read_text()


@pytest.mark.parametrize("now", ["x", "x, *, by=True"])
def test_a_file_outlives_a_setting(restart, tmp_path, now):
    node_type("Mine")(lambda b, x, *, by=1.0: by * x)
    around("Mine", by=2.5).save(first := tmp_path / "first.json")
    restart()
    node_type("Mine")((lambda b, x: -x) if now == "x" else lambda b, x, *, by=True: -x)
    g = ComputeGraph.load(first)
    g.save(second := tmp_path / "second.json")
    assert second.read_text() == first.read_text()
    (error,) = analyze(g).errors
    assert "'it' was saved with by = 2.5" in error.message
    error.fix.apply_to(g._document)
    np.testing.assert_allclose(predict(g, DATA), -X)


def test_an_activation_can_become_an_own_type():
    node_type("Mine")(lambda b, x: -x)
    g = around("ReLU")
    change_type(g._document, g["it"].id, "Mine")
    np.testing.assert_allclose(predict(g, DATA), -X)


def test_a_file_outlives_an_input(restart, tmp_path):
    node_type("Mine")(lambda b, x, y: x + y)
    g = around("Mine")
    g.connect("x", "it", "y")
    g.save(tmp_path / "g.json")
    restart()
    node_type("Mine")(lambda b, x: -x)
    assert "more wires" in errors(ComputeGraph.load(tmp_path / "g.json"))[0]


def test_a_teacher_is_told_that_learners_need_the_package(install):
    install("good", BENT)
    assert "must install 'good'" in handout_notes(around("Bent")._document)[-1]


def test_a_type_from_another_package_is_pointed_out(install, restart, tmp_path):
    install("good", BENT)
    around("Bent").save(first := tmp_path / "first.json")
    install("another", BENT)
    restart()
    g = ComputeGraph.load(first)
    assert "taken by the package 'another'" in NODE_TYPES.plugins.problems[0][1]
    g.save(second := tmp_path / "second.json")
    assert second.read_text() == first.read_text()
    (warning,) = [f for f in analyze(g).findings if f.code == "other-package"]
    warning.fix.apply_to(g._document)
    assert "other-package" not in [f.code for f in analyze(g).findings]


def test_a_file_says_that_a_script_declared_its_type(restart, tmp_path):
    node_type("Mine")(lambda b, x: -x)
    around("Mine").save(tmp_path / "g.json")
    restart()
    g = ComputeGraph.load(tmp_path / "g.json")
    assert "a sweep's workers cannot have it" in errors(g)[0]
    node_type("Mine")(lambda b, x: -x)
    np.testing.assert_allclose(predict(g, DATA), -X)
