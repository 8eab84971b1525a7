"""The graph's structure. It may be incomplete or wrong; it refuses only what cannot be a graph."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace

from gradloom.core.base.errors import GraphError, suggestion
from gradloom.core.base.limits import MAX_NODES, MAX_PORTS
from gradloom.core.graph.journal import Journal, JournalTable
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.ordering import closure, topological_order
from gradloom.core.graph.records import EdgeRecord, EdgeTable, NodeIndex, NodeRecord, NodeTable
from gradloom.core.graph.subgraphs import call_chain
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.formula.parser import is_well_formed
from gradloom.core.nodes.formula.settings import inputs_of
from gradloom.core.nodes.plugins import is_other_package


class GraphModel:
    """The top-level graph, or one of its subgraphs. Node ids are unique across all of them."""

    def __init__(
        self, journal: Journal, root: "GraphModel | None" = None, name: str | None = None
    ) -> None:
        self._journal = journal
        self.name = name
        """None at the top level."""
        self.root = root or self
        self._node_index: NodeIndex = root._node_index if root else NodeIndex()
        self.subgraphs: JournalTable[str, GraphModel] = (
            root.subgraphs if root else JournalTable(journal)
        )
        self.nodes = NodeTable(journal, self._node_index, name)
        self.edges = EdgeTable(journal, self._node_index)
        self._order: tuple[int, list[NodeRecord]] | None = None
        self._losses: tuple[int, list[NodeRecord]] | None = None

    @property
    def revision(self) -> int:
        """A number that grows with every change to nodes, edges, subgraphs or node types."""
        return self._edits + NODE_TYPES.revision

    @property
    def _edits(self) -> int:
        """The part of the revision that means the same in another process."""
        return self._node_index.revision + self.subgraphs.revision

    def snapshot(self) -> "GraphModel":
        """The graph as it is now, untouched by later edits."""
        copy = GraphModel(Journal())
        copy.take_from(self)
        return copy

    def take_from(self, other: "GraphModel") -> None:
        """Fill this empty graph with another's nodes and edges."""
        self.nodes.fill_from(other.nodes)
        self.edges.fill_from(other.edges)
        if self.name is None:
            for name, subgraph in other.subgraphs.items():
                self.add_subgraph(name).take_from(subgraph)

    def scopes(self) -> list["GraphModel"]:
        """The top level, and then every subgraph."""
        return [self.root, *self.subgraphs.values()]

    def holds(self, node_id: int) -> bool:
        """Whether the node exists, in any scope."""
        return node_id in self._node_index.homes

    def holds_key(self, key: LeafKey) -> bool:
        """Whether the node and the Calls that a tensor belongs to all exist."""
        (node_id, _, calls), homes = key, self._node_index.homes
        return node_id in homes and (not calls or all(call in homes for call in calls))

    def is_replaced(self, key: LeafKey) -> bool:
        """Whether it is a layer's own weight, and a wire brings the layer another."""
        if key.plain_part != "weight" or not self.holds(key.node_id):
            return False
        declared, wired = self.node(key.node_id).declaration, self.owner_of(key.node_id).edges
        return bool(
            declared and declared.takes_weight and len(declared.ports) in wired.into(key.node_id)
        )

    def owner_of(self, node_id: int) -> "GraphModel":
        home = self._node_index.homes[node_id]
        return self.root if home is None else self.subgraphs[home]

    def node(self, node_id: int) -> NodeRecord:
        """The node with this id, in any scope."""
        return self._node_index.nodes[node_id]

    def name_of(self, path: Path) -> str:
        """A name like 'call/inner'; or 'loop/cond/inner' if the loop's body has an 'inner' too."""
        names: list[str] = []
        loop: NodeRecord | None = None
        for node in map(self._node_index.nodes.__getitem__, path):
            if loop is not None:
                home, body = self.owner_of(node.id), self.subgraphs.get(loop.settings["body"])
                if body is not None and body is not home and node.name in body.nodes.by_name:
                    names.append(str(home.name))
            names.append(node.name)
            loop = node if node.type == "While" else None
        return "/".join(names)

    def path_of(self, name: str) -> Path | None:
        """The node that a name such as 'call/inner' means. A node's own name comes first."""
        if name in self.nodes.by_name:
            return (self.nodes.by_name[name].id,)
        for slash in re.finditer("/", name):
            caller, rest = self.nodes.by_name.get(name[: slash.start()]), name[slash.end() :]
            if caller is None:
                continue
            for callee in filter(self.subgraphs.__contains__, caller.callees):
                for spelling in dict.fromkeys([rest, rest.removeprefix(f"{callee}/")]):
                    if inner := self.subgraphs[callee].path_of(spelling):
                        return (caller.id, *inner)
        return None

    def find(self, name: str) -> NodeRecord:
        if name not in self.nodes.by_name:
            hint = suggestion(name, self.nodes.by_name)
            raise GraphError(f"There is no node named '{name}'.{hint}")
        return self.nodes.by_name[name]

    def of_type(self, type_name: str) -> list[NodeRecord]:
        """The nodes of one type, oldest first."""
        return self.nodes.of_type(type_name)

    def losses(self) -> list[NodeRecord]:
        """Oldest first, but with those last that only accompany another, or penalize weights."""
        if self._losses is None or self._losses[0] != self._edits:
            found = (node for node in self.by_age() if node.is_loss)
            self._losses = self._edits, sorted(found, key=self._is_secondary)
        return list(self._losses[1])

    def _is_secondary(self, loss: NodeRecord) -> bool:
        borrowers = {node.id for node in self.of_type("WeightOf")}
        if loss.is_companion_loss or not borrowers:
            return loss.is_companion_loss
        behind = closure([loss.id], lambda n: [] if n in borrowers else self.parents(n))
        return all(self.nodes[n].type != "Input" for n in behind) and bool(behind & borrowers)

    def main_losses(self) -> list[NodeRecord]:
        """The losses that say what is to be learned."""
        return [loss for loss in self.losses() if not loss.is_companion_loss]

    def groups(self) -> list[str]:
        """The optimizer groups that the losses name, by oldest loss. Most graphs have none."""
        return list(dict.fromkeys(loss.group for loss in self.losses() if loss.group))

    def output_node(self) -> NodeRecord | None:
        """The first Output, or without one the first loss's prediction."""
        if outputs := self.of_type("Output"):
            return outputs[0]
        losses = self.losses()
        edge = self.edges.into(losses[0].id).get(0) if losses else None
        return None if edge is None else self.nodes[edge.source]

    def by_age(self) -> list[NodeRecord]:
        return [self.nodes[node_id] for node_id in sorted(self.nodes)]

    def ports(self, node_id: int) -> tuple[str, ...]:
        """The names of a node's input ports.

        A node that takes any number offers one more than are wired, a Call has its subgraph's
        Arguments, a Formula has the names in its expression, and a placeholder has as many as its
        wires need. A layer has a port for its weight only while that is wired.
        """
        node, wired = self.nodes[node_id], max(self.edges.into(node_id), default=-1) + 1
        declaration = node.declaration
        if declaration is None:
            return tuple(map(str, range(wired)))
        if declaration.takes_weight and wired > len(declaration.ports):
            return (*declaration.ports, "weight")
        if declaration.more_ports is None:  # a package may have dropped an input that is wired
            surplus = range(len(declaration.ports), wired)
            return (*declaration.ports, *(f"input {port + 1}" for port in surplus))
        names, count = declaration.ports, max(wired, len(declaration.ports)) + 1
        if node.type == "Formula":
            names, count = inputs_of(node.settings), wired
        elif node.callees and node.callees[0] in self.subgraphs:
            arguments = self.subgraphs[node.callees[0]].of_type("Argument")
            names, count = tuple(argument.name for argument in arguments) or names, wired
        return (*names, *(f"input {port + 1}" for port in range(len(names), count)))

    def empty_ports(self, node_id: int) -> list[str]:
        """The ports that need a wire and have none: required ones, and gaps between wires."""
        declaration, wired = self.nodes[node_id].declaration, self.edges.into(node_id)
        needed = max(declaration.required_ports if declaration else 0, max(wired, default=-1) + 1)
        if self.nodes[node_id].type == "Formula":
            needed = len(self.ports(node_id))
        if len(wired) == needed:
            return []
        return [name for port, name in enumerate(self.ports(node_id)[:needed]) if port not in wired]

    def has_output(self, node_id: int) -> bool:
        declaration = self.nodes[node_id].declaration
        return declaration is None or declaration.has_output

    def parents(self, node_id: int) -> list[int]:
        """The sources of a node's wires, in port order."""
        return [edge.source for _, edge in sorted(self.edges.into(node_id).items())]

    def children(self, node_id: int) -> list[int]:
        return list(dict.fromkeys(edge.target for edge in self.edges.out_of(node_id)))

    def ancestors(self, node_ids: Iterable[int]) -> set[int]:
        """These nodes and all that they depend on."""
        return closure(node_ids, self.parents)

    def descendants(self, node_ids: Iterable[int]) -> set[int]:
        """These nodes and all that depend on them."""
        return closure(node_ids, self.children)

    @property
    def is_sorted(self) -> bool:
        return self._order is not None and self._order[0] == self._edits

    def topological_order(self) -> list[NodeRecord]:
        """Every node after its parents, and otherwise oldest first."""
        if self._order is None or not self.is_sorted:
            self._order = self._edits, topological_order(self.nodes, self.edges)
        return self._order[1]

    def add_node(
        self,
        type_name: str,
        name: str | None = None,
        settings: Mapping[str, object] | None = None,
        *,
        node_id: int | None = None,
        package: str = "",
        allow_placeholder: bool = False,
        allow_recursion: bool = False,
    ) -> NodeRecord:
        """Add a node. A caller that adds many may allow recursion, and then search for it once."""
        declaration = NODE_TYPES.get(type_name) if isinstance(type_name, str) else None
        if declaration is None and not allow_placeholder:
            hint = suggestion(str(type_name), NODE_TYPES)
            raise GraphError(f"There is no node type '{type_name}'.{hint}")
        if len(self._node_index.homes) >= MAX_NODES:
            raise GraphError(f"A graph can hold at most {MAX_NODES:,} nodes.")
        name = self.nodes.automatic_name(type_name) if name is None else name
        self._require_free_name(name)
        if node_id in self._node_index.homes:
            raise GraphError(f"'{name}' has the id {node_id}, which another node has too.", [name])
        stored, outdated = dict(settings or {}), {}
        if declaration is not None:
            if declaration.package and allow_placeholder:  # the package may have changed since
                outdated = declaration.refused(stored)
                stored = {key: value for key, value in stored.items() if key not in outdated}
            stored = declaration.defaults() | declaration.validate(name, stored)
            if not (declaration.package and is_other_package(package, declaration.package)):
                package = declaration.package
        node_id = self._node_index.next_node_id if node_id is None else node_id
        node = NodeRecord(
            node_id, name, type_name, stored, package=package, outdated=outdated or None
        )
        if not allow_recursion:
            self.refuse_recursion(node)
        self.nodes.put(node.id, node)
        return node

    def add_subgraph(self, name: str) -> "GraphModel":
        _require_text(name, "subgraph")
        if name in self.subgraphs:
            raise GraphError(f"There is already a subgraph named '{name}'.")
        subgraph = GraphModel(self._journal, self.root, name)
        self.subgraphs.put(name, subgraph)
        return subgraph

    def remove_node(self, node_id: int) -> None:
        with self._journal.transaction():
            for edge in (*self.edges.into(node_id).values(), *self.edges.out_of(node_id)):
                self.edges.put(edge.id, None)
            self.nodes.put(node_id, None)

    def rename(self, node_id: int, name: str) -> None:
        node = self.nodes[node_id]
        if name != node.name:
            self._require_free_name(name)
            self.nodes.put(node_id, replace(node, name=name))

    def set_settings(self, node_id: int, settings: Mapping[str, object]) -> None:
        """Change the given settings and keep the rest."""
        node = self.nodes[node_id]
        if node.declaration is None:
            raise GraphError(f"'{node.name}' has the unknown type '{node.type}'.", [node.name])
        merged = {**node.settings, **node.declaration.validate(node.name, settings)}
        outdated = {k: v for k, v in (node.outdated or {}).items() if k not in settings} or None
        if (merged, outdated) != (node.settings, node.outdated):
            with self._journal.transaction():
                self.put_node(replace(node, settings=merged, outdated=outdated))
                if node.type == "Formula":
                    self._follow_names(self.nodes[node_id], inputs_of(node.settings))

    def _follow_names(self, formula: NodeRecord, before: tuple[str, ...]) -> None:
        """Keep each wire of an edited Formula with its name.

        The wires of names that have gone move to new names, as in a renaming. Any that are left
        over go, unless the expression is faulty and so not yet what was meant.
        """
        after, edges = inputs_of(formula.settings), dict(self.edges.into(formula.id))
        ports = {port: after.index(name) for port, name in enumerate(before) if name in after}
        free = [port for port, name in enumerate(after) if name not in before]
        if not is_well_formed(formula.settings["expression"]):
            free += range(len(after), MAX_PORTS)
        learnable = dict(formula.settings["learnable"])
        now_learned = {port for port, name in enumerate(before) if name in learnable}
        ports |= zip(sorted(edges.keys() - ports.keys() - now_learned), free, strict=False)
        moved = [edge for port, edge in sorted(edges.items()) if ports.get(port) != port]
        for edge in moved:
            self.edges.put(edge.id, None)
        for edge in moved:
            if edge.port in ports:
                self.edges.put(edge.id, replace(edge, port=ports[edge.port]))

    def set_bypassed(self, node_id: int, is_bypassed: bool) -> None:
        node = self.nodes[node_id]
        if is_bypassed and not node.can_be_bypassed:
            raise GraphError(f"{node.type} '{node.name}' has nothing to hand on.", [node.name])
        if is_bypassed != node.is_bypassed:
            self.nodes.put(node_id, replace(node, is_bypassed=is_bypassed))

    def refusal(self, source: int, target: int, port: int) -> str | None:
        """Why this wire cannot exist, or None if it can."""
        reason = self._port_refusal(source, target, port)
        # A node without children closes no loop, which keeps building a chain linear.
        if reason is None and self.edges.out_of(target) and target in self.ancestors([source]):
            source_name, target_name = self.nodes[source].name, self.nodes[target].name
            return f"That would make a cycle: '{source_name}' already depends on '{target_name}'."
        return reason

    def connect(self, source: int, target: int, port: int) -> EdgeRecord:
        """Add a wire, in place of any that the port has."""
        if (reason := self.refusal(source, target, port)) is not None:
            raise GraphError(reason, [self.nodes[target].name, self.nodes[source].name])
        replaced = self.edges.into(target).get(port)
        if replaced is not None and replaced.source == source:
            return replaced
        edge = EdgeRecord(self.edges.next_id, source, target, int(port))
        with self._journal.transaction():
            if replaced is not None:
                self.edges.put(replaced.id, None)
            self.edges.put(edge.id, edge)
        return edge

    def connect_all(self, edges: Iterable[EdgeRecord]) -> None:
        """Add many wires to free ports, with a single search for cycles."""
        with self._journal.transaction():
            for edge in edges:
                target = self.nodes[edge.target].name
                reason = self._port_refusal(edge.source, edge.target, edge.port, is_saved=True)
                if edge.port in self.edges.into(edge.target):
                    reason = f"Port {edge.port} of '{target}' has two wires."
                elif edge.id in self.edges:
                    reason = f"A wire into '{target}' has the id {edge.id}, as another has."
                if reason is not None:
                    raise GraphError(reason, [target])
                self.edges.put(edge.id, edge)
            self.topological_order()

    def disconnect(self, edge_id: int) -> None:
        self.edges.put(edge_id, None)

    def put_node(self, node: NodeRecord) -> None:
        """Store a record as it is. Its id and name must be free, or its own."""
        self.refuse_recursion(node)
        self.nodes.put(node.id, node)

    def refuse_recursion(self, node: NodeRecord) -> None:
        if self.name is not None and (chain := call_chain(self.subgraphs, node.callees, self.name)):
            cycle = " -> ".join(f"'{name}'" for name in [self.name, *chain])
            raise GraphError(
                f"A subgraph cannot call itself, as in the cycle {cycle}.", [node.name]
            )

    def _require_free_name(self, name: str) -> None:
        _require_text(name, "node")
        if name in self.nodes.by_name:
            raise GraphError(f"There is already a node named '{name}'.", [name])

    def _port_refusal(
        self, source: int, target: int, port: int, is_saved: bool = False
    ) -> str | None:
        node = self.nodes[target]
        if source == target:
            return f"That would make a cycle: '{node.name}' cannot feed itself."
        if not self.has_output(source):
            return f"'{self.nodes[source].name}' has no output to connect."
        declaration = node.declaration
        count = MAX_PORTS if not declaration or declaration.more_ports else len(declaration.ports)
        if declaration and declaration.takes_weight:
            count += 1
        if declaration and declaration.package and is_saved:
            count = MAX_PORTS
        if count == 0:
            return f"{node.type} '{node.name}' takes no input."
        if isinstance(port, bool | float) or port not in range(count):
            ports = "port 0" if count == 1 else f"ports 0 to {count - 1}"
            return f"{node.type} '{node.name}' has no port {port!r}, only {ports}."
        return None


def _require_text(name: object, kind: str) -> None:
    # Control characters, line breaks, and lone surrogates, which no file can hold.
    refused = ("Cc", "Cs", "Zl", "Zp")
    if (
        not isinstance(name, str)
        or not name.strip()
        or (not name.isprintable() and any(unicodedata.category(c) in refused for c in name))
    ):
        raise GraphError(f"A {kind}'s name must be one line of visible text, not {name!r:.80}.")
