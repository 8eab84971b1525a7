"""Random edits of every kind: the scene always equals the model, and undo and redo are exact."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtGui import QGuiApplication

from gradloom.app.session.editing import arrange_edits, block_edits, edits, subgraph_edits
from gradloom.core.edits import rewiring
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import open_document
from gradloom.core.graph.scopes import call_sites_of
from gradloom.core.layout import frames
from gradloom.core.nodes import NODE_TYPES

EXAMPLES = 12
PICK = st.integers(0, 1000)
PICKS = st.lists(PICK, min_size=1, max_size=4)
LOCATION = st.tuples(*[st.integers(-500, 1500).map(float)] * 2)
TYPE = st.sampled_from(["Dense", "Add", "Concat", "Call", "While", "GELU"]) | st.sampled_from(
    sorted(NODE_TYPES)
)


def one(items, pick):
    items = sorted(items)
    return items[pick % len(items)] if items else None


class Editing(RuleBasedStateMachine):
    def __init__(self, driver):
        super().__init__()
        self.driver, self.workspace = driver, driver.workspace
        self.first = None

    @property
    def graph(self):
        return self.workspace.graph

    def nodes(self, picks):
        return {one(self.graph.nodes, pick) for pick in picks} - {None}

    def pieces(self, picks):
        return {one(arrange_edits.scope_boxes(self.workspace), pick) for pick in picks} - {None}

    def saved(self):
        return encode_document(self.workspace.document)

    @initialize(name=st.sampled_from(["xor", "digits", "vae", "newton", "resnet"]))
    def open(self, name):
        # No event loop runs here, and the inspector's old pages would pile up and slow each edit.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        QGuiApplication.clipboard().clear()
        self.workspace.open(open_document(f"example:{name}"), name)
        self.first = self.saved()

    @rule(type_name=TYPE, location=LOCATION, pick=PICK, way=st.integers(0, 3))
    def add(self, type_name, location, pick, way):
        node, edge = one(self.graph.nodes, pick), one(self.graph.edges, pick)
        if way == 1 and node is not None:
            edits.add_after(self.workspace, type_name, node)
        elif way == 2 and node is not None:
            edits.add_into(self.workspace, type_name, location, node, 0)
        elif way == 3 and edge is not None and rewiring.passes_through(NODE_TYPES[type_name]):
            edits.add_on_edge(self.workspace, type_name, location, edge)
        else:
            edits.add_node(self.workspace, type_name, location)

    @rule(start=PICK, end=PICK, port=st.integers(0, 2))
    def connect(self, start, end, port):
        if self.graph.nodes:
            ends = one(self.graph.nodes, start), one(self.graph.nodes, end)
            edits.connect(self.workspace, *ends, port)

    @rule(pick=PICK, location=LOCATION)
    def wire_one_pair_twice(self, pick, location):
        if (source := one(filter(self.graph.has_output, self.graph.nodes), pick)) is not None:
            edits.add_from(self.workspace, "Mul", location, source)
            (target,) = self.workspace.selection
            for port in (0, 1):
                edits.connect(self.workspace, source, target, port)
            assert self.graph.parents(target) == [source, source]

    @rule(picks=PICKS, edge=PICK, note=PICK, what=st.integers(0, 3))
    def remove(self, picks, edge, note, what):
        chosen = [
            self.nodes(picks[:2]),
            {one(self.graph.edges, edge)} - {None},
            {one(self.driver.arranging.notes.items, note)} - {None},
        ]
        if what == 3:
            edits.dissolve(self.workspace, chosen[0])
        else:
            edits.delete(
                self.workspace,
                *(ids if n == what else [] for n, ids in enumerate(map(list, chosen))),
            )

    @rule(pick=PICK, other=PICK, what=st.integers(0, 4))
    def change(self, pick, other, what):
        workspace, graph, document = self.workspace, self.graph, self.workspace.document
        if (node := one(graph.nodes, pick)) is None:
            return
        workspace.select([node])
        if what == 0:
            edits.toggle_bypass(workspace, [node])
        elif what == 1 and (kin := one(rewiring.kindred_types(graph, node), other)):
            edits.change_type(workspace, node, kin)
        elif what == 2:
            workspace.edit("Rename", lambda: graph.rename(node, f"n{other % 3}"))
        elif what == 3 and (name := one({"units", "filters"} & {*graph.nodes[node].settings}, 0)):
            workspace.edit("Set", lambda: document.set_settings(node, {name: other % 9}), name)
        else:
            workspace.edit("Mute", lambda: document.mute(node, "overflow", other % 2 == 0))

    @rule(picks=PICKS, what=st.sampled_from(["cut", "copy", "paste", "duplicate"]))
    def use_the_clipboard(self, picks, what):
        self.workspace.select(self.nodes(picks))
        getattr(self.driver.clipboard, what)()

    @rule(picks=PICKS, location=LOCATION, what=st.integers(0, 7))
    def arrange(self, picks, location, what):
        workspace, chosen = self.workspace, self.pieces(picks)
        note = one(self.driver.arranging.notes.items, picks[0])
        [
            lambda: arrange_edits.align(workspace, chosen, picks[0] % 2, 0.5),
            lambda: arrange_edits.distribute(workspace, chosen, picks[0] % 2),
            lambda: arrange_edits.nudge(workspace, chosen, *location),
            lambda: arrange_edits.snap(workspace, chosen),
            lambda: arrange_edits.add_note(workspace, location, "a <b>note</b>"),
            lambda: arrange_edits.add_frame(workspace, chosen, location),
            lambda: note is None or arrange_edits.write_note(workspace, note, str(location)),
            lambda: arrange_edits.place(
                workspace, "Lay Out", frames.tidy(arrange_edits.request(workspace))
            ),
        ][what]()

    @rule(picks=PICKS)
    def group(self, picks):
        if nodes := self.nodes(picks[:1]):
            block_edits.group(
                self.workspace, nodes | {*self.graph.children(min(nodes))[: len(picks)]}
            )

    @rule(pick=PICK, what=st.integers(0, 2))
    def use_a_call(self, pick, what):
        if (call := one([node.id for node in self.graph.of_type("Call")], pick)) is None:
            return
        if what:
            block_edits.reuse(self.workspace, call, share=what == 1)
        else:
            block_edits.ungroup(self.workspace, call)

    @rule(pick=PICK)
    def expand(self, pick):
        if (node := one(self.graph.nodes, pick)) is not None:
            block_edits.expand(self.workspace, node)

    @rule(pick=PICK, what=st.integers(0, 3))
    def change_subgraphs(self, pick, what):
        workspace = self.workspace
        name = one(self.graph.subgraphs, pick)
        call_sites = [
            call_site
            for node in self.graph.by_age()
            if node.callees
            for call_site in call_sites_of(node)
        ]
        if what == 0 and call_sites:
            subgraph_edits.create_subgraph(workspace, call_sites[pick % len(call_sites)])
        elif what == 1 and name:
            subgraph_edits.rename_subgraph(workspace, name, f"block{pick % 3}")
        elif what == 2 and name:
            subgraph_edits.delete_subgraph(workspace, name)
        elif (port := one([n.id for n in self.graph.of_type("Argument")], pick)) is not None:
            block_edits.move_port(workspace, port, 1)

    @rule(pick=PICK)
    def go_in_or_out(self, pick):
        if (node := one([n.id for n in self.graph.by_age() if n.callees], pick)) is not None:
            self.workspace.enter(node)
        else:
            self.workspace.go_up()

    @rule(pick=PICK)
    def change_the_training(self, pick):
        document = self.workspace.document
        self.workspace.edit("Seed", lambda: document.reseed(pick))
        if pick % 2:
            self.driver.training.reset()

    @rule(back=st.integers(1, 3), forth=st.integers(0, 3))
    def undo_and_redo(self, back, forth):
        stack = self.workspace.undo_stack
        for step in [stack.undo] * back + [stack.redo] * forth:
            step()

    @invariant()
    def the_scene_equals_the_model(self):
        graph, document, scene = self.graph, self.workspace.document, self.driver.scene
        assert {
            n: (item.face.name, item.face.is_bypassed, item.face.wired_ports, item.pos().toTuple())
            for n, item in scene.nodes.items()
        } == {
            n: (node.name, node.is_bypassed, {*graph.edges.into(n)}, document.positions[n])
            for n, node in graph.nodes.items()
        }
        assert {
            n: (wire.source.node_id, wire.target.node_id, wire.edge.port)
            for n, wire in scene.edges.items()
        } == {n: (edge.source, edge.target, edge.port) for n, edge in graph.edges.items()}
        for wire in scene.edges.values():
            ends = wire.source.port_position(None), wire.target.port_position(wire.edge.port)
            assert tuple(map(wire.path().pointAtPercent, (0, 1))) == ends
        notes = self.driver.arranging.notes.items
        assert {n: item.note for n, item in notes.items()} == {
            n: note for n, note in document.notes.items() if note.subgraph == graph.name
        }
        drawn = {item for item in scene.items() if item.parentItem() is None and item.isVisible()}
        assert drawn == {*scene.nodes.values(), *scene.edges.values(), *notes.values()}

    def teardown(self):
        if self.first is None:
            return
        stack, last = self.workspace.undo_stack, self.saved()
        assert encode_document(decode_document(last)) == last
        steps = stack.index()
        for step, expected in ((stack.undo, self.first), (stack.redo, last)):
            for _ in range(steps):
                step()
                self.the_scene_equals_the_model()
            assert self.saved() == expected


def test_random_edits_keep_the_scene_true_and_can_all_be_undone_and_redone(editor):
    chosen = settings(
        max_examples=EXAMPLES,
        stateful_step_count=30,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Editing(editor), settings=chosen)
    QGuiApplication.clipboard().clear()
