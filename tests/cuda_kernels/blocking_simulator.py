"""Importing this makes the simulator's threads sleep at a barrier, where numba polls them.

The polling holds the GIL, and so takes most of the time of a simulated kernel.
"""

import importlib
import threading

import numpy as np

from gradloom.cuda_kernels.runtime import cuda

_DIVERGENT_SECONDS = 60
_simulator = importlib.import_module(f"{cuda.__name__}.simulator.kernel")


def _run_block(manager, block, *arguments):
    positions, errors = list(np.ndindex(*manager._block_dim)), []
    barrier = threading.Barrier(len(positions), timeout=_DIVERGENT_SECONDS)

    def run_thread():
        try:
            manager._f(*arguments)
        except Exception as error:
            errors.append(error)
            barrier.abort()

    threads = [
        _simulator.BlockThread(run_thread, manager, block, position, False)
        for position in positions
    ]
    for thread in threads:
        thread.syncthreads = barrier.wait
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


_simulator.BlockManager.run = _run_block
