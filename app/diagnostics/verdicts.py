"""The verdict on a run, in a bar between the canvas and the curves, and the way to the doctor."""

import html
from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QPushButton, QToolButton, QVBoxLayout

from gradloom.app.session.doctor import Doctor
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.help_addresses import finding_address
from gradloom.app.widgets.basics import IconLabel, named
from gradloom.app.widgets.icons import Tone, icon, tone_icon
from gradloom.app.widgets.theme import theme
from gradloom.core.analysis import Finding
from gradloom.core.training.verdict import Verdict

_DOCTOR_HELP = "Try cures on copies of the model, and see which make it learn."
_THRESHOLD_HELP = "Set the probability from which the rare class is predicted."


def wording(verdict: Verdict) -> tuple[str, str]:
    """A headline, and the rest of the message."""
    opening, colon, rest = verdict.message.partition(": ")
    if not colon or ". " in opening:
        return verdict.kind.capitalize(), verdict.message
    return opening, rest[:1].upper() + rest[1:]


def tone_of(verdict: Verdict) -> Tone:
    return "bad" if verdict.is_bad else "good" if verdict.kind == "learned" else "neutral"


def explain_button(code: str, open_help: Callable[[str], object]) -> QToolButton:
    """A link to a finding's entry in the manual."""
    button = named(QToolButton(), "finding_help", "Explain", "Read about this in Help")
    button.setText("Explain")
    button.setProperty("role", "link")
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.clicked.connect(lambda: open_help(finding_address(code)))
    return button


def doctor_button(object_name: str, *, is_primary: bool = False) -> QPushButton:
    button = named(QPushButton("Ask the doctor"), object_name, "Ask the doctor", _DOCTOR_HELP)
    button.setIcon(icon("stethoscope", theme().on_accent if is_primary else theme().accent))
    button.setProperty("primary", is_primary)
    button.setProperty("role", "" if is_primary else "fix")
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # as it goes, it would pass the focus on
    return button


def _mishap(findings: Sequence[Finding]) -> str | None:
    """A headline if the run halted or diverged, which is bad however good its last weights were."""
    codes = {(f.code, f.severity) for each in findings for f in (each, *each.symptoms)}
    if ("non-finite", "error") in codes:
        return "Training halted at NaN or infinity"
    return "Training diverged" if any(code == "diverged" for code, _ in codes) else None


class VerdictBar(QFrame):
    """A bar that is shown for as long as the last run's verdict holds, or until it is closed."""

    def __init__(
        self, workspace: Workspace, doctor: Doctor, choose_threshold: Callable[[], object]
    ) -> None:
        super().__init__()
        named(self, "verdict_bar", "The verdict on the run")
        self._workspace = workspace
        self._mark = IconLabel(20)
        self._text = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        named(self._text, "verdict", "Verdict")
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._doctor = doctor_button("ask_doctor", is_primary=True)
        self._doctor.clicked.connect(doctor.consult)
        title = "Choose threshold"
        self._threshold = named(QPushButton(title), "verdict_threshold", title, _THRESHOLD_HELP)
        self._threshold.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._threshold.clicked.connect(lambda: choose_threshold())
        close = named(QToolButton(), "close_verdict", "Close the verdict")
        close.setIcon(icon("close", theme().muted))
        close.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        close.clicked.connect(self.hide)
        row = QHBoxLayout(self)
        row.setContentsMargins(9, 4, 4, 4)
        row.setSpacing(8)
        row.addWidget(self._mark)
        row.addWidget(self._text, 1)
        buttons = QVBoxLayout()  # side by side, they would squeeze the text in a small window
        buttons.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        buttons.addWidget(self._threshold)
        buttons.addWidget(self._doctor)
        row.addLayout(buttons)
        row.addWidget(close)
        workspace.verdict_changed.connect(self._refresh)
        workspace.changed.connect(self._offer_doctor)
        self.hide()

    def _offer_doctor(self) -> None:
        is_bad = self.property("tone") == "bad"
        self._doctor.setVisible(is_bad and self._workspace.document.allows_doctor)

    def _refresh(self) -> None:
        if (verdict := self._workspace.verdict) is not None:
            (headline, grounds), tone = wording(verdict), tone_of(verdict)
            if not verdict.is_bad and (mishap := _mishap(self._workspace.run_findings)):
                headline, tone = mishap, "bad"
            self._mark.show_icon(tone_icon(tone))
            self._text.setText(f"<b>{html.escape(headline)}.</b> {html.escape(grounds)}")
            self.setAccessibleDescription(verdict.message)
            self._threshold.setVisible(verdict.offers_threshold)
            self.setProperty("tone", tone)
            self._offer_doctor()
            self.style().polish(self)
        self.setVisible(verdict is not None)
