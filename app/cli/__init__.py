"""The `gradloom` command. Each command imports what it needs when it runs, so start-up is quick."""

import gc
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def loading_modules() -> Iterator[None]:
    """Modules are never garbage, yet scanning them takes a tenth of the time to start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    # Imported here, so that Ctrl-C while the libraries load gives no traceback.
    try:
        with loading_modules():
            from gradloom.app.cli.application import run_command

        run_command(arguments)
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
