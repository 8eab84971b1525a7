"""The edits behind the gestures on the canvas. Each is one undo step."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from gradloom.app.session.editing.block_edits import input_types
from gradloom.app.session.editing.placement import beside, free_location, make_room
from gradloom.app.session.workspace import Workspace
from gradloom.core.data.starter.document import is_toy
from gradloom.core.edits import freezing, rewiring
from gradloom.core.edits.heads import HeadSizer
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.layout.arrange import ROW_PITCH, Position
from gradloom.core.lowering.node_suggestions import Carried, port_for
from gradloom.core.nodes import NODE_TYPES

_sizers: WeakKeyDictionary[GraphModel, HeadSizer] = WeakKeyDictionary()


@contextmanager
def sizing_heads(workspace: Workspace) -> Iterator[None]:
    """Within an edit: afterwards, fit the last layer's width to its loss and the data."""
    graph = workspace.document.graph
    sizer = _sizers.setdefault(graph, HeadSizer())
    before = sizer.look(graph, workspace.data.classes if workspace.data else None)
    yield
    if (data := workspace.data) is not None:
        sizer.resize(graph, before, data.classes, is_toy(data))


def carried_by(workspace: Workspace, node_id: int) -> Carried | None:
    """The type of a node's result, if that is known."""
    return workspace.analysis.type_at(workspace.scope.path_to(node_id))


def add_node(workspace: Workspace, type_name: str, position: Position) -> None:
    """Add a node and select it. An Input takes the next part of the data that is still free."""
    _add(workspace, type_name, position, lambda _: None)


def add_from(workspace: Workspace, type_name: str, position: Position, source: int) -> None:
    """Add a node that is fed by another. A loss finds its target by itself."""
    port = _port(workspace, type_name, source)

    def edge(node_id: int) -> None:
        workspace.graph.connect(source, node_id, port)
        if port == 0:
            _find_target(workspace, node_id)

    _add(workspace, type_name, position, edge)


def add_into(
    workspace: Workspace, type_name: str, position: Position, target: int, port: int
) -> None:
    """Add a node that feeds a port."""
    _add(workspace, type_name, position, lambda new: workspace.graph.connect(new, target, port))


def add_after(workspace: Workspace, type_name: str, source: int) -> None:
    """Add the next node of a chain. If the chain goes on, the node is put in between."""
    graph, declared = workspace.graph, NODE_TYPES[type_name]
    onward, location = rewiring.result_edges(graph, source), beside(workspace, source)
    if not onward or declared.is_loss or not rewiring.passes_through(declared):
        add_from(
            workspace, type_name, free_location(workspace, location, len(declared.ports)), source
        )
        return
    port = _port(workspace, type_name, source)

    def wire(node_id: int) -> None:
        for edge in onward:
            rewiring.splice(graph, node_id, edge, port)
        make_room(workspace, node_id, source, [edge.target for edge in onward])

    _add(workspace, type_name, location, wire)


def add_on_edge(workspace: Workspace, type_name: str, position: Position, edge_id: int) -> None:
    _add(workspace, type_name, position, lambda node_id: _splice(workspace, node_id, edge_id))


def splice(workspace: Workspace, node_id: int, position: Position, edge_id: int) -> None:
    """Move a node onto a wire, which then runs through it."""

    def insert() -> None:
        workspace.document.positions.put(node_id, position)
        _splice(workspace, node_id, edge_id)

    _rewire(workspace, "Insert", insert)


def dissolve(workspace: Workspace, node_ids: Collection[int]) -> None:
    """Remove nodes and bridge the gap. The node before is selected, for the keyboard's sake."""
    graph = workspace.graph
    before = [p for node_id in sorted(node_ids) for p in graph.parents(node_id)[:1]]
    if _rewire(workspace, "Dissolve", lambda: rewiring.dissolve(workspace.document, node_ids)):
        workspace.select([node_id for node_id in before if node_id in graph.nodes][:1])


def toggle_bypass(workspace: Workspace, node_ids: Collection[int]) -> None:
    """Bypass those nodes that can be; or restore them, if they all are."""
    graph = workspace.graph
    able = [n for n in sorted(node_ids) if graph.nodes[n].can_be_bypassed]
    bypass = not all(graph.nodes[node_id].is_bypassed for node_id in able)

    def toggle() -> None:
        for node_id in able:
            graph.set_bypassed(node_id, bypass)

    workspace.edit("Bypass" if bypass else "Stop Bypassing", toggle)


def layers_in(workspace: Workspace, node_ids: Collection[int]) -> list[NodeRecord]:
    """Those of these nodes that own weights, and all that do in the subgraphs that they run."""
    return freezing.layers_within(workspace.graph, workspace.graph.nodes.keys() & set(node_ids))


