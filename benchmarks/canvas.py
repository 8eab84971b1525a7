"""Times the editor's window, in software rendering, on a graph of 2,000 nodes and 3,000 wires.

python -m benchmarks.canvas [--minutes 10] [--cpu-time]
"""

import argparse
import gc
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import psutil
from PySide6.QtCore import QEvent, QEventLoop, QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication

from gradloom.app.session.session import Session
from gradloom.app.widgets.theme import apply_theme
from gradloom.app.window.launch import running_workers
from gradloom.app.window.main_window import MainWindow
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData
from gradloom.core.formats.document_file import save_document
from gradloom.core.layout.arrange import COLUMN_PITCH, ROW_PITCH

NODES, EDGES = 2_000, 3_000
COLUMNS = 45
FRAMES = 60
LEFT, MIDDLE = Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton
Clock = Callable[[], float]


def residual_network() -> Document:
    """Classifies the digits. Each Add also takes a value from up to two rows back."""
    document, chance = Document(), random.Random(0)
    document.data_source = BundledData("digits")
    document.training = replace(document.training, epochs=1_000_000)
    graph = document.graph

    def add(type_name: str, *sources: int, **settings: object) -> int:
        node = graph.add_node(type_name, settings=settings)
        for port, source in enumerate(sources):
            graph.connect(source, node.id, port)
        row, column = divmod(node.id, COLUMNS)
        document.positions.put(node.id, (column * COLUMN_PITCH, row * ROW_PITCH))
        return node.id

    last = add("Input", shape=("batch", 64), dtype="float32", feed="features")
    last = add("Dense", last, units=8)
    earlier, sums = [last], EDGES - NODES + 1
    for index in range(NODES - 5 - sums):
        last = add("Dense", last, units=8) if index % 4 == 3 else add("Tanh", last)
        earlier.append(last)
        last = add(
            "Add", last, chance.choice(earlier[-COLUMNS:] if index % 8 == 0 else earlier[-4:])
        )
    while len(graph.nodes) < NODES - 3:
        last = add("Add", last, chance.choice(earlier[-4:]))
    last = add("Dense", last, units=10)
    add("CrossEntropy", last, add("Input", shape=("batch",), dtype="int64", feed="target"))
    assert (len(graph.nodes), len(graph.edges)) == (NODES, EDGES)
    return document


