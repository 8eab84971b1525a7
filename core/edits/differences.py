"""The differences between two models, in words. Layout and weights do not count."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Literal, NamedTuple

from gradloom.core.base.errors import GraphError
from gradloom.core.document.images import STRETCH
from gradloom.core.document.model import Model
from gradloom.core.document.sources import BundledData, DataSource, Download
from gradloom.core.edits.freezing import is_frozen, layers_within, set_frozen
from gradloom.core.edits.grouping import callers_of, inline
from gradloom.core.edits.interfaces import rename
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord


class Aligned(NamedTuple):
    """Two graphs with their grouping and subgraph names made alike, so that nodes match."""

    before: GraphModel
    after: GraphModel
    renamed: dict[str, str]
    """The new name of a subgraph by its old."""
    grouped: dict[str, list[str]]
    """The blocks that were made of nodes, with the names of those."""
    ungrouped: dict[str, list[str]]


def aligned(before: Model, after: Model) -> Aligned:
    """Align the graphs of two models, without changing either."""
    if before.graph.subgraphs.keys() == after.graph.subgraphs.keys():
        return Aligned(before.graph, after.graph, {}, {}, {})
    before, after = before.without_history(tensors=False), after.without_history(tensors=False)
    renamed = _follow_renames(before, after.graph)
    grouped = _open_blocks(after, before.graph)
    ungrouped = _open_blocks(before, after.graph)
    return Aligned(before.graph, after.graph, renamed, grouped, ungrouped)


def _follow_renames(model: Model, other: GraphModel) -> dict[str, str]:
    """Rename subgraphs as the other graph has. Each is known by its Outputs, which never leave."""
    graph, renamed = model.graph, {}
    for name in _lacking(graph, other):
        for output in _also_in(other, graph.subgraphs[name].of_type("Output"))[:1]:
            new_name = other.owner_of(output.id).name
            if new_name is not None:
                with suppress(GraphError):  # the name is taken
                    rename(model, name, new_name)
                    renamed[name] = new_name
    return renamed


def _open_blocks(model: Model, other: GraphModel) -> dict[str, list[str]]:
    """Ungroup the blocks that hold nodes which the other graph has elsewhere."""
    graph, opened = model.graph, {}
    # A block made of other new blocks holds such nodes only once those are opened.
    pending = _lacking(graph, other)
    while pending:
        name = pending.pop()
        subgraph = graph.subgraphs.get(name)
        members = _also_in(other, subgraph.by_age()) if subgraph else []
        if members and len(callers := callers_of(graph, name)) == 1:
            home = graph.owner_of(callers[0].id).name
            with suppress(GraphError):  # such as a While's body
                inline(model, callers[0].id)
                opened[name] = [node.name for node in members]
                if home is not None and home not in other.subgraphs:
                    pending.append(home)
    return opened


def _lacking(graph: GraphModel, other: GraphModel) -> list[str]:
    return sorted(graph.subgraphs.keys() - other.subgraphs.keys())


def _also_in(other: GraphModel, nodes: Iterable[NodeRecord]) -> list[NodeRecord]:
    """The nodes whose id and name the other graph has. A reopened file may use an id again."""
    twins = ((node, other.node(node.id)) for node in nodes if other.holds(node.id))
    return [node for node, twin in twins if (node.type, node.name) == (twin.type, twin.name)]


ABSENT = "none"

_Kind = Literal[
    "changed",
    "added",
    "removed",
    "renamed",
    "rewired",
    "grouped",
    "ungrouped",
    "frozen",
    "unfrozen",
]
_LONGEST_BRIEF = 40
_TITLES = {"lr": "learning rate", "validation": "validation share", "seed": "shuffle seed"}


class Difference(NamedTuple):
    """One setting, node or edge that differs."""

    group: Literal["Training", "Data", "Graph"]
    subject: str
    before: str
    after: str
    kind: _Kind = "changed"

    @property
    def brief(self) -> str:
        if self.kind == "changed":
            return f"{self.subject} {_shortened(self.before)} → {_shortened(self.after)}"
        return f"{self.subject} {self.kind}"


def differences(before: Model, after: Model) -> list[Difference]:
    settings = _compare(training_facts(before), training_facts(after))
    data = _compare(data_facts(before.data_source), data_facts(after.data_source))
    return [
        *(Difference("Training", *change) for change in settings),
        *(Difference("Data", *change) for change in data),
        *_graph_differences(before, after),
    ]


def training_facts(setup: Model) -> dict[str, str]:
    settings = setup.training
    rest = asdict(settings)
    facts = {"optimizer": settings.optimizer.name, **rest.pop("optimizer")}
    schedule = rest.pop("schedule") or {}
    del rest["groups"]
    facts |= rest
    groups = settings.groups_among(setup.graph.groups())
    facts |= {"turns": ", ".join(group.name for group in groups)} if groups else {}
    for turn, group in enumerate(groups, 1):
        if turn > 1 or group.optimizer is not None:
            optimizer = settings.optimizer_of(group.name)
            own = _worded({"optimizer": optimizer.name, **asdict(optimizer)})
            facts |= {f"turn {turn} {name}": value for name, value in own.items()}
    facts["schedule"] = settings.schedule and settings.schedule.name
    facts |= {f"schedule {name}": value for name, value in schedule.items()}
    facts["weight seed"] = setup.seed
    return _worded(facts)


def data_facts(source: DataSource | None) -> dict[str, str]:
    if source is None:
        return {"data": ABSENT}
    if isinstance(source, BundledData):
        size = source.rows or len(source.points)
        noise = "" if source.noise is None else f" with noise {source.noise:g}"
        return {"data": f"{size:,} " * bool(size) + source.name + noise}
    origin = source.origin
    facts = {
        "data": origin.name,
        "folder": None if isinstance(origin, Download) else origin.parent,
        "task": source.task,
        "target": tuple(source.named("target")),
        "window": source.window,
        "horizon": source.horizon,
        "series id": source.series_id or None,
        "known ahead": source.known_ahead or None,
        "ordered split": bool(source.holdout.ordered),
        "group": source.holdout.group or None,
        "equal rows together": source.holdout.groups_copies,
        "test share": source.holdout.test,
        "validation file": source.holdout.validation_path,
        "rows left out": sum(map(len, source.holdout.left_out)),
        "repeated rows scored": source.holdout.keeps_repeats,
        **asdict(source.augmentation),
        **{k: v for k, v in vars(source.reading).items() if k != "image_transform"},
        **(asdict(source.reading.image_transform or STRETCH) if source.reading.image_shape else {}),
    }
    columns = {
        f"column '{use.name}'": "ignored"
        if use.role == "ignore"
        else f"{use.kind or ''} {use.role}".strip()
        for use in source.columns
    }
    return _worded(facts) | columns


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_BRIEF else f"{text[: _LONGEST_BRIEF - 1]}…"


def _worded(facts: Mapping[str, object]) -> dict[str, str]:
    return {_TITLES.get(name, name.replace("_", " ")): _text(fact) for name, fact in facts.items()}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ", ".join(map(_text, value)) or ABSENT
    if isinstance(value, str) and value.isspace():
        return repr(value)
    return ABSENT if value is None else str(value)


def _compare(before: Mapping[str, str], after: Mapping[str, str]) -> list[tuple[str, str, str]]:
    pairs = (
        (name, before.get(name, ABSENT), after.get(name, ABSENT)) for name in {**before, **after}
    )
    return [(name, old, new) for name, old, new in pairs if old != new]


def _graph_differences(old_setup: Model, new_setup: Model) -> Iterator[Difference]:
    if switched := _switched_blocks(old_setup.graph, new_setup.graph):
        old_setup = _switched_alike(old_setup, new_setup.graph, switched)
    for call in switched:
        if is_frozen(new_setup.graph, [call.id]):
            yield Difference("Graph", call.name, "trainable", "frozen", "frozen")
        else:
            yield Difference("Graph", call.name, "frozen", "trainable", "unfrozen")
    before, after, renamed, grouped, ungrouped = aligned(old_setup, new_setup)
    for old_name, name in renamed.items():
        yield Difference("Graph", f"subgraph {name}", old_name, name, "renamed")
    for name, members in grouped.items():
        yield Difference("Graph", name, ", ".join(members), "one block", "grouped")
    for name, members in ungrouped.items():
        yield Difference("Graph", name, "one block", ", ".join(members), "ungrouped")
    yield from _scope_differences(before, after, "")
    for name in sorted({*before.subgraphs, *after.subgraphs}):
        old, new = before.subgraphs.get(name), after.subgraphs.get(name)
        if old is not None and new is not None:
            yield from _scope_differences(old, new, f"{name}/")
        elif new is not None:
            yield Difference("Graph", f"subgraph {name}", ABSENT, _size(new), "added")
        elif old is not None:
            yield Difference("Graph", f"subgraph {name}", _size(old), ABSENT, "removed")


def _switched_blocks(before: GraphModel, after: GraphModel) -> list[NodeRecord]:
    """The Calls that were frozen or unfrozen as a whole."""

    def states(graph: GraphModel, call: NodeRecord) -> list[bool]:
        return list({layer.settings["trainable"] for layer in layers_within(graph, [call.id])})

    calls = _also_in(before, after.of_type("Call"))
    opposites = ([True], [False]), ([False], [True])
    return [call for call in calls if (states(before, call), states(after, call)) in opposites]


def _switched_alike(model: Model, other: GraphModel, calls: Sequence[NodeRecord]) -> Model:
    """A copy with these blocks frozen as in the other graph, so that their layers do not differ."""
    model = model.without_history(tensors=False)
    # Those that got a subgraph of their own go first, as they did when it was copied.
    names = sorted({call.callees[0] for call in calls})
    for name in sorted(names, key=lambda name: name in model.graph.subgraphs):
        ids = [call.id for call in calls if call.callees[0] == name]
        with suppress(GraphError):
            set_frozen(model, ids, is_frozen(other, ids))
    return model


def _size(graph: GraphModel) -> str:
    return f"{len(graph.nodes):,} node{'s' * (len(graph.nodes) != 1)}"


def _scope_differences(before: GraphModel, after: GraphModel, home: str) -> Iterator[Difference]:
    if before.nodes.has_entries_of(after.nodes) and before.edges.has_entries_of(after.edges):
        return  # the usual case, met each time that a run hands back its weights
    successors = _match(before, after)
    matched = set(successors.values())
    for node in after.by_age():
        if node.id not in matched:
            yield Difference("Graph", home + node.name, ABSENT, _described(node), "added")
    for old in before.by_age():
        if old.id not in successors:
            yield Difference("Graph", home + old.name, _described(old), ABSENT, "removed")
            continue
        new = after.nodes[successors[old.id]]
        subject = home + new.name
        if old.name != new.name:
            yield Difference("Graph", subject, old.name, new.name, "renamed")
        if (old.settings, old.is_bypassed) != (new.settings, new.is_bypassed):
            for name, was, now in _compare(_settings(old), _settings(new)):
                yield Difference("Graph", f"{subject} {name}", was, now)
        old_edges, new_edges = before.edges.into(old.id), after.edges.into(new.id)
        followed = {port: successors.get(edge.source) for port, edge in old_edges.items()}
        if followed != {port: edge.source for port, edge in new_edges.items()}:
            yield Difference("Graph", subject, _edges(before, old), _edges(after, new), "rewired")


def _match(before: GraphModel, after: GraphModel) -> dict[int, int]:
    """Pair the nodes that kept their type and name, or else their type and id."""
    successors = {
        old.id: new.id
        for old in before.nodes.values()
        if (new := after.nodes.by_name.get(old.name)) is not None and new.type == old.type
    }
    taken = set(successors.values())
    for old in before.nodes.values():
        same = after.nodes.get(old.id)
        if old.id not in successors and old.id not in taken and same and same.type == old.type:
            successors[old.id] = old.id
    return successors


def _settings(node: NodeRecord) -> dict[str, str]:
    if node.declaration is None:
        return {name: _text(value) for name, value in node.settings.items()}
    declared = node.declaration.settings
    texts = {
        name: declared[name].format(value)
        for name, value in node.settings.items()
        if name in declared
    }
    return texts | {"bypassed": "yes" if node.is_bypassed else "no"}


def _described(node: NodeRecord) -> str:
    """Its type, and the settings that are not the defaults."""
    usual = node.declaration.defaults() if node.declaration else {}
    unusual = (n for n, value in node.settings.items() if n not in usual or usual[n] != value)
    texts = _settings(node)
    return ", ".join([node.type, *(f"{name} {texts[name]}" for name in unusual if name in texts)])


def _edges(graph: GraphModel, node: NodeRecord) -> str:
    wired = graph.edges.into(node.id)
    sources = (
        graph.nodes[wired[port].source].name if port in wired else "nothing"
        for port in range(max(wired, default=0) + 1)
    )
    return f"from {', '.join(sources)}"
