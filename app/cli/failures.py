"""Turns whatever goes wrong in a command into one message and an exit status."""

import os
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import wraps
from typing import Any

import typer

from gradloom.app.cli.output import labelled, messages, print_json
from gradloom.app.system.interrupts import CLOSED_PIPE_STATUS, hold_interrupts, received_signal
from gradloom.app.system.text import OUT_OF_MEMORY
from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.formats.output_file import OverwriteError

_INTERRUPTED = "Interrupted."


class Status(IntEnum):
    """The exit statuses of a command."""

    FAILED = 1
    """The graph or the run has errors."""
    BAD_INPUT = 2
    """Bad usage, or a file that cannot be read or written."""
    INTERRUPTED = 130
    """Ctrl-C, by the convention of shells."""


class UsageError(GradloomError):
    """A request that cannot be met, whatever the graph holds."""


def reporting_failures(command: Callable[..., object]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        try:
            try:
                command(**options)
            finally:
                hold_interrupts()
            print(end="", flush=True)
            return
        except (typer.Exit, typer.Abort, typer.BadParameter):
            raise  # typer deals with these quietly
        except BrokenPipeError:
            raise typer.Exit(CLOSED_PIPE_STATUS) from None
        except KeyboardInterrupt:
            status, message = Status.INTERRUPTED, _INTERRUPTED
        except OverwriteError as error:
            status, message = Status.BAD_INPUT, f"{error} Choose another name, or add --force."
        except (FileError, UsageError) as error:
            status, message = Status.BAD_INPUT, str(error)
        except GradloomError as error:
            status, message = Status.FAILED, str(error)
        except MemoryError:
            status, message = Status.FAILED, OUT_OF_MEMORY
        except Exception as error:
            if os.environ.get("GRADLOOM_DEBUG"):
                raise
            status, message = Status.FAILED, _unexpected(error)
        with suppress(OSError):  # no one is listening
            messages.print(labelled("error", message))
        if options.get("as_json"):
            with suppress(OSError):
                print_json({"error": message})
        raise typer.Exit(status)

    return run


def _unexpected(error: Exception) -> str:
    if received_signal() is not None:  # a library has made an error of its own of the interrupt
        return _INTERRUPTED
    return (
        f"Gradloom met an unexpected {type(error).__name__}: {error}\n"
        "Set GRADLOOM_DEBUG=1 to see where it happened."
    )
