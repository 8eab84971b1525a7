"""The Data panel: a generated set's noise and size, and the map on which points are painted."""

import math
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QEvent, QPointF, QSize, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPaintEvent, QPixmap, QShowEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QGridLayout,
    QHBoxLayout,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.data.paint_view import PaintView
from gradloom.app.data.step_slider import StepSlider
from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.session.training.controller import Phase
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.dock import dock_of
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.plots.points import draw_marker
from gradloom.app.widgets.theme import theme
from gradloom.app.workers.scoring import decision_map
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.bundled import BUNDLED, bundled_names
from gradloom.core.data.painting import Points, can_be_painted, what_is_lacking
from gradloom.core.data.sources import points_of
from gradloom.core.document.sources import MOST_PAINTED_CLASSES, PAINTED, BundledData

_NOISES = (0, 0.01, 0.025, 0.04, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1)
_SIZES = (10, 20, 30, 40, 60, 100, 150, 200, 300, 400, 600, 900, 1500, 2400, 3000, 5000, 10_000)
_LEAST_REACH, _REACH_STEP = 1.25, 0.25
_SWATCH = 14


class ToyPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        named(self, "toy_data", "Data")
        self._session, self._workspace = session, session.workspace
        self._shown: tuple[object, ...] = ()
        self._awaited: BundledData | None = None
        """The user's latest change, until training has been started on it."""
        self._reach_asked, self._was_blank = 0.0, False
        self.view = named(PaintView(), "paint_map", "Decision map to paint on")
        self.noise = named(
            StepSlider(_NOISES), "data_noise", "Noise", "How far the values stray at random"
        )
        self.rows = named(StepSlider(_SIZES), "data_rows", "Rows", "How many examples there are")
        self._captions = {self.noise: label("Noise"), self.rows: label("Rows")}
        self.brushes = QButtonGroup(self)
        self._tools = QWidget()
        self.note = named(label(role="muted", wrap=True), "data_note", "About the data")
        self.note.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.note.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self._trains = named(
            QCheckBox("Train as I paint"),
            "train_as_painted",
            "Train as I paint",
            "Go on training after each change to the points",
        )
        self._trains.setChecked(True)
        self._query = LiveQuery(session.mirror, self._question, self, share=0.1, interval=0.1)
        self._lay_out()
        self._query.updated.connect(self._show_decisions)
        self.view.stroked.connect(self._paint)
        for slider in self._captions:
            slider.dragged.connect(self._preview)
            slider.settled.connect(self._vary)
        self._workspace.opened.connect(self._on_opened)
        self._workspace.changed.connect(self._on_changed)
        for signal in (self._workspace.changed, self._workspace.analyzed, session.data.updated):
            signal.connect(self._refresh)
        for signal in (self._workspace.analyzed, session.training.updated):
            signal.connect(self._go_on_training, Qt.ConnectionType.QueuedConnection)

    def applies(self) -> bool:
        source = self._workspace.document.data_source
        known = BUNDLED.get(source.name) if isinstance(source, BundledData) else None
        return known is not None and (known.is_plane or known.rows is not None)

    def can_paint(self) -> bool:
        return can_be_painted(self._workspace.document.data_source)

    def bring_up(self) -> None:
        self._session.feature_changed.emit()  # it may only just have got its tab
        dock_of(self).bring_up()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._query.is_current:  # a tab that comes to the front gets no show event
            self._query.refresh()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:  # another theme has other colours
            self._shown = ()
            self._refresh()

    def _lay_out(self) -> None:
        sliders = QGridLayout()
        for row, (slider, caption) in enumerate(self._captions.items()):
            for place, widget in enumerate((caption, slider, slider.readout)):
                sliders.addWidget(widget, row, place)
        tools = QHBoxLayout(self._tools)
        tools.setContentsMargins(0, 0, 0, 0)
        tools.setSpacing(2)
        for index in range(MOST_PAINTED_CLASSES + 1):
            button = named(QToolButton(), f"paint_class_{index}", "Paint a new class")
            button.setCheckable(True)
            button.setIconSize(QSize(_SWATCH, _SWATCH))
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
            self.brushes.addButton(button, index)
            tools.addWidget(button)
        named(button, "paint_erase", "Erase", "Rub points out. The right mouse button does too.")
        button.setIcon(icon("eraser"))
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
        self.brushes.idToggled.connect(self._take_brush)
        self.brushes.button(0).setChecked(True)
        clear = link("Clear", "paint_clear")
        clear.clicked.connect(partial(self._paint, "Clear Points", ()))
        tools.addStretch(1)
        tools.addWidget(clear)
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 6, 8, 4)
        column.setSpacing(4)
        column.addWidget(self._tools)
        column.addWidget(self.view, 100)
        column.addLayout(sliders)  # below the map, which stays put when the first stroke hides them
        foot = QHBoxLayout()
        foot.addWidget(self.note, 1)
        foot.addWidget(self._trains, 0, Qt.AlignmentFlag.AlignTop)
        column.addLayout(foot, 1)

    @property
    def _source(self) -> BundledData | None:
        source = self._session.data.chosen or self._workspace.document.data_source
        return source if isinstance(source, BundledData) and source.name in BUNDLED else None

    @property
    def _is_fixed(self) -> bool:
        """Whether the document is a lesson whose goals count only on its own data."""
        document = self._workspace.document
        return document.lesson is not None and document.lesson.data is not None

    def _on_changed(self) -> None:
        is_blank = self._workspace.document.data_source == BundledData(PAINTED)
        if is_blank and not self._was_blank:
            self.bring_up()
        self._was_blank = is_blank

    def _on_opened(self) -> None:
        self._awaited, self._shown, self.view.reach = None, (), _LEAST_REACH
        self._refresh()

    def _refresh(self) -> None:
        source, document = self._source, self._workspace.document
        is_busy = self.view.is_in_stroke or self.noise.isSliderDown() or self.rows.isSliderDown()
        if source is None or is_busy or not self.isVisible():
            return
        for control in (self.view, self._tools, self.noise, self.rows):
            control.setEnabled(not self._is_fixed)
        shown = source, document.training.seed, document.training.validation, document.split_history
        if shown != self._shown:
            self._shown, known = shown, BUNDLED[source.name]
            for slider, chosen, usual in (
                (self.noise, source.noise, known.noise),
                (self.rows, source.rows, known.rows),
            ):
                for widget in (slider, slider.readout, self._captions[slider]):
                    widget.setVisible(usual is not None)
                if usual is not None:
                    slider.show_amount(usual if chosen is None else chosen)
            for part in (self._tools, self.view, self._trains):
                part.setVisible(known.is_plane)
            self._show_source(source)
        self._show_decisions()
        self._query.refresh()

    def _show_source(self, source: BundledData) -> None:
        known, document, view = BUNDLED[source.name], self._workspace.document, self.view
        if not known.is_plane:
            self.note.setText(known.describe(source))
            return
        settings = document.split_settings(document.training)
        view.validation = settings.validation
        try:
            view.points = points_of(source, settings, document.split_history)
        except DataError as error:
            view.points = ()
            self.note.setText(str(error))
            return
        farthest = max((max(abs(p.x), abs(p.y)) for p in view.points), default=0)
        reach = max(math.ceil(farthest / _REACH_STEP) * _REACH_STEP, _LEAST_REACH)
        # The axes stand still under the brush.
        view.reach = max(reach, view.reach) if source.name == PAINTED else reach
        view.labels = bundled_names(source).classes
        self._show_brushes()
        held = sum(point.rank < view.validation for point in view.points)
        count = counted(len(view.points), "point") + f", {held:,} held out (ringed)" * bool(held)
        view.hint = what_is_lacking(source)
        advice = "The lesson keeps them." if self._is_fixed else "Click or drag to paint."
        self.note.setText(f"{count}. {advice}")
        view.update()

    def _show_brushes(self) -> None:
        """A button for each class so far, and one for a new class."""
        count = len(self.view.labels)
        for index, painted in enumerate(BUNDLED[PAINTED].names.classes):
            button = self.brushes.button(index)
            name = self.view.labels[index] if index < count else "a new class"
            named(button, button.objectName(), f"Paint {name}", f"Paint points of {name}")
            button.setText(painted[-1] if index < count else "+")
            button.setIcon(_swatch(index))
            button.setVisible(index <= count)
        if count < self.brushes.checkedId() < MOST_PAINTED_CLASSES:
            self.brushes.button(0).setChecked(True)

    def _take_brush(self) -> None:
        index = self.brushes.checkedId()
        self.view.brush = None if index == MOST_PAINTED_CLASSES else index

    def _varied(self, source: BundledData) -> BundledData:
        """The set as the sliders have it. Its own noise and size are left unsaid."""
        known = BUNDLED[source.name]
        noise = None if known.noise is None else self.noise.amount
        rows = None if known.rows is None else int(self.rows.amount)
        return replace(
            source,
            noise=None if noise == known.noise else noise,
            rows=None if rows == known.rows else rows,
        )

    def _preview(self) -> None:
        if (source := self._source) is not None:
            self._shown = ()
            self._show_source(self._varied(source))
            self._show_decisions()

    def _vary(self) -> None:
        if (source := self._source) is not None and (varied := self._varied(source)) != source:
            is_begun = self._session.training.progress.step > 0
            self._awaited = varied if is_begun and self.can_paint() else None
            self._session.data.vary("Change Data", varied)

    def _paint(self, title: str, points: Points) -> None:
        self._awaited = BundledData(PAINTED, points=points)
        self._session.data.vary(title, self._awaited)

    def _go_on_training(self) -> None:
        """Train on the latest change. A run that it met may have had only a few steps left."""
        workspace, training = self._workspace, self._session.training
        is_ready = workspace.document.data_source == self._awaited and workspace.data is not None
        if self._awaited is None or not is_ready or training.is_training:
            return
        self._awaited = None
        is_wanted = self._trains.isChecked() and training.phase is not Phase.PAUSED
        can_learn = self._has_model() and workspace.document.graph.main_losses()
        if is_wanted and can_learn and self._session.can_run:
            training.train()

    def _has_model(self) -> bool:
        workspace = self._workspace
        has_answer = workspace.answers_rows and workspace.document.graph.output_node() is not None
        return has_answer and not workspace.analysis.errors

    def _question(self) -> Question[tuple[Array, Array]] | None:
        is_watched = not self.view.visibleRegion().isEmpty()
        if not (is_watched and self._has_model() and self._workspace.data and self.can_paint()):
            return None
        self._reach_asked = self.view.reach
        return partial(decision_map, reach=self.view.reach)

    def _show_decisions(self) -> None:
        is_fitting = self._reach_asked == self.view.reach
        has_map = is_fitting and self._has_model() and self._workspace.data is not None
        self.view.decisions = self._query.answer if has_map else None
        self.view.update()
        if not is_fitting and self._query.is_current:
            self._query.outdate()


def _swatch(index: int) -> QIcon:
    pixmap = QPixmap(3 * _SWATCH, 3 * _SWATCH)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        middle = QPointF(pixmap.rect().center())
        draw_marker(painter, middle, index, QColor(theme().series[index]), _SWATCH)
    return QIcon(pixmap)
