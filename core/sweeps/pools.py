"""Where trials run: in worker processes here, or on a Ray cluster."""

import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from gradloom.core.base.array_cache import is_on_disk
from gradloom.core.base.errors import RunError
from gradloom.core.base.lazy_arrays import as_lazy
from gradloom.core.base.limits import free_memory
from gradloom.core.base.processes import Returned, WorkerProcess
from gradloom.core.engine.devices import gpu_status
from gradloom.core.sweeps.messages import (
    HandedBack,
    PoolFault,
    Ready,
    SweepSetup,
    TrialReport,
    TrialSpec,
    failure,
)
from gradloom.core.sweeps.relay import RayRelay, cluster_fault, join_cluster
from gradloom.core.sweeps.trial import TrialWorker

_WORKER_BYTES = 400 * 1024**2
_COPIES_OF_THE_DATA = 3
_MOST_FALSE_STARTS = 3
_SECONDS_TO_CONNECT = 45
_QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ADDRESS": "",  # which would redirect 'auto'
    # Or Ray looks for this machine's address by aiming a socket at a public DNS server. The
    # cluster's own node here knows that address already.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

_log = logging.getLogger(__name__)


class TrialPool(ABC):
    """Runs trials at once. Each gets a last report, unless `poll` raises a RunError."""

    def __init__(self) -> None:
        self._inbox: SimpleQueue[tuple[WorkerProcess[Any], Any]] = SimpleQueue()

    @property
    @abstractmethod
    def has_room(self) -> bool: ...

    @abstractmethod
    def start(self, trial: TrialSpec) -> None: ...

    @abstractmethod
    def stop(self, number: int) -> None: ...

    @abstractmethod
    def poll(self, seconds: float) -> list[TrialReport]: ...

    @abstractmethod
    def close(self) -> None: ...

    def _deliver(self, sender: WorkerProcess[Any], message: object) -> None:
        self._inbox.put((sender, message))

    def _received(self, seconds: float) -> list[tuple[WorkerProcess[Any], Any]]:
        """All messages so far with their senders, after waiting this long for the first."""
        try:
            first = self._inbox.get(timeout=seconds)
        except Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]


