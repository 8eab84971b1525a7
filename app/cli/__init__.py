"""The `gradloom` command. Each command imports what it needs when it runs, so start-up is quick."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from gradloom.app.cli.loading import loading_modules
from gradloom.app.system.interrupts import (
    CLOSED_PIPE_STATUS,
    answering_signals,
    interruptible,
    received_signal,
    signalled_status,
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    status: int | str | None = 0
    _redirect_as_utf8()
    with answering_signals(until_exit=arguments is None):
        with loading_modules():
            from gradloom.app.cli.application import run_command

        try:
            with interruptible():
                run_command(arguments)
        except SystemExit as stop:
            status = stop.code
        except KeyboardInterrupt:
            status = signalled_status(signal.SIGINT)
        except BrokenPipeError:
            status = CLOSED_PIPE_STATUS
        if (number := received_signal()) is not None:
            status = signalled_status(number)
        _drop_unwritable_output()
    raise SystemExit(status)


def _redirect_as_utf8() -> None:
    """Write UTF-8 to pipes and files.

    Windows would give a pipe or a file its code page, which lacks most letters.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _drop_unwritable_output() -> None:
    """Discard output that cannot be flushed.

    Python would try it again as it exits, and complain.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
