"""Models as scikit-learn's exporter writes them, against scikit-learn."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node, make_tensor
from onnx.numpy_helper import from_array
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gradloom.core import ComputeGraph, evaluate, predict
from gradloom.core.base.errors import GraphError
from gradloom.core.exchange.onnx_export import write_onnx
from tests.core.exchange.onnx_models import model_of, noise, opened
from tests.core.exchange.test_onnx_operators import by_gradloom, serialized

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*is taken as the target"
)

X = (noise(60, 2) * [1, 30] + 5).astype(np.float32)
ML = {"domain": "ai.onnx.ml"}
NUMBERS, WORDS = np.array([1, 2, 7]), np.array(["ash", "elm", "oak"], object)


def fitted(model, labels):
    y = labels[np.digitize(X[:, 0], [4.5, 5.5]) % len(labels)]
    return make_pipeline(StandardScaler(), model).fit(X, y), y


def exported(pipeline, zips, columns=("X",)):
    scaler, model = pipeline
    are_words = model.classes_.dtype == object
    stored = {"classes": model.classes_, "flat": [-1], "unity": np.float32(1)}
    nodes = [
        make_node("Concat", columns, ["x"], axis=1),
        make_node("Scaler", ["x"], ["s"], offset=scaler.mean_, scale=1 / scaler.scale_, **ML),
    ]
    if isinstance(model, LogisticRegression):
        numbers = {"coefficients": model.coef_.ravel(), "intercepts": model.intercept_}
        numbers["classlabels_strings" if are_words else "classlabels_ints"] = model.classes_
        linear = make_node("LinearClassifier", ["s"], ["label", "p"], **numbers, **ML)
        linear.attribute.extend(make_node("", [], [], post_transform="SOFTMAX").attribute)
        nodes.append(linear)
    else:
        weights = [*model.coefs_, *model.intercepts_]
        stored |= dict(zip(("w0", "w1", "b0", "b1"), map(np.float32, weights), strict=True))
        steps = ["MatMul s w0 m0", "Add m0 b0 a0", "Relu a0 h", "MatMul h w1 m1", "Add m1 b1 a1"]
        is_binary = len(model.classes_) == 2
        steps += ["Sigmoid a1 yes", "Sub unity yes no"] if is_binary else ["Softmax a1 p"]
        nodes += [make_node(kind, names[:-1], names[-1:]) for kind, *names in map(str.split, steps)]
        nodes += [make_node("Concat", ["no", "yes"], ["p"], axis=1)] * is_binary
        nodes += [
            make_node("ArgMax", ["p"], ["best"], axis=1),
            make_node("ArrayFeatureExtractor", ["classes", "best"], ["picked"], **ML),
            make_node("Reshape", ["picked", "flat"], ["label"]),
        ]
    keys = {"classlabels_strings" if are_words else "classlabels_int64s": model.classes_}
    nodes.append(make_node("ZipMap", ["p"], ["map"], **keys, **ML))
    inputs = {name: [None, 2 // len(columns)] for name in columns}
    return serialized(nodes, inputs, stored, ["label", "map" if zips else "p"])


def written(path, **columns):
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in (columns, *rows)))
    return path


@pytest.mark.parametrize(
    ("model", "labels", "zips"),
    [
        (MLPClassifier([4], max_iter=20, learning_rate_init=0.1, random_state=0), NUMBERS, False),
        (MLPClassifier([4], max_iter=20, learning_rate_init=0.1, random_state=0), WORDS, True),
        (MLPClassifier([4], max_iter=20, learning_rate_init=0.1, random_state=0), WORDS[:2], False),
        (LogisticRegression(), WORDS, True),
    ],
)
def test_a_classifier_predicts_with_its_labels(tmp_path, model, labels, zips):
    pipeline, y = fitted(model, labels)
    imported, notes = opened(exported(pipeline, zips))
    assert f"in order: {', '.join(map(str, labels))}." in notes[0]
    imported.save(tmp_path / "model.json")
    graph, expected = ComputeGraph.load(tmp_path / "model.json"), pipeline.predict(X)
    rows = written(tmp_path / "rows.csv", a=X[:, 0], b=X[:, 1])
    assert predict(graph, rows).tolist() == expected.tolist()
    by_label = predict(graph, rows, probabilities=True)
    assert list(by_label) == [str(label) for label in labels]
    np.testing.assert_allclose([*by_label.values()], pipeline.predict_proba(X).T, atol=1e-5)
    _, given = by_gradloom(graph, {"X": X})
    assert (given if labels is NUMBERS else labels[given]).tolist() == expected.tolist()
    answered = written(tmp_path / "answered.csv", a=X[:, 0], b=X[:, 1], label=y)
    assert evaluate(graph, answered).accuracy == pytest.approx((expected == y).mean())
    again, _ = opened(write_onnx(graph._document, "a.onnx").files["a.onnx"])
    assert predict(again, rows).tolist() == expected.tolist()


def test_an_input_for_each_column_is_fed_by_name(tmp_path):
    pipeline, _ = fitted(LogisticRegression(), NUMBERS)
    graph, _ = opened(exported(pipeline, True, ["a", "b"]))
    rows = written(tmp_path / "rows.csv", b=X[:, 1], other=X[:, 1], a=X[:, 0])
    assert predict(graph, rows).tolist() == pipeline.predict(X).tolist()
    model = graph._document.graph
    graph._document.set_settings(model.of_type("Output")[0].id, {"labels": ["no", "yes"]})
    with pytest.raises(GraphError, match="scores 3 classes, but has 2 labels"):
        predict(graph, rows)


def test_a_regressor_keeps_its_targets_in_their_rows(tmp_path):
    weight, bias = noise(2, 3), noise(1, 3)
    stored = [from_array(weight, "w"), from_array(bias, "b")]
    stored.append(make_tensor("column", TensorProto.INT64, [2], [-1, 1]))
    nodes = [make_node("MatMul", "xw", "m"), make_node("Add", "mb", "a")]
    model = model_of([*nodes, make_node("Reshape", ["a", "column"], "y")], [None, 2], stored)
    model.producer_name = "skl2onnx"
    graph, _ = opened(model.SerializeToString())
    rows = written(tmp_path / "rows.csv", a=X[:, 0], b=X[:, 1])
    np.testing.assert_allclose(predict(graph, rows), X @ weight + bias, rtol=1e-5, atol=1e-5)
