"""Holds the text starter against TF-IDF with a linear model, on tables made from labelled messages.

    python -m benchmarks.text_starter MESSAGES.csv [TABLE ...]

The file has the columns text and category, as BANKING77's training file does. Each table is split
in two. The starter learns from one part through plain `gradloom new` and `gradloom train`, and so
does scikit-learn; both predict the other. The error is the RMSE, or the share of wrong classes.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from benchmarks.table_starter import gradloom
from benchmarks.tables import print_table
from gradloom.core import ComputeGraph, predict

TEST_ROWS = 1000


def tables(messages: Any) -> Iterator[tuple[str, Any]]:
    """Tables whose last column is the target. The last TEST_ROWS rows are to be predicted."""
    generator = np.random.default_rng(0)
    rows = messages.sample(frac=1, random_state=0).reset_index(drop=True)
    codes = rows.category.astype("category").cat.codes.to_numpy()
    worth = generator.normal(size=codes.max() + 1)[codes]
    a, b, c, noise = generator.normal(size=(4, len(rows)))
    numbers = pd.DataFrame({"a": a, "b": b, "c": c, "text": rows.text})
    curve = np.sin(2 * a) + b * c + 0.2 * noise

    def sized(frame: Any, count: int) -> Any:
        return frame[: count + TEST_ROWS]

    def label(is_yes: Any) -> Any:
        return np.where(is_yes, "yes", "no")

    few = rows[codes < 12]
    yield "12 classes, 100 rows", sized(few, 100)
    yield "12 classes, 400 rows", sized(few, 400)
    yield "all classes, 1,500 rows", sized(rows, 1500)
    for count in (200, 500, 3000):
        texts, mixed = sized(rows[["text"]], count), sized(numbers, count)
        yield f"2 classes, {count:,} rows", texts.assign(y=sized(label(worth > 0), count))
        yield f"number, {count:,} rows", texts.assign(y=sized(worth, count))
        yield f"mixed number, {count:,} rows", mixed.assign(y=sized(curve + worth, count))
        yield f"mixed faint, {count:,} rows", mixed.assign(y=sized(curve + 0.3 * worth, count))
        yield f"mixed classes, {count:,} rows", mixed.assign(y=sized(label(a + worth > 0), count))
        yield f"mixed idle, {count:,} rows", mixed.assign(y=sized(curve, count))
    yield "mixed, all classes, 3,000 rows", sized(numbers.assign(y=rows.category), 3000)


def error(predicted: Any, actual: Any) -> float:
    if actual.dtype.kind != "f":
        return float(np.mean(np.asarray(predicted).astype(str) != actual.to_numpy().astype(str)))
    return float(np.sqrt(np.mean((np.ravel(predicted) - actual.to_numpy()) ** 2)))


def starter(train: Any, features: Any) -> tuple[Any, float]:
    """The starter's predictions, and the processor's seconds for `gradloom train`."""
    with tempfile.TemporaryDirectory() as folder:
        rows, graph = Path(folder, "rows.csv"), Path(folder, "graph.json")
        train.to_csv(rows, index=False)
        gradloom("new", rows, "--out", graph)
        start = time.process_time()
        gradloom("train", graph, "--device", "cpu", "--out", graph)
        seconds = time.process_time() - start
        with warnings.catch_warnings(action="ignore"):  # of long texts
            return predict(ComputeGraph.load(graph), features), seconds


def linear(features: Any, target: Any) -> Any:
    words = (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), "text")
    model = Ridge() if target.dtype.kind == "f" else LogisticRegression(C=10, max_iter=300)
    columns = make_column_transformer(words, remainder="passthrough")
    return make_pipeline(columns, model).fit(features, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    parser.add_argument("tables", nargs="*", help="Only those whose names hold one of these.")
    options = parser.parse_args()
    rows = []
    for name, frame in tables(pd.read_csv(options.messages)):
        if options.tables and not any(part in name for part in options.tables):
            continue
        train, test = frame[:-TEST_ROWS], frame[-TEST_ROWS:]
        features, actual = test.iloc[:, :-1], test.iloc[:, -1]
        ours, seconds = starter(train, features)
        theirs = linear(train.iloc[:, :-1], train.iloc[:, -1]).predict(features)
        figures = (f"{error(answers, actual):.3f}" for answers in (ours, theirs))
        rows.append((name, *figures, f"{seconds:.1f}"))
    print_table("Test error", ("Table", "Starter", "TF-IDF", "Seconds"), rows)


if __name__ == "__main__":
    main()
