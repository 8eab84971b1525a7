"""Cut, copy and paste. The clipboard holds a graph file, so that any window can take it."""

from collections.abc import Callable, Container, Iterable

from PySide6.QtCore import QMimeData, QObject
from PySide6.QtGui import QGuiApplication

from gradloom.app.canvas.tools.arranging import Arranging
from gradloom.app.canvas.tools.large_copies import LargeCopies
from gradloom.app.canvas.view.canvas import Canvas
from gradloom.app.session.editing.placement import whole
from gradloom.app.session.session import Session
from gradloom.core.base import mapped
from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.document.document import Document
from gradloom.core.edits.fragments import extract, insert, top_left
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.layout.arrange import Position, place_missing

_MIME_TYPE = "application/x-gradloom+json"
_LARGE_MIME_TYPE = "application/x-gradloom-large-copy"
# Clipboard managers read and keep whatever is offered as text.
_MOST_BYTES_AS_TEXT = 1 << 20
_STEP = 40.0


class Clipboard(QObject):
    def __init__(self, session: Session, canvas: Canvas, arranging: Arranging) -> None:
        super().__init__(canvas)
        self._workspace, self._training = session.workspace, session.training
        self._canvas, self._arranging = canvas, arranging
        self._large_copies = LargeCopies()
        session.closed.connect(self._large_copies.discard)

    @property
    def has_selection(self) -> bool:
        return bool(self._workspace.selection or self._arranging.selected_notes())

    @property
    def can_select(self) -> bool:
        return bool(self._workspace.graph.nodes or self._arranging.notes.items)

    def select_all(self) -> None:
        self._select(self._workspace.graph.nodes, self._arranging.notes.items)

    def copy(self) -> None:
        self._with_selection(self._offer)

    def cut(self) -> None:
        document, nodes = self._workspace.document, self._workspace.selection
        notes = self._arranging.selected_notes()

        def remove() -> None:
            document.remove_nodes(filter(document.graph.holds, nodes))
            for note_id in notes:
                document.notes.put(note_id, None)

        def remove_if_copied(fragment: Document) -> None:
            if self._offer(fragment):
                self._workspace.edit("Cut", remove)

        self._with_selection(remove_if_copied)

    def duplicate(self) -> None:
        def add(fragment: Document) -> None:
            left, top = top_left(fragment)
            self._add("Duplicate", fragment, (left + _STEP, top + _STEP))

        self._with_selection(add)

    def paste(self) -> None:
        try:
            fragment = self._offered()
        except GradloomError as error:
            self._workspace.notify("error", f"Cannot paste. {error}")
            return
        if fragment is None:
            self._workspace.notify("info", "The clipboard holds no nodes. Copy some first.")
            return
        place_missing(fragment)
        canvas = self._canvas
        self._add("Paste", fragment, whole(canvas.mouse_point(canvas.upper_left_point())))

    def _with_selection(self, then: Callable[[Document], object]) -> None:
        """Pass on a copy of the selection, once the document has a running trainer's weights."""
        workspace = self._workspace
        document, nodes, scope = workspace.document, workspace.selection, workspace.scope
        notes = self._arranging.selected_notes()

        def take() -> None:
            if workspace.document is document and workspace.scope == scope:
                then(extract(document, nodes & scope.graph.nodes.keys(), notes, scope.path))

        self._training.fetch_weights(take)

    def _offered(self) -> Document | None:
        mime = QGuiApplication.clipboard().mimeData()
        if mime and (name := bytes(mime.data(_LARGE_MIME_TYPE).data())):
            return self._large_copies.fetch(name.decode(errors="replace"))
        data = mime and (
            bytes(mime.data(_MIME_TYPE).data()) or mime.text().encode(errors="replace")
        )
        if not data or b'"gradloom"' not in data:
            return None
        fragment = decode_document(data)
        if fragment.missing_tensors and fragment.missing_tensors.ids:
            raise FileError("This graph keeps its weights in a tensor file. Open it instead.")
        return fragment

    def _offer(self, fragment: Document) -> bool:
        mime = QMimeData()
        if sum(array.nbytes for array in fragment.weights.arrays()) > mapped.LARGE_BYTES:
            mime.setData(_LARGE_MIME_TYPE, self._large_copies.keep(fragment).encode())
            QGuiApplication.clipboard().setMimeData(mime)
            return True
        try:
            data = encode_document(fragment)
        except GradloomError as error:
            self._workspace.notify("error", f"Cannot copy. {error}")
            return False
        mime.setData(_MIME_TYPE, data)
        if len(data) <= _MOST_BYTES_AS_TEXT:
            mime.setText(data.decode())
        QGuiApplication.clipboard().setMimeData(mime)
        return True

    def _add(self, title: str, fragment: Document, corner: Position) -> None:
        workspace, added = self._workspace, list[int]()
        document, scope = workspace.document, workspace.scope
        taken = {document.positions.get(node_id) for node_id in scope.graph.nodes}
        left, top = top_left(fragment)
        places = [fragment.positions.get(node_id, (0, 0)) for node_id in fragment.graph.nodes]
        offsets = [(x - left, y - top) for x, y in places[:1]]
        while any((corner[0] + x, corner[1] + y) in taken for x, y in offsets):
            corner = corner[0] + _STEP, corner[1] + _STEP  # or it would hide the last copy

        def add() -> None:
            added.extend(insert(document, scope.graph, fragment, corner, scope.path).values())

        notes = set(document.notes)
        if workspace.edit(title, add):
            self._select(added, document.notes.keys() - notes)

    def _select(self, node_ids: Iterable[int], note_ids: Container[int]) -> None:
        self._workspace.select(node_ids)
        for note_id, item in self._arranging.notes.items.items():
            item.setSelected(note_id in note_ids)
