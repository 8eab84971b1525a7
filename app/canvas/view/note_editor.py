"""The text field that lies over a note or a frame's title while it is being written."""

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QPlainTextEdit

from gradloom.app.canvas.items.note_item import NoteItem
from gradloom.app.canvas.view.viewport import PanZoomView
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.theme import theme

_LEAST_FONT = 11
_LEAST_SIZE = 180, 30


class NoteEditor(QPlainTextEdit):
    """The field in which a note is written. Every way of leaving it keeps the text."""

    written = Signal(int, str)

    def __init__(self, canvas: PanZoomView) -> None:
        super().__init__(canvas)
        named(self, "note_editor", "Text of the note or frame")
        self._canvas = canvas
        self._note_id: int | None = None
        self._is_title = False
        self.setTabChangesFocus(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.hide()

    def open_on(self, item: NoteItem) -> None:
        self.finish()
        canvas, self._note_id, self._is_title = self._canvas, item.note_id, item.is_frame
        area = item.mapRectToScene(item.text_box)
        if not canvas.visible_area().contains(area):
            canvas.ensureVisible(area, 8, 8)
        pixels = max(_LEAST_FONT, round(item.font.pixelSize() * canvas.zoom))
        look = f"font-size: {pixels}px; border: 2px solid {theme().accent}; border-radius: 4px"
        self.setStyleSheet(f"QPlainTextEdit {{ {look}; padding: 0; }}")
        box = canvas.mapFromScene(area).boundingRect().adjusted(-1, -1, 1, 1)
        box &= canvas.viewport().rect()
        box.setWidth(max(box.width(), _LEAST_SIZE[0]))
        box.setHeight(max(box.height(), _LEAST_SIZE[1] * (1 if item.is_frame else 2)))
        self.setGeometry(box)
        self.setPlainText(item.note.text)
        if item.is_frame:
            self.selectAll()
        else:
            self.moveCursor(self.textCursor().MoveOperation.End)
        self.show()
        self.raise_()
        self.setFocus()

    def finish(self) -> None:
        note_id, text = self._note_id, self.toPlainText()
        is_changed = self.document().isModified()
        self.abandon()
        if note_id is not None and is_changed:
            self.written.emit(note_id, " ".join(text.split()) if self._is_title else text.rstrip())

    def abandon(self) -> None:
        self._note_id = None
        if self.hasFocus():
            self._canvas.setFocus()
        self.hide()

    def event(self, event: QEvent) -> bool:
        is_shortcut = event.type() == QEvent.Type.ShortcutOverride
        if is_shortcut and isinstance(event, QKeyEvent) and self._is_own_key(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_return = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        has_control = event.modifiers() & Qt.KeyboardModifier.ControlModifier
        if event.key() == Qt.Key.Key_Escape or (is_return and (self._is_title or has_control)):
            self.finish()
        else:
            super().keyPressEvent(event)
        event.accept()  # or the canvas would act on it

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self.finish()

    def _is_own_key(self, event: QKeyEvent) -> bool:
        is_return = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        return is_return or not event.modifiers() & Qt.KeyboardModifier.ControlModifier
