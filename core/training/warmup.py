"""Readies the kernels that most float32 graphs need, before anyone asks to train."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.state import TrainingSettings
from gradloom.core.training.trainer import Trainer


def warm_up() -> None:
    """Train a small classifier for one epoch, which compiles or loads all that it uses."""
    document = Document()
    graph = document.graph
    features = graph.add_node("Input", settings={"shape": ("batch", 3)})
    labels = graph.add_node("Input", settings={"shape": ("batch",), "dtype": "int64"})
    previous = features
    for type_name in ("Dense", "ReLU", "Dense", "CrossEntropy"):
        node = graph.add_node(type_name)
        graph.connect(previous.id, node.id, 0)
        previous = node
    graph.connect(labels.id, previous.id, 1)
    arrays: dict[int, Array] = {features.id: np.ones((4, 3)), labels.id: np.zeros(4)}
    settings = TrainingSettings(epochs=1, device="cpu", validation=0.0)
    Trainer(document, arrays, settings, watch=True).advance()
