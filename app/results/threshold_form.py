"""The Threshold page: the trade-off to drag along, and fields that ask for a goal."""

from functools import partial

from PySide6.QtCore import QLocale, Qt
from PySide6.QtWidgets import (
    QDoubleSpinBox,
    QHBoxLayout,
    QLineEdit,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.results.curves import TradeOffView
from gradloom.app.results.tuner import ThresholdTuner
from gradloom.app.results.wording import PRECISION_HELP, RECALL_HELP, probability_text
from gradloom.app.system.text import elided
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import (
    Dropdown,
    dialog_button,
    label,
    named,
    show_text,
    shrink_font,
)
from gradloom.app.workers.scoring import Aim
from gradloom.core.base.formatting import share_in

_USUAL_GOAL = 80
_GOALS: dict[Aim, tuple[str, str]] = {
    "recall": ("Recall", f"Find this share with the fewest false alarms.\n{RECALL_HELP}"),
    "precision": ("Precision", f"Find the most rows at this precision.\n{PRECISION_HELP}"),
    "f1": ("Best F1", "Balance precision and recall."),
}


class _Percentage(QDoubleSpinBox):
    def __init__(self) -> None:
        super().__init__(minimum=1, maximum=100, decimals=1, value=_USUAL_GOAL, suffix="%")
        self.setLocale(QLocale.c())
        self.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)

    def textFromValue(self, value: float) -> str:
        return f"{value:g}"


class ThresholdForm(QWidget):
    def __init__(self, tuner: ThresholdTuner, prefix: str) -> None:
        super().__init__()
        self._tuner = tuner
        self.view = named(TradeOffView(), f"{prefix}_trade_off", "Threshold")
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.positive = named(
            Dropdown(), f"{prefix}_positive", "Positive class", "The class that is looked for."
        )
        self.probability = named(
            QLineEdit(),
            f"{prefix}_probability",
            "Threshold",
            "A row is given the positive class if its probability is at least this.",
        )
        self.share = named(
            _Percentage(), f"{prefix}_goal", "Goal", "The recall or the precision to aim for."
        )
        self.default = shrink_font(link("Back to default", f"{prefix}_default_threshold"))
        self.default.setToolTip("Remove the threshold, and predict the likelier class again.")
        self.note = named(shrink_font(label(role="reason", wrap=True)), f"{prefix}_note", "Note")
        self.to_tuning_rows = shrink_font(link("Go there", f"{prefix}_tuning_rows"))
        self._goals = {
            goal: dialog_button(text, f"{prefix}_aim_{goal}", hint)
            for goal, (text, hint) in _GOALS.items()
        }
        self._lay_out()
        for goal, button in self._goals.items():
            button.setProperty("role", "fix")
            button.clicked.connect(partial(self._aim, goal))
        self._last_goal: Aim = "recall"
        self.share.lineEdit().returnPressed.connect(lambda: self._aim(self._last_goal))
        self.positive.activated.connect(tuner.choose_positive)
        self.probability.editingFinished.connect(self._take_probability)
        self.default.clicked.connect(tuner.reset)
        self.to_tuning_rows.clicked.connect(tuner.show_tuning_rows)

    def refresh(self) -> None:
        tuner, point = self._tuner, self._tuner.point
        if point is None:
            return
        self.positive.show_options(tuner.labels, tuner.positive)
        show_text(self.probability, probability_text(point.threshold))
        for control in (self.positive, self.probability, self.share, *self._goals.values()):
            control.setEnabled(tuner.obstacle is None)
        self.default.setVisible(not tuner.is_default)
        self.note.setText(note := tuner.note)
        self.note.setVisible(bool(note))
        self.to_tuning_rows.setVisible(tuner.obstacle == "other rows")

    def _lay_out(self) -> None:
        rule, goals, notes = QHBoxLayout(), QHBoxLayout(), QHBoxLayout()
        digit = self.fontMetrics().horizontalAdvance("0")
        self.probability.setFixedWidth(8 * digit)
        self.share.setFixedWidth(7 * digit)
        self.positive.setMinimumWidth(7 * digit)
        self.positive.setMaximumWidth(24 * digit)
        self.positive.setSizeAdjustPolicy(Dropdown.SizeAdjustPolicy.AdjustToContents)
        for row, widgets in (
            (rule, (label("Predict"), self.positive, label("from probability"), self.probability)),
            (goals, (label("Aim for"), self.share, *self._goals.values())),
        ):
            row.setSpacing(5)
            for widget in widgets:
                row.addWidget(shrink_font(widget))
            row.addStretch(1)
        notes.addWidget(self.note, 1)
        notes.addWidget(self.to_tuning_rows, alignment=Qt.AlignmentFlag.AlignTop)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addLayout(rule)
        column.addLayout(goals)
        column.addSpacing(3)
        column.addWidget(self.view, 1)
        column.addLayout(notes)

    def _aim(self, goal: Aim) -> None:
        self.share.interpretText()
        self._last_goal = self._last_goal if goal == "f1" else goal
        self._tuner.aim(goal, round(self.share.value() / 100, 3))

    def _take_probability(self) -> None:
        if not self.probability.isModified():
            return
        self.probability.setModified(False)
        text = self.probability.text().strip()
        if (probability := share_in(text)) is not None and 0 <= probability <= 1:
            self._tuner.set(probability)
        else:
            self._tuner.refuse(
                f"A threshold is a probability from 0 to 1, such as 0.3, not '{elided(text, 20)}'."
            )
