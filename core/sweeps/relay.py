"""The process that holds a sweep's connection to Ray, and runs its trials as tasks."""

import time
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from gradloom.core.base.errors import GradloomError, RunError
from gradloom.core.base.processes import send
from gradloom.core.sweeps.addresses import require_listener
from gradloom.core.sweeps.messages import (
    PoolFault,
    Ready,
    SweepSetup,
    TrialReport,
    TrialSpec,
    described,
    failure,
)
from gradloom.core.sweeps.trial import run_trial

_RETRIES = 3
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_COUNTS = 2


class Mailbox:
    """An actor beside the relay. Tasks leave reports there, and learn whether to go on."""

    def __init__(self) -> None:
        self._reports: list[TrialReport] = []
        self._stopped: set[int] = set()

    def post(self, report: TrialReport) -> bool:
        self._reports.append(report)
        return report.number not in self._stopped

    def stop(self, number: int) -> None:
        self._stopped.add(number)

    def collect(self) -> list[TrialReport]:
        reports, self._reports = self._reports, []
        return reports


def gradloom_trial(
    shared: SweepSetup, trial: TrialSpec, mailbox: Any, release: str
) -> TrialReport | PoolFault:
    """The Ray task that trains one trial."""
    import ray

    if (found := version("gradloom")) != release:
        return PoolFault(f"A Ray node has Gradloom {found}. Install {release} on every node.")
    if not ray.get_gpu_ids():  # it may see a GPU all the same, as may every other task on its node
        shared = replace(shared, device="cpu")
    return run_trial(shared, trial, lambda report: bool(ray.get(mailbox.post.remote(report))))


def join_cluster(address: str, shared: SweepSetup) -> "RayRelay":
    try:
        _connect(address)
        return RayRelay(shared)
    except Exception as error:
        send(cluster_fault(address, error))
        raise


def cluster_fault(address: str, error: BaseException) -> PoolFault:
    if isinstance(error, GradloomError):
        return PoolFault(str(error))
    cure = "Check that it is running, with the same Python, Ray and Gradloom on every node."
    return PoolFault(f"Ray failed at {address} ({described(error)}). {cure}")


def _connect(address: str) -> None:
    require_listener(address)
    import ray

    try:
        ray.init(address, log_to_driver=False)
    except ConnectionError as error:
        raise RunError(
            f"Cannot join a Ray cluster at {address} ({described(error.__cause__ or error)}). This "
            "machine needs the cluster's token in ~/.ray/auth_token, and must be one of its nodes: "
            "see 'ray start --address HOST:PORT --num-cpus 0'."
        ) from None


class RayRelay:
    """The relay process's service. Its calls return nothing, and `send` what there is to tell."""

    def __init__(self, shared: SweepSetup) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._ray: Any = ray
        self._device = shared.device
        self._slots, self._gpus_each = self._count()
        if self._device == "cuda" and not self._slots:
            raise RunError("Cannot run on cuda: the Ray cluster has no GPU.")
        send(Ready(self._slots))
        self._shared = ray.put(shared)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._mailbox = self._ray.remote(
            num_cpus=0, scheduling_strategy=here, max_restarts=-1, max_task_retries=_RETRIES
        )(Mailbox).remote()
        # Ray gives each task with a GPU a fresh process only if the function itself asks for one.
        self._tasks = [
            self._ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES)(gradloom_trial)
            for gpus in (0, 1)
        ]
        self._running: dict[Any, int] = {}
        self._counted_at = time.monotonic()

    def start(self, trial: TrialSpec) -> None:
        arguments = self._shared, trial, self._mailbox, version("gradloom")
        self._running[self._tasks[self._gpus_each].remote(*arguments)] = trial.number

    def stop(self, number: int) -> None:
        self._mailbox.stop.remote(number)

    def poll(self) -> None:
        time.sleep(_POLL_SECONDS)
        self._pass_on_reports()
        if time.monotonic() > self._counted_at + _SECONDS_BETWEEN_COUNTS:  # nodes come and go
            before, self._counted_at = self._slots, time.monotonic()
            self._slots, self._gpus_each = self._count()
            if self._slots != before:
                send(Ready(self._slots))

    def _count(self) -> tuple[int, int]:
        """How many trials the cluster can run at once, and the GPUs of each."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        on_gpus = sum(int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes)
        if self._device == "cuda" or (self._device == "auto" and on_gpus):
            return on_gpus, 1
        return sum(int(node.get("CPU", 0)) for node in nodes), 0

    def _pass_on_reports(self) -> None:
        if not self._running:
            return
        ray, errors = self._ray, self._ray.exceptions
        ended, _ = ray.wait(list(self._running), num_returns=len(self._running), timeout=0)
        # Collected second, so that no report comes after its trial's result.
        for report in ray.get(self._mailbox.collect.remote()):
            send(report)
        for task in ended:
            number = self._running.pop(task)
            try:
                send(ray.get(task))
            except (
                errors.WorkerCrashedError,
                errors.NodeDiedError,
                errors.OutOfMemoryError,
                errors.ObjectLostError,
            ) as error:
                cause = f"Its worker died on each of its attempts ({type(error).__name__})."
                send(failure(number, cause))
