"""Trains two networks on Fashion-MNIST and scores them once on its test split.

    python -m benchmarks.fashion_mnist [--folder FOLDER] [--device cuda] [mlp] [cnn]

The folder holds the data set's four gzipped IDX files, as Debian's dataset-fashion-mnist installs
them. The test split plays no part in training or in choosing when to stop.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradloom.core import Adam, ComputeGraph, CosineDecay, Node, fit, predict
from gradloom.core.data.readers.arrays.files import load_idx


def mlp(g: ComputeGraph, node: Node) -> Node:
    node = g.add_node("Flatten", node)
    for units in (256, 128, 100):
        node = g.add_node("ReLU", g.add_node("Dense", node, units=units))
    return node


def cnn(g: ComputeGraph, node: Node) -> Node:
    for filters in (32, 64):
        node = g.add_node("Conv2D", node, filters=filters, kernel=3, padding=1)
        node = g.add_node("ReLU", g.add_node("MaxPool2D", node, kernel=2))
    node = g.add_node("Dropout", g.add_node("Flatten", node), rate=0.25)
    return g.add_node("ReLU", g.add_node("Dense", node, units=128))


class Model(NamedTuple):
    body: Callable[[ComputeGraph, Node], Node]
    epochs: int
    required: float
    published: float
    """The accuracy in the data set's own table of results."""


MODELS = {"mlp": Model(mlp, 15, 0.88, 0.8833), "cnn": Model(cnn, 8, 0.91, 0.916)}


def read_split(folder: Path, split: str) -> dict[str, np.ndarray]:
    images = load_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = load_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return {"image": images[:, None] / np.float32(255), "label": labels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--folder", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    train, test = read_split(options.folder, "train"), read_split(options.folder, "t10k")
    print("| Model | Epochs | Seconds | Test accuracy | Published |\n|---|---|---|---|---|")
    missed = []
    for name in options.models:
        model, g = MODELS[name], ComputeGraph(options.device)
        features = model.body(g, g.add_input(("batch", 1, 28, 28), name="image"))
        label = g.add_input(("batch",), name="label", dtype="int64")
        g.add_node("CrossEntropy", g.add_node("Dense", features, units=10), label)
        started = time.perf_counter()
        schedule = CosineDecay(model.epochs)
        fit(g, train, optimizer=Adam(2e-3), batch_size=64, epochs=model.epochs, schedule=schedule)
        seconds = time.perf_counter() - started
        scores = [predict(g, {"image": images}) for images in np.split(test["image"], 10)]
        accuracy = np.mean(np.concatenate(scores).argmax(axis=1) == test["label"])
        print(f"| {name} | {model.epochs} | {seconds:.0f} | {accuracy:.4f} | {model.published} |")
        if accuracy < model.required:
            missed.append(name)
    sys.exit(f"Below the required accuracy: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
