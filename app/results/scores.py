"""Tables of scores: by metric, by class and by fold. Every cell has its help."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QResizeEvent
from PySide6.QtWidgets import QTableView

from gradloom.app.results.verdict import baseline_help, score_help
from gradloom.app.results.wording import (
    INTERVAL_HELP,
    LINEAR_HELP,
    NO_FIGURE,
    PRECISION_HELP,
    RECALL_HELP,
    interval_text,
    score_text,
    share_or_dash,
    share_with_interval,
)
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import Index, shrink_font
from gradloom.app.widgets.plots.painted_view import LEFT, RIGHT
from gradloom.app.widgets.theme import theme
from gradloom.core.evaluation.reports import Fold
from gradloom.core.evaluation.results import Evaluation
from gradloom.core.tasks import METRICS, TASKS
from gradloom.core.tasks.uncertainty import Interval

_Role = Qt.ItemDataRole
_TOP = QModelIndex()
_PADDING = 7
_ROWS_MEASURED = 50
_NARROWEST_NAME, _WIDEST_NAME = 5, 12
"""In lines of text."""


class Cell(NamedTuple):
    text: str
    help: str = ""
    is_muted: bool = False
    is_strong: bool = False


Row = Sequence[Cell]


class _Cells(QAbstractTableModel):
    def __init__(self, strong: QFont) -> None:
        super().__init__()
        self.heads: Row = ()
        self.rows: Sequence[Row] = ()
        self.strong = strong

    def rowCount(self, parent: Index = _TOP) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(self.heads)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_head = orientation == Qt.Orientation.Horizontal and section < len(self.heads)
        return self._aspect(self.heads[section], section, role) if is_head else None

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        return self._aspect(self.rows[index.row()][index.column()], index.column(), role)

    def _aspect(self, cell: Cell, column: int, role: int) -> Any:
        match role:
            case _Role.DisplayRole:
                return cell.text
            case _Role.ToolTipRole if cell.help:
                return tooltip(cell.help)
            case _Role.AccessibleDescriptionRole:
                return cell.help
            case _Role.TextAlignmentRole:
                return RIGHT if column else LEFT
            case _Role.ForegroundRole if cell.is_muted:
                return QColor(theme().muted)
            case _Role.FontRole if cell.is_strong:
                return self.strong
        return None


class ScoreTable(QTableView):
    """Names in the first column, and figures in the others, which are never cut short."""

    def __init__(self) -> None:
        super().__init__()
        shrink_font(self)
        strong = self.font()
        strong.setBold(True)
        self.cells = _Cells(strong)
        self._widths: list[int] = []
        self.setModel(self.cells)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        rows, columns = self.verticalHeader(), self.horizontalHeader()
        rows.hide()
        rows.setMinimumSectionSize(1)
        rows.setDefaultSectionSize(self.fontMetrics().height() + 4)
        columns.setStyleSheet(
            f"QHeaderView {{ font-size: {self.font().pointSizeF()}pt; }}"
            "QHeaderView::section { padding: 2px 3px; }"
        )
        self.setProperty("role", "scores")
        columns.setSectionResizeMode(columns.ResizeMode.Fixed)
        columns.setSectionsClickable(False)
        columns.setHighlightSections(False)

    def show_rows(self, heads: Row, rows: Sequence[Row]) -> None:
        cells = self.cells
        # A reset would scroll back to the top, and close the help, at every step of training.
        if heads == cells.heads and len(rows) == len(cells.rows):
            cells.rows = rows
            self.viewport().update()
        else:
            cells.beginResetModel()
            cells.heads, cells.rows = heads, rows
            cells.endResetModel()
        metrics = {False: self.fontMetrics(), True: QFontMetrics(cells.strong)}
        self._widths = [
            max(metrics[cell.is_strong].horizontalAdvance(cell.text) for cell in column) + _PADDING
            for column in zip(heads, *rows[:_ROWS_MEASURED], strict=True)
        ]
        self._share_width()

    def height_for(self, most_rows: int) -> int:
        rows = min(len(self.cells.rows), most_rows) * self.verticalHeader().defaultSectionSize()
        return rows + self.horizontalHeader().sizeHint().height() + 2 * self.frameWidth()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _share_width(self) -> None:
        if not self._widths:
            return
        (name, *figures), line = self._widths, self.fontMetrics().height()
        room = self.viewport().width() - sum(figures)
        name = min(name, _WIDEST_NAME * line, max(room, _NARROWEST_NAME * line))
        spare = max(room - name, 0) // len(self._widths)
        for column, width in enumerate((name, *figures)):
            self.setColumnWidth(column, width + spare)


def metric_rows(evaluation: Evaluation) -> tuple[Row, list[Row]]:
    """Each metric with its interval and its baselines. The headline is bold."""
    has_linear = any(score.linear is not None for score in evaluation.scores.values())
    heads = [
        Cell("Metric"),
        Cell("Score"),
        Cell("95% interval", INTERVAL_HELP),
        Cell("Baseline", "The score of an answer that needs no model."),
        Cell(TASKS[evaluation.task].rival.capitalize(), LINEAR_HELP),
    ]
    rows: list[Row] = []
    for name, score in evaluation.scores.items():
        metric, meaning = METRICS[name], score_help(evaluation, name)
        if metric.is_of_positive_class:
            of_two = f"It is that of the class '{evaluation.positive}'."
            meaning += "\n" + (of_two if evaluation.positive else "It is the mean of the classes'.")
        linear = "" if score.linear is None else score_text(metric, score.linear.score)
        row = [
            Cell(metric.title, meaning),
            Cell(score_text(metric, score.value), meaning, is_strong=name == evaluation.metric),
            Cell(interval_text(metric, score.interval), INTERVAL_HELP, is_muted=True),
            Cell(score_text(metric, score.baseline.score), baseline_help(evaluation, name), True),
            Cell(linear, LINEAR_HELP, is_muted=True),
        ]
        rows.append(row if has_linear else row[:-1])
    return heads if has_linear else heads[:-1], rows


def class_rows(evaluation: Evaluation) -> tuple[Row, list[Row]]:
    heads = [
        Cell("Class"),
        Cell("Precision", PRECISION_HELP),
        Cell("Recall", RECALL_HELP),
        Cell("Rows", "How many of the scored rows are of the class."),
    ]

    def share(value: float, interval: Interval | None, meaning: str) -> Cell:
        return Cell(share_or_dash(value), f"{share_with_interval(value, interval)}\n{meaning}")

    return heads, [
        (
            Cell(label, label),
            share(score.precision, score.precision_interval, PRECISION_HELP)
            if score.predicted_rows
            else Cell(NO_FIGURE, "No row is given this class."),
            share(score.recall, score.recall_interval, RECALL_HELP),
            Cell(f"{score.rows:,}", is_muted=True),
        )
        for label, score in evaluation.classes.items()
    ]


def fold_rows(folds: Sequence[Fold]) -> tuple[Row, list[Row]]:
    """Each fold's scores, and under them their mean and standard deviation."""
    first = folds[0].evaluation
    metrics = [METRICS[name] for name in first.scores]
    heads = [
        Cell("Fold"),
        *(Cell(metric.title, score_help(first, metric.name)) for metric in metrics),
        Cell("Rows", "How many rows the fold is scored on."),
        Cell("Epochs", "How long the fold's model was trained."),
    ]
    rows: list[Row] = [
        [
            Cell(f"{number:,}"),
            *(
                Cell(score_text(METRICS[name], score.value), score.reason)
                for name, score in fold.evaluation.scores.items()
            ),
            Cell(f"{fold.evaluation.rows:,}", is_muted=True),
            Cell(f"{fold.epochs:,}", is_muted=True),
        ]
        for number, fold in enumerate(folds, 1)
    ]
    if len(folds) > 1:
        scores = np.array([[s.value for s in fold.evaluation.scores.values()] for fold in folds])
        for title, figures in (
            ("Mean", scores.mean(0)),
            ("Standard deviation", scores.std(0, ddof=1)),
        ):
            texts = [title, *map(score_text, metrics, figures.tolist()), "", ""]
            rows.append([Cell(text, is_strong=title == "Mean") for text in texts])
    return heads, rows
