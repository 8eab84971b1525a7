"""The Formula node: its language, its ports and its scalars, with PyTorch as the oracle."""

import random
from functools import partial

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, GraphError, analyze, fit, predict
from gradloom.core.nodes.formula.functions import FUNCTIONS
from gradloom.core.nodes.formula.parser import names_in, parse
from gradloom.core.nodes.formula.tokens import FormulaError
from tests.core.exchange.test_onnx_export import export, run

# Each keeps its operand in the function's domain. The text is Python's too.
_UNARY = [
    *(
        f"{name}({{}})"
        for name in ["relu", "sigmoid", "tanh", "softplus", "gelu", "swish", "mish", "selu", "elu"]
    ),
    *(
        f"{name}({{}})"
        for name in ["softsign", "log_sigmoid", "sin", "cos", "erf", "abs", "square", "detach"]
    ),
    *(f"{name}(tanh({{}}))" for name in ["exp", "expm1", "tan", "sinh", "cosh"]),
    *(f"{name}(1.5 + sin({{}}))" for name in ["log", "log1p", "log2", "log10", "sqrt", "rsqrt"]),
    *(f"{name}({{}} + x / 7)" for name in ["floor", "ceil", "round", "sign"]),
    *(
        f"{name}(x + {{}}, axis=-1, keepdims=True)"
        for name in ["sum", "mean", "var", "std", "norm"]
    ),
    *("logsumexp(x + {}, axis=0)", "max(x + {})", "min(x + {})", "softmax(x * {})"),
    *("log_softmax(x + {}, 0)", "leaky_relu({}, 0.3)", "soft_clip({}, limit=2)", "-{}"),
    *("hard_sigmoid({})", "hard_swish({})", "tanh({}) ** 3", "-tanh({}) ** 2", "2 ** -sin({})"),
    *("(x + {}) @ transpose(x) @ x / 9", "matmul(x, transpose(x)) @ (x + {}) / 9"),
]
_BINARY = [
    *("{} + {}", "{} - {}", "{} * {}", "({} - {})", "{} / (2 + cos({}))", "maximum({}, {})"),
    *("minimum({}, {})", "where(x > y, {}, {})", "clip({}, -0.4, 1 + sigmoid({}))"),
    *("pow(2 + sin({}), tanh({}))", "(x + {}) % (2 + sin({}))", "(x <= y) * {} + {} // 0.37"),
]


def random_expression(draw, depth):
    if depth == 0:
        return draw.choice(["x", "y", "a", "(x * 0.5)"])
    form = draw.choice(_BINARY if draw.random() < 0.4 else _UNARY)
    return form.format(*(random_expression(draw, depth - 1) for _ in range(form.count("{}"))))


def torch_names():
    torch = pytest.importorskip("torch")
    F = torch.nn.functional  # noqa: N806
    names = {name: getattr(torch, name, None) or getattr(F, name, None) for name in FUNCTIONS}

    def hard_sigmoid(x):
        return (0.2 * x + 0.5).clamp(0, 1)

    return names | {
        **{name: partial(getattr(torch, name), correction=0) for name in ("var", "std")},
        "swish": F.silu,
        "log_sigmoid": F.logsigmoid,
        "norm": torch.linalg.vector_norm,
        "softmax": lambda x: x.softmax(-1),
        "soft_clip": lambda x, limit: limit * torch.tanh(x / limit),
        "hard_sigmoid": hard_sigmoid,
        "hard_swish": lambda x: x * F.hardsigmoid(x),
        "clip": lambda x, low, high: x.clamp(min=low).clamp(max=high),
        "transpose": lambda x: x.T,
    }


def compare_with_torch(expression, seed, device="cpu"):
    torch, generator = pytest.importorskip("torch"), np.random.default_rng(seed)
    arrays = {"x": generator.normal(size=(3, 4)), "y": generator.normal(size=4), "a": 0.7}
    expression = f"a * x * y + ({expression})"
    g = ComputeGraph(device=device)
    inputs = {name: g.add_input(arrays[name], True, name) for name in "yx"}
    f = g.add_node("Formula", expression=expression, learnable={"a": 0.7}, name="f", **inputs)
    g.add_node("Loss", g.add_node("Sin", f))
    g.forward()
    g.backward()
    leaves = {
        name: torch.tensor(array, dtype=torch.float64, requires_grad=True)
        for name, array in arrays.items()
    }
    # PyTorch has no gradient for a floor division.
    expected = eval(expression.replace("// 0.37", "// _step"), torch_names() | leaves | _STEP)
    expected.sin().mean().backward()
    close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-8, err_msg=expression)
    close(f.value, expected.detach())
    for name, leaf in leaves.items():
        close(g["f.a" if name == "a" else name].gradient, leaf.grad)


