"""What the Write panel costs a language model's training in the real window.

    python -m benchmarks.write_panel [FILE] [--seconds 12] [--rounds 2]

The model trains with the panel behind another tab and then in view, in turn. With no display, set
QT_QPA_PLATFORM=offscreen.
"""

import argparse
import os
import statistics
import tempfile
from dataclasses import replace

from PySide6.QtWidgets import QApplication

from benchmarks.previews import ENDLESS, rates, while_training
from benchmarks.tables import print_table
from benchmarks.window_speed import wait
from gradloom.app.generation.text.panel import WritePanel
from gradloom.app.session.session import Session
from gradloom.app.widgets.theme import apply_theme
from gradloom.app.window.launch import running_workers
from gradloom.app.window.main_window import MainWindow


def measure(window: MainWindow, tab: str, seconds: float) -> tuple[float, int]:
    """The steps a second with this tab in front, and how many texts were written meanwhile."""
    session, panel = window.session, window.findChild(WritePanel)
    assert panel is not None
    writer, speeds, editions = panel.writer, list[float](), set[int]()

    def note() -> None:
        if writer.passage is not None:
            editions.add(writer.passage.edition)

    def run() -> None:
        window.docks[tab].bring_up()
        editions.clear()
        note()
        speeds.append(rates(session, seconds).steps)
        writer.updated.disconnect(note)

    writer.updated.connect(note)
    while_training(session, run)
    return speeds[0], max(len(editions) - 1, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", default="example:gpt")
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--rounds", type=int, default=2)
    options, tabs = parser.parse_args(), ("Inspector", "Write")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({f"GRADLOOM_{kind}_DIR": folder for kind in ("CONFIG", "STATE", "DATA")})
        application = QApplication(["gradloom"])
        apply_theme(application)
        with running_workers() as workers:
            window = MainWindow(session := Session(*workers))
            window.resize(1920, 1080)
            window.show()
            session.open(options.file)
            wait(lambda: session.workspace.data is not None and session.diagnosis.is_current)
            document = session.workspace.document
            document.training = replace(document.training, epochs=ENDLESS, patience=None)
            rounds = [
                [measure(window, tab, options.seconds) for tab in tabs]
                for _ in range(options.rounds)
            ]
            session.workspace.undo_stack.setClean()
            window.close()
    rows = [
        [tab, *(f"{statistics.median(figures):.1f}" for figures in zip(*found, strict=True))]
        for tab, found in zip(tabs, zip(*rounds, strict=True), strict=True)
    ]
    titles = "Tab in front", "Steps a second", f"Texts in {options.seconds:g} s"
    print_table(f"Training {options.file}", titles, rows)


if __name__ == "__main__":
    main()
