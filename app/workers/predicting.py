"""Predicts in the engine's process, where the kernels are already loaded."""

from pathlib import Path

from gradloom.app.workers.engine import EngineWorker
from gradloom.core.document.document import Document
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.predictions import Predictions, predict_file


def predict(_: EngineWorker, document: Document, path: Path, reading: ReadOptions) -> Predictions:
    return predict_file(document, path, reading)
