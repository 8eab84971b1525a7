"""polars and calamine are written in Rust, and panic on some damaged files."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STDERR = 2
_redirecting = threading.RLock()


class PanicError(Exception):
    """A panic as an ordinary exception, which the libraries' own are not."""


@contextmanager
def panics_caught() -> Iterator[None]:
    with _redirecting, _stderr_held_back():
        try:
            yield
        except BaseException as error:
            # Each library has a class of its own for it, and calamine's cannot be imported.
            if type(error).__name__ != "PanicException":
                raise
            raise PanicError(str(error)) from None


@contextmanager
def _stderr_held_back() -> Iterator[None]:
    """Rust prints a panic before it raises. What is printed gets through only if all goes well."""
    with ExitStack() as stack:
        try:
            held = stack.enter_context(tempfile.TemporaryFile())
            real = stack.enter_context(os.fdopen(os.dup(_STDERR), "wb", buffering=0))
        except OSError:  # there is no stderr, or no folder for temporary files
            held = None
        if held is None:
            yield
            return
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(real.fileno(), _STDERR)
        held.seek(0)
        with suppress(OSError):
            real.write(held.read())
