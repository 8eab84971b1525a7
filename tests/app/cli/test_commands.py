"""The commands as a user meets them: arguments in; status, stdout and stderr out."""

import json
import logging
import pickle
import re
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gradloom.app.cli.progress import progress_view
from gradloom.core import ComputeGraph
from gradloom.core.base.optimizers import SGD
from gradloom.core.document.sources import ColumnUse, FileData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.engine.base import with_progress
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.formats.examples import open_document
from gradloom.core.training.trainer import Trainer


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def save_line_fit(folder, training):
    """One Dense unit on a table of y = 2x - 1."""
    rows = "".join(f"{x / 20},{x / 10 - 1}\n" for x in range(-20, 20))
    (folder / "line.csv").write_text(f"x,y\n{rows}")
    nodes = [
        {"name": "x", "type": "Input", "settings": {"shape": ["batch", 1]}},
        {"name": "y", "type": "Input", "settings": {"shape": ["batch", 1]}},
        {"name": "line", "type": "Dense", "settings": {"units": 1}},
        {"name": "loss", "type": "MeanSquaredError"},
    ]
    wires = [("x", "line", 0), ("line", "loss", 0), ("y", "loss", 1)]
    edges = [{"source": s, "target": t, "port": p} for s, t, p in wires]
    path = folder / "line.json"
    path.write_text(
        json.dumps({"format": "gradloom", "version": 1, "nodes": nodes, "edges": edges})
    )
    document = load_document(path)
    document.data_source = FileData(folder / "line.csv", (ColumnUse("y", "target"),))
    document.training = training
    save_document(document, path)


def test_check_lists_findings_as_json(gradloom):
    result = gradloom("check", "example:broken", "--json")
    findings = strict_json(result.out)["findings"]
    assert result.status == 1
    assert [(f["code"], f["severity"], f["nodes"][0]) for f in findings] == [
        ("dtype-conflict", "error", "loss"),
        ("dead-parameter", "warning", "forgotten"),
    ]
    clean = gradloom("check", "example:spirals", "--json", "--strict")
    assert (clean.status, strict_json(clean.out), clean.err) == (0, {"findings": []}, "")


def test_warnings_fail_only_a_strict_check_and_names_stay_text(gradloom):
    document = open_document("example:xor")
    document.graph.add_node("Parameter", "[/bold] :smile: [red]")
    document.graph.add_node("\x1b[2JOdd", "odd", allow_placeholder=True)
    save_document(document, "a.json")
    result = gradloom("check", "a.json")
    assert (result.status, gradloom("check", "a.json", "--strict").status) == (0, 1)
    assert "'[/bold] :smile: [red]' will never learn" in result.out
    assert r"\x1b[2JOdd" in result.out


def test_check_holds_the_inputs_against_the_data(gradloom, tmp_path):
    save_line_fit(tmp_path, TrainingSettings())
    (tmp_path / "line.csv").write_text("x,z,y\n1,2,3\n2,1,4\n3,5,7\n")
    result = gradloom("check", "line.json")
    assert (result.status, "shape-mismatch" in result.out) == (1, True)


def test_absent_data_is_a_warning_for_check_but_stops_train(gradloom, tmp_path):
    save_line_fit(tmp_path, TrainingSettings())
    (tmp_path / "line.csv").unlink()
    for command, status in (["check"], 0), (["check", "--strict"], 1), (["train"], 2):
        result = gradloom(*command, "line.json")
        assert (result.status, "line.csv" in result.err) == (status, True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("check absent.json", "absent.json"),
        ("check example:nothing", "digits, spirals"),
        ("check", "FILE"),
        ("trian example:xor", "trian"),
        ("absent.json", "absent.json"),
        ("train example:xor --epochs -1", "epochs"),
        ("train example:xor --seed -1", "seed"),
        ("train example:xor --device tpu", "tpu"),
        ("train example:xor --out absent/a.json", "no folder"),
        ("check example:xor --run --inference", "--inference"),
        ("check example:xor --baseline absent.json", "--write-baseline makes one"),
        ("check example:xor --baseline a --write-baseline b", "either"),
        ("check example:xor --write-baseline absent/a.json", "no folder"),
        ("render example:xor a.bmp", ".png or .svg"),
    ],
)
def test_bad_usage_gives_status_2(gradloom, tmp_path, arguments, named):
    result = gradloom(*arguments.split())
    assert (result.status, result.out, list(tmp_path.iterdir())) == (2, "", [])
    assert named in result.err
    assert "Epoch" not in result.err


