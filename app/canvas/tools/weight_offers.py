"""What the search offers for a layer's weights: penalties, ties, and the weights on a wire."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gradloom.app.session.editing.placement import beside
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.quick_search import Offer
from gradloom.core.edits import tying
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import format_shape
from gradloom.core.layout.arrange import COLUMN_PITCH, places_of
from gradloom.core.layout.boxes import ROW_GAP, node_height
from gradloom.core.layout.previews import FULL_PREVIEW
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.nodes import Family

_ROW = node_height(1) + FULL_PREVIEW + 2 * ROW_GAP
_EFFECTS = {"L2": "keeps the weights small", "L1": "drives many weights to 0"}


def has_weights(workspace: Workspace) -> bool:
    node = workspace.selected_node
    return node is not None and bool(_parameters(workspace, node.id) or _takes_weight(node))


def weight_offers(workspace: Workspace, layer: NodeRecord) -> Iterator[Offer]:
    graph, own = workspace.graph, _parameters(workspace, layer.id)

    def adding(title: str, add: Callable[[], Sequence[int]]) -> Callable[[], None]:
        return partial(_add, workspace, title, add)

    def take_out(part: str) -> list[int]:
        return [tying.weight_node(graph, layer.id, part)]

    for kind, effect in _EFFECTS.items() if "weight" in own and graph.name is None else ():
        yield Offer(
            f"{kind} penalty",
            adding(f"Add {kind} Penalty", partial(tying.penalize, graph, layer.id, kind)),
            f"Add {tying.PENALTIES[kind]} of its weight to the loss, which {effect}.",
            Family.LOSSES,
        )
    if _takes_weight(layer):
        yield from _ties(workspace, layer, own.get("weight"))
    for part, leaf in own.items():
        yield Offer(
            f"Put {part} on a wire",
            adding("Add WeightOf", partial(take_out, part)),
            f"Add a WeightOf node that gives its {part}.",
            Family.ENDS,
            format_shape(leaf.type.shape),
        )


def _ties(workspace: Workspace, layer: NodeRecord, own: Leaf | None) -> Iterator[Offer]:
    """The layers whose weight it could use. Those that do not fit can still be had by name."""
    graph, later = workspace.graph, workspace.graph.descendants([layer.id])

    def tie(owner: int, transposed: bool) -> list[int]:
        return [tying.tie(graph, layer.id, owner, transposed)]

    for owner in graph.by_age():
        theirs = _parameters(workspace, owner.id).get("weight")
        if theirs is None or owner.id in later or theirs.type.rank < 2:
            continue
        shape, needed = theirs.type.shape, own and own.type.shape
        ways = {False: shape, True: (shape[1], shape[0], *shape[2:])}
        for transposed, given in ways.items():
            yield Offer(
                f"Tie to {owner.name}{', transposed' * transposed}",
                partial(_add, workspace, "Tie Weights", partial(tie, owner.id, transposed)),
                f"Use the weight of '{owner.name}' in place of its own. It keeps its own bias.",
                Family.LAYERS,
                format_shape(given) if given == needed else "does not fit",
                is_listed=given == needed,
            )


def _add(workspace: Workspace, title: str, add: Callable[[], Sequence[int]]) -> None:
    """Add a chain of nodes that starts at a layer, in a row of its own above all the others."""
    document, graph, added = workspace.document, workspace.graph, list[int]()

    def edit() -> None:
        added.extend(add())
        new = [node_id for node_id in added if node_id not in document.positions]
        if new:
            left, top = beside(workspace, graph.parents(new[0])[0])
            right = left + len(new) * COLUMN_PITCH
            others = places_of(document, graph.nodes.keys() - set(new)).values()
            top = min([top, *(y for x, y in others if left - COLUMN_PITCH < x < right)])
            for column, node_id in enumerate(new):
                document.positions.put(node_id, (left + column * COLUMN_PITCH, top - _ROW))

    if workspace.edit(title, edit):
        workspace.select(added[-1:])
        workspace.reveal_requested.emit()


def _takes_weight(node: NodeRecord) -> bool:
    return node.declaration is not None and node.declaration.takes_weight


def _parameters(workspace: Workspace, node_id: int) -> dict[str, Leaf]:
    leaves = workspace.analysis.leaves_at(workspace.scope.path_to(node_id))
    return {leaf.key.part: leaf for leaf in leaves if leaf.is_parameter and leaf.key.part}
