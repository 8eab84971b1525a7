"""Weights stay with their parameters through edits, training, undo, redo and Restore."""

import json
import random
from base64 import b64encode
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QUndoStack

from gradloom.app.session.commands import EditCommand
from gradloom.app.session.training.trainer_session import TrainerSession
from gradloom.core import ComputeGraph, GraphError
from gradloom.core.document.leaves import fill_leaf, leaf_value
from gradloom.core.document.runs import RunRecord
from gradloom.core.document.state import Checkpoint, Moments, Progress
from gradloom.core.edits.expanding import expand
from gradloom.core.edits.grouping import group, ungroup
from gradloom.core.edits.interfaces import reuse
from gradloom.core.edits.restoring import restore_run
from gradloom.core.edits.rewiring import dissolve
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.graph_file.to_file import to_file
from gradloom.core.graph.keys import LeafKey
from gradloom.core.lowering.lower import lower


def two_layers():
    graph = ComputeGraph("cpu")
    x, y = (graph.add_input(("batch", 9), name=name) for name in "xy")
    hidden = graph.add_node("Dense", x, units=9, name="hidden")
    graph.add_node("MeanSquaredError", graph.add_node("Dense", hidden, units=9, name="last"), y)
    return graph._document


def node(document, name="hidden"):
    return document.graph.find(name).id


def checkpoint(model):
    """What a trainer would hand back, without the time that it takes to compile one."""
    step = model.progress.step + 1
    rng = np.random.default_rng([step, model.journal.revision])
    leaves = [leaf for leaf in lower(model.graph).leaves.values() if leaf.trainable]
    values = {leaf.key: rng.normal(size=leaf.type.shape).astype("f4") for leaf in leaves}
    moments = {key: Moments(step, (value * 2,)) for key, value in values.items()}
    return Checkpoint(values, moments, Progress("Momentum", step))


def train(document):
    document.adopt(checkpoint(document))


def weights(document):
    leaves = [leaf for leaf in lower(document.graph).leaves.values() if leaf.is_parameter]
    return {leaf.name: leaf_value(document, leaf).tobytes() for leaf in leaves}


class Editor:
    """The undo stack and the trainer of a window, without the window."""

    data = None

    def __init__(self, document):
        self.document, self.undo_stack, self.trainer = document, QUndoStack(), None
        self.undo, self.redo = self.undo_stack.undo, self.undo_stack.redo

    def edit(self, change, title="edit"):
        with self.document.journal.transaction() as changes:
            change()
        if changes:
            self.undo_stack.push(EditCommand(title, self.document, changes))

    def start_training(self):
        self.trainer = TrainerSession(self.document.without_history(), is_single_step=False)
        self.document.journal.subscribe(self._follow)

    def finish_training(self):
        self.document.journal.unsubscribe(self._follow)
        self.trainer.hand_over(checkpoint(self.trainer.trained), self)
        return self.trainer.trained

    def _follow(self, changes):
        self.trainer.follow(changes, self.document)


def imported_with_runs(count):
    """Only the last run has kept its weights."""
    document = two_layers()
    document.values.put_all(checkpoint(document).values)
    document.start_from_values()
    imported = weights(document)
    for number in range(1, count + 1):
        train(document)
        document.runs.keep(RunRecord(number, f"Run {number}", document.without_history()))
    return document, imported


EDITS = {
    "delete": lambda document: document.remove_nodes([node(document)]),
    "expand": lambda document: expand(document, node(document)),
    "group": lambda document: group(document, document.graph, [node(document)]),
}


