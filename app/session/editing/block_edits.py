"""Grouping, ungrouping, reusing and expanding. Each is one undo step.

A run must have handed its weights back first, which `Blocks` sees to.
"""

from collections.abc import Callable, Collection

from gradloom.app.session.editing import block_layout
from gradloom.app.session.editing.placement import put_near
from gradloom.app.session.workspace import Workspace
from gradloom.core.base.errors import DataError
from gradloom.core.document.document import Document
from gradloom.core.edits import expanding, fragments, grouping, interfaces
from gradloom.core.edits.weight_remap import InputTypes
from gradloom.core.graph.model import GraphModel
from gradloom.core.layout.arrange import ROW_PITCH, Position, laid_out, place_missing, places_of
from gradloom.core.lowering.input_binding import row_type


def input_types(workspace: Workspace) -> InputTypes:
    graph, data, fed = workspace.document.graph, workspace.data, {}
    for node_id, whole in (data.types(graph) if data else {}).items():
        try:
            fed[node_id] = row_type(graph.nodes[node_id], whole)
        except DataError:
            continue  # already among the problems
    return fed


def group(workspace: Workspace, node_ids: Collection[int], note_ids: Collection[int] = ()) -> None:
    def change() -> list[int]:
        types = input_types(workspace)
        return [_group(workspace.document, workspace.graph, node_ids, note_ids, types)]

    needed = _inputs_to_predict(workspace.document.graph)
    _edit(workspace, "Group", change)
    if more := sorted(_inputs_to_predict(workspace.document.graph) - needed):
        workspace.notify(
            "warning",
            f"Predicting now needs '{more[0]}' too, because the block takes it. To avoid that, "
            "undo and leave out the nodes that only the loss uses.",
        )


def ungroup(workspace: Workspace, call_id: int) -> None:
    document, graph = workspace.document, workspace.graph
    location, before = document.positions.get(call_id, (0.0, 0.0)), set(graph.nodes)
    outcomes: list[grouping.Ungrouped] = []

    def change() -> list[int]:
        outcomes.append(made := grouping.ungroup(document, call_id, input_types(workspace)))
        block_layout.unfold(document, graph, places_of(document, made.nodes), location, made.notes)
        block_layout.place_rest(document, graph, graph.nodes.keys() - before)
        return made.nodes

    is_done = _edit(workspace, "Ungroup", change)
    if is_done and outcomes[0].was_tied:
        workspace.notify("info", "These nodes now have their own copy of the shared weights.")


def reuse(workspace: Workspace, call_id: int, share: bool) -> None:
    document = workspace.document

    def change() -> list[int]:
        added = interfaces.reuse(document, call_id, share, input_types(workspace))
        x, y = document.positions.get(call_id, (0.0, 0.0))
        put_near(document, workspace.graph, added, (x, y + ROW_PITCH))
        return [added]

    _edit(workspace, "Call Again", change)


def move_port(workspace: Workspace, node_id: int, step: int) -> None:
    """Make an Argument or Output one place earlier (-1) or later (1)."""
    if (other := interfaces.neighbour(workspace.graph, node_id, step)) is None:
        return

    def change() -> list[int]:
        interfaces.swap_ports(workspace.document, node_id, other)
        return [other]

    _edit(workspace, "Reorder Ports", change)


def expand(workspace: Workspace, node_id: int) -> None:
    document, graph = workspace.document, workspace.graph
    layer, location = graph.nodes[node_id], document.positions.get(node_id, (0.0, 0.0))

    def change() -> list[int]:
        added = expanding.expand(document, node_id, input_types(workspace))
        block_layout.unfold(document, graph, laid_out(graph, added), location)
        place_missing(document)  # the body and cond of a recurrent layer
        return added

    remarks = []
    if layer.declaration and layer.declaration.metric:
        remarks.append("The loss is the same, but it reports no accuracy or RMSE now.")
    if varied := [
        hyperparameter.setting
        for hyperparameter in document.search_space
        if hyperparameter.node_id == node_id
    ]:
        remarks.append(f"A sweep no longer varies the {' or '.join(varied)} of '{layer.name}'.")
    if _edit(workspace, f"Expand {layer.type}", change) and remarks:
        workspace.notify("info", " ".join(remarks))


def block_of(workspace: Workspace, node_ids: Collection[int], name: str) -> Document:
    """A fragment of one Call with all that it runs. Other nodes are first grouped, in a copy."""
    copy, scope = workspace.document.without_history(), workspace.scope
    graph = copy.graph.owner_of(call := min(node_ids))
    if len(node_ids) > 1 or graph.nodes[call].type != "Call":
        call = _group(copy, graph, node_ids, (), input_types(workspace))
    block = fragments.extract(copy, [call], at=scope.path)
    block.search_space.replace_with({})  # or they would join the sweeps of other documents unasked
    block.graph.rename(call, name)
    (subgraph,) = block.graph.nodes[call].callees
    if subgraph in block.graph.subgraphs and name not in block.graph.subgraphs:
        interfaces.rename(block, subgraph, name)
    return block


def add_block(
    workspace: Workspace, block: Document, position: Position, source: int | None = None
) -> None:
    """Insert a saved block. A source is connected to its first node whose first port is free."""
    graph = workspace.graph

    def change() -> Collection[int]:
        place_missing(block)
        ids = fragments.insert(workspace.document, graph, block, position, workspace.scope.path)
        added = sorted(ids.values())
        takers = [n for n in added if graph.ports(n) and 0 not in graph.edges.into(n)]
        if source is not None and takers:
            graph.connect(source, takers[0], 0)
        return added

    _edit(workspace, "Add Block", change)


def _group(
    document: Document,
    graph: GraphModel,
    node_ids: Collection[int],
    note_ids: Collection[int],
    types: InputTypes,
) -> int:
    before = set(graph.nodes)
    call = grouping.group(document, graph, node_ids, note_ids, types)
    subgraph = graph.subgraphs[graph.nodes[call].callees[0]]
    location = block_layout.centre(places_of(document, subgraph.nodes))
    put_near(document, graph, call, location)
    block_layout.place_rest(document, graph, graph.nodes.keys() - before)
    block_layout.place_ends(document, subgraph)
    return call


def _inputs_to_predict(root: GraphModel) -> set[str]:
    output = root.output_node()
    used = root.ancestors([output.id] if output else [])
    return {node.name for node in root.of_type("Input") if node.id in used}


def _edit(workspace: Workspace, title: str, change: Callable[[], Collection[int]]) -> bool:
    """Make one undo step, and select the nodes that `change` returns."""
    made: list[int] = []
    is_done = workspace.edit(title, lambda: made.extend(change()))
    if is_done:
        workspace.select(made)
    return is_done
