"""`gradloom [FILE]`: opens the editor, or shows what can be done without a display."""

from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.commands.train import train
from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.loading import loading_modules
from gradloom.app.cli.options import FILE_HELP, open_graph
from gradloom.app.cli.output import say
from gradloom.app.system.interrupts import hold_interrupts, received_signal


def edit(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help=f"{FILE_HELP} Or data to import.")
    ] = None,
) -> None:
    """Open the editor."""
    from gradloom.app.system.display import display_problem
    from gradloom.core.data.readers.files import DOWNLOAD_PREFIX
    from gradloom.core.exchange.files import detect_format
    from gradloom.core.exchange.hub.names import HUB_PREFIX

    problem = display_problem()
    # A mistyped command or path is reported here. The window reports on a file's contents itself.
    downloads = DOWNLOAD_PREFIX, HUB_PREFIX
    if file is not None and not Path(file).exists() and not file.startswith(downloads):
        open_graph(file)
    if problem is None:
        hold_interrupts()  # the editor answers them itself
        with loading_modules():
            from gradloom.app.window.launch import run_editor

        if received_signal() is not None:
            raise KeyboardInterrupt
        raise typer.Exit(run_editor(file))
    if file is not None:
        is_graph = file.startswith(("example:", "lesson:")) or detect_format(Path(file)) is not None
        command = f"train {file}" if is_graph else f"new {file} --out model.json"
        if file.startswith(HUB_PREFIX):
            command = f"summary {file}"
        raise UsageError(f"{problem}\nTo work in the terminal, run: gradloom {command}")
    say(f"{problem}\nTraining the digits example in the terminal instead.")
    train("example:digits")
