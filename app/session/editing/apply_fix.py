"""Applies a finding's fix, or mutes it. Each is one undo step."""

from gradloom.app.session.diagnosis import Diagnosis
from gradloom.app.session.editing.placement import put_near
from gradloom.app.session.workspace import Workspace
from gradloom.core.analysis import Finding
from gradloom.core.document.document import Document
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.scopes import locate
from gradloom.core.layout.arrange import COLUMN_PITCH, Position, places_of


def apply_fix(workspace: Workspace, diagnosis: Diagnosis, finding: Finding) -> bool:
    """Apply a finding's fix in the scope of its node, and select the new nodes."""
    document, fix = workspace.document, finding.fix
    if fix is None:
        return False
    if not diagnosis.is_current and finding not in workspace.outline.findings:
        workspace.notify("info", "The last edit is still being checked. Try again in a moment.")
        return False
    workspace.point_at(finding.nodes)
    graph = workspace.graph
    before = {node_id: document.positions.get(node_id) for node_id in graph.nodes}

    def change() -> None:
        fix.apply_to(document)
        vacated = [place for n, place in before.items() if place and n not in graph.nodes]
        _place(document, graph, graph.nodes.keys() - before.keys(), vacated)

    if not workspace.edit(fix.label, change):
        return False
    diagnosis.forget_mended(fix)
    workspace.select(graph.nodes.keys() - before.keys() or workspace.selection)
    return True


def set_muted(workspace: Workspace, finding: Finding, muted: bool) -> None:
    document = workspace.document
    if finding.nodes and (location := locate(document.graph, finding.nodes[0])):
        title = f"{'Mute' if muted else 'Unmute'} {finding.code}"
        workspace.edit(title, lambda: document.mute(location.node_id, finding.code, muted))


def _place(document: Document, graph: GraphModel, new: set[int], vacated: list[Position]) -> None:
    """Put a fix's nodes where the replaced ones were, or else in a new column after the source."""
    for node_id in new:
        document.positions.put(node_id, None)
    vacated.sort(reverse=True)
    for node_id in sorted(new):  # a chain is made from its source on
        location = vacated.pop() if vacated else _open_column(document, graph, node_id)
        put_near(document, graph, node_id, location)


def _open_column(document: Document, graph: GraphModel, node_id: int) -> Position:
    sources = graph.parents(node_id)
    x, y = max(places_of(document, sources).values(), default=(0.0, 0.0))
    readers = places_of(document, graph.children(node_id)).values()
    reader = min((place for place in readers if place[0] > x), default=None)
    if reader is None:
        return x + COLUMN_PITCH, y
    if (lack := x + 2 * COLUMN_PITCH - reader[0]) > 0:
        for other, (left, top) in places_of(document, graph.nodes).items():
            if left >= reader[0]:
                document.positions.put(other, (left + lack, top))
    # Level with a source that has other readers, it would seem to feed those too.
    is_shared = any(len(graph.children(source)) > 1 for source in sources)
    return x + COLUMN_PITCH, reader[1] if is_shared else y
