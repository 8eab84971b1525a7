"""Times the analysis that follows an edit, and the longest that an edit holds up the window.

python -m benchmarks.reanalysis
"""

import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from PySide6.QtCore import QEventLoop, QPointF, Qt, QTimer
from PySide6.QtWidgets import QApplication

from gradloom.app.session.session import Session
from gradloom.app.widgets.theme import apply_theme
from gradloom.app.window.launch import running_workers
from gradloom.app.window.main_window import MainWindow
from gradloom.core.analysis import analyze_document, outline
from gradloom.core.document.document import Document
from gradloom.core.layout.arrange import COLUMN_PITCH, ROW_PITCH

LINKS = [("Dense", {"units": 4}), ("Tanh", {}), ("ScalarMul", {"scalar": 1.5}), ("Sin", {})]
SIZES = 200, 2_000
COLUMNS = 40
ROUNDS = 9


def chain(length: int) -> Document:
    document = Document()
    graph = document.graph
    nodes = [graph.add_node("Input", settings={"shape": ("batch", 4), "dtype": "float32"})]
    for index in range(length - 2):
        type_name, settings = LINKS[index % len(LINKS)]
        nodes.append(graph.add_node(type_name, settings=settings))
    nodes.append(graph.add_node("Loss"))
    for source, target in pairwise(nodes):
        graph.connect(source.id, target.id, 0)
    for index, node in enumerate(nodes):
        row, column = divmod(index, COLUMNS)
        document.positions.put(node.id, (column * COLUMN_PITCH, row * ROW_PITCH))
    return document


def widen_first_layer(document: Document) -> None:
    layer = document.graph.of_type("Dense")[0]
    document.set_settings(layer.id, {"units": layer.settings["units"] + 1})


def seconds_after_edit(document: Document, analyze: Callable[[], object]) -> float:
    widen_first_layer(document)
    started = time.perf_counter()
    analyze()
    return time.perf_counter() - started


def watch(window: MainWindow, act: Callable[[], object]) -> tuple[float, float]:
    """The longest gap between turns of the event loop, and the time until all is drawn."""
    loop, ticks, turns_left = QEventLoop(), [time.perf_counter()], 5

    def tick() -> None:
        nonlocal turns_left
        ticks.append(time.perf_counter())
        if len(ticks) == 2:
            act()
        elif window.session.diagnosis.is_current and not window.session.engine.is_busy:
            turns_left -= 1  # repainting takes a few more
            if not turns_left:
                loop.quit()

    timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    return max(later - earlier for earlier, later in pairwise(ticks)), ticks[-1] - ticks[1]


def report_analysis() -> None:
    print("| Nodes | Full analysis, ms | Outline, ms |\n|---|---|---|")
    for size in SIZES:
        document = chain(size)
        assert not analyze_document(document, {}).errors
        full, quick = (
            statistics.median(
                seconds_after_edit(document, partial(analyze, document, {})) for _ in range(ROUNDS)
            )
            for analyze in (analyze_document, outline)
        )
        print(f"| {size:,} | {full * 1e3:,.0f} | {quick * 1e3:,.0f} |")


def report_window(window: MainWindow) -> None:
    print("\n| Nodes | View | Longest stall, ms: median | Worst | Edit to findings, ms |")
    print("|---|---|---|---|---|")
    workspace, canvas = window.session.workspace, window.pages.canvas
    views = {"100%": partial(canvas.look_at, 1.0, QPointF(400, 200)), "whole": canvas.fit_all}
    for size in SIZES:
        document = chain(size)
        watch(window, partial(workspace.open, document, "chain"))
        edit = partial(workspace.edit, "Widen", partial(widen_first_layer, document))
        for name, show in views.items():
            watch(window, show)
            stalls, waits = zip(*(watch(window, edit) for _ in range(ROUNDS)), strict=True)
            figures = statistics.median(stalls), max(stalls), statistics.median(waits)
            print(f"| {size:,} | {name} | {' | '.join(f'{s * 1e3:,.0f}' for s in figures)} |")


def main() -> None:
    report_analysis()
    application = QApplication(["gradloom", "-platform", "offscreen"])
    apply_theme(application)
    with running_workers() as workers:
        window = MainWindow(Session(*workers))
        gc.freeze()  # as the editor does
        window.resize(1366, 768)
        window.show()
        report_window(window)
        window.session.workspace.undo_stack.setClean()
        window.close()


if __name__ == "__main__":
    main()
