"""What each row of the list of runs says, and how the dock draws it on two lines."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidgetItem

from gradloom.app.session.sweeps.trials import (
    TIE,
    brief_values_text,
    reason_text,
    result_text,
    tally_text,
    tie_text,
    trial_of,
)
from gradloom.app.system.text import elided, tooltip
from gradloom.app.training.runs.lines import color_of, marker_of
from gradloom.app.training.runs.wording import figures_of, headline_facts, length_text
from gradloom.app.widgets.basics import SMALL_TEXT, Index
from gradloom.app.widgets.theme import theme
from gradloom.core.document.runs import RunRecord, best_trial


class RunColumn(IntEnum):
    RUN = 0
    RESULT = 1
    LENGTH = 2
    STATE = 3
    CHANGES = 4


def fill_run(
    item: QTreeWidgetItem,
    run: RunRecord,
    changes: str,
    is_best: bool,
    tied_with: str,
    activity: str,
) -> None:
    """Fill a run's row. `activity` is what the trainer is doing with it, if anything.

    `tied_with` names the best run, if this one is within noise of it.
    """
    figures, colors = figures_of(run), theme()
    mark = "★ " if is_best else f"{TIE} " * bool(tied_with)
    result = mark + figures[0].headline if figures else "–"
    ink = colors.accent if mark else colors.text
    state = activity or ("" if run.outcome == "finished" else run.outcome)
    length, reason, details = length_text(run), "", changes
    if (trial := run.trial) is not None:
        reason, state, length = elided(reason_text(run), 600), "", ""
        details = reason if trial.state == "failed" else brief_values_text(trial)
        result = {
            "complete": mark + result_text(trial),
            "pruned": f"pruned · {result_text(trial)}",
            "running": f"epoch {run.curves.epochs + 1:,}…",
            "failed": "✕ failed",
        }[trial.state]
        ink = {"complete": ink, "failed": colors.error}.get(trial.state, colors.muted)
    state = ", ".join(
        filter(None, ["within noise" * bool(tied_with), state, "pinned" * run.is_pinned])
    )
    lines = [run.name + f" · the best {'of its sweep' if trial else 'on its data'}" * is_best]
    lines += [reason, tie_text(tied_with), *(f"{figure.name} {figure.text}" for figure in figures)]
    lines += [*(f"{name} {text}" for name, text in headline_facts(run).items()), changes]
    lines.append("Its weights are kept." if run.has_weights else "Its weights are not kept.")
    _fill(item, (run.name, result, length, state, " ".join(details.split())), ink, lines)
    item.setIcon(RunColumn.RUN, _marker(marker_of(run), color_of(run)))


def fill_sweep(item: QTreeWidgetItem, trials: Sequence[RunRecord]) -> None:
    best, first, tally = best_trial(trials), trial_of(trials[0]), tally_text(trials)
    name, result = f"Sweep {first.sweep}", f"★ {result_text(trial_of(best))}" if best else ""
    varied = elided(f"It varies {', '.join(first.values)}.", 300)
    _fill(item, (name, result, "", "", tally), theme().accent, [name, tally, varied])


def _fill(item: QTreeWidgetItem, texts: Sequence[str], ink: str, lines: Sequence[str]) -> None:
    for column, text in enumerate(texts):
        item.setText(column, text)
        item.setToolTip(column, tooltip("\n".join(filter(None, lines))))
    item.setForeground(RunColumn.RESULT, QColor(ink))


@cache
def _marker(character: str, color: str) -> QIcon:
    swatch = QPixmap(32, 32)
    swatch.fill(Qt.GlobalColor.transparent)
    with QPainter(swatch) as painter:
        font = painter.font()
        font.setPixelSize(26)
        painter.setFont(font)
        painter.setPen(QColor(color))
        painter.drawText(swatch.rect(), Qt.AlignmentFlag.AlignCenter, character)
    marker = QIcon(swatch)
    marker.addPixmap(swatch, QIcon.Mode.Selected)  # or selection would tint it
    return marker


class TwoLines(QStyledItemDelegate):
    """A delegate that draws the hidden columns into the first: name and result, then the rest."""

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, 2 * option.fontMetrics.height() + 4)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        name, result, *details = (index.sibling(index.row(), c).data() or "" for c in RunColumn)
        self.initStyleOption(option, index)
        style = option.widget.style()
        area = style.subElementRect(QStyle.SubElement.SE_ItemViewItemText, option, option.widget)
        option.text = ""
        style.drawControl(QStyle.ControlElement.CE_ItemViewItem, option, painter, option.widget)
        metrics, align = option.fontMetrics, Qt.AlignmentFlag
        line = QRect(area.left() + 3, option.rect.top() + 2, area.width() - 6, metrics.height())
        room = line.width() - metrics.horizontalAdvance(result) - 8
        painter.save()
        painter.setPen(QColor(theme().text))
        painter.drawText(
            line, align.AlignLeft, metrics.elidedText(name, option.textElideMode, room)
        )
        brush = index.sibling(index.row(), RunColumn.RESULT).data(Qt.ItemDataRole.ForegroundRole)
        painter.setPen(brush.color())
        painter.drawText(line, align.AlignRight, result)
        option.font.setPointSizeF(option.font.pointSizeF() * SMALL_TEXT)
        painter.setFont(option.font)
        painter.setPen(QColor(theme().muted))
        rest = " · ".join(filter(None, details))
        rest = painter.fontMetrics().elidedText(rest, option.textElideMode, line.width())
        painter.drawText(line.translated(0, metrics.height()), align.AlignLeft, rest)
        painter.restore()