class LocalPool(TrialPool):
    """Worker processes on this machine, each started when a trial first needs it.

    Under `auto` only one of them may start the GPU. The others hand back the trials that are large
    enough for it, which then take turns. So a trial's device follows from its settings alone.
    """

    def __init__(self, shared: SweepSetup, workers: int | None, trials: int) -> None:
        from gradloom.core.engine.cpu.thread_pool import thread_count

        super().__init__()
        cores = thread_count()
        self._size = min(workers or _usual_workers(shared, cores), trials)
        self._cores, self._device = cores, shared.device
        self._gpu_worker: WorkerProcess[TrialWorker] | None = None
        self._waiting: deque[TrialSpec] = deque()
        """For the GPU's worker."""
        self._shared = shared
        self._trials: dict[WorkerProcess[TrialWorker], TrialSpec | None] = {}
        self._calls: dict[int, tuple[WorkerProcess[TrialWorker], int]] = {}
        """By a trial's number, its worker and the number of the call."""
        self._ready: set[WorkerProcess[TrialWorker]] = set()
        self._false_starts = 0

    @property
    def has_room(self) -> bool:
        running = sum(trial is not None for trial in self._trials.values())
        return running + len(self._waiting) < self._size

    def start(self, trial: TrialSpec) -> None:
        idle = (w for w, held in self._trials.items() if held is None and w is not self._gpu_worker)
        worker = next(idle, None) or self._new_worker(max(self._cores // self._size, 1))
        if self._device == "auto" and self._size > 1:
            self._assign(worker, trial, worker.call(TrialWorker.run_if_small, trial))
        else:
            self._assign(worker, trial, worker.call(TrialWorker.run, trial, self._device))

    def _new_worker(self, threads: int) -> WorkerProcess[TrialWorker]:
        return WorkerProcess(
            "TrialWorker",
            partial(TrialWorker, self._shared),
            self._deliver,
            environment={"GRADLOOM_THREADS": str(threads)},
            is_quiet=True,
        )

    def _assign(self, worker: WorkerProcess[TrialWorker], trial: TrialSpec, call: int) -> None:
        self._trials[worker] = trial
        self._calls[trial.number] = worker, call

    def _take_back(self, trial: TrialSpec) -> None:
        if gpu_status().available:
            self._waiting.append(trial)
        else:
            self._device = "cpu"
            self.start(trial)

    def _keep_gpu_busy(self) -> None:
        worker = self._gpu_worker
        if worker is None or worker not in self._trials:
            # It has every core, for a trial that proves too large for the card.
            worker = self._gpu_worker = self._new_worker(self._cores)
        if self._trials.get(worker) is None:
            trial = self._waiting.popleft()
            self._assign(worker, trial, worker.call(TrialWorker.run, trial, "auto"))

    def stop(self, number: int) -> None:
        worker, call = self._calls[number]
        worker.cancel(call)

    def poll(self, seconds: float) -> list[TrialReport]:
        reports = []
        for worker, sent in self._received(seconds):
            message = sent.value if isinstance(sent, Returned) else sent
            if isinstance(message, PoolFault):
                raise RunError(message.message)
            if isinstance(message, Ready):
                self._ready.add(worker)
                self._false_starts = 0
            elif message is None:
                reports += self._on_death(worker)
            elif isinstance(message, HandedBack):
                self._trials[worker] = None
                self._take_back(message.trial)
            else:
                reports.append(message)
                if message.outcome is not None:
                    self._trials[worker] = None
        if self._waiting:
            self._keep_gpu_busy()
        return reports

    def close(self) -> None:
        while self._trials:
            self._trials.popitem()[0].close()

    def _on_death(self, worker: WorkerProcess[TrialWorker]) -> list[TrialReport]:
        """Fail a dead worker's trial, or start it again if the worker never got to it."""
        trial, ending = self._trials.pop(worker), worker.close()
        if trial is None:
            return []
        if worker in self._ready:
            cause = f"Its worker process ended with {ending}. It may have run out of memory."
            return [failure(trial.number, cause)]
        self._false_starts += 1
        if self._false_starts >= _MOST_FALSE_STARTS * self._size:
            raise RunError(
                f"The worker processes end with {ending} as they start. "
                "Try fewer workers, or set GRADLOOM_DEBUG=1 to see what they print."
            )
        self.start(trial)
        return []


class RayPool(TrialPool):
    """A Ray cluster, reached through a process of its own.

    Ray blocks while it connects, takes over signals and streams, and ends the whole process when
    it loses its cluster.
    """

    def __init__(self, shared: SweepSetup, workers: int | None, address: str) -> None:
        super().__init__()
        self._address, self._most = address, workers
        self._relay = WorkerProcess(
            "RayRelay",
            partial(join_cluster, address, shared),
            self._deliver,
            partial(cluster_fault, address),
            _QUIET_RAY,
            is_quiet=True,
        )
        self._unanswered = 0
        self._deadline: float | None = time.monotonic() + _SECONDS_TO_CONNECT
        self._slots = self._busy = 0

    @property
    def has_room(self) -> bool:
        return self._busy < min(self._slots, self._most or self._slots)

    def start(self, trial: TrialSpec) -> None:
        self._busy += 1
        self._unanswered += 1
        self._relay.call(RayRelay.start, trial)

    def stop(self, number: int) -> None:
        self._unanswered += 1
        self._relay.call(RayRelay.stop, number)

    def poll(self, seconds: float) -> list[TrialReport]:
        if not self._unanswered:
            self._unanswered = 1
            self._relay.call(RayRelay.poll)
        reports = []
        for _, message in self._received(seconds):
            if isinstance(message, PoolFault):
                raise RunError(message.message)
            if message is None:
                raise RunError(f"The Ray cluster at {self._address} was lost. Is its head running?")
            if isinstance(message, Returned):
                self._unanswered -= 1
            elif isinstance(message, Ready):
                self._slots, self._deadline = message.slots, None
                if not message.slots:
                    _log.warning("No node of the Ray cluster can run a trial. Waiting for one.")
            else:
                reports.append(message)
                self._busy -= message.outcome is not None
        if self._deadline is not None and time.monotonic() > self._deadline:
            raise RunError(
                f"Ray did not answer at {self._address} within {_SECONDS_TO_CONNECT} s. Give the "
                "address that 'ray start --head' printed, on a machine that is in that cluster."
            )
        return reports

    def close(self) -> None:
        self._relay.close()


def _usual_workers(shared: SweepSetup, cores: int) -> int:
    """The number of workers: one for each core, as far as the memory goes; one for a GPU."""
    if shared.device == "cuda":
        return 1
    arrays = shared.dataset.named_arrays.values() if shared.dataset else ()
    data_bytes = sum(a.nbytes for a in arrays if as_lazy(a) is None and not is_on_disk(a))
    return max(min(cores, free_memory() // (_WORKER_BYTES + _COPIES_OF_THE_DATA * data_bytes)), 1)
