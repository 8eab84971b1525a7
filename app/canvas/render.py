"""Renders the canvas to an image file, with no display."""

from pathlib import Path

from gradloom.app.system.display import drawing_problem
from gradloom.core.analysis import Analysis, analyze_document
from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.data import load_dataset
from gradloom.core.document.document import Document
from gradloom.core.formats.output_file import OutputFile
from gradloom.core.layout.arrange import place_missing


def render_document(document: Document, path: Path, force: bool = False) -> None:
    """Write a PNG or SVG file, by the path's suffix. Nodes without a position are given one."""
    if (problem := drawing_problem()) is not None:
        raise FileError(f"Cannot draw '{path}'. {problem}")
    from gradloom.app.canvas.view.export import save_image
    from gradloom.app.canvas.view.export_check import image_objection

    output = OutputFile(path, force)
    output.check(image_objection)
    place_missing(document)
    analysis = _analyze(document)
    output.check(image_objection)
    save_image(document, analysis, analysis.findings, path)


def _analyze(document: Document) -> Analysis:
    """The analysis, without the data if that cannot be read: the image is still worth having."""
    graph, source = document.graph, document.data_source
    try:
        input_stats = {} if source is None else load_dataset(document).summary.input_stats(graph)
    except GradloomError:
        input_stats = {}
    return analyze_document(document, input_stats)
