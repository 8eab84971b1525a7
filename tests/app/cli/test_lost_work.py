"""No command loses work: what each refuses to replace, divergence and checkpoints."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from gradloom.app.cli import terminal_run
from gradloom.core import SGD, Adam
from gradloom.core.base.errors import FileError
from gradloom.core.edits.restoring import restore_run
from gradloom.core.exchange.pytorch import write_pytorch
from gradloom.core.formats import disk
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.training.trainer import Trainer


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def weights(name):
    return {key: array.tolist() for key, array in load_document(name).values.items()}


def configure(name, **settings):
    document = load_document(name)
    document.training = replace(document.training, **settings)
    save_document(document, name)


@pytest.fixture
def run(gradloom):
    """With a table, its starter fresh.json, and the trained m.json."""

    def run(command):
        return gradloom(*command.split())

    points = np.random.default_rng(0).normal(size=(200, 2))
    rows = [f"{x:.3f},{y:.3f},{'up' if x + y > 0 else 'down'}\n" for x, y in points]
    Path("t.csv").write_text("x,y,side\n" + "".join(rows))
    run("new t.csv --target side --out fresh.json")
    configure("fresh.json", optimizer=Adam(0.01), epochs=10, device="cpu", patience=None)
    assert run("train fresh.json --out m.json").status == 0
    return run


def every_five_steps(monkeypatch, action):
    advance = Trainer.advance

    def advancing(trainer):
        snapshot = advance(trainer, 5)
        action(trainer)
        return snapshot

    monkeypatch.setattr(Trainer, "advance", advancing)


COMMANDS = [
    "new t.csv --out {}.json",
    "train m.json --epochs 1 --out {}.json",
    "predict m.json t.csv --out {}.csv",
    "check m.json --write-baseline {}.json",
    "render m.json {}.png",
    "render m.json {}.svg",
    *(f"convert m.json {{}}.{suffix}" for suffix in ("json", "onnx", "py", "safetensors")),
]


def test_each_command_replaces_only_its_own_kind_unless_forced(run, qapp):
    for number, command in enumerate(COMMANDS):
        command = command.format(f"out{number}")
        out = Path(command.split()[-1])
        for theirs in ("id,prediction\n1,2\n", '{"name": "settings"}'):
            out.write_text(theirs)
            before, result = files(), run(command)
            assert (result.status, files() == before) == (2, True), command
            assert "--force" in result.err
            assert "Trained" not in result.out
        assert [run(command + flag).status for flag in (" --force", "")] == [0, 0], command
    assert run("sweep m.json --vary batch_size=8,16 --out out2.csv").status == 2


def test_lookalikes_are_the_users(run, qapp):
    Image.new("RGB", (80, 80), "white").save("plot.png")
    assert run("render m.json plot.png").status == 2
    run("predict m.json t.csv --out p.csv")
    Path("p.csv").write_text(Path("p.csv").read_text().replace("\n", ",checked\n"))
    assert run("predict m.json t.csv --out p.csv").status == 2


def test_untrained_weights_never_replace_trained_ones(run):
    for name in ("m.onnx", "m.py", "w.safetensors"):
        for source in ("fresh.json", "fresh.json", "m.json"):
            assert run(f"convert {source} {name}").status == 0
    reset = load_document("m.json")
    reset.reset_training()
    save_document(reset, "reset.json")  # its run still has the weights
    before = files()
    for command in (
        "new t.csv --out m.json",
        "new t.csv --out reset.json",
        "train fresh.json --epochs 0 --out m.json",
        "convert m.onnx m.json",
        *(f"convert fresh.json {n}" for n in ("m.json", "m.onnx", "m.py", "w.safetensors")),
    ):
        result = run(command)
        assert (result.status, "trained weights" in result.err) == (2, True), command
    assert files() == before
    onnx.checker.check_model("m.onnx", full_check=True)
    ours = [sorted(array.ravel()) for array in load_document("m.json").values.values()]
    assert all(sorted(array.ravel()) in ours for array in load_file("w.safetensors").values())


def test_force_saves_no_graph_over_its_own_data(run):
    before = files()
    for command in ("new t.csv --out", "train m.json --out", "convert m.json --format gradloom"):
        assert run(f"{command} t.csv --force").status == 2
    assert files() == before


def test_a_script_and_its_weights_are_replaced_only_as_they_were_exported(run):
    script, command = Path("net.py"), "convert m.json net.py"
    save_file({"theirs": np.ones(2)}, "net.safetensors", {"format": "pt"})
    assert (run(command).status, script.exists()) == (2, False)
    Path("net.safetensors").unlink()
    for name, data in write_pytorch(load_document("m.json"), "net.py").files.items():
        Path(name).write_bytes(data)  # without marks
    run("train m.json --epochs 1 --out m.json")
    assert run(command).status == 0
    exported = script.read_bytes()
    script.write_bytes(exported.replace(b"\n", b"\r\n"))
    configure("m.json", epochs=7)
    assert run(command).status == 0
    for edited in (exported + b"print(1)\n", exported.replace(b"0.01", b"0.02")):
        script.write_bytes(edited)
        assert (run(command).status, script.read_bytes()) == (2, edited)
    script.write_bytes(exported)
    save_file({"theirs": np.ones(2)}, "net.safetensors", {"format": "pt"})
    assert (run(command).status, list(load_file("net.safetensors"))) == (2, ["theirs"])


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_file_that_changes_meanwhile_stays_and_so_does_the_result(run, monkeypatch, seconds):
    step = load_document("m.json").progress.step
    monkeypatch.setattr(terminal_run, "CHECKPOINT_SECONDS", seconds)
    every_five_steps(monkeypatch, lambda _: shutil.copy("fresh.json", "m.json"))
    result = run("train m.json --epochs 3 --out m.json --json")
    report = json.loads(result.out)
    assert (result.status, "m-2.json" in report["error"]) == (2, True)
    assert (files()["m.json"], "m-3.json" in files()) == (files()["fresh.json"], False)
    assert load_document("m-2.json").progress.step == step + report["steps"]


@pytest.mark.parametrize("patience", [None, 2])
@pytest.mark.parametrize("optimizer", [SGD(1e30), SGD(300), Adam(100)], ids=repr)
def test_a_run_that_diverges_never_saves_its_weights(run, monkeypatch, optimizer, patience):
    configure("m.json", optimizer=optimizer, patience=patience)
    good, seen = weights("m.json"), []
    monkeypatch.setattr(terminal_run, "CHECKPOINT_SECONDS", 0)
    every_five_steps(monkeypatch, lambda _: seen.append(weights("m.json")))
    result = run("train m.json --out m.json --json")
    report = json.loads(result.out)
    assert (result.status, report["validation"]) == (1, {})
    assert "last good weights" in report["error"]
    assert all(saved == good for saved in [*seen, weights("m.json")])


def test_a_failed_run_leaves_another_models_weights_alone(run):
    configure("fresh.json", optimizer=SGD(1e30))
    before = files()["m.json"]
    assert (run("train fresh.json --out m.json").status, files()["m.json"]) == (1, before)


def test_training_resumes_exactly_from_a_checkpoint(run, monkeypatch):
    def kill(trainer):
        if trainer.progress.epoch == 5:
            shutil.copy("out.json", "killed.json")

    with monkeypatch.context() as patch:
        patch.setattr(terminal_run, "CHECKPOINT_SECONDS", 0)
        every_five_steps(patch, kill)
        run("train fresh.json --out out.json")
    killed = load_document("killed.json")
    assert (killed.progress.epoch, [r.outcome for r in killed.runs.values()]) == (4, ["unfinished"])
    assert [r.outcome for r in load_document("out.json").runs.values()] == ["finished"]
    run("train killed.json --epochs 6 --out killed.json")
    assert weights("killed.json") == weights("out.json") == weights("m.json")


def test_with_patience_a_checkpoint_holds_the_best_epoch(run, monkeypatch):
    configure("fresh.json", optimizer=Adam(0.05), patience=8, epochs=300)
    saved = []
    monkeypatch.setattr(terminal_run, "CHECKPOINT_SECONDS", 0)
    every_five_steps(
        monkeypatch, lambda t: t.finished and saved.append(load_document("out.json").progress)
    )
    report = json.loads(run("train fresh.json --out out.json --json").out)
    assert report["stopped_early"]
    assert saved[0].epoch == report["kept_epoch"]


def test_a_checkpoint_that_cannot_be_written_ends_no_run(run, monkeypatch):
    def full(*_):
        raise FileError("The disk is full.")

    write = disk.replace_file
    monkeypatch.setattr(terminal_run, "CHECKPOINT_SECONDS", 0)
    every_five_steps(
        monkeypatch, lambda t: monkeypatch.setattr(disk, "replace_file", [full, write][t.finished])
    )
    result = run("train fresh.json --out out.json")
    assert (result.status, "No checkpoint was saved" in result.err) == (0, True)
    assert weights("out.json") == weights("m.json")


def test_the_best_run_keeps_its_weights_in_the_file(run):
    best = weights("m.json")
    for _ in range(2):
        document = load_document("m.json")
        document.reset_training()
        save_document(document, "m.json")
        configure("m.json", optimizer=SGD(1e-6), epochs=1)
        run("train m.json --out m.json")
    document = load_document("m.json")
    assert [r.has_weights for r in document.runs.by_age()] == [True, False, True]
    restore_run(document, document.runs[1])
    save_document(document, "m.json")
    assert weights("m.json") == best
