"""Scores a new labelled file, and cross-validates. The engine is imported only in the worker."""

from collections.abc import Iterator
from pathlib import Path

from gradloom.core.document.document import Document
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.reports import FoldProgress, Report


def file_report(document: Document, path: Path, reading: ReadOptions) -> Report:
    from gradloom.core.evaluation.labelled import evaluate_file

    return evaluate_file(document, path, reading)


class CrossValidator:
    """A worker's service, which trains the folds a moment at a time."""

    def __init__(self) -> None:
        self._steps: Iterator[FoldProgress] = iter(())

    def start(self, document: Document, folds: int) -> FoldProgress:
        from gradloom.core.evaluation.cross_validation import cross_validate

        self._steps = cross_validate(document, folds)
        return self.advance()

    def advance(self) -> FoldProgress:
        """The next news, of which the last has the report."""
        return next(self._steps)