class _Divisor:
    def __rfloordiv__(self, x):
        return (x / 0.37).floor()


_STEP = {"_step": _Divisor()}


def every_form():
    forms = [form.format("y", "(a * x)") for form in _UNARY + _BINARY]
    return [" + ".join(f"({form})" for form in forms[start::4]) for start in range(4)]


def test_every_function_has_its_value_and_gradient():
    assert all(any(f"{name}(" in text for text in every_form()) for name in FUNCTIONS)
    for seed, expression in enumerate(every_form()):
        compare_with_torch(expression, seed)


def test_random_expressions_match_pytorch():
    for seed in range(10):
        compare_with_torch(random_expression(random.Random(seed), 3), seed)


def formula(expression, shape=("batch", 3), **settings):
    g = ComputeGraph(device="cpu")
    x = g.add_input(shape, name="x")
    g.add_output(g.add_node("Formula", x, expression=expression, name="f", **settings))
    return g


X = np.array([[0.25, 2, -1.5]], np.float32)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("y = 2x^2 - 3(x + 1)", 2 * X**2 - 3 * (X + 1)),
        ("f(t) = -t² × π ÷ 2^3^-1", -(X**2) * np.pi / 2 ** (1 / 3)),
        ("ln(ReLU(x) + e)", np.log(np.maximum(X, 0) + np.e)),
        ("0 < x < 1 or not x != -1.5", [[1, 0, 1]]),
        ("max(x, 0, x - 1) + clamp(x, min=1)", np.maximum(X, 0) + np.maximum(X, 1)),
        ("softplus(200x) + logsumexp(100x) + log_sigmoid(100x)", [[250, 600, 50]]),
        ("x" + "+x" * 900, 901 * X),
    ],
    ids=range(7),
)
def test_other_notations(expression, expected):
    np.testing.assert_allclose(predict(formula(expression), {"x": X}), expected, 1e-5)


@pytest.mark.parametrize(
    ("expression", "marked", "advice"),
    [
        ("x * tnah(x)", "tnah", "Did you mean 'tanh'?"),
        ("1 + np.exp(x)", "np.exp", "Write exp(x)"),
        ("x.__class__", "x.__class__", "attributes"),
        ("__import__('os').getcwd()", "__import__", "no function"),
        ("x + 9**9**9", "9**9**9", "too large"),
        ("x + 1e999", "1e999", "too large"),
        ("x + " + "9" * 400, "9" * 400, "too large"),
        ("x * 1e60", "1e60", "too large for float32"),
        ("(" * 900 + "x" + ")" * 900, "(", "limit of 50"),
        ("-" * 1900 + "x", "-", "limit of 50"),
        ("sin(x", "(", "never closed"),
        ("x *", "", "it ends"),
        ("x(1 - x)", "x", "write x * (...)"),
        ("1/2x", "x", "two ways"),
        ("tanh x", "tanh", "tanh(x)"),
        ("x if x > 0 else 0", "if", "where("),
        ("0,5 * x", ",", "0.5"),
        ("x / (1 - 1)", "x / (1 - 1)", "divides by 0"),
        ("clip(x, 1)", "clip(x, 1)", "clip(x, min, max)"),
        ("1 + sum(x, axis=2)", "sum(x, axis=2)", "(batch, 3)"),
        ("f(value) = 2 * valeu", "valeu", "Did you mean 'value'?"),
        ("1 + x / (std(x, -1) + 1)", "x / (std(x, -1) + 1)", "keepdims=True"),
        ("x + sqrt(-1 - x^2)", "sqrt(-1 - x^2)", "square root of a negative"),
        ("atan(x)", "atan", "no inverse"),
        ("x * sigmoid", "sigmoid", "write sigmoid(x)"),
        ("x * gain", "gain", "add 'gain = 1'"),
    ],
    ids=range(26),
)
def test_a_mistake_has_its_place_and_advice(expression, marked, advice):
    (finding,) = analyze(formula(expression)).errors
    assert finding.place.text == marked
    assert advice in finding.message


def test_an_error_shows_a_caret():
    with pytest.raises(GraphError, match=r"\n    x \* tnah\(x\)\n        \^\^\^\^$"):
        predict(formula("x * tnah(x)"), {"x": X})


