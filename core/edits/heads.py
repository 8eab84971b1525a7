"""Gives a network's last Dense the width that its loss needs, unless the user has chosen one."""

from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.nodes import NODE_TYPES, Family


def needed_widths(graph: GraphModel, classes: int | None) -> dict[int, int]:
    """The units that each Dense before a loss needs, by its id."""
    widths = {}
    for loss in graph.losses():
        wires = {port: graph.nodes[e.source] for port, e in graph.edges.into(loss.id).items()}
        head, target = wires.get(0), wires.get(1)
        while head is not None and _keeps_width(head):
            head = next((graph.nodes[parent] for parent in graph.parents(head.id)), None)
        if head is None or head.type != "Dense":
            continue
        is_fed = target is not None and target.type == "Input" and target.settings["feed"]
        if loss.type == "CrossEntropy":
            if classes and (target is None or is_fed):
                widths[head.id] = classes
        elif target is not None and is_fed:
            shape = target.settings["shape"]
            if len(shape) == 2 and isinstance(shape[1], int):
                widths[head.id] = shape[1]
    return widths


class HeadSizer:
    """Follows one graph through edits, and remembers which widths it has set itself."""

    def __init__(self) -> None:
        self._set: dict[int, set[int]] = {}
        """The widths given to each layer. Undo can bring back any of them."""
        self._fitting: dict[int, int] = {}
        """The widths that were last seen to suit the data, whoever chose them."""
        self._last: set[int] = set()
        """Those of the sized layers that had no Dense after them before the edit."""

    def look(self, graph: GraphModel, classes: int | None) -> dict[int, int]:
        """Call it before an edit, and give what it returns to `resize`."""
        needed = needed_widths(graph, classes)
        self._last = {n for n in self._set if n in graph.nodes and not _has_dense_after(graph, n)}
        self._fitting |= {n: units for n, units in needed.items() if _units(graph, n) == units}
        return needed

    def resize(
        self, graph: GraphModel, before: dict[int, int], classes: int | None, is_toy_data: bool
    ) -> None:
        """Size the layers whose need the edit has changed. With `is_toy_data`, so is one that
        the user sized for earlier data. A layer that is no longer the last widens again."""
        default = NODE_TYPES["Dense"].defaults()["units"]
        needed = needed_widths(graph, classes)
        for node_id, width in needed.items():
            units = _units(graph, node_id)
            is_ours = units == default or units in self._set.get(node_id, ())
            follows = is_toy_data and units == self._fitting.get(node_id)
            if width not in (units, before.get(node_id)) and (is_ours or follows):
                graph.set_settings(node_id, {"units": width})
                if is_ours:
                    self._set.setdefault(node_id, set()).add(width)
        for node_id in self._last - needed.keys():
            if _units(graph, node_id) in self._set[node_id] and _has_dense_after(graph, node_id):
                graph.set_settings(node_id, {"units": default})


def _units(graph: GraphModel, node_id: int) -> int | None:
    node = graph.nodes.get(node_id)
    return node.settings["units"] if node is not None and node.type == "Dense" else None


def _has_dense_after(graph: GraphModel, node_id: int) -> bool:
    seen, waiting = {node_id}, [node_id]
    while waiting:
        fresh = set(graph.children(waiting.pop())) - seen
        seen |= fresh
        waiting += fresh
    return any(graph.nodes[later].type == "Dense" for later in seen - {node_id})


def _keeps_width(node: NodeRecord) -> bool:
    declared = node.declaration
    is_activation = declared is not None and declared.family is Family.ACTIVATIONS
    return is_activation or node.type in ("Output", "Dropout")