def test_an_unexpected_error_is_a_message(gradloom, monkeypatch):
    monkeypatch.delenv("GRADLOOM_DEBUG", raising=False)
    monkeypatch.setattr("gradloom.app.cli.commands.check.analyze_document", lambda *_: 1 / 0)
    result = gradloom("check", "example:xor", "--json")
    assert result.status == 1
    assert "ZeroDivisionError" in strict_json(result.out)["error"]
    assert "Traceback" not in result.err


def test_a_lack_of_memory_is_not_reported_as_a_bug(gradloom, monkeypatch):
    monkeypatch.setattr(
        "gradloom.app.cli.commands.check.analyze_document", lambda *_: bytearray(2**62)
    )
    result = gradloom("check", "example:xor")
    assert result.status == 1
    assert "not enough free memory" in result.err
    assert "unexpected" not in result.err


@pytest.mark.parametrize(
    ("name", "seed"), [("digits", "0"), ("digits", "1"), ("spirals", "0"), ("xor", "0")]
)
def test_the_examples_learn(gradloom, tmp_path, name, seed):
    result = gradloom("train", f"example:{name}", "--seed", seed, "--device", "cpu", "--json")
    report = strict_json(result.out)
    assert (result.status, report["device"], list(tmp_path.iterdir())) == (0, "cpu", [])
    assert report["validation"]["accuracy"] >= 0.95
    assert 0 < report["loss"] < 0.1
    assert report["findings"] == []


def test_an_early_stop_reports_and_saves_the_kept_epoch(gradloom, tmp_path):
    # The rate is too high, so each epoch is worse than the one before.
    training = TrainingSettings(SGD(1.2), batch_size=40, epochs=20, device="cpu", patience=3)
    save_line_fit(tmp_path, training)
    first = strict_json(gradloom("train", "line.json", "--epochs", "1", "--json").out)
    report = strict_json(gradloom("train", "line.json", "--out", "kept.json", "--json").out)
    assert (first["stopped_early"], first["kept_epoch"]) == (False, 1)
    assert (report["stopped_early"], report["kept_epoch"], report["steps"]) == (True, 1, 4)
    assert report["validation"] == first["validation"]
    assert load_document("kept.json").progress.epoch == 1
    text = gradloom("train", "line.json").out
    assert "stopped early after epoch 4. Kept the best epoch, 1: loss" in " ".join(text.split())
    full = strict_json(gradloom("train", "line.json", "--epochs", "4", "--json").out)
    assert (full["stopped_early"], full["kept_epoch"]) == (False, 1)


def test_a_graph_with_errors_does_not_train(gradloom, tmp_path):
    result = gradloom("train", "example:broken", "--out", "a.json")
    assert (result.status, result.out, list(tmp_path.iterdir())) == (1, "", [])
    assert "Insert a Cast" in result.err


def test_training_on_a_table_finds_its_line(gradloom, tmp_path):
    save_line_fit(tmp_path, TrainingSettings(SGD(0.3), batch_size=8, epochs=30, device="cpu"))
    before = (tmp_path / "line.json").read_bytes()
    report = strict_json(gradloom("train", "line.json", "--out", "fit.json", "--json").out)
    assert report["steps"] == 30 * 4
    assert report["validation"]["rmse"] < 1e-3
    (tmp_path / "new.csv").write_text("x\n0\n3\n")
    rows = strict_json(gradloom("predict", "fit.json", "new.csv", "--json").out)["predictions"]
    assert [row["prediction"] for row in rows] == pytest.approx([-1, 5], abs=1e-3)
    assert (tmp_path / "line.json").read_bytes() == before


def test_resuming_equals_not_stopping_and_the_seed_matters(gradloom, tmp_path):
    def train(source, out, *options):
        assert gradloom("train", source, "--device", "cpu", "--out", out, *options).status == 0
        saved = json.loads((tmp_path / out).read_bytes())
        return {section: saved[section] for section in ("values", "moments", "progress")}

    whole = train("example:xor", "whole.json", "--epochs", "5", "--seed", "3")
    train("example:xor", "part.json", "--epochs", "2", "--seed", "3")
    assert train("part.json", "part.json", "--epochs", "3") == whole
    other = train("example:xor", "other.json", "--epochs", "5", "--seed", "4")
    assert other["values"] != whole["values"]
    assert [len(load_document(name).runs) for name in ("whole.json", "part.json")] == [1, 2]


