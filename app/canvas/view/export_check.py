"""Tells an exported image of the canvas from any other, such as the user's photo or plot."""

from pathlib import Path

from PySide6.QtGui import QImage

from gradloom.app.widgets.theme import THEME_NAMES, load_theme
from gradloom.core.formats.output_file import start_of


def image_objection(path: Path) -> str | None:
    """Why a file must not be overwritten, if it is no such image.

    An SVG file is known by its title, and a PNG file by its margin in the canvas's colour.
    """
    if "<title>Gradloom graph</title>" in start_of(path, 1024):
        return None
    image = QImage(str(path))
    edges = (0, image.height() - 1)
    margin = {image.pixelColor(x, y).name() for x in range(image.width()) for y in edges}
    if any(margin == {load_theme(name).canvas} for name in THEME_NAMES):
        return None
    return "It is not a picture of a graph."
