"""One product of square matrices in each library, of which the fastest sets the floor."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np


def square_products(size: int, device: str) -> Iterator[Callable[[], object]]:
    """Functions that each multiply two float32 matrices, and wait for the result."""
    left, right = np.random.default_rng(0).random((2, size, size), np.float32)
    with suppress(ImportError):
        import torch

        first, second = (torch.from_numpy(matrix).to(device) for matrix in (left, right))
        yield lambda: float((first @ second)[0, 0])
        if device == "cpu" and torch.backends.mkldnn.is_available():  # oneDNN
            blocked = first.to_mkldnn(), second.to_mkldnn()
            yield lambda: torch.nn.functional.linear(*blocked)
    if device != "cpu":
        return
    yield lambda: left @ right
    from gradloom.core import ComputeGraph

    g = ComputeGraph(device)
    product = g.add_node("MatMul", g.add_input(left.shape, name="x"), g.add_input(right, True))
    runner = g.compile([product])
    yield lambda: runner.run({"x": left})
