"""Turns Ctrl-C, and the signals to end, into a KeyboardInterrupt at a moment when that is safe.

Python would raise it anywhere: in an extension's start-up or a callback from LLVM, which then
crash; in a destructor, which prints it and carries on; or in the code that is saving the work.
"""

import _thread
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]

_FRAGILE_MODULES = ("importlib._bootstrap", "_frozen_importlib", "llvmlite.binding")
_RETRY_SECONDS = 0.005

_received: int | None = None
_is_held = True
_is_owed = False


def signalled_status(number: int) -> int:
    """The exit status that shells give a process which this signal ends."""
    return 128 + number


# That of a process which SIGPIPE ends. Windows has no name for the signal.
CLOSED_PIPE_STATUS = signalled_status(13)


def received_signal() -> int | None:
    return _received


@contextmanager
def answering_signals(until_exit: bool) -> Iterator[None]:
    """Installs the signal handlers.

    Interrupts are held, except where `interruptible` lets them in. With `until_exit` they are
    ignored afterwards, so that Python can shut down in peace.
    """
    global _received, _is_held, _is_owed
    report_unraisable = sys.unraisablehook

    def raise_again(lost: "sys.UnraisableHookArgs") -> None:
        global _is_owed
        if _received is not None and isinstance(lost.exc_value, KeyboardInterrupt):
            _is_owed = True
            _thread.start_new_thread(_retry, ())
        elif _received is None:  # or it is an object that the interrupt left half made
            report_unraisable(lost)

    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    sys.unraisablehook = raise_again
    for number, handler in before.items():
        if handler is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _on_signal)
    try:
        yield
    finally:
        _is_held, _is_owed = True, False
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if until_exit else handler)
        if not until_exit:
            sys.unraisablehook, _received = report_unraisable, None


@contextmanager
def interruptible() -> Iterator[None]:
    """Lets interrupts in. One that has been held is raised at once."""
    global _is_held
    was_held, _is_held = _is_held, False
    try:
        if _is_owed:
            _interrupt()
        yield
    finally:
        _is_held = was_held


def hold_interrupts() -> None:
    """Holds interrupts for the rest of the command, except in its `interruptible` parts."""
    global _is_held
    _is_held = True


def _on_signal(number: int, frame: FrameType | None) -> None:
    global _received, _is_owed
    _received, _is_owed = _received or number, True
    if _is_held or _is_cleaning_up():
        return
    if _is_fragile(frame):
        _thread.start_new_thread(_retry, ())  # threading takes locks, which a handler must not
    else:
        _interrupt()


def _interrupt() -> None:
    global _is_owed
    _is_owed = False
    raise KeyboardInterrupt


def _retry() -> None:
    time.sleep(_RETRY_SECONDS)
    if _is_owed and _received is not None:
        _thread.interrupt_main(signal.Signals(_received))


def _is_cleaning_up() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _is_fragile(frame: FrameType | None) -> bool:
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(_FRAGILE_MODULES):
            return True
        frame = frame.f_back
    return False