def toggle_frozen(workspace: Workspace, node_ids: Collection[int]) -> None:
    """Freeze these layers and blocks; or unfreeze them, if they all are."""
    freeze = any(layer.settings["trainable"] for layer in layers_in(workspace, node_ids))
    chosen, types = workspace.graph.nodes.keys() & set(node_ids), input_types(workspace)
    workspace.edit(
        "Freeze" if freeze else "Unfreeze",
        lambda: freezing.set_frozen(workspace.document, chosen, freeze, types),
    )


def change_type(workspace: Workspace, node_id: int, type_name: str) -> None:
    document = workspace.document
    _rewire(
        workspace,
        f"Change to {type_name}",
        lambda: rewiring.change_type(document, node_id, type_name),
    )


def connect(
    workspace: Workspace, source: int, target: int, port: int, instead_of: int | None = None
) -> None:
    """Add a wire. If it is refused, the wire that it was to replace stays."""
    graph = workspace.graph

    def edge() -> None:
        if graph.connect(source, target, port).id != instead_of and instead_of is not None:
            graph.disconnect(instead_of)

    _rewire(workspace, "Connect", edge)


def delete(
    workspace: Workspace,
    node_ids: Collection[int],
    edge_ids: Collection[int],
    note_ids: Collection[int] = (),
) -> None:
    document = workspace.document

    def remove() -> None:
        for edge_id in edge_ids:
            workspace.graph.disconnect(edge_id)
        for note_id in note_ids:
            document.notes.put(note_id, None)
        document.remove_nodes(node_ids)

    workspace.edit("Delete" if node_ids or note_ids else "Disconnect", remove)


def supply_targets(workspace: Workspace) -> None:
    """Within an edit: wire the losses that were added before there was a target for them."""
    graph = workspace.graph
    for loss in graph.losses():
        if set(graph.edges.into(loss.id)) == {0}:
            _find_target(workspace, loss.id)


def complete_losses(workspace: Workspace) -> None:
    """Give the data's target to each loss that lacks only that."""
    if workspace.data is not None:
        _rewire(workspace, "Wire the Target", lambda: supply_targets(workspace))


def _rewire(workspace: Workspace, title: str, change: Callable[[], object]) -> bool:
    def sized() -> None:
        with sizing_heads(workspace):
            change()

    return workspace.edit(title, sized)


def _add(
    workspace: Workspace, type_name: str, position: Position, edge: Callable[[int], object]
) -> None:
    added: list[int] = []

    def add() -> None:
        added.append(_new_node(workspace, type_name, position))
        edge(added[0])

    if _rewire(workspace, f"Add {type_name}", add):
        workspace.select(added)
        workspace.reveal_requested.emit()


def _new_node(workspace: Workspace, type_name: str, position: Position) -> int:
    document, data = workspace.document, workspace.data
    settings = data.new_input_settings(document.graph) if data and type_name == "Input" else {}
    node = workspace.graph.add_node(type_name, settings=settings)
    document.positions.put(node.id, position)
    return node.id


def _port(workspace: Workspace, type_name: str, source: int) -> int:
    declared = NODE_TYPES[type_name]
    is_target = workspace.graph.nodes[source].settings.get("feed") == "target"
    if is_target and declared.is_loss:
        return len(declared.ports) - 1
    return port_for(declared, carried_by(workspace, source)) or 0


def _splice(workspace: Workspace, node_id: int, edge_id: int) -> None:
    graph = workspace.graph
    edge, declared = graph.edges[edge_id], graph.nodes[node_id].declaration
    port = declared and port_for(declared, carried_by(workspace, edge.source))
    rewiring.splice(graph, node_id, edge, port or 0)
    make_room(workspace, node_id, edge.source, [edge.target])


def _find_target(workspace: Workspace, node_id: int) -> None:
    """Wire a loss to the Input that takes the target, which is added if the data has none yet."""
    graph, data = workspace.graph, workspace.data
    if graph.name is not None or not graph.nodes[node_id].is_loss or len(graph.ports(node_id)) < 2:
        return
    inputs = graph.of_type("Input")
    found = [node.id for node in inputs if node.settings["feed"] == "target"]
    unused = [n.id for n in inputs if not n.settings["feed"] and not graph.edges.out_of(n.id)]
    if not found and len(unused) == 1:
        found = unused
    if not found and data and data.new_input_settings(graph).get("feed") == "target":
        x, y = beside(workspace, node_id, -1)
        found = [_new_node(workspace, "Input", free_location(workspace, (x, y + ROW_PITCH)))]
        if graph.nodes[node_id].type == "BinaryCrossEntropy" and data.classes == 2:
            graph.connect(found[0], node_id, 1)
            graph.set_settings(found[0], data.rebound_settings(graph)[found[0]])
            return
    if found:
        graph.connect(found[0], node_id, 1)