class Bench:
    def __init__(self, window: MainWindow, clock: Clock) -> None:
        self.window, self.canvas, self.clock = window, window.pages.canvas, clock
        self.scene = window.pages.canvas.graph_scene

    def frame(self, act: Callable[[], object]) -> float:
        """From an event until all that it changed has been painted."""
        started = self.clock()
        act()
        for _ in range(3):  # the scene tells the view, which asks the window, which paints
            QApplication.processEvents()
        return self.clock() - started

    def stalls(self, is_done: Callable[[], bool]) -> list[float]:
        """The gaps between turns of the event loop."""
        loop, ticks = QEventLoop(), [self.clock()]

        def tick() -> None:
            ticks.append(self.clock())
            if is_done():
                loop.quit()

        timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(tick)
        timer.start()
        loop.exec()
        timer.stop()
        return [later - earlier for earlier, later in pairwise(ticks)]

    def stalls_for(self, seconds: float) -> list[float]:
        end = time.monotonic() + seconds
        return self.stalls(lambda: time.monotonic() > end)

    def settle(self) -> float:
        """Until the workers have answered. Gives the longest stall."""
        window = self.window
        workers = window.session.engine, window.session.reader, window.session.analyst
        waiting = self.stalls(lambda: not any(worker.is_busy for worker in workers))
        return max(waiting + self.stalls_for(0.3))

    def mouse(self, kind: QEvent.Type, point: QPoint, button: Qt.MouseButton) -> float:
        viewport, none = self.canvas.viewport(), Qt.MouseButton.NoButton
        event = QMouseEvent(
            kind,
            point,
            viewport.mapToGlobal(point),
            none if kind == QEvent.Type.MouseMove else button,
            none if kind == QEvent.Type.MouseButtonRelease else button,
            Qt.KeyboardModifier.NoModifier,
        )
        return self.frame(partial(QApplication.sendEvent, viewport, event))

    def drag(self, name: str, start: QPoint, travel: QPoint, button: Qt.MouseButton = LEFT) -> None:
        self.mouse(QEvent.Type.MouseButtonPress, start, button)
        points = [start + travel * (step / FRAMES) for step in range(1, FRAMES + 1)]
        frames = [self.mouse(QEvent.Type.MouseMove, point, button) for point in points]
        report(name, frames)
        report(
            f"{name}: letting go", [self.mouse(QEvent.Type.MouseButtonRelease, points[-1], button)]
        )

    def gestures(self, view: str, show: Callable[[], object]) -> None:
        canvas, workspace = self.canvas, self.window.session.workspace
        node = self.scene.nodes[NODES // 2 + 12]

        def drag_node(name: str) -> None:
            start = node.pos()
            self.drag(name, canvas.mapFromScene(start + QPointF(74, 13)), QPoint(180, 120))
            assert node.pos() != start
            workspace.undo_stack.undo()

        self.frame(show)
        self.settle()
        self.drag(f"Pan at {view}", QPoint(300, 200), QPoint(240, 120), MIDDLE)
        self.frame(show)
        report(f"Full repaint at {view}", [self.frame(self.scene.update) for _ in range(FRAMES)])
        drag_node(f"Drag a node at {view}")
        report(f"Select all at {view}", [self.frame(partial(workspace.select, self.scene.nodes))])
        drag_node(f"Drag all nodes at {view}")
        self.frame(partial(workspace.select, ()))
        locations = (QPoint(x, y) for y in range(4, 200, 4) for x in range(4, 200, 4))
        corner = next(location for location in locations if canvas.itemAt(location) is None)
        self.drag(f"Rubber band at {view}", corner, canvas.viewport().rect().bottomRight() - corner)
        assert workspace.selection
        self.frame(self.scene.clearSelection)
        edit = partial(workspace.edit, "Bypass", partial(workspace.graph.set_bypassed, 2, True))
        report(f"Edit at {view}", [self.frame(edit)])
        report(f"Edit at {view}: stall as the analysis arrives", [self.settle()])
        workspace.undo_stack.undo()
        self.settle()

    def watch_memory(self, minutes: int) -> None:
        print("\n| Minute | Step | Window, MB | Engine, MB | Longest stall, ms |")
        print("|---|---|---|---|---|")
        processes = psutil.Process(), psutil.Process(self.window.session.engine.pid)
        for minute in range(minutes + 1):
            stall = max(self.stalls_for(60 if minute else 1))
            assert self.window.session.training.is_training
            sizes = " | ".join(f"{process.memory_info().rss / 1e6:.0f}" for process in processes)
            step = self.window.session.training.progress.step
            print(f"| {minute} | {step:,} | {sizes} | {stall * 1e3:.0f} |", flush=True)


def report(name: str, seconds: list[float]) -> None:
    ordered = sorted(seconds)
    figures = statistics.median(ordered), ordered[int(0.95 * len(ordered))], ordered[-1]
    print(f"| {name} | {' | '.join(f'{s * 1e3:,.1f}' for s in figures)} |", flush=True)


def measure(bench: Bench, path: Path, minutes: int) -> None:
    window, canvas, training = bench.window, bench.canvas, bench.window.session.training
    bench.settle()
    print("| | Median, ms | 95th percentile | Worst |\n|---|---|---|---|")
    report("Open, to the first paint", [bench.frame(partial(window.session.open, path))])
    assert len(bench.scene.edges) == EDGES
    report("Open: stall as the analysis arrives", [bench.settle()])
    middle = bench.scene.nodes[NODES // 2 + 12].pos()
    views = {"100%": partial(canvas.look_at, 1.0, middle), "fit-all": canvas.fit_all}
    for view, show in views.items():
        bench.gestures(view, show)
    report("Pressing Train", [bench.frame(training.train)])
    starting = bench.stalls(lambda: training.progress.step > 0 or not training.is_training)
    report("Stalls until the first step", starting)
    for view, show in views.items():
        bench.frame(show)
        report(f"Stalls while training at {view}", bench.stalls_for(20))
        assert training.is_training, window.pages.notice.message
    if minutes:
        bench.watch_memory(minutes)
    training.pause()
    bench.settle()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=0, help="watch memory for so long")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRADLOOM_CONFIG_DIR"] = os.environ["GRADLOOM_STATE_DIR"] = folder
        path = Path(folder) / "big.gradloom.json"
        save_document(residual_network(), path)
        application = QApplication(["gradloom", "-platform", "offscreen"])
        apply_theme(application)
        with running_workers() as workers:
            window = MainWindow(Session(*workers))
            gc.freeze()  # this and the import are as the editor does them
            import_module("pyqtgraph")
            window.resize(1600, 900)
            window.show()
            clock = time.process_time if options.cpu_time else time.perf_counter
            measure(Bench(window, clock), path, options.minutes)
            window.session.workspace.undo_stack.setClean()
            window.close()


if __name__ == "__main__":
    main()