def test_a_pickled_graph_keeps_its_runs(gradloom, tmp_path):
    gradloom("train", "example:xor", "--epochs", "2", "--out", "a.json")
    pickle.loads(pickle.dumps(ComputeGraph.load("a.json"))).save("b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def test_an_autoencoders_baseline_is_the_mean_picture(gradloom):
    report = strict_json(gradloom("train", "example:autoencoder", "--epochs", "1", "--json").out)
    assert report["baseline"]["rmse"] == pytest.approx(0.271, abs=0.005)


def test_no_epochs_give_no_loss(gradloom):
    result = gradloom("train", "example:xor", "--epochs", "0", "--device", "cpu", "--json")
    assert strict_json(result.out) == {
        "device": "cpu",
        "steps": 0,
        "loss": None,
        "validation": {},
        "baseline": {},
        "test": {},
        "stopped_early": False,
        "kept_epoch": None,
        "verdict": "too short",
        "summary": "The model has not trained yet.",
        "findings": [],
    }


def test_a_non_finite_step_fails_but_keeps_the_last_good_weights(gradloom, tmp_path):
    save_line_fit(tmp_path, TrainingSettings(SGD(50), epochs=500, device="cpu"))
    result = gradloom("train", "line.json", "--out", "fit.json", "--json")
    saved = load_document("fit.json")
    assert result.status == 1
    assert strict_json(result.out)["error"] in result.err
    assert saved.progress.step == 0  # every step made it worse
    assert [run.outcome for run in saved.runs.values()] == ["halted"]


def test_ctrl_c_keeps_what_was_learned(gradloom, monkeypatch):
    advance = Trainer.advance

    def advance_then_interrupt(trainer):
        advance(trainer)
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(Trainer, "advance", advance_then_interrupt)
    document = open_document("example:xor")
    document.training = replace(document.training, epochs=10**6, device="cpu")
    save_document(document, "a.json")
    result = gradloom("train", "a.json", "--out", "b.json", "--json")
    assert result.status == 130
    assert strict_json(result.out)["steps"] == load_document("b.json").progress.step > 0


def test_rounds_of_compiling_share_one_bar(capsys):
    with progress_view() as view:
        for kernels in (24, 1, 6):
            list(with_progress(range(kernels), "CPU"))
            view.show("train", "Epoch", 0, 1)
    shown = [int(percent) for percent in re.findall(r"\((\d+)%\)", capsys.readouterr().err)]
    assert [percent // 10 for percent in shown] == list(range(10))


def test_compile_progress_and_fallbacks_reach_stderr(capsys):
    with progress_view():
        logging.getLogger("gradloom.engine").info("Compiling", extra={"progress": (2, 8)})
        logging.getLogger("gradloom").warning("Using the [cpu]")
    assert tuple(capsys.readouterr()) == ("", "Compiling (25%)\nwarning: Using the [cpu]\n")


def test_without_a_display_the_digits_train_in_the_terminal(gradloom, monkeypatch):
    monkeypatch.setattr(
        "gradloom.app.system.display.display_problem", lambda: "There is no display."
    )
    bare, with_file = gradloom(), gradloom("example:xor")
    assert (bare.status, with_file.status) == (0, 2)
    assert "There is no display." in bare.err
    assert "validation accuracy 0.9" in bare.out
    assert "gradloom train example:xor" in with_file.err


def test_with_a_display_the_editor_opens(gradloom, monkeypatch):
    launch = SimpleNamespace(run_editor=lambda file: {None: 7, "example:xor": 8}[file])
    monkeypatch.setattr("gradloom.app.system.display.display_problem", lambda: None)
    monkeypatch.setitem(sys.modules, "gradloom.app.window.launch", launch)
    assert (gradloom().status, gradloom("example:xor").status) == (7, 8)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_render_writes_a_picture(tmp_path):
    result = python("-m", "gradloom.app.cli", "render", "example:xor", str(tmp_path / "a.png"))
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_devices_runs_without_the_window_file_and_table_libraries():
    absent = ["PySide6", "msgspec", "platformdirs", "polars", "charset_normalizer"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from gradloom.app.cli import main; main(['devices'])"
    )
    result = python("-c", code)
    assert result.returncode == 0, result.stderr
    assert "cpu" in result.stdout.lower()


def test_the_version_is_printed(gradloom):
    result = gradloom("--version")
    assert (result.status, result.out.split()[0]) == (0, "gradloom")
