"""Where trials run: in worker processes here, or on a Ray cluster."""

import logging
import time
from abc import ABC, abstractmethod
from queue import SimpleQueue

from gradloom.core.base.errors import RunError
from gradloom.core.base.limits import free_memory
from gradloom.core.sweeps.messages import Job, Ready, Report, Shared, Stop, Trouble, failure
from gradloom.core.sweeps.processes import Child, Inbox, drained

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
    """Each job that is started gets a last report, unless `poll` raises a RunError."""

    @property
    @abstractmethod
    def has_room(self) -> bool: ...

    @abstractmethod
    def start(self, job: Job) -> None: ...

    @abstractmethod
    def stop(self, number: int) -> None: ...

    @abstractmethod
    def poll(self, seconds: float) -> list[Report]: ...

    @abstractmethod
    def close(self) -> None: ...


class LocalPool(TrialPool):
    def __init__(self, shared: Shared, workers: int | None, trials: int) -> None:
        from gradloom.core.engine.cpu.thread_pool import thread_count

        cores = thread_count()
        self._size = min(workers or _usual_workers(shared, cores), trials)
        self._environment = {"GRADLOOM_THREADS": str(max(cores // self._size, 1))}
        self._shared = shared
        self._inbox: Inbox = SimpleQueue()
        self._jobs: dict[Child, Job | None] = {}
        self._ready: set[Child] = set()
        self._false_starts = 0

    @property
    def has_room(self) -> bool:
        return sum(job is not None for job in self._jobs.values()) < self._size

    def start(self, job: Job) -> None:
        worker = next((worker for worker, held in self._jobs.items() if held is None), None)
        if worker is None:
            worker = Child("gradloom.core.sweeps.worker", self._inbox, self._environment)
            worker.send(self._shared)
        self._jobs[worker] = job
        worker.send(job)

    def stop(self, number: int) -> None:
        for worker, job in self._jobs.items():
            if job is not None and job.number == number:
                worker.send(Stop(number))

    def poll(self, seconds: float) -> list[Report]:
        reports = []
        for worker, message in drained(self._inbox, seconds):
            if isinstance(message, Trouble):
                raise RunError(message.message)
            if isinstance(message, Ready):
                self._ready.add(worker)
                self._false_starts = 0
            elif message is None:
                reports += self._bury(worker)
            else:
                reports.append(message)
                if message.outcome is not None:
                    self._jobs[worker] = None
        return reports

    def close(self) -> None:
        while self._jobs:
            self._jobs.popitem()[0].end()

    def _bury(self, worker: Child) -> list[Report]:
        job, ending = self._jobs.pop(worker), worker.end()
        if job is None:
            return []
        if worker in self._ready:
            cause = f"Its worker process ended with {ending}. It may have run out of memory."
            return [failure(job.number, cause)]
        self._false_starts += 1
        if self._false_starts >= _MOST_FALSE_STARTS * self._size:
            raise RunError(
                f"The worker processes end with {ending} as they start. "
                "Try fewer workers, or set GRADLOOM_DEBUG=1 to see what they print."
            )
        self.start(job)
        return []


class RayPool(TrialPool):
    """Talks to Ray through a process of its own, because Ray blocks while it connects, takes over
    signals and streams, and ends the whole process when it loses its cluster."""

    def __init__(self, shared: Shared, workers: int | None, address: str) -> None:
        self._address, self._most = address, workers
        self._inbox: Inbox = SimpleQueue()
        self._relay = Child("gradloom.core.sweeps.relay", self._inbox, _QUIET_RAY)
        self._relay.send((address, shared))
        self._deadline: float | None = time.monotonic() + _SECONDS_TO_CONNECT
        self._slots = self._busy = 0

    @property
    def has_room(self) -> bool:
        return self._busy < min(self._slots, self._most or self._slots)

    def start(self, job: Job) -> None:
        self._busy += 1
        self._relay.send(job)

    def stop(self, number: int) -> None:
        self._relay.send(Stop(number))

    def poll(self, seconds: float) -> list[Report]:
        reports = []
        for _, message in drained(self._inbox, seconds):
            if isinstance(message, Trouble):
                raise RunError(message.message)
            if message is None:
                raise RunError(f"The Ray cluster at {self._address} was lost. Is its head running?")
            if isinstance(message, Ready):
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
        self._relay.end()


def _usual_workers(shared: Shared, cores: int) -> int:
    """One for each core, as far as the memory goes. A GPU is best left to one."""
    if shared.device == "cuda":
        return 1
    arrays = shared.dataset.named_arrays.values() if shared.dataset else ()
    data_bytes = sum(array.nbytes for array in arrays)
    return max(min(cores, free_memory() // (_WORKER_BYTES + _COPIES_OF_THE_DATA * data_bytes)), 1)