@pytest.mark.parametrize("is_reopened", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_a_run_without_weights_is_restored_with_the_imported_ones(edit, is_reopened):
    document, imported = imported_with_runs(2)
    EDITS[edit](document)
    if is_reopened:
        document = decode_document(encode_document(document))
    assert not document.runs[1].has_weights
    restore_run(document, document.runs[1])
    assert weights(document) == imported


@pytest.mark.parametrize("is_trained", [False, True])
def test_redo_is_exact_after_a_new_size_expand_and_reset(is_trained):
    document = two_layers()
    train(document)
    editor, files = Editor(document), [encode_document(document)]
    editor.edit(lambda: document.set_settings(node(document), {"units": 4}))
    editor.edit(lambda: expand(document, node(document)))
    if is_trained:
        train(document)
    editor.edit(document.reset_training)
    files.append(encode_document(document))
    for _ in range(2):
        for _ in range(3):
            editor.undo()
        assert is_trained or encode_document(document) == files[0]
        for _ in range(3):
            editor.redo()
        assert encode_document(document) == files[1]


def test_imported_weights_are_written_once_however_many_runs_start_from_them():
    document, _ = imported_with_runs(3)
    start = document.values[LeafKey(node(document), "weight").start]
    for edit in ("expand", "delete"):
        edited = document.copy()
        EDITS[edit](edited)
        file = encode_document(edited)
        assert file.count(b64encode(start.tobytes())) == 1
        assert encode_document(decode_document(file)) == file


def test_a_run_that_never_held_weights_is_restored_with_the_imported_ones():
    document, imported = imported_with_runs(0)
    trial = RunRecord(1, "Trial 1", document.without_history(tensors=False))
    EDITS["expand"](document)
    document.runs.keep(trial)
    document.remove_nodes(list(document.graph.nodes))
    restore_run(document, document.runs[1])
    assert weights(document) == imported


def test_a_version_1_run_gets_the_imported_weights_as_it_opens():
    document, imported = imported_with_runs(2)
    file = json.loads(encode_document(document)) | {"version": 1}
    file["run_tensors"][0]["values"] = []
    document = decode_document(json.dumps(file).encode())
    EDITS["delete"](document)
    restore_run(document, document.runs[1])
    assert weights(document) == imported


def test_a_layer_that_was_grouped_unwired_brings_its_training_back_out():
    document = two_layers()
    editor, graph, layer = Editor(document), document.graph, node(document)
    graph.disconnect(graph.edges.into(layer)[0].id)
    editor.edit(lambda: group(document, graph, [layer]))
    document.values.put(LeafKey(layer, "bias", (node(document, "block"),)), bias := np.ones(9))
    editor.undo()
    assert document.values[LeafKey(layer, "bias")] is bias


def test_redoing_an_untying_copies_the_shared_weights_only_if_they_have_trained_since():
    document = two_layers()
    editor, graph = Editor(document), document.graph
    call = group(document, graph, [node(document)])
    graph.connect(node(document, "x"), reuse(document, call, share=True), 0)
    editor.edit(lambda: ungroup(document, call))
    editor.undo()
    train(document)
    shared = weights(document)["block/hidden.weight"]
    editor.redo()
    assert weights(document)["hidden.weight"] == shared
    train(document)
    untied = encode_document(document)
    editor.undo()
    editor.redo()
    assert encode_document(document) == untied


def in_use(document):
    """The weights, whatever their nodes are called."""
    return set(weights(document).values())


REGROUPINGS = ("group", "group", "ungroup", "expand")
ALL_EDITS = (*REGROUPINGS, "share", "units", "fill", "freeze", "delete", "reset", "restore")


def edit_at_random(rng, document, kind):
    graph = rng.choice(document.graph.scopes())
    layers, calls = graph.of_type("Dense"), graph.of_type("Call")
    leaves = [leaf for leaf in lower(document.graph).leaves.values() if leaf.is_parameter]
    if kind == "group" and graph.nodes:
        group(document, graph, [rng.choice(layers or graph.by_age()).id])
    elif kind == "ungroup" and calls:
        ungroup(document, rng.choice(calls).id)
    elif kind == "expand" and layers:
        expand(document, rng.choice(layers).id)
    elif kind == "share" and calls:
        call = rng.choice(calls).id
        again = reuse(document, call, share=True)
        for port, parent in enumerate(graph.parents(call)):
            graph.connect(parent, again, port)
    elif kind == "units" and (resizable := [n for n in layers if n.name != "last"]):
        document.set_settings(rng.choice(resizable).id, {"units": rng.randint(2, 9)})
    elif kind == "fill" and leaves:
        fill_leaf(document, rng.choice(leaves), rng.random())
    elif kind == "freeze" and layers:
        document.set_settings(rng.choice(layers).id, {"trainable": False})
    elif kind == "delete" and (inner := [n for n in layers if n.name != "last"]):
        dissolve(document, [rng.choice(inner).id])
    elif kind == "reset":
        document.reset_training()
    elif kind == "restore" and document.runs:
        restore_run(document, rng.choice(document.runs.by_age()))


def act_at_random(rng, editor, kinds):
    """Make, undo or redo an edit, and say of which kind."""
    stack, action = editor.undo_stack, rng.choice(["edit", "edit", "undo", "redo"])
    if action == "edit":
        kind = rng.choice(kinds)
        with suppress(GraphError):
            editor.edit(partial(edit_at_random, rng, editor.document, kind), kind)
    else:
        kind = getattr(stack, f"{action}Text")()
        getattr(stack, action)()
    return kind


@pytest.mark.parametrize("seed", range(12))
def test_random_edits_training_undo_and_redo(seed):
    rng = random.Random(seed)
    document = imported_with_runs(2)[0] if seed % 2 else two_layers()
    editor = Editor(document)
    for _ in range(30):
        if rng.random() < 0.25:
            editor.start_training()
            document.runs.keep(RunRecord(document.runs.next_id, "run", editor.finish_training()))
        else:
            before, kind = in_use(document), act_at_random(rng, editor, REGROUPINGS + ALL_EDITS)
            after = in_use(document)
            # Untied copies that have trained apart are one again after an undo.
            is_untying = kind == "ungroup" and (after < before or after > before)
            assert after == before or is_untying or kind not in REGROUPINGS
        if rng.random() < 0.2:
            saved, count = to_file(document, Path()), rng.randint(0, editor.undo_stack.index())
            for step in [editor.undo] * count + [editor.redo] * count:
                step()
            assert to_file(document, Path()) == saved
    assert weights(decode_document(encode_document(document))) == weights(document)


@pytest.mark.parametrize("seed", range(4))
def test_a_trainer_hands_back_to_the_right_parameters_after_edits_that_it_never_saw(seed):
    rng, document = random.Random(seed), two_layers()
    editor = Editor(document)
    for _ in range(3):
        editor.start_training()
        for _ in range(4):
            act_at_random(rng, editor, REGROUPINGS)
        learned = in_use(editor.finish_training())
        assert in_use(document) == learned
    editor.undo_stack.setIndex(0)
    assert in_use(document) == learned


def test_only_undoing_the_change_of_size_brings_back_weights_of_the_old_size():
    document = two_layers()
    train(document)
    editor, before = Editor(document), weights(document)
    editor.edit(lambda: document.set_settings(node(document), {"units": 4}))
    editor.edit(lambda: document.graph.add_node("ReLU"))
    editor.start_training()
    after = weights(editor.finish_training())
    editor.undo()
    assert weights(document) == after
    editor.undo()
    assert weights(document) == before | {"last.bias": after["last.bias"]}
