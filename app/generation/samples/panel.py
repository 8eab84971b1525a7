"""The Samples panel: what a VAE or a GAN makes of one draw of noise, also while it trains."""

import secrets
from functools import partial
from pathlib import Path

from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import (
    QHBoxLayout,
    QPushButton,
    QSizePolicy,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.generation.samples.views import PictureGrid, PointsOverData
from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import Counter, label, named, placeholder, shrink_font
from gradloom.app.widgets.figures import SQUARE, Figure, FigureMenu
from gradloom.app.widgets.file_choosers import ask_where_to_save
from gradloom.app.widgets.plots.painted_view import PaintedView
from gradloom.app.widgets.text_table import TextTable
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import Timed
from gradloom.app.workers.sampling import saved_samples, shown_samples
from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.base.formatting import counted
from gradloom.core.document.sources import files_of
from gradloom.core.formats.output_file import OutputFile, is_same_file
from gradloom.core.previews.samples.records import (
    SUFFIXES,
    SamplePictures,
    SamplePoints,
    SampleSheet,
)

_MOST_SAMPLES, _SEEDS = 1_000_000, 1_000_000
_WAITING = "Drawing samples…"
_FILTER = "Samples (*.png *.csv *.npy)"


class SamplesPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        named(self, "samples", "Samples")
        self._session, self._workspace = session, session.workspace
        self._chosen_count: int | None = None
        self._saving = Job(self, interrupts=False)
        self.count = named(Counter(1, _MOST_SAMPLES), "samples_count", "Count", "How many to draw.")
        same = "The same seed gives the same noise, here and in gradloom generate."
        self.seed = named(Counter(0), "samples_seed", "Seed", same)
        self.redraw = named(QPushButton("New noise"), "samples_redraw", "New noise", "Draw others.")
        self.status = named(shrink_font(label(role="muted")), "samples_status", "About the samples")
        self.save = link("Save…", "samples_save")
        self.message = named(placeholder(_WAITING), "samples_message", "Samples")
        self.grid = named(PictureGrid(), "samples_grid", "The samples")
        self.plane = named(PointsOverData(), "samples_plane", "The samples and the real rows")
        self.table = TextTable("samples_table", "The samples")
        self._views = named(QStackedWidget(), "samples_views", "Samples")
        self._lay_out()
        self.query = LiveQuery(session.mirror, self._ask, self, share=0.1, interval=0.2)
        self.query.updated.connect(self._refresh)
        self.count.valueChanged.connect(self._choose_count)
        self.seed.valueChanged.connect(lambda: self.query.outdate())
        self.redraw.clicked.connect(self.draw_others)
        self.save.clicked.connect(self.ask_to_save)
        self._workspace.opened.connect(self._start_over)
        self._refresh()

    def _lay_out(self) -> None:
        head, foot = QHBoxLayout(), QHBoxLayout()
        for title, field in (("Count", self.count), ("Seed", self.seed)):
            field.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            head.addWidget(label(title, "muted"))
            head.addWidget(field, 1)
        head.addWidget(self.redraw)
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        foot.addWidget(self.status, 1)
        foot.addWidget(self.save)
        foot.addWidget(FigureMenu(self._workspace, self._views, self.figure).button())
        for view in (self.message, self.grid, self.plane, self.table):
            self._views.addWidget(view)
        self._views.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        column = QVBoxLayout(self)
        column.setContentsMargins(10, 8, 10, 4)
        column.setSpacing(6)
        column.addLayout(head)
        column.addWidget(self._views, 1)
        column.addLayout(foot)

    def applies(self) -> bool:
        return self._workspace.generator is not None

    def draw_others(self) -> None:
        self.seed.setValue((self.seed.value() + 1 + secrets.randbelow(_SEEDS - 1)) % _SEEDS)

    def figure(self) -> Figure | None:
        view = self._views.currentWidget()
        if not isinstance(view, PaintedView):
            return None
        return Figure("Samples", view, SQUARE, self.status.text())

    def ask_to_save(self) -> None:
        suffix = "png" if self._views.currentWidget() is self.grid else "csv"
        suggested = self._workspace.folder / f"{self._workspace.stem}-samples.{suffix}"
        ask_where_to_save(self.window(), suggested, _FILTER, suffix, self._save, "Save Samples")

    def paintEvent(self, event: QPaintEvent) -> None:
        self.query.refresh()  # the only sign that a dock's tab has come to the front

    def _save(self, path: Path) -> None:
        workspace, count, suffix = self._workspace, self.count.value(), path.suffix.lower()
        if suffix not in SUFFIXES:
            workspace.notify("error", f"End the name '{path.name}' in .png, .csv or .npy.")
            return
        if any(is_same_file(path, data) for data in files_of(workspace.document.data_source)):
            workspace.notify("error", f"That would overwrite the data, '{path}'.")
            return

        def write(reply: Timed[bytes]) -> None:
            if isinstance(reply.outcome, GradloomError):
                workspace.notify("error", str(reply.outcome))
                return
            try:
                OutputFile(path, force=True).write(reply.outcome)  # the dialog has asked
            except FileError as error:
                workspace.notify("error", str(error))
            else:
                workspace.notify("info", f"Saved {counted(count, 'sample')} in {path.name}.")

        question = partial(saved_samples, count=count, seed=self.seed.value(), suffix=suffix)
        reply = self._session.mirror.ask(question, is_urgent=True)
        self._saving.follow(
            reply, write, lambda failure: workspace.notify("error", failure.message)
        )

    def _choose_count(self, count: int) -> None:
        self._chosen_count = count
        self.query.outdate()

    def _start_over(self) -> None:
        self._chosen_count = None
        self.seed.show_value(0)

    def _ask(self) -> Question[SampleSheet] | None:
        if self.visibleRegion().isEmpty() or not self.applies():
            return None
        return partial(shown_samples, count=self._chosen_count, seed=self.seed.value())

    def _refresh(self) -> None:
        sheet = self.query.answer
        self.save.setEnabled(sheet is not None)
        self.status.setText("" if sheet is None else self._status(sheet))
        if sheet is None:
            self.message.setText(self.query.problem or _WAITING)
            self._views.setCurrentWidget(self.message)
            return
        if self._chosen_count is None:
            self.count.show_value(sheet.count)
        if isinstance(sheet.shown, SamplePictures):
            self.grid.show_pictures(sheet.shown)
            self._views.setCurrentWidget(self.grid)
        elif isinstance(sheet.shown, SamplePoints):
            self.plane.show_points(sheet.shown)
            self._views.setCurrentWidget(self.plane)
        else:
            self.table.show_columns(sheet.shown.columns)
            self._views.setCurrentWidget(self.table)

    def _status(self, sheet: SampleSheet) -> str:
        is_part = sheet.count < (self._chosen_count or 0)
        shown = f"The first {sheet.count:,}" if is_part else counted(sheet.count, "sample")
        if sheet.is_untrained:
            return f"{shown} · not trained yet"
        return shown + f" · at step {sheet.step:,}" * bool(sheet.step)
