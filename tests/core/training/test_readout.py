"""A classifier's output is read rightly, whatever stands between its scores and the Output."""

import numpy as np
import pytest

from gradloom.core import predict
from gradloom.core.base.errors import RunError
from gradloom.core.data.encoders import OneHotEncoder, Standardizer
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.evaluation.predictions import predict_file
from tests.core.analysis.sketching import DATA, Sketch

IMAGES = DATA["image"]


def read(tmp_path, sketch, name):
    """The file's columns of predictions and of confidence, and the values of the node `s`."""
    np.save(path := tmp_path / "rows.npy", rows := sketch.data[name].astype("float32"))
    columns = predict_file(sketch.graph._document, path, device="cpu").columns
    said, sure = (
        np.array([cells for title, cells in columns.items() if title.startswith(start)]).T
        for start in ("prediction", "confidence")
    )
    (scores,), _ = sketch.graph.compile(["s"], device="cpu").run({name: rows})
    return said, sure, scores.astype(float)


@pytest.mark.parametrize(
    "output",
    [
        "s",
        "Sigmoid(s)",
        "Reshape(Sigmoid(s), shape=(-1,))",
        "Call(s, subgraph='squash')",
        "1 / (Exp(-s) + 1)",
    ],
)
def test_a_probability_is_not_squashed_again(tmp_path, output):
    code = f"s = Dense(x, units=1); BinaryCrossEntropyWithLogits(s, yes); Output({output})"
    sketch = Sketch(code, yes=DATA["hot"][:, :1], squash="Output(Sigmoid(Argument()))")
    said, sure, scores = read(tmp_path, sketch, "x")
    assert said.tolist() == (scores > 0).tolist()
    assert sure == pytest.approx(1 / (1 + np.exp(-abs(scores))), abs=1e-4)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("CrossEntropy(s, classes)", lambda s: s.argmax(1)),
        ("CrossEntropy(s, classes); Output(Softmax(s, axis=1))", lambda s: s.argmax(1)),
        ("CrossEntropy(s, classes); Output(ArgMax(s, axis=1))", lambda s: s.argmax(1)),
        ("BinaryCrossEntropyWithLogits(s, masks)", lambda s: s > 0),
    ],
)
def test_each_pixel_gets_an_answer(tmp_path, rest, expected):
    code = f"s = Conv2D(image, filters=2, kernel=1); {rest}"
    sketch = Sketch(code, classes=IMAGES.argmax(1), masks=(IMAGES > 0) * 1.0)
    said, _, scores = read(tmp_path, sketch, "image")
    assert said.tolist() == expected(scores).reshape(len(IMAGES), -1).tolist()


@pytest.mark.parametrize(
    ("loss", "is_one_choice"),
    [
        ("BinaryCrossEntropyWithLogits(s, hot)", False),
        ("BinaryCrossEntropyWithLogits(s, OneHot(labels, classes=3))", True),
        ("BinaryCrossEntropy(Softmax(s), hot)", True),
    ],
)
def test_several_labels_may_hold_unless_the_graph_picks_one(tmp_path, loss, is_one_choice):
    said, _, scores = read(tmp_path, Sketch(f"s = Dense(x, units=3); {loss}"), "x")
    expected = scores.argmax(1, keepdims=True) if is_one_choice else scores > 0
    assert said.tolist() == expected.tolist()


def test_the_confidence_is_that_of_the_class_given(tmp_path):
    g = Sketch("s = Dense(x, units=5); CrossEntropy(s, labels)").graph
    features = tuple(Standardizer(name, "number", (0.0,), (1.0,)) for name in "abcd")
    target = OneHotEncoder("kind", ("no", "yes"), (1, 1))
    g._document.preprocessing = Preprocessing("classification", features, (target,))
    g.configure("x", feed="features")
    np.savetxt(path := tmp_path / "t.csv", DATA["x"], "%f", ",", header="a,b,c,d", comments="")
    odds = np.exp(predict(g, {"x": DATA["x"]}))
    sure = predict_file(g._document, path, device="cpu").columns["confidence"]
    assert sure == pytest.approx(odds[:, :2].max(1) / odds.sum(1), abs=1e-3)


def test_whole_numbers_too_large_to_be_classes_are_refused(tmp_path):
    sketch = Sketch("CrossEntropy(h, labels); s = Output(ArgMax(h) * 1e14)")
    with pytest.raises(RunError, match="'s' as one of"):
        read(tmp_path, sketch, "x")
