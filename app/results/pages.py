"""The views that an evaluation has, in sections, of which one is shown at a time."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QButtonGroup, QHBoxLayout, QStackedWidget, QToolButton, QWidget

from gradloom.app.results.calibration import CalibrationView
from gradloom.app.results.cases import CaseTable, Gallery
from gradloom.app.results.confused import ConfusedView
from gradloom.app.results.confusion import ConfusionView
from gradloom.app.results.curves import PrecisionRecallView, RocView, ThresholdView
from gradloom.app.results.evaluator import ResultSource
from gradloom.app.results.forecast import ForecastView
from gradloom.app.results.importance import ImportanceView
from gradloom.app.results.page import Page, page_boxes, tool_button
from gradloom.app.results.passage import PassageView
from gradloom.app.results.scatter import ResidualView, ScatterView
from gradloom.app.results.scores import ScoreTable, class_rows, metric_rows
from gradloom.app.results.surface import SurfaceView
from gradloom.app.results.threshold_form import ThresholdForm
from gradloom.app.results.tuner import ThresholdTuner, binary_curve, saved_point
from gradloom.app.results.verdict import caption
from gradloom.app.results.wording import score_text
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import Dropdown, named, placeholder, shrink_font
from gradloom.app.widgets.figures import SQUARE, WIDE, Figure, FigureMenu
from gradloom.app.widgets.plots.row_view import RowView
from gradloom.app.workers.explaining import has_columns
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks import AUC, AVERAGE_PRECISION, METRICS, TASKS

# Sizes in lines of text.
_LIST_HEIGHT, _PLOT_HEIGHT, _LARGEST_SQUARE, _CHOOSER_WIDTH = 5, 12, 20, 5
_FEWEST_CLASSES_SHOWN = 2
_HELP = {
    "metrics": "Hover over a metric for what it means.",
    "passage": "The start of the scored text. The stronger the tint, the less the model expected "
    "that token. Hover over one for its probability.",
    "residuals": "A good model's errors scatter evenly about 0. A bend in their mean, which is the "
    "line, is a pattern that the model has missed.",
    "roc": "Each threshold finds a share of the class (up) for a share of false alarms (across). "
    "Nearer the top left is better, and guessing gives the dashed line.",
    "precision_recall": "What precision is left as more of the class is found. Nearer the top "
    "right is better, and guessing gives the dashed line.",
    "calibration": "On the dashed line, the probabilities can be taken at their word. Below it "
    "they are too high. The bars are 95% intervals.",
    "threshold": "A lower threshold finds more of the class, and raises more false alarms. Drag "
    "the line, or use the arrow keys. Predictions and exports obey it.",
}


class ResultPages(QWidget):
    """As many of a section's pages as there is room for, beginning with the preferred one."""

    arranged = Signal()
    picked = Signal(int)
    """A row's index in the data set."""

    def __init__(
        self, workspace: Workspace, source: ResultSource, tuner: ThresholdTuner | None, prefix: str
    ) -> None:
        """Without a tuner, the threshold is only shown."""
        super().__init__()
        self._workspace, self._source, self._tuner, self._prefix = workspace, source, tuner, prefix
        self._evaluation: Evaluation | None = None
        self.surface, self.confusion, self.scatter = SurfaceView(), ConfusionView(), ScatterView()
        self.reconstructions, self.gallery, self.table = Gallery(), Gallery(), CaseTable()
        self.importance, self.residuals = ImportanceView(), ResidualView()
        self.confused = ConfusedView()
        self.metrics, self.classes = ScoreTable(), ScoreTable()
        self.roc, self.precision_recall = RocView(), PrecisionRecallView()
        self.calibration, self.forecast = CalibrationView(), ForecastView(prefix)
        self.passage = PassageView()
        self.threshold = None if tuner is None else ThresholdForm(tuner, prefix)
        named(self.table, f"{prefix}_mistakes_table", "Worst mistakes")
        named(self.gallery, f"{prefix}_mistakes_gallery", "Worst mistakes")
        self._flawless = placeholder("No mistakes on these rows.")
        self._mistakes = QStackedWidget()
        for view in (self._flawless, self.table, self.gallery):
            self._mistakes.addWidget(view)
        self.all: dict[QWidget, Page] = {}
        """By their views."""
        self._switches = QButtonGroup(self)
        self.sections = self._make_sections()
        self._guests = {
            "Scores": (self.confusion, self.scatter),
            "Threshold": (self.confusion, self.precision_recall),
        }
        """Other sections' views, which join a section if it has room to spare."""
        self._choosers = [self._class_chooser(view) for view in (self.roc, self.precision_recall)]
        self._curve_label = ""
        """The class that the user has chosen to see the curves of."""
        for page in self.all.values():
            if not isinstance(page.view, QStackedWidget | ScoreTable | PassageView):
                menu = FigureMenu(workspace, page, partial(self.figure, page))
                page.head.addWidget(menu.button())
        for row_view in self._row_views():
            row_view.picked.connect(self.picked)
        if tuner is not None:
            self._connect(tuner)
        self._make_bars()
        self.offered: list[Page] = []
        self.shown: list[Page] = []
        self.section = self._wanted_section = "Overview"
        self._preferred: dict[str, Page] = {}

    def open_section(self, title: str) -> None:
        """It opens later, if the evaluation has nothing for it yet."""
        self._wanted_section = title
        self._arrange()

    def prefer(self, page: Page) -> None:
        self._preferred[self.section] = page
        self._arrange()

    def show_evaluation(self, evaluation: Evaluation | None) -> None:
        self._evaluation = evaluation
        views = [] if evaluation is None else self._fill(evaluation)
        self.offered = [self.all[view] for view in views]
        self._show_threshold()
        self._arrange()

    def mark(self, row: int | None) -> None:
        """Mark the current example, if that is a row."""
        for view in self._row_views():
            view.mark(row)

    def figure(self, page: Page) -> Figure | None:
        is_waiting = page.view is self.importance and isinstance(self.importance.importance, str)
        if self._evaluation is None or page not in self.offered or is_waiting:
            return None
        view = page.view.view if isinstance(page.view, ThresholdForm) else page.view
        is_wide = page.view in (
            self.importance,
            self.reconstructions,
            self.residuals,
            self.forecast,
            self.threshold,
        )
        words = caption(self._evaluation, self._source.origin)
        return Figure(page.title, view, WIDE if is_wide else SQUARE, words)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _make_sections(self) -> dict[str, list[Page]]:
        add, square, plot = self._add_page, self._square_height, self._lines(_PLOT_HEIGHT)
        short, tall = self._lines(_LIST_HEIGHT), self._lines(2.4 * _LIST_HEIGHT)
        # A plane is as large as the width allows already, and a matrix gains more than a list.
        overview = [
            add("forecast", "Forecast", "chart-timeline-variant", self.forecast, plot, 3),
            add("surface", "Decision map", "map-outline", self.surface, square, 0.01),
            add("redrawn", "Reconstructions", "image-multiple-outline", self.reconstructions, tall),
            add("confusion", "Confusion matrix", "grid", self.confusion, self._matrix_height, 3),
            add(
                "scatter",
                "Predicted against actual",
                "chart-scatter-plot",
                self.scatter,
                square,
                0.01,
            ),
            add("passage", "Surprise", "text-long", self.passage, short),
            add("importance", "Column importance", "chart-bar", self.importance, short),
            add("confused", "Most confused", "swap-horizontal", self.confused, tall),
            add("mistakes", "Worst mistakes", "alert-circle-outline", self._mistakes, short),
        ]
        overview[0].add_controls(self.forecast.choosers)
        scores = [
            add("metrics", "Metrics", "table", self.metrics, self._metrics_height, 0.01),
            add("classes", "By class", "format-list-bulleted", self.classes, self._classes_height),
        ]
        curves = [
            add("roc", "ROC curve", "chart-bell-curve-cumulative", self.roc, plot),
            add(
                "precision_recall", "Precision and recall", "chart-ppf", self.precision_recall, plot
            ),
            add("calibration", "Calibration", "scale-balance", self.calibration, plot),
        ]
        residuals = add("residuals", "Residuals", "scatter-plot-outline", self.residuals, plot)
        sections = {
            "Overview": overview,
            "Scores": scores,
            "Curves": curves,
            "Residuals": [residuals],
        }
        if self.threshold is not None:
            page = add("threshold", "Threshold", "tune-variant", self.threshold, plot, 9)
            page.head.addWidget(self.threshold.default)
            sections["Threshold"] = [page]
        return sections

    def _add_page(
        self,
        name: str,
        title: str,
        icon_name: str,
        view: QWidget,
        least_height: Callable[[int], int],
        greed: float = 1,
    ) -> Page:
        page = self.all[view] = Page(title, view, least_height, greed, _HELP.get(name, ""))
        named(page, f"{self._prefix}_{name}", title).setParent(self)
        named(view, f"{self._prefix}_{name}_view", title)
        page.hide()
        switch = tool_button(f"{self._prefix}_{name}_switch", title, icon_name)
        switch.setCheckable(True)
        switch.clicked.connect(partial(self.prefer, page))
        self._switches.addButton(switch)
        return page

    def _class_chooser(self, view: QWidget) -> Dropdown:
        page = self.all[view]
        help_text = "The class that is held against the rest. The others' curves are grey."
        chooser = named(shrink_font(Dropdown()), f"{page.objectName()}_class", "Class", help_text)
        chooser.setFixedWidth(_CHOOSER_WIDTH * self.fontMetrics().height())
        chooser.textActivated.connect(self._choose_class)
        page.head.addWidget(chooser)
        return chooser

    def _make_bars(self) -> None:
        """The row of sections, and the switches in the heading of the page at the top right."""
        self._bar, self._corner = QWidget(self), QWidget(self)
        self.tools, switches = QHBoxLayout(self._bar), QHBoxLayout(self._corner)
        """For buttons at the end of the row of sections."""
        for row in (self.tools, switches):
            row.setContentsMargins(0, 0, 0, 0)
            row.setSpacing(0)
        for switch in self._switches.buttons():
            switches.addWidget(switch)
        self._tabs = QButtonGroup(self)
        for title in self.sections:
            tab = shrink_font(QToolButton())
            tab.setCheckable(True)
            named(tab, f"{self._prefix}_{title.lower()}_section", title).setText(title)
            tab.setProperty("role", "section")
            tab.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # or a hidden page hands it to the first
            tab.clicked.connect(partial(self.open_section, title))
            self._tabs.addButton(tab)
            self.tools.addWidget(tab)
        self.tools.addStretch(1)

    def _connect(self, tuner: ThresholdTuner) -> None:
        tuner.moved.connect(self._show_threshold)
        for view in self._threshold_views():
            view.dragged.connect(tuner.drag)
            view.released.connect(tuner.release)
            view.abandoned.connect(tuner.abandon)
            view.stepped.connect(partial(tuner.set, merges=True))

    def _row_views(self) -> list[RowView | CaseTable]:
        plots = self.surface, self.confusion, self.scatter, self.residuals, self.forecast
        return [*plots, self.confused, self.reconstructions, self.gallery, self.table]

    def _threshold_views(self) -> list[ThresholdView]:
        own = [] if self.threshold is None else [self.threshold.view]
        return [self.roc, self.precision_recall, *own]

    def _fill(self, evaluation: Evaluation) -> list[QWidget]:
        """Fill the views, and return those that have something to show."""
        is_classifier, mistakes = TASKS[evaluation.task].predicts_classes, evaluation.mistakes
        self.metrics.show_rows(*metric_rows(evaluation))
        if evaluation.classes:
            self.classes.show_rows(*class_rows(evaluation))
        if surface := evaluation.surface:
            self.surface.show_surface(surface)
        if reconstructions := evaluation.reconstructions:
            self.reconstructions.show_cases(reconstructions, is_classifier)
        if confusion := evaluation.confusion:
            self.confusion.show_confusion(confusion)
            self.confused.show_confusion(confusion)
        if scatter := evaluation.scatter:
            self.scatter.show_scatter(scatter)
            self.residuals.show_scatter(scatter)
        if forecast := evaluation.forecast:
            self.forecast.show_forecast(forecast)
        if evaluation.passage:
            self.passage.show_passage(evaluation.passage)
        if calibration := evaluation.calibration:
            self.calibration.show_calibration(calibration)
        if mistakes:
            view = self.table if mistakes[0].original is None else self.gallery
            view.show_cases(mistakes, is_classifier)
            self._mistakes.setCurrentWidget(view)
        else:
            self._mistakes.setCurrentWidget(self._flawless)
        has_curves, data = self._fill_curves(evaluation), self._workspace.data
        contents: dict[QWidget | None, object] = {
            self.forecast: forecast,
            self.surface: surface,
            self.passage: evaluation.passage,
            self.reconstructions: reconstructions,
            self.confusion: confusion,
            self.confused: confusion and self.confused.pairs,
            self.scatter: scatter,
            self.importance: not self._source.origin and data is not None and has_columns(data),
            self._mistakes: confusion or scatter,
            self.metrics: True,
            self.classes: evaluation.classes,
            self.roc: has_curves,
            self.precision_recall: has_curves,
            self.calibration: calibration,
            self.residuals: scatter,
            self.threshold: binary_curve(evaluation),
        }
        return [view for view in self.all if contents[view]]

    def _fill_curves(self, evaluation: Evaluation) -> bool:
        curves = [curve for curve in evaluation.curves if curve.positives and curve.negatives]
        if not curves:
            return False
        labels = [curve.label for curve in curves]
        index = labels.index(self._curve_label) if self._curve_label in labels else 0
        for chooser in self._choosers:
            chooser.setVisible(len(curves) > 1)
            chooser.show_options(labels, index)
        for view in self._threshold_views():
            view.show_curve(curves[index], curves[:index] + curves[index + 1 :])
        mean = "" if evaluation.positive else "mean "
        for view, metric in (self.roc, AUC), (self.precision_recall, AVERAGE_PRECISION):
            score = score_text(metric, evaluation.scores[metric.name].value)
            view.score = f"{mean}{metric.label} {score}"
        return True

    def _choose_class(self, label: str) -> None:
        self._curve_label = label
        self.show_evaluation(self._evaluation)

    def _show_threshold(self) -> None:
        if self._evaluation is not self._source.evaluation:  # it is hidden, or about to be told
            return
        tuner = self._tuner
        point = saved_point(self._evaluation) if tuner is None else tuner.point
        for view in self._threshold_views():
            view.show_point(point, tuner is not None and tuner.obstacle is None)
        if self.threshold is not None:
            self.threshold.refresh()

    def _arrange(self) -> None:
        filled = {
            title: offered
            for title, pages in self.sections.items()
            if (offered := [page for page in pages if page in self.offered])
        }
        wanted = self._wanted_section
        self.section = wanted if wanted in filled else next(iter(filled), wanted)
        for tab in self._tabs.buttons():
            tab.setVisible(tab.text() in filled)
            tab.setChecked(tab.text() == self.section)
        self._bar.setGeometry(0, 0, self.width(), self._bar.sizeHint().height())
        room = QRect(QPoint(0, self._bar.height() + 2), self.rect().bottomRight())
        pages, first = filled.get(self.section, []), self._preferred.get(self.section)
        ranked = sorted(pages, key=lambda page: page is not first)
        guests = [page for page in self.offered if page.view in self._guests.get(self.section, ())]
        line = self.fontMetrics().height()
        boxes = page_boxes([*ranked, *guests], room, line)
        if has_switches := not boxes.keys() >= set(pages):
            boxes = page_boxes(ranked, room, line)
        self.shown = list(boxes)
        for page, switch in zip(self.all.values(), self._switches.buttons(), strict=True):
            switch.setVisible(has_switches and page in pages)
            if [page] == self.shown[:1]:
                switch.setChecked(True)
        self._corner.setVisible(has_switches)
        self._corner.adjustSize()
        self._corner.move(self.width() - self._corner.width(), room.top())
        for page, box in boxes.items():
            page.setGeometry(box)
            covered = box.intersected(self._corner.geometry()).width() * has_switches
            page.head.setContentsMargins(0, 0, covered, 0)
        for page in self.all.values():
            page.setVisible(page in boxes)
        self.arranged.emit()

    def _lines(self, count: float) -> Callable[[int], int]:
        return lambda _: round(count * self.fontMetrics().height())

    def _square_height(self, width: int) -> int:
        return min(width, _LARGEST_SQUARE * self.fontMetrics().height())

    def _matrix_height(self, width: int) -> int:
        lines = len(self.confusion.confusion.labels) + 3
        return min(lines * self.fontMetrics().height(), width)

    def _metrics_height(self, width: int) -> int:
        return self.metrics.height_for(len(METRICS))

    def _classes_height(self, width: int) -> int:
        return self.classes.height_for(_FEWEST_CLASSES_SHOWN)
