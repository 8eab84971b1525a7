"""Controls the garbage collector, whose scans would make passes over large graphs quadratic."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Disables the collector for a while.

    A pass makes many objects and frees none, so the collector would only rescan them.
    """
    if not gc.isenabled():  # whoever paused it, perhaps another thread, will resume it
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def set_survivors_aside() -> None:
    """Freezes all that is alive now, such as a large graph, so that collections skip it."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
