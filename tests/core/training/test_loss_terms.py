"""The curves hold each of several losses, and the step that training went back to."""

import json
from collections import OrderedDict
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, fit, predict
from gradloom.core.base.errors import FileError
from gradloom.core.data import load_dataset
from gradloom.core.formats.curve_tables import epoch_table
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import open_document
from gradloom.core.training.steps import plans as step_plans
from gradloom.core.training.steps.program import StepProgram
from gradloom.core.training.trainer import Trainer

X = np.linspace(-1, 1, 50)[:, None]
DATA = {"x": X, "up": 3 * X, "down": 1 - X}


def line(*targets):
    g = ComputeGraph(device="cpu")
    layer = g.add_node("Dense", g.add_input(("batch", 1), name="x"), units=1, name="line")
    g.add_node("Output", layer)
    for name in targets:
        target = g.add_input(("batch", 1), name=name)
        g.add_node("MeanSquaredError", layer, target, name=f"off {name}")
    return g


def test_each_term_is_its_loss_over_the_epochs_rows():
    g = line("up", "down")
    answers = predict(g, {"x": X})
    run = fit(g, DATA, optimizer=SGD(1e-12), batch_size=16, epochs=3, validation=0)
    expected = {f"off {name}": np.mean((answers - DATA[name]) ** 2) for name in ("up", "down")}
    for epoch in run.epochs:
        assert epoch.loss_terms == pytest.approx(expected, rel=1e-5)
        assert epoch.loss == pytest.approx(sum(expected.values()), rel=1e-5)


def test_a_lone_loss_has_no_terms():
    run = fit(line("up"), {"x": X, "up": X}, optimizer=SGD(0.1), batch_size=50, epochs=1)
    assert run.epochs[0].loss_terms == {}


def train(document, **changes):
    document.training = settings = replace(document.training, device="cpu", **changes)
    trainer = Trainer(document, load_dataset(document), settings, record=True, judged=False)
    list(trainer.run())
    return trainer.conclude(document)


def test_terms_are_saved_and_exported_and_change_no_number(monkeypatch):
    document = open_document("example:vae")
    result = train(document, epochs=2)
    reopened = decode_document(encode_document(document))
    table = epoch_table(reopened.runs.by_age())
    assert list(reopened.curves.loss_terms) == list(result.last_epoch.loss_terms)
    for name, value in result.last_epoch.loss_terms.items():
        assert table[f"loss {name}"][-1] == value

    build = StepProgram.__init__

    def build_without_terms(step, *arguments):
        build(step, *arguments)
        ops, tables = step.lowered.builder.ops, step.term_tables.values()
        ops[:] = [op for op in ops if getattr(op.primitive, "variable", None) not in tables]
        step.term_tables = {}

    monkeypatch.setattr(StepProgram, "__init__", build_without_terms)
    monkeypatch.setattr(step_plans, "_kept", OrderedDict())
    plain = open_document("example:vae")
    assert not train(plain, epochs=2).last_epoch.loss_terms
    np.testing.assert_array_equal(plain.curves.batch_loss.values, document.curves.batch_loss.values)


def test_the_kept_step_is_saved_until_training_goes_on():
    document = open_document("example:digits")
    result = train(document, optimizer=SGD(1.0), epochs=50, patience=1)
    assert result.stopped_early
    saved = encode_document(document)
    assert decode_document(saved).curves.kept_step == result.best_epoch.step
    train(document, optimizer=SGD(0.01), epochs=1, patience=None)
    assert document.curves.kept_step is None

    broken = json.loads(saved)
    broken["run_tensors"][0]["curves"]["kept_step"] = 10**6
    with pytest.raises(FileError, match="must come before the last step"):
        decode_document(json.dumps(broken).encode())
