"""A tiny model of a text beside a number, which heeds the order of words."""

import csv
import itertools

from gradloom.core import ComputeGraph, fit
from gradloom.core.base.optimizers import Adam
from gradloom.core.data import load_dataset
from gradloom.core.document.sources import ColumnUse, FileData

_PARTS = (
    ("The", "A", "مرحبا", "你好"),
    ("good", "bad"),
    ("film", "book", "<b>meal</b>"),
    ("", ", too"),
)


def text_model(folder, has_number=False):
    """The graph after a few steps, and its data set."""
    with (folder / "reviews.csv").open("w", newline="", encoding="utf-8") as stream:
        rows = [
            (" ".join(words), place % 5, words[1])
            for place, words in enumerate(itertools.product(*_PARTS))
        ]
        csv.writer(stream).writerows([("review", "stars", "verdict"), *rows])
    g = ComputeGraph()
    ids = g.add_node(
        "Input",
        shape=("batch", "steps"),
        dtype="int64",
        feed="features",
        columns=["review"],
        name="ids",
    )
    steps = g.add_node("GRU", g.add_node("Embedding", ids, count=256, size=4), units=4)
    steps = g.add_node("MultiHeadAttention", steps, heads=1, name="attention")
    pooled = g.add_node("Max", steps, axes=[1])
    if has_number:
        stars = g.add_node("Input", shape=("batch", 1), feed="features", columns=["stars"])
        pooled = g.add_node("Concat", pooled, stars, axis=1)
    scores = g.add_node("Dense", g.add_node("Tanh", pooled), units=2)
    g.add_output(scores)
    target = g.add_node("Input", shape=("batch",), dtype="int64", feed="target")
    g.add_node("CrossEntropy", scores, target)
    uses = [ColumnUse("review", "feature", "text"), ColumnUse("verdict", "target", "category")]
    uses += [ColumnUse("stars", "feature", "number")] * has_number
    document = g._document
    document.data_source = FileData(folder / "reviews.csv", tuple(uses), "classification")
    fit(g, None, optimizer=Adam(0.03), batch_size=64, epochs=12, device="cpu")
    return g, load_dataset(document)
