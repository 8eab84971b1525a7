"""The check-up's two plots and few sentences, and the learning rate that it suggests."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from gradloom.app.diagnostics.experiment_window import ExperimentWindow
from gradloom.app.session.training.experiments import Experiment
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import label, named
from gradloom.app.widgets.plots.line_plot import Line, Plot
from gradloom.app.widgets.theme import theme
from gradloom.core.base.formatting import number_text
from gradloom.core.document.curves import Series
from gradloom.core.training.inspection.checkup import CheckUp

_WAITING = (
    "Comparing the first loss with chance, memorising one small batch and trying learning rates.\n"
    "This runs on a copy, so your weights stay as they are."
)
# A loss this many times the first would flatten the dip that the sweep is there to show.
_HIGHEST_SHOWN = 2
_EDIT_TITLE = "Use Suggested Rate"


class CheckUpWindow(ExperimentWindow):
    def __init__(
        self, parent: QWidget, workspace: Workspace, experiment: Experiment[CheckUp]
    ) -> None:
        super().__init__(parent, "checkup", "Check-up", QSize(760, 440))
        self._workspace = workspace
        self._experiment = experiment
        self._sentences = named(label(wrap=True), "checkup_sentences", "What the check-up found")
        self._sentences.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.overfit = Plot("overfit_plot", "The very first step gave NaN or infinity.")
        self.sweep = Plot("sweep_plot", "Every learning rate diverged.", is_by_rate=True)
        self._note = named(label(role="muted"), "checkup_note", "Note")
        self._use = named(QPushButton(autoDefault=False), "use_rate", "Use the suggested rate")
        self._use.clicked.connect(self._use_rate)
        self.follow(experiment, _WAITING, self._make_page())
        experiment.updated.connect(self._refresh)
        workspace.undo_stack.indexChanged.connect(self._refresh)

    def _make_page(self) -> QWidget:
        plots = QGridLayout()
        for place, (title, plot) in enumerate(
            (("Loss on one small batch", self.overfit), ("Loss after a short trial", self.sweep))
        ):
            plots.addWidget(label(title, "heading"), 0, place)
            plots.addWidget(plot, 1, place)
            plots.setColumnStretch(place, 1)
        plots.setRowStretch(1, 1)
        close = named(QPushButton("Close", autoDefault=False), "close_checkup", "Close")
        close.clicked.connect(self.hide)
        buttons = QHBoxLayout()
        buttons.addWidget(self._note, 1)
        buttons.addWidget(self._use)
        buttons.addWidget(close)
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(14, 14, 14, 12)
        column.setSpacing(12)
        column.addWidget(self._sentences)
        column.addLayout(plots, 1)
        column.addLayout(buttons)
        return page

    def _refresh(self) -> None:
        found = self._experiment.outcome
        if not isinstance(found, CheckUp):
            return
        rate = self._workspace.document.training.optimizer.lr
        self._sentences.setText("\n\n".join(found.sentences))
        self.overfit.show_lines(_overfit_lines(found))
        self.sweep.show_lines(_sweep_lines(found, rate))
        is_used, suggested = rate == found.suggested_rate, found.suggested_rate
        self._use.setVisible(suggested is not None)
        self._use.setEnabled(not is_used)
        self._use.setText(f"Use the suggested rate, {suggested or 0:g}")
        if not self._experiment.is_outdated:
            self._note.clear()
        elif is_used and self._workspace.undo_stack.undoText() == _EDIT_TITLE:
            self._note.setText(f"The learning rate is now {rate:g}. Undo takes that back.")
        else:
            self._note.setText("The document has changed since this check-up.")

    def _use_rate(self) -> None:
        found, document = self._experiment.outcome, self._workspace.document
        if isinstance(found, CheckUp) and found.suggested_rate is not None:
            optimizer = replace(document.training.optimizer, lr=found.suggested_rate)

            def change() -> None:
                document.training = replace(document.training, optimizer=optimizer)

            self._workspace.edit(_EDIT_TITLE, change)


def _overfit_lines(found: CheckUp) -> list[Line]:
    losses, colors = found.overfit_losses, theme().series
    if not losses:
        return []
    curve = Series().extended(np.arange(len(losses)) + 1, losses)
    lines = [Line(curve, colors[0], f"loss {number_text(losses[-1])}")]
    if found.chance_loss is not None:
        scope = Series().extended([1, len(losses)], [found.chance_loss] * 2)
        caption = f"guessing {number_text(found.chance_loss)}"
        lines.append(Line(scope, theme().muted, caption, is_dashed=True))
    return lines


def _sweep_lines(found: CheckUp, current: float) -> list[Line]:
    # The first loss is that of other batches, which for a trained model may be far easier.
    lowest = min((loss for loss in found.rate_losses if loss is not None), default=-np.inf)
    start = max(found.first_loss, lowest)
    ceiling = start + (_HIGHEST_SHOWN - 1) * abs(start)
    shown = [None if loss is None or loss > ceiling else loss for loss in found.rate_losses]
    curve = Series().extended(np.log10(found.rates), shown)
    if not len(curve):
        return []
    highest = 10 ** curve.steps[-1]
    caption = "loss" if shown[-1] is not None else f"diverges above {highest:.1g}"
    lines = [Line(curve, theme().series[0], caption)]
    for name, rate, color in (("yours", current, 1), ("suggested", found.suggested_rate, 2)):
        if rate:
            place = np.log10([rate])
            point = Series(place, np.interp(place, curve.steps, curve.values))
            if curve.steps[0] <= place[0] <= curve.steps[-1]:
                lines.append(Line(point, theme().series[color], f"{name} {rate:g}"))
    return lines
