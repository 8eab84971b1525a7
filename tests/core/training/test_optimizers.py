import numpy as np
import pytest

import gradloom.core as gl

# Ours, PyTorch's name for it, and the arguments that say the same there.
PAIRS = [
    (gl.SGD(0.1), "SGD", {"lr": 0.1}),
    (gl.SGD(0.1, weight_decay=0.05), "SGD", {"lr": 0.1, "weight_decay": 0.05}),
    (gl.Momentum(0.05), "SGD", {"lr": 0.05, "momentum": 0.9}),
    (gl.Momentum(0.05, 0.5, 0.1), "SGD", {"lr": 0.05, "momentum": 0.5, "weight_decay": 0.1}),
    (gl.AdaGrad(), "Adagrad", {}),
    (gl.AdaGrad(0.1, 1e-3, 0.1), "Adagrad", {"lr": 0.1, "eps": 1e-3, "weight_decay": 0.1}),
    (gl.RMSprop(), "RMSprop", {}),
    (gl.RMSprop(0.02, 0.8, 1e-4), "RMSprop", {"lr": 0.02, "alpha": 0.8, "eps": 1e-4}),
    (gl.Adam(), "Adam", {}),
    (
        gl.Adam(0.03, 0.8, 0.9, 1e-4, 0.1),
        "Adam",
        {"lr": 0.03, "betas": (0.8, 0.9), "eps": 1e-4, "weight_decay": 0.1},
    ),
    (gl.AdamW(), "AdamW", {}),
    (gl.AdamW(0.03, weight_decay=0.3), "AdamW", {"lr": 0.03, "weight_decay": 0.3}),
    (gl.NAdam(), "NAdam", {}),
    (gl.NAdam(0.03, momentum_decay=0.5), "NAdam", {"lr": 0.03, "momentum_decay": 0.5}),
    (gl.AdaDelta(), "Adadelta", {}),
    (gl.AdaDelta(0.5, 0.7, 1e-4), "Adadelta", {"lr": 0.5, "rho": 0.7, "eps": 1e-4}),
]
WEIGHTS = ["hidden.weight", "hidden.bias", "out.weight", "out.bias"]


@pytest.mark.parametrize("through", ["fit", "update"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-7)])
@pytest.mark.parametrize(("ours", "name", "arguments"), PAIRS, ids=[repr(p[0]) for p in PAIRS])
def test_twenty_steps_match_pytorch(
    classifier, data, ours, name, arguments, dtype, tolerance, through
):
    torch = pytest.importorskip("torch")
    g = classifier(dtype)
    weights = [torch.tensor(g[w].value, dtype=torch.float64, requires_grad=True) for w in WEIGHTS]
    theirs = getattr(torch.optim, name)(weights, **arguments)
    x, y = torch.tensor(data["x"]), torch.tensor(data["y"])
    for _ in range(20):
        theirs.zero_grad()
        logits = torch.tanh(x @ weights[0] + weights[1]) @ weights[2] + weights[3]
        torch.nn.functional.cross_entropy(logits, y).backward()
        theirs.step()

    if through == "fit":
        gl.fit(g, data, optimizer=ours, batch_size=53, epochs=20)
    else:
        g.set_input("x", data["x"])
        g.set_input("y", data["y"])
        for _ in range(20):
            g.zero_grad()
            g.forward()
            g.backward()
            g.update(ours)
    for weight, expected in zip(WEIGHTS, weights, strict=True):
        np.testing.assert_allclose(g[weight].value, expected.detach(), atol=tolerance)


def test_a_resized_layer_gets_adams_first_step(classifier, data):
    g = classifier("float64")
    gl.fit(g, data, optimizer=gl.Adam(0.01), batch_size=8, epochs=30)
    g.configure("out", units=4)
    kept, before = g["hidden.weight"].value, g["out.weight"].value
    assert not np.allclose(kept, classifier("float64")["hidden.weight"].value)
    gl.fit(g, data, optimizer=gl.Adam(0.01), batch_size=53, epochs=1)
    np.testing.assert_allclose(abs(g["out.weight"].value - before), 0.01, rtol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gl.SGD(-1),
        lambda: gl.Adam(np.nan),
        lambda: gl.Adam(1, 1),
        lambda: gl.SGD("fast"),
        lambda: gl.SGD(10**400),
        lambda: gl.StepDecay(10**400),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(gl.DataError, match="must be a number"):
        make()
