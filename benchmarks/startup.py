"""Times the editor from the start of its process to its first painted window.

python -m benchmarks.startup

The limit is 1.5 times what a bare PySide6 and pyqtgraph window takes, plus one second.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 5

# Both programs run the same watcher, from the moment that they enter the event loop.
WATCHER = """
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication, QMainWindow

class Watcher(QObject):
    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint:
            QApplication.instance().removeEventFilter(self)
            QTimer.singleShot(0, report)  # once the whole window is painted
        return False

def report():
    print("painted", flush=True)
    QApplication.exit()

def watched_loop(application, loop=QApplication.exec):
    application.installEventFilter(Watcher(application))
    for window in application.topLevelWidgets():
        window.update()
    return loop()

QApplication.exec = watched_loop
"""
PROGRAMS = {
    "bare": """
import pyqtgraph
application = QApplication([])
window = QMainWindow()
window.setCentralWidget(pyqtgraph.PlotWidget())
window.resize(1366, 768)
window.show()
application.exec()
""",
    "gradloom": """
from gradloom.app.cli import main
main(["edit"])
""",
}


def seconds_to_paint(program: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        own = {f"GRADLOOM_{kind}_DIR": folder for kind in ("CONFIG", "STATE", "DATA")}
        own["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-c", WATCHER + program], stdout=subprocess.PIPE, env=os.environ | own
        ) as process:
            assert process.stdout is not None
            if process.stdout.readline().strip() != b"painted":
                raise SystemExit("No window appeared. With no display: QT_QPA_PLATFORM=offscreen")
            return time.perf_counter() - start


def main() -> None:
    rounds = [[seconds_to_paint(p) for p in PROGRAMS.values()] for _ in range(ROUNDS + 1)]
    bare, editor = map(statistics.median, zip(*rounds[1:], strict=True))  # the first fills caches
    limit = 1.5 * bare + 1
    print(f"Bare window {bare:.2f} s, Gradloom {editor:.2f} s, limit {limit:.2f} s")
    if editor > limit:
        raise SystemExit("Gradloom starts too slowly.")


if __name__ == "__main__":
    main()
