"""Exports curves as CSV, and as a labelled image."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QSize, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QMenu, QVBoxLayout, QWidget

from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import elided, literal
from gradloom.app.training.runs.lines import draw_runs, shared_metric, value_name
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.file_choosers import ask_where_to_save
from gradloom.app.widgets.plots.line_plot import Line, Plot
from gradloom.app.widgets.theme import drawing_on_paper, theme
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.runs import RunRecord
from gradloom.core.formats import disk
from gradloom.core.formats.curve_tables import epoch_table, series_table, step_table
from gradloom.core.formats.spreadsheet import write_csv

_IMAGE_SIZE = QSize(800, 500)
_IMAGE_SCALE = 2
_NOTHING = "There is nothing to draw."
_FILTERS = {"csv": "CSV tables (*.csv)", "png": "PNG pictures (*.png)"}

Columns = Mapping[str, Sequence[object]]


class ExportMenu(QMenu):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        named(self, f"{parent.objectName()}_exports", "Export")
        self._workspace, self._owner = workspace, parent

    def offer_runs(self, chosen: Callable[[], Sequence[RunRecord]]) -> None:
        """Offer to export the runs, which are asked for each time that the menu opens."""

        def fill() -> None:
            self.clear()
            runs = chosen()
            subject = elided(runs[0].name, 40) if len(runs) == 1 else f"{len(runs)} runs"
            self.addAction(literal(f"Export {subject}")).setEnabled(False)
            for metric in dict.fromkeys((None, shared_metric(runs))):
                self.add_image(value_name(metric), partial(draw_runs, runs=runs, metric=metric))
            if any(run.curves.epochs for run in runs):
                self.add_table("Epochs", partial(epoch_table, runs))
            self.add_table("Loss at Each Step", partial(step_table, runs))

        self.aboutToShow.connect(fill)

    def add_table(self, title: str, columns: Callable[[], Columns]) -> None:
        self._add(title, "csv", lambda path: write_csv(columns(), path))

    def add_image(
        self, title: str, draw: Callable[[Plot], object], is_logarithmic: bool = False
    ) -> None:
        def write(path: Path) -> None:
            with drawing_on_paper():
                plot = Plot("picture", _NOTHING, is_logarithmic=is_logarithmic, is_large=True)
                plot.resize(_IMAGE_SIZE)
                plot.image_scale = _IMAGE_SCALE
                draw(plot)
                image = _image(plot, f"{title} · {self._workspace.stem}")
            _write_image(image, path)

        self._add(title, "png", write)

    def _add(self, title: str, suffix: str, write: Callable[[Path], object]) -> None:
        workspace = self._workspace

        def export(path: Path) -> None:
            try:
                write(path)
            except GradloomError as error:
                workspace.notify("error", str(error))
            else:
                workspace.notify("info", f"Exported {path.name}.")

        def ask() -> None:
            name = "-".join([workspace.stem, *filter(str.isalnum, title.casefold().split())])
            suggested = workspace.folder / f"{name}.{suffix}"
            ask_where_to_save(self._owner.window(), suggested, _FILTERS[suffix], suffix, export)

        self.addAction(f"{title} as {suffix.upper()}…", ask)


def export_runs(
    workspace: Workspace, plot: Plot, chosen: Callable[[], Sequence[RunRecord]]
) -> None:
    menu = ExportMenu(workspace, plot)
    menu.offer_runs(chosen)
    plot.offer(menu)


def export_lines(
    workspace: Workspace, plot: Plot, lines: Callable[[], list[Line]], title: str, subject: str
) -> None:
    """Lets a plot by step export just what it shows. Each line is one `subject`."""

    def draw(image: Plot) -> None:
        image.show_lines(lines())
        image.name_axes("Step", title)

    def columns() -> Columns:
        shown = [(line.caption, line.series) for line in plot.lines]
        return series_table(shown, subject, title.casefold().replace(" ", "_"))

    menu = ExportMenu(workspace, plot)
    menu.add_image(title, draw, plot.is_logarithmic)
    menu.add_table(title, columns)
    plot.offer(menu)


def _image(plot: Plot, title: str) -> QImage:
    page = QWidget()
    page.setStyleSheet(f"background: {theme().panel}; color: {theme().text};")
    heading = label(title, "strong")
    font = heading.font()
    font.setPointSizeF(font.pointSizeF() * 1.4)
    heading.setFont(font)
    heading.setIndent(10)
    column = QVBoxLayout(page)
    column.setContentsMargins(14, 14, 14, 12)
    column.addWidget(heading)
    column.addWidget(plot, 1)
    page.setFixedSize(_IMAGE_SIZE)
    page.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    page.show()
    image = QImage(_IMAGE_SIZE * _IMAGE_SCALE, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_IMAGE_SCALE)
    for _ in range(2):  # the axes take their range as they are first painted
        page.render(image)
    page.hide()
    page.deleteLater()
    image.setText("Title", title)
    return image


def _write_image(image: QImage, path: Path) -> None:
    buffer = QBuffer()
    image.save(buffer, "PNG")  # type: ignore[call-overload]  # the stubs ask for bytes
    with disk.naming("save", path) as file:
        disk.replace_file(file, bytes(buffer.data().data()))
