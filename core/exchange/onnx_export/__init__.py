"""Writes a document's prediction as an ONNX model."""

from gradloom.core.document.document import Document
from gradloom.core.exchange.outcomes import Exported


def write_onnx(document: Document, name: str) -> Exported:
    """Exports a model for the file `name`, after checking it and comparing it with the canvas."""
    from gradloom.core.exchange.onnx_export.model import export

    return export(document, name)
