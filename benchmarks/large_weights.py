"""The window's longest stalls, and the size of the files, with GPT-2's 124M parameters.

    python -m benchmarks.large_weights [--optimizer SGD] [--profile]

It downloads GPT-2 unless that is in the cache, and trains all of it on the bundled sorting data.
Previews are on, and each panel is brought up in turn. With no display, set
QT_QPA_PLATFORM=offscreen, which still paints everything.
"""

import argparse
import cProfile
import gc
import os
import pstats
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import psutil
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from gradloom.app.canvas.tools.clipboard import Clipboard
from gradloom.app.files.autosaves import recovery_folder
from gradloom.app.files.files import Files
from gradloom.app.files.recovery import Recovery
from gradloom.app.session.session import Session
from gradloom.app.session.writing import save_worker
from gradloom.app.widgets.theme import apply_theme
from gradloom.app.window.launch import running_workers
from gradloom.app.window.main_window import MainWindow
from gradloom.core.base.optimizers import OPTIMIZERS
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData
from gradloom.core.exchange.files import open_model
from gradloom.core.formats.document_file import save_document
from gradloom.core.layout.arrange import place_missing

MODEL = "hf:openai-community/gpt2"


def trainable_gpt2() -> Document:
    """It reads 11 digits as tokens, and predicts the next of the last 6."""
    document = open_model(MODEL).document
    graph = document.graph
    document.data_source = BundledData("sorting")
    document.set_settings(graph.find("input_ids").id, {"feed": "features"})
    (logits,) = graph.parents(graph.find("logits").id)
    half = graph.add_node("SliceRange", "sorted half", {"axis": 1, "start": 5})
    settings = {"shape": ("batch", 6), "dtype": "int64", "feed": "target"}
    target = graph.add_node("Input", "next digit", settings)
    loss = graph.add_node("CrossEntropy", "loss", {"axis": -1})
    graph.connect(logits, half.id, 0)
    graph.connect(half.id, loss.id, 0)
    graph.connect(target.id, loss.id, 1)
    place_missing(document)
    return document


def tensor_bytes(document: Document) -> int:
    """Of the distinct arrays in a document and its runs."""
    models = document, *(run.setup for run in document.runs.values())
    arrays = {id(array): array for model in models for array in model.weights.arrays()}
    return sum(array.nbytes for array in arrays.values())


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def private_bytes(pid: int | None) -> int:
    memory = psutil.Process(pid).memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


class Bench:
    def __init__(self, window: MainWindow, profiles: bool) -> None:
        self.window, self.session, self.profiles = window, window.session, profiles
        self.workers = self.session.engine, self.session.reader, self.session.analyst, save_worker()
        self.session.workspace.noticed.connect(
            lambda severity, message: severity == "info" or print(f"{severity}: {message}")
        )

    def stage(
        self, name: str, act: Callable[[], object], is_done: Callable[[], bool] = lambda: True
    ) -> None:
        """Act, and watch the event loop until the workers have rested for half a second."""
        loop, gaps, profile = QEventLoop(), [(0.0, 0.0)], cProfile.Profile()
        started = worked = last = time.perf_counter()
        last_cpu = time.thread_time()

        def tick() -> None:
            nonlocal worked, last, last_cpu
            now, cpu = time.perf_counter(), time.thread_time()
            gaps.append((now - last, cpu - last_cpu))
            last, last_cpu = now, cpu
            if not is_done() or any(worker.is_busy for worker in self.workers):
                worked = now
            elif now - worked > 0.5:
                loop.quit()

        timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(tick)
        timer.start()
        QTimer.singleShot(0, act)
        profile.runcall(loop.exec) if self.profiles else loop.exec()
        timer.stop()
        wall, cpu = (1e3 * max(column) for column in zip(*gaps, strict=True))
        memory = " | ".join(
            f"{private_bytes(pid) / 1e6:,.0f}" for pid in (None, self.workers[0].pid)
        )
        print(f"| {name} | {worked - started:.1f} | {wall:.0f} | {cpu:.0f} | {memory} |")
        if self.profiles and cpu > 150:
            pstats.Stats(profile).sort_stats("cumulative").print_stats(22)

    def run(self, path: Path) -> None:
        window, session, stage = self.window, self.session, self.stage
        workspace, training = session.workspace, session.training
        (files,), (recovery,) = window.findChildren(Files), window.findChildren(Recovery)
        (clipboard,) = window.findChildren(Clipboard)

        def select_each() -> None:
            if (node_id := next(unselected, None)) is not None:
                workspace.select([node_id])
                QTimer.singleShot(200, select_each)

        def move() -> None:
            place = partial(workspace.document.positions.put, min(workspace.graph.nodes), (0, -90))
            workspace.edit("Move", place)
            recovery.autosave()

        print("| | Seconds | Longest stall, ms | In CPU time, ms | Window, MB | Engine, MB |")
        print("|---|---|---|---|---|---|")
        stage("Open", partial(session.open, path), lambda: workspace.data is not None)
        stage("Move a node and autosave", move)
        stage("Train a step", training.step, lambda: training.is_settled)
        assert workspace.document.progress.step == 1
        stage("Autosave, unless that is done", recovery.autosave, lambda: not recovery.is_writing)
        autosaved = bytes_in(recovery_folder())
        stage("Save", files.save, lambda: not workspace.is_modified)
        needed, taken = tensor_bytes(workspace.document), bytes_in(path.parent)
        stage("Reopen", partial(session.open, path), lambda: workspace.data is not None)
        assert workspace.document.progress.step == 1
        unselected, last = iter(sorted(workspace.graph.nodes)), max(workspace.graph.nodes)
        stage("Select each node", select_each, lambda: workspace.selection == {last})
        for title, dock in window.docks.items():
            stage(f"Show {title}", dock.bring_up)
        workspace.select(node.id for node in workspace.graph.of_type("Call"))
        stage("Copy the blocks", clipboard.copy)
        stage("Paste them", clipboard.paste)
        stage("Undo", session.undo)
        stage("Reset", training.reset)
        stage("Undo the reset", session.undo)
        print(
            f"\nThe tensors take {needed / 1e6:,.1f} MB. The saved files take {taken / needed:.4f}"
        )
        print(f"times that, and the autosaves took {autosaved / needed:.4f} times.")
        workspace.undo_stack.setClean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="Adam")
    parser.add_argument("--profile", action="store_true", help="show what a stall was spent on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({f"GRADLOOM_{kind}_DIR": folder for kind in ("CONFIG", "STATE", "DATA")})
        path = Path(folder, "model", "model.gradloom.json")
        path.parent.mkdir()
        document = trainable_gpt2()
        optimizer = OPTIMIZERS[options.optimizer](1e-4)
        document.training = replace(
            document.training, optimizer=optimizer, batch_size=4, validation=0.005
        )
        save_document(document, path)
        del document
        gc.collect()
        application = QApplication(["gradloom"])
        apply_theme(application)
        with running_workers() as workers:
            window = MainWindow(Session(*workers))
            gc.freeze()  # this and the import are as the editor does them
            import_module("pyqtgraph")
            window.resize(1600, 900)
            window.show()
            Bench(window, options.profile).run(path)
            window.close()


if __name__ == "__main__":
    main()
