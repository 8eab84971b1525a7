"""Goals with their ticks, and the reason why each is or is not met."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QGridLayout, QSizePolicy, QVBoxLayout, QWidget

from gradloom.app.widgets.basics import IconLabel, label, named
from gradloom.app.widgets.icons import icon, tone_icon
from gradloom.app.widgets.theme import theme


class GoalState(NamedTuple):
    text: str
    met: bool | None
    """None while it is being checked."""
    reason: str = ""

    @property
    def word(self) -> str:
        return {True: "Met", False: "Not met", None: "Being checked"}[self.met]

    @property
    def mark(self) -> QIcon:
        if self.met is None:
            return icon("dots-horizontal-circle-outline", theme().faint)
        return tone_icon("good") if self.met else icon("circle-outline", theme().muted)


class _GoalRow(QFrame):
    def __init__(self, object_name: str) -> None:
        super().__init__()
        named(self, object_name, "Goal")
        self.setProperty("role", "goal")
        self._mark = IconLabel(18)
        self._text, self._reason = label(wrap=True), label(role="muted", wrap=True)
        grid = QGridLayout(self)
        grid.setContentsMargins(7, 6, 7, 6)
        grid.setVerticalSpacing(2)
        grid.setColumnStretch(1, 1)
        grid.addWidget(self._mark, 0, 0, 2, 1, Qt.AlignmentFlag.AlignTop)
        for row, text in enumerate((self._text, self._reason)):
            policy = text.sizePolicy()
            policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
            text.setSizePolicy(policy)
            grid.addWidget(text, row, 1)

    def show_state(self, state: GoalState) -> None:
        self._mark.show_icon(state.mark)
        self._text.setText(state.text)
        self._reason.setText(state.reason)
        self._reason.setVisible(bool(state.reason))
        self.setAccessibleName(f"{state.word}: {state.text}")
        self.setAccessibleDescription(state.reason)
        if self.property("met") != bool(state.met):
            self.setProperty("met", bool(state.met))
            self.style().polish(self)


class GoalList(QWidget):
    """A row for each goal. It is hidden while there are none."""

    def __init__(self, object_name: str, heading: str) -> None:
        super().__init__()
        named(self, object_name, heading)
        self.states: list[GoalState] = []
        self._rows: list[_GoalRow] = []
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(4)
        self._column.addWidget(label(heading, "heading"))
        self.hide()

    def show_goals(self, states: Sequence[GoalState]) -> None:
        self.states = list(states)
        while len(self._rows) < len(states):
            self._rows.append(_GoalRow(f"{self.objectName()}_{len(self._rows)}"))
            self._column.addWidget(self._rows[-1])
        said: set[str] = set()  # a broken graph fails every goal for one reason
        for row, state in zip(self._rows, states, strict=False):
            row.show_state(state._replace(reason="") if state.reason in said else state)
            said.add(state.reason)
        for place, row in enumerate(self._rows):
            row.setVisible(place < len(states))
        self.setVisible(bool(states))
