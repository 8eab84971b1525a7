import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gradloom.app.cli import main
from gradloom.app.cli.commands.sweep import _set_search_space
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.formats.examples import open_document
from tests.core.sweeps.sweeping import marked, survivors

pytest.importorskip("optuna")


@pytest.fixture
def sweep(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["sweep", *arguments, "--workers", "1", "--json"])
        out, err = capsys.readouterr()
        return stopped.value.code, json.loads(out, parse_constant=pytest.fail), err

    return run


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_the_same_command_resumes(sweep, stop):
    arguments = shlex.split(
        "example:xor --vary lr=1e-3:0.1:log --epochs 300 --trials 6 --out best.json"
    )
    command = [sys.executable, "-m", "gradloom.app.cli", "sweep", *arguments, "--workers", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    ) as first:
        told = next(line for line in first.stderr if line.startswith("Trial 2"))
        children = psutil.Process(first.pid).children()
        os.killpg(first.pid, getattr(signal, stop))
        assert "Traceback" not in first.stderr.read()
    assert first.returncode == (130 if stop == "SIGINT" else -signal.SIGKILL)
    assert Path("best.json").exists() == (stop == "SIGINT")
    assert children
    assert not survivors(children)

    status, result, err = sweep(*arguments)
    trials = result["trials"]
    assert status == 0
    assert "Resuming" in err
    assert "Trial 2" not in err
    assert [(t["number"], t["state"]) for t in trials] == [(n, "complete") for n in range(1, 7)]
    assert f"lr={trials[1]['params']['lr']:.4g}" in told
    assert result["best"]["score"] == max(trial["score"] for trial in trials)
    best = load_document("best.json")
    assert best.training.optimizer.lr == result["best"]["params"]["lr"]
    assert (best.progress.epoch, len(best.values), len(best.runs)) == (300, 4, 6)
    assert not list(Path(os.environ["GRADLOOM_STATE_DIR"], "sweeps").iterdir())


def test_saved_marks_are_used_even_without_validation_rows(sweep):
    save_document(marked("xor", {"hidden.units": "2,4"}, validation=0.0, epochs=2), "m.json")
    status, result, err = sweep("m.json", "--out", "m.json")
    assert status == 0
    assert sorted(trial["params"]["hidden.units"] for trial in result["trials"]) == [2, 4]
    assert "training rows" in err
    saved = load_document("m.json")
    assert result["best"]["score"] == max(run.curves.score.last for run in saved.runs.values())


def test_when_all_fail_nothing_is_saved(sweep):
    status, result, _ = sweep("example:xor", "--vary", "hidden.units=0,-1", "--out", "best.json")
    assert (status, result["best"]) == (1, None)
    assert all("at least 1" in trial["error"] for trial in result["trials"])
    assert not Path("best.json").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Nothing varies"),
        ("--vary lr", "lacks its values"),
        ("--vary hiden.units=1,2", "Did you mean 'hidden.units'"),
        ("--vary lr=1,2 --vary learning_rate=3", "varied twice"),
        ("--vary lr=1,2 --trials 0", "at least 1"),
        ("--vary lr=1,2 --epochs 0", "at least 1"),
        ("--vary lr=1,2 --out absent/best.json", "no folder"),
    ],
)
def test_bad_usage(sweep, arguments, words):
    status, result, _ = sweep("example:xor", *arguments.split())
    assert status == 2
    assert words in result["error"]


def test_a_value_or_a_name_may_hold_an_equals_sign():
    document = open_document("example:xor")
    document.graph.add_node("Formula", "y=f(x)")
    _set_search_space(document, ["y=f(x).expression=relu(x),where(x>=0,x,0)"])
    (values,) = document.search_space.values()
    assert "where(x>=0,x,0)" in repr(values)