def test_any_text_parses_or_is_a_formula_error():
    draw, outcomes = random.Random(0), set()
    pieces = [
        "x",
        "x",
        "y",
        "2",
        "0",
        "1e308",
        "(",
        "(",
        ")",
        ")",
        ",",
        "=",
        ".",
        "+",
        "-",
        "*",
        "/",
        "**",
        "%",
        "<",
        "²",
        "not",
        "max",
        "sum",
        "clip",
        "axis",
        "f",
        "'",
        "π",
    ]
    for _ in range(3000):
        text = " ".join(draw.choices(pieces, k=draw.randrange(8)))
        names_in(text)
        try:
            outcomes.add(bool(parse(text)))
        except FormulaError as error:
            assert 0 <= error.place.start < error.place.end <= len(text) + 1  # noqa: PT017
            outcomes.add(False)
    assert outcomes == {True, False}


def test_wires_stay_with_their_names():
    g = ComputeGraph()
    p, q = g.add_input((2,), name="p"), g.add_input((2,), name="q")
    named = g.add_node("Formula", p, q, expression="q - p")
    assert named.parents == ["q", "p"]
    g.remove(named)
    f = g.add_node("Formula", p, q, expression="x - y")
    for expression, parents in [
        ("y / x", ["q", "p"]),
        ("x *", ["p", "q"]),  # a faulty one loses no wire
        ("y + x", ["q", "p"]),
        ("x + z", ["p", "q"]),  # a renaming
        ("z", ["q"]),
    ]:
        g.configure(f, expression=expression)
        assert f.parents == parents
    g.configure(f, expression="a * z")
    assert [edge.port for edge in g.edges] == [1]
    g.configure(f, learnable="a = 2")
    assert [edge.port for edge in g.edges] == [0]


def test_scalars_learn_and_outlast_edits_saving_and_export(tmp_path):
    g = formula("a * x + b", learnable="a = 1, b = 0")
    g.add_node("MeanSquaredError", "f", g.add_input(("batch", 3), name="y"))
    x = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)
    fit(g, {"x": x, "y": 3 * x - 2}, optimizer=SGD(0.3), batch_size=32, epochs=30)
    g.configure("f", expression="b + x * a + c", learnable={"c": 0.5, "b": 0, "a": 1})
    g.configure("f", expression="b + x * a", learnable={"b": 0, "a": 1})
    g.save(tmp_path / "g.json")
    g = ComputeGraph.load(tmp_path / "g.json")
    np.testing.assert_allclose(run(export(g), {"x": X})[0], 3 * X - 2, 1e-4)
    g.configure("f", learnable={"a": 1, "b": 5})
    assert (g["f.a"].value, g["f.b"].value) == pytest.approx((3, 5), 1e-4)


def test_exports_give_the_same_numbers():
    from tests.core.exchange import pytorch_loading

    for expression in every_form():
        g = formula(f"f(x) = {expression.replace('y', 'x')}".replace("leakx", "leaky"), (3, 4))
        g.configure("f", learnable="a = 0.7")
        g.set_input("x", x := np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32))
        g.forward(training=False)
        exported = pytorch_loading.run(pytorch_loading.load(g)[0], x), run(export(g), {"x": x})[0]
        np.testing.assert_allclose(exported, [g.get_output()] * 2, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("expression", "codes"),
    [
        ("a * x^1 / 2 + 1 - mean(x)", {"no-nonlinearity"}),
        ("x * tanh(softplus(x))", set()),
        ("log(x)", {"numeric-domain"}),
        ("log((x - 1) * (x - 1) + 1) + sqrt(x^2 + 1) + norm(x, -1, True)", set()),
    ],
)
def test_analysis_sees_the_primitives(expression, codes):
    g = ComputeGraph()
    hidden = g.add_node("Dense", g.add_input(("batch", 2)), units=8)
    bent = g.add_node("Formula", hidden, expression=expression, learnable="a")
    labels = g.add_input(("batch",), dtype="int64")
    g.add_node("CrossEntropy", g.add_node("Dense", bent, units=3), labels)
    assert {f.code for f in analyze(g).findings if f.severity != "info"} == codes


def test_reductions_leave_padding_out():
    from tests.core.exchange import pytorch_loading

    g = ComputeGraph(device="cpu")
    ids = g.add_node("Input", name="ids", shape=("batch", "steps"), dtype="int64", padding=0)
    expression = "mean(2w, axis=1) + std(w, axis=1) + logsumexp(w, axis=1)"
    g.add_output(g.add_node("Formula", g.add_node("Embedding", ids), expression=expression))
    padded, short = (predict(g, {"ids": np.array([row])}) for row in ([3, 4, 0, 0], [3, 4]))
    exported = pytorch_loading.run(pytorch_loading.load(g)[0], np.array([[3, 4, 0, 0]]))
    np.testing.assert_allclose([padded, exported], [short] * 2, 1e-5)
