"""Predicts in the engine's process, where the kernels are already loaded."""

from pathlib import Path

from gradloom.app.workers.engine import Engine
from gradloom.core.document.document import Document
from gradloom.core.document.sources import Reading
from gradloom.core.evaluation.predictions import Predictions, predict_file


def predict(_: Engine, document: Document, path: Path, reading: Reading) -> Predictions:
    return predict_file(document, path, reading)
