"""Lays out the views that an evaluation has."""

from PySide6.QtCore import QRect, QSize, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QVBoxLayout, QWidget

from gradloom.app.results.cases import CaseTable, Gallery
from gradloom.app.results.confusion import ConfusionView
from gradloom.app.results.scatter import ScatterView
from gradloom.app.results.surface import SurfaceView
from gradloom.app.widgets.basics import label, named, placeholder
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks import TASKS

_LEAST_ROOM = QSize(250, 150)
_GAP = 14


class Page(QWidget):
    """A view, with a heading for when it stands beside others."""

    def __init__(self, object_name: str, title: str, icon_name: str, view: QWidget) -> None:
        super().__init__()
        named(self, object_name, title)
        self.title, self.icon_name = title, icon_name
        self.heading = label(title, "heading")
        self.heading.setContentsMargins(0, 6, 0, 0)
        view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.heading)
        column.addWidget(view, 1)


class ResultPages(QWidget):
    arranged = Signal()

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self.surface, self.confusion, self.scatter = SurfaceView(), ConfusionView(), ScatterView()
        self.reconstructions, self.gallery, self.table = Gallery(), Gallery(), CaseTable()
        named(self.table, f"{prefix}_mistakes_table", "Worst mistakes")
        self._flawless = placeholder("No mistakes on these rows.")
        self._mistakes = QStackedWidget()
        for view in (self._flawless, self.table, self.gallery):
            self._mistakes.addWidget(view)
        self.all = [
            Page(f"{prefix}_{name}", title, icon_name, view)
            for name, title, icon_name, view in (
                ("surface", "Prediction over both features", "map-outline", self.surface),
                ("redrawn", "Reconstructions", "image-multiple-outline", self.reconstructions),
                ("confusion", "Confusion matrix", "grid", self.confusion),
                ("scatter", "Predicted against actual", "chart-scatter-plot", self.scatter),
                ("mistakes", "Worst mistakes", "alert-circle-outline", self._mistakes),
            )
        ]
        for page in self.all:
            page.setParent(self)
            page.hide()
        self.offered: list[Page] = []
        self.shown: list[Page] = []
        self._preferred: Page | None = None

    def prefer(self, page: Page) -> None:
        self._preferred = page
        self._arrange()

    def show_evaluation(self, evaluation: Evaluation | None) -> None:
        self.offered = [] if evaluation is None else self._fill(evaluation)
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _fill(self, evaluation: Evaluation) -> list[Page]:
        """Fill the pages, and return those that have something to show."""
        is_classifier, mistakes = TASKS[evaluation.task].predicts_classes, evaluation.mistakes
        if surface := evaluation.surface:
            self.surface.show_surface(surface)
        if reconstructions := evaluation.reconstructions:
            self.reconstructions.show_cases(reconstructions, is_classifier)
        if confusion := evaluation.confusion:
            self.confusion.show_confusion(confusion)
        if scatter := evaluation.scatter:
            self.scatter.show_scatter(scatter)
        if mistakes:
            view = self.table if mistakes[0].original is None else self.gallery
            view.show_cases(mistakes, is_classifier)
            self._mistakes.setCurrentWidget(view)
        else:
            self._mistakes.setCurrentWidget(self._flawless)
        contents = surface, reconstructions, confusion, scatter, True
        return [page for page, content in zip(self.all, contents, strict=True) if content]

    def _arrange(self) -> None:
        boxes = self._boxes(len(self.offered))
        self.shown = self.offered
        if any(_LEAST_ROOM.boundedTo(box.size()) != _LEAST_ROOM for box in boxes):
            self.shown = [page for page in self.offered if page is self._preferred]
            self.shown, boxes = self.shown or self.offered[:1], [self.rect()]
        for page, box in zip(self.shown, boxes, strict=True):
            page.setGeometry(box)
            page.heading.setVisible(len(self.shown) > 1)
        for page in self.all:
            page.setVisible(page in self.shown)
        self.arranged.emit()

    def _boxes(self, count: int) -> list[QRect]:
        """The pages' boxes: a row if long and low, a column if tall, else one large and a stack."""
        whole = self.rect()
        if count < 2 or whole.width() > 2.4 * whole.height():
            return _divided(whole, count, is_across=True)
        if whole.width() < whole.height():
            return _divided(whole, count, is_across=False)
        first, rest = _divided(whole, 2, is_across=True)
        return [first, *_divided(rest, count - 1, is_across=False)]


def _divided(box: QRect, count: int, *, is_across: bool) -> list[QRect]:
    step = ((box.width() if is_across else box.height()) + _GAP) // max(count, 1)
    if is_across:
        return [QRect(box.x() + n * step, box.y(), step - _GAP, box.height()) for n in range(count)]
    return [QRect(box.x(), box.y() + n * step, box.width(), step - _GAP) for n in range(count)]
