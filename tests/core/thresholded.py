"""Small classifiers of two classes, with each kind of output that a threshold applies to."""

import numpy as np

from gradloom.core.data.encoders import OneHotEncoder, Standardizer
from gradloom.core.document.leaves import required_value
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.lowering.lower import lower
from tests.core.analysis.sketching import DATA, Sketch

ROWS = DATA["x"].astype(np.float32)
FEATURES = tuple(Standardizer(name, "number", (0.0,), (1.0,)) for name in "abcd")
LABELS = "no", "yes"
HEADS = {
    "two scores": "s = Dense(x, units=2); CrossEntropy(s, which); Output(s)",
    "softmax": "s = Dense(x, units=2); CrossEntropy(s, which); Output(Softmax(s))",
    "one score": "s = Dense(x, units=1); BinaryCrossEntropyWithLogits(s, yes); Output(s)",
    "sigmoid": "s = Dense(x, units=1); p = Sigmoid(s); BinaryCrossEntropy(p, yes); Output(p)",
    "squared error": "s = Dense(x, units=1); p = Sigmoid(s); MeanSquaredError(p, yes); Output(p)",
    "a spare class": "s = Dense(x, units=3); CrossEntropy(s, which); Output(s)",
}
GIVES_THE_CLASS = "s = Dense(x, units=2); CrossEntropy(s, which); Output(ArgMax(s))"


def fitted(labels=LABELS, target="kind"):
    encoder = OneHotEncoder(target, labels, (1,) * len(labels))
    return Preprocessing("classification", FEATURES, (encoder,))


def classifier(code, has_labels=True):
    """The graph, and the probabilities of its two classes for ROWS, by float64 NumPy."""
    yes = DATA["hot"][:, :1]
    graph = Sketch(code, yes=yes, which=yes[:, 0].astype(int)).graph
    graph.configure("x", feed="features")
    document = graph._document
    document.preprocessing = fitted() if has_labels else None
    (scores,), _ = graph.compile(["s"], device="cpu").run({"x": ROWS})
    for key, leaf in lower(document.graph).leaves.items():
        if leaf.trainable:
            document.values.put(key, required_value(document, leaf))
    odds = np.exp(scores.astype(float))
    odds = np.hstack([np.ones_like(odds), odds]) if odds.shape[1] == 1 else odds
    return graph, (odds / odds.sum(1, keepdims=True))[:, :2]


def between(probabilities, share):
    """A threshold in the gap between two rows, which this share of them does not reach."""
    below = int(share * len(probabilities))
    return float(np.sort(probabilities)[below - 1 : below + 1].mean())


def rows_file(folder):
    np.savetxt(path := folder / "rows.csv", ROWS, "%.9g", ",", header="a,b,c,d", comments="")
    return path
