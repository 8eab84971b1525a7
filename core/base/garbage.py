"""Keeps passes over large graphs linear."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """A pass makes many objects and frees none, so the collector would only rescan them."""
    if not gc.isenabled():  # whoever paused it, perhaps another thread, will resume it
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def set_survivors_aside() -> None:
    """Later collections pass over all that is alive now, such as a large graph just opened."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
