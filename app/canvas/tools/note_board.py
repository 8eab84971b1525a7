"""Shows the notes and frames of the scope, and lets the mouse move, resize and write on them."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, QPointF, QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QGraphicsItem

from gradloom.app.canvas.items.note_item import NoteItem, note_height
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.canvas.view.note_editor import NoteEditor
from gradloom.app.session.editing import arrange_edits
from gradloom.app.session.session import Session
from gradloom.core.graph.journal import Change
from gradloom.core.layout.boxes import Box, Piece, leaders


class NoteBoard(QObject):
    def __init__(self, session: Session, canvas: Canvas) -> None:
        super().__init__(canvas)
        self._workspace, self._canvas = session.workspace, canvas
        self._scene = canvas.graph_scene
        self.items: dict[int, NoteItem] = {}
        self.editor = NoteEditor(canvas)
        self._carried: dict[int, dict[Piece, QPointF]] = {}
        """For each frame that is being dragged, where its pieces lie from its corner."""
        self.editor.written.connect(self._write)
        # Buttons and shortcuts take no focus, and saving must not miss what is being typed.
        session.action_started.connect(self.editor.finish)
        self._workspace.opened.connect(self._start_afresh)
        self._workspace.scope_changed.connect(self.editor.finish)
        self._workspace.scope_changed.connect(self._start_afresh)
        self._workspace.changed.connect(self._on_changes)
        self._canvas.drag_ended.connect(self._store_moves)
        self._canvas.viewport().installEventFilter(self)

    def selected(self) -> list[NoteItem]:
        return [item for _, item in sorted(self.items.items()) if item.isSelected()]

    def start_writing(self, note_id: int) -> None:
        self._scene.clearSelection()
        self.items[note_id].setSelected(True)
        self.editor.open_on(self.items[note_id])

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:
            self.editor.finish()
        elif event.type() == QEvent.Type.MouseButtonDblClick and isinstance(event, QMouseEvent):
            item = self._canvas.itemAt(event.position().toPoint())
            if isinstance(item, NoteItem) and event.button() == Qt.MouseButton.LeftButton:
                self.start_writing(item.note_id)
                return True
        return False

    def _store_moves(self) -> None:
        """Make one undo step of all that a drag has moved or resized, nodes included."""
        document = self._workspace.document
        self._catch_up()
        carried = [piece for pieces in self._carried.values() for piece in pieces]
        self._carried = {}
        nodes = {item.node_id for item in self._scene.selected_nodes()}
        nodes |= {piece.id for piece in carried if piece.kind == "node"}
        moved: dict[Piece, Box] = {}
        for node_id in sorted(nodes):
            node = self._scene.nodes[node_id]
            if (node.x(), node.y()) != document.positions.get(node_id, (0, 0)):
                node.setPos(round(node.x()), round(node.y()))
                size = node.face.box.width(), node.face.box.height()
                moved[Piece("node", node_id)] = Box(node.x(), node.y(), *size)
        title = "Move"
        for note_id, item in self.items.items():
            box = Box(item.x(), item.y(), item.note.width, item.note.height)
            moved[Piece(item.note.kind, note_id)] = box
            stored = document.notes[note_id]
            if (box.width, box.height) != (stored.width, stored.height):
                title = "Resize"
        arrange_edits.place(self._workspace, title, moved)

    def _write(self, note_id: int, text: str) -> None:
        if (note := self._workspace.document.notes.get(note_id)) is not None:
            height = 0.0 if note.kind == "frame" else note_height(text, note.width)
            arrange_edits.write_note(self._workspace, note_id, text, height)

    def _catch_up(self) -> None:
        """Move the selected notes, which a drag of many nodes as one image leaves behind."""
        stored = self._workspace.document.positions
        for node in self._scene.selected_nodes()[:1]:
            offset = (node.pos() - QPointF(*stored.get(node.node_id, (0, 0)))).toPoint()
            for item in self.selected():
                if not offset.isNull() and (item.x(), item.y()) == (item.note.x, item.note.y):
                    item.moveBy(offset.x(), offset.y())
                    self._carry(item)

    def _carry(self, frame: NoteItem) -> None:
        if not frame.is_frame:
            return
        if frame.note_id not in self._carried:
            boxes, own = arrange_edits.scope_boxes(self._workspace), Piece("frame", frame.note_id)
            self._carried[frame.note_id] = {
                piece: QPointF(boxes[piece].x - boxes[own].x, boxes[piece].y - boxes[own].y)
                for piece in leaders(boxes, [own])
                if not self._item(piece).isSelected()  # which the drag moves anyway
            }
        # They keep their places in the frame, on the grid or off it.
        was_dragging, self._scene.is_dragging = self._scene.is_dragging, False
        for piece, offset in self._carried[frame.note_id].items():
            self._item(piece).setPos(frame.pos() + offset)
        self._scene.is_dragging = was_dragging
        self._scene.redraw_overview()

    def _item(self, piece: Piece) -> QGraphicsItem:
        return self._scene.nodes[piece.id] if piece.kind == "node" else self.items[piece.id]

    def _on_changes(self, changes: Sequence[Change]) -> None:
        document = self._workspace.document
        if any(change.table in (document.notes, document.positions) for change in changes):
            self._put_back_carried()
            self._mirror()

    def _put_back_carried(self) -> None:
        """Put back what a frame carries: a key may edit in the middle of a drag."""
        carried, self._carried = self._carried, {}
        for piece in (piece for pieces in carried.values() for piece in pieces):
            if piece.kind == "node":
                self._scene.follow_position(self._workspace.document, piece.id)

    def _start_afresh(self) -> None:
        self.editor.abandon()
        self._carried = {}
        self._remove(list(self.items))
        self._mirror()

    def _mirror(self) -> None:
        scope, stored = self._workspace.graph.name, self._workspace.document.notes
        notes = {note_id: note for note_id, note in stored.items() if note.subgraph == scope}
        self._remove(list(self.items.keys() - notes.keys()))
        for note_id, note in notes.items():
            if (item := self.items.get(note_id)) is None:
                item = self.items[note_id] = NoteItem(note_id, note)
                item.on_dragged = self._carry
                self._scene.addItem(item)
            elif (item.note, item.x(), item.y()) != (note, note.x, note.y):
                item.show_note(note)

    def _remove(self, note_ids: list[int]) -> None:
        with QSignalBlocker(self._scene):  # its nodes may not match the document yet
            for note_id in note_ids:
                self._scene.removeItem(self.items.pop(note_id))
