"""The Write panel: a prompt, its continuation, and what the model saw at each token."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QGuiApplication, QPaintEvent
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QSizePolicy, QVBoxLayout, QWidget

from gradloom.app.generation.text.bars import CandidateBars
from gradloom.app.generation.text.form import DecodingForm, PromptField
from gradloom.app.generation.text.text_view import TextView
from gradloom.app.generation.text.writer import Writer
from gradloom.app.session.session import Session
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import Dropdown, label, named, shrink_font
from gradloom.app.widgets.dock import dock_of
from gradloom.app.widgets.figures import Figure, FigureMenu
from gradloom.core.base.formatting import counted
from gradloom.core.generation.language import is_language_model
from gradloom.core.generation.records import Outlook

_TYPING_PAUSE_MS = 200
_ALL_HEADS = "All heads"


class WritePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        named(self, "write_panel", "Write")
        self._session, self._was_training = session, False
        self.writer = writer = Writer(session, self._is_in_view, self)
        self.prompt = named(PromptField(), "write_prompt", "Prompt", "Shift+Enter begins a line.")
        self.button = named(QPushButton("Write"), "write_button", "Write", "Continue the prompt.")
        self.button.setProperty("primary", True)
        self.button.setMinimumWidth(4 * self.fontMetrics().height())  # for either caption
        self.form = DecodingForm()
        self.text = named(TextView(), "write_text", "The text")
        self.note = named(label(role="reason", wrap=True), "write_note", "Doubts about the text")
        self.status = named(shrink_font(label(role="muted")), "write_status", "About the text")
        self._copy = link("Copy", "write_copy")
        self._attention = QWidget()
        self.layers = named(Dropdown(), "write_layer", "Layer", "Whose attention tints the text.")
        self.heads = named(Dropdown(), "write_head", "Head", "One head, or the mean of them all.")
        self.bars = named(CandidateBars(), "write_bars", "The likeliest tokens")
        FigureMenu(session.workspace, self.bars, self.figure)
        self._lay_out()
        self._typed = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._typed.timeout.connect(self._read_prompt)

        self.prompt.textChanged.connect(self._typed.start)
        self.prompt.submitted.connect(self.write)
        self.button.clicked.connect(lambda: (writer.stop if writer.is_writing else self.write)())
        self.form.retuned.connect(writer.retune)
        self.text.picked.connect(writer.look_at)
        self._copy.clicked.connect(self._copy_text)
        self.layers.activated.connect(self._refresh)
        self.heads.activated.connect(self._refresh)
        writer.updated.connect(self._refresh)
        session.workspace.opened.connect(self._start_over)
        session.training.updated.connect(self._on_training)
        self._read_prompt()

    def _lay_out(self) -> None:
        asking, under, choices = QHBoxLayout(), QHBoxLayout(), QHBoxLayout(self._attention)
        asking.addWidget(self.prompt, 1)
        asking.addWidget(self.button, alignment=Qt.AlignmentFlag.AlignTop)
        under.addWidget(self.status, 1)
        under.addWidget(self._copy)
        choices.setContentsMargins(0, 0, 0, 0)
        choices.addWidget(label("Attention", "muted"))
        choices.addWidget(self.layers, 3)
        choices.addWidget(self.heads, 2)
        # Long names must not widen the dock.
        for widget in (self.status, self.note, self.layers, self.heads):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, widget.sizePolicy().verticalPolicy())
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.text.setMinimumHeight(4 * self.fontMetrics().height())
        column = QVBoxLayout(self)
        column.setContentsMargins(10, 8, 10, 6)
        column.setSpacing(6)
        column.addLayout(asking)
        column.addWidget(self.form)
        column.addWidget(self.note)
        column.addWidget(self.text, 5)
        column.addLayout(under)
        column.addWidget(self._attention)
        column.addWidget(self.bars, 3)

    def applies(self) -> bool:
        workspace = self._session.workspace
        return is_language_model(workspace.document, workspace.data)

    def bring_up(self) -> None:
        dock_of(self).bring_up()
        self.prompt.setFocus()

    def write(self) -> None:
        self._typed.stop()
        self.writer.write(self.prompt.toPlainText(), self.form.decoding())

    def figure(self) -> Figure | None:
        return Figure("The likeliest tokens", self.bars) if self.bars.outlook else None

    def paintEvent(self, event: QPaintEvent) -> None:
        """A tab that comes to the front is painted, but gets no show event."""
        self.writer.query.refresh()

    def _is_in_view(self) -> bool:
        return not self.visibleRegion().isEmpty() and self.applies()

    def _read_prompt(self) -> None:
        self.writer.write(self.prompt.toPlainText(), replace(self.form.decoding(), length=0))

    def _start_over(self) -> None:
        self.prompt.clear()
        self._typed.stop()
        self._read_prompt()

    def _on_training(self) -> None:
        """A run begins a text by itself, so that the model can be seen to learn."""
        is_training = self._session.training.is_training
        has_started, self._was_training = is_training and not self._was_training, is_training
        if has_started and not self.writer.request.decoding.length and self.applies():
            self.write()

    def _copy_text(self) -> None:
        QGuiApplication.clipboard().setText("".join(token.text for token in self.writer.tokens))
        self._session.workspace.notify("info", "Copied the text.")

    def _refresh(self) -> None:
        writer, passage = self.writer, self.writer.passage
        self.button.setText("Stop" if writer.is_writing else "Write")
        notes = [writer.query.problem] if passage is None else passage.warnings
        self.note.setText(" ".join(notes))
        self.note.setVisible(any(notes))
        self.text.show_tokens(writer.tokens, passage.prompt_count if passage else 0)
        self.status.setText(self._status())
        self._copy.setEnabled(any(token.text for token in writer.tokens))
        self._show_outlook(passage.outlook if passage else None)

    def _status(self) -> str:
        writer, passage = self.writer, self.writer.passage
        if passage is None:
            return "" if writer.query.problem else "Getting the model ready…"
        count, decoding = len(writer.tokens) - passage.prompt_count, writer.request.decoding
        parts = [counted(count, "token")] if count else []
        if passage.has_met_end:
            parts.append("ended by the model")
        if count and not decoding.is_greedy:
            parts.append(f"seed {decoding.seed}")
        if count and passage.step is not None:
            parts.append(f"at step {passage.step:,}")
        elif len(writer.tokens) > 1:
            parts.append("click a token")
        return " · ".join(parts).capitalize()

    def _show_outlook(self, outlook: Outlook | None) -> None:
        self.bars.show_outlook(outlook)
        self._attention.setVisible(outlook is not None and bool(outlook.layers))
        first, weights = 0, np.zeros(0)
        if outlook is not None and outlook.layers:
            rows = outlook.attention[_offer(self.layers, outlook.layers)]
            head = _offer(self.heads, [_ALL_HEADS, *(f"Head {n + 1}" for n in range(len(rows)))])
            weights = rows[head - 1] if head else rows.mean(0)
            first = outlook.place - len(weights)
        self.text.show_attention(self.writer.place, first, weights)


def _offer(dropdown: Dropdown, entries: list[str]) -> int:
    """Fill a dropdown, keeping its choice if it can. Gives that choice."""
    chosen = min(max(dropdown.currentIndex(), 0), len(entries) - 1)
    dropdown.show_options(entries, chosen)
    return chosen
