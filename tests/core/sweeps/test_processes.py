import os
import time
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest

from gradloom.core.base import processes
from gradloom.core.base.mapped import MappedFile, Region, location_of
from gradloom.core.base.messages import Message
from gradloom.core.base.processes import Returned, WorkerProcess


def wait_for_cancel():
    processes.send("waiting")
    while not processes.is_cancelled():
        time.sleep(0.01)
    return "cancelled"


@pytest.fixture
def worker():
    """A process whose service is a list. `next()` waits for its next message."""
    inbox = SimpleQueue()
    process = WorkerProcess("test", list, lambda _, message: inbox.put(message), repr)
    process.next = lambda: inbox.get(timeout=120)
    yield process
    process.close()


def test_calls_are_answered_in_order_whatever_they_print_or_raise(worker):
    large = np.arange(100_000.0).reshape(-1, 4).T
    worker.call(list.append, 7)
    worker.run(print, "noise", flush=True)
    worker.run(divmod, 1, 0)
    worker.run(np.negative, large)
    worker.call(list.pop)
    assert [worker.next(), worker.next()] == [Returned(None)] * 2
    assert "ZeroDivisionError" in worker.next()
    np.testing.assert_array_equal(worker.next().value, -large)
    assert worker.next() == Returned(7)


def reads_nothing():
    return os.path.samestat(os.fstat(0), Path(os.devnull).stat()) and os.read(0, 1) == b""


def test_descriptor_0_is_the_null_device(worker):
    """On Windows, loading a library hangs while another thread waits on standard input."""
    worker.run(reads_nothing)
    assert worker.next() == Returned(True)


def test_a_cancellation_reaches_only_its_call_and_a_death_is_told(worker):
    first = worker.run(wait_for_cancel)
    worker.run(processes.is_cancelled)
    assert worker.next() == "waiting"
    worker.cancel(first)
    assert [worker.next(), worker.next()] == [Returned("cancelled"), Returned(False)]
    worker.run(os._exit, 3)
    assert worker.next() is None
    assert worker.close() == "status 3"


def test_large_arrays_travel_as_handles_in_both_directions(worker, tmp_path):
    path = tmp_path / "file"
    np.arange(100_000.0).tofile(path)
    ours = MappedFile.open(path).array(Region(80, np.dtype(float), (300, 200)))
    if os.name == "posix":
        path.unlink()
    assert sum(map(len, Message.of([ours, ours.T[1:]]).parts)) < 1000
    worker.run(np.sum, ours.T[1:])
    worker.run(np.asarray, ours)
    worker.run(np.tile, ours, 40)
    assert worker.next().value == np.arange(10.0, 60_010).reshape(300, 200)[:, 1:].sum()
    assert worker.next().value is ours
    theirs = worker.next().value
    worker.close()
    assert location_of(theirs)[0].path is None
    np.testing.assert_array_equal(theirs, np.tile(ours, 40))
