"""Predicts in the engine's process, where the kernels are already loaded."""

from pathlib import Path

from gradloom.app.workers.engine import Engine
from gradloom.core.graph.document import Document
from gradloom.core.graph.sources import Reading
from gradloom.core.scoring.predictions import Predictions, predict_file


def predict(_: Engine, document: Document, path: Path, reading: Reading) -> Predictions:
    return predict_file(document, path, reading)
