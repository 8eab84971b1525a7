"""Makes arrays from the rows of others, a block at a time, and on disk if they are large."""

import math
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from gradloom.core.base.array_cache.entries import Entry, derived
from gradloom.core.base.array_cache.files import adjoined, new_array, release_pages
from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import RowFunction, blocks_of, read_rows, row_blocks


def mapped_rows(
    function: RowFunction,
    array: Array,
    key: object,
    subject: str = "Holding it",
    report: Callable[[int], None] | None = None,
) -> Array:
    """`function(array)`, for a function that treats each row by itself, and that `key` names."""

    def make() -> Entry:
        first = function(array[:1])
        result = new_array((len(array), *first.shape[1:]), first.dtype, subject)
        for part in row_blocks(len(array), max(first.size, math.prod(array.shape[1:]))):
            result[part] = function(read_rows(array, part))
            release_pages(result)
            if report is not None:
                report(part.stop)
        return Entry({"rows": result})

    return derived(key, [array], make).arrays["rows"]


def joined_rows(pieces: Sequence[Array], subject: str) -> Array:
    """`np.concatenate(pieces)`."""

    def make() -> Entry:
        shape = sum(map(len, pieces)), *pieces[0].shape[1:]
        whole = new_array(shape, np.result_type(*pieces), subject)
        start = 0
        for block in chain.from_iterable(map(blocks_of, pieces)):
            whole[start : start + len(block)] = block
            release_pages(whole)
            start += len(block)
        return Entry({"rows": whole})

    view = adjoined(pieces)
    return derived("joined", pieces, make).arrays["rows"] if view is None else view
