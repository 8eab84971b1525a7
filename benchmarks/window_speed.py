"""Steps a second on the mlp, in the window and on the command line.

    python -m benchmarks.window_speed [--epochs 60] [--rounds 3]

The window has every panel open, and previews off. Both train the same file, and are timed from the
end of the first tenth of the run. With no display, set QT_QPA_PLATFORM=offscreen, which still
paints everything.
"""

import argparse
import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from benchmarks.networks import EDITED
from benchmarks.workloads import WORKLOADS
from gradloom.app.session.session import Session
from gradloom.app.system.preferences import set_shows_previews
from gradloom.app.widgets.theme import apply_theme
from gradloom.app.window.launch import running_workers
from gradloom.app.window.main_window import MainWindow
from gradloom.core.formats.document_file import save_document
from gradloom.core.formats.examples import open_document

MLP = WORKLOADS["mlp"]
COMMAND = sys.executable, "-m", "gradloom.app.cli"

Marks = list[tuple[float, float]]
"""Times, each with the epochs done by then."""


def write_document(folder: Path, epochs: int) -> tuple[Path, int]:
    """The mlp with its data in a file beside it. Also gives its steps an epoch."""
    data, path = folder / "data.npz", folder / "mlp.gradloom.json"
    np.savez(data, **MLP.data())
    subprocess.run([*COMMAND, "new", data, "--out", path], check=True, capture_output=True)
    starter = open_document(path)
    MLP.graph().save(path)
    document = open_document(path)
    for name, feed in (("x", "features"), ("y", "target")):
        node = next(node for node in document.graph.of_type("Input") if node.name == name)
        document.set_settings(node.id, {"feed": feed})
    document.data_source = starter.data_source
    document.training = replace(
        document.training, batch_size=MLP.batch_size, epochs=epochs, device="cpu", validation=1 / 8
    )
    save_document(document, path)
    return path, MLP.batches * 7 // 8


def epochs_a_second(marks: Marks) -> float:
    later = [mark for mark in marks if mark[1] >= marks[-1][1] / 10]
    (started, first), (ended, last) = later[0], later[-1]
    return (last - first) / (ended - started)


def on_command_line(path: Path, environment: dict[str, str]) -> Marks:
    with subprocess.Popen(
        [*COMMAND, "train", path],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | environment,
        encoding="utf-8",
    ) as process:
        assert process.stdout is not None
        lines = [(time.perf_counter(), line) for line in process.stdout]
    if process.returncode:
        raise SystemExit(f"gradloom train failed. {lines[-1][1]}")
    return [(at, int(found[1])) for at, line in lines if (found := re.match(r"Epoch (\d+)/", line))]


def in_window(window: MainWindow, path: Path, steps_per_epoch: int) -> Marks:
    training, workspace, marks = window.session.training, window.session.workspace, []

    def mark() -> None:
        if not marks or training.progress.step / steps_per_epoch > marks[-1][1]:
            marks.append((time.perf_counter(), training.progress.step / steps_per_epoch))

    window.session.open(str(path))
    wait(lambda: workspace.data is not None and window.session.diagnosis.is_current)
    for dock in window.docks.values():
        dock.show()
    window.docks["Results"].bring_up()  # the costliest of the panels that share its place
    workspace.point_at([EDITED])
    training.updated.connect(mark)
    training.train()
    wait(lambda: training.is_settled and not window.session.engine.is_busy)
    training.updated.disconnect(mark)
    if training.epochs_done < workspace.document.training.epochs:
        raise SystemExit("The window did not finish its run.")
    workspace.undo_stack.setClean()
    return marks


def wait(condition: Callable[[], bool]) -> None:
    loop, timer = QEventLoop(), QTimer(interval=200)
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()


def measure(folder: Path, epochs: int, rounds: int) -> dict[str, float]:
    path, steps = write_document(folder, epochs)
    with running_workers() as workers:

        def in_new_window() -> Marks:
            window = MainWindow(Session(*workers))
            gc.freeze()  # as the editor does
            window.resize(1366, 768)
            window.show()
            marks = in_window(window, path, steps)
            window.close()
            return marks

        ways = {
            "Window": in_new_window,
            "Command line": lambda: on_command_line(path, {}),
            "Command line, one thread": lambda: on_command_line(path, {"GRADLOOM_THREADS": "1"}),
        }
        samples = [[epochs_a_second(way()) * steps for way in ways.values()] for _ in range(rounds)]
    return dict(zip(ways, map(statistics.median, zip(*samples, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({f"GRADLOOM_{kind}_DIR": folder for kind in ("CONFIG", "STATE", "DATA")})
        application = QApplication(["gradloom"])
        apply_theme(application)
        set_shows_previews(False)
        rates = measure(Path(folder), options.epochs, options.rounds)
    print("| Where | Steps a second | The window keeps |\n|---|---|---|")
    for title, rate in rates.items():
        print(f"| {title} | {rate:,.0f} | {rates['Window'] / rate:.0%} |")


if __name__ == "__main__":
    main()
