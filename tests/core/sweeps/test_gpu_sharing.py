"""A sweep starts the GPU in one process at most. Its workers here are stand-ins."""

from types import SimpleNamespace

import pytest

from gradloom.core.base import processes
from gradloom.core.base.processes import Returned
from gradloom.core.data import load_dataset
from gradloom.core.engine import devices
from gradloom.core.engine.cpu import thread_pool
from gradloom.core.sweeps import pools
from gradloom.core.sweeps.messages import HandedBack, SweepSetup, TrialReport, TrialSpec
from gradloom.core.sweeps.trial import TrialWorker
from tests.core.sweeps.sweeping import marked

CORES, TRIALS = 4, 12


def run_pool(monkeypatch, device, is_large, has_gpu=True):
    """By its number, the worker and the device of each trial."""
    places = {}

    class Worker:
        def __init__(self, name, make_service, deliver, **options):
            self._deliver = deliver

        def call(self, method, trial, device=None):
            if method is TrialWorker.run_if_small and is_large(trial.number):
                self._deliver(self, Returned(HandedBack(trial)))
            else:
                places[trial.number] = self, device or "cpu"
                self._deliver(self, Returned(TrialReport(trial.number, outcome="finished")))

    def gpu_status():
        assert any(map(is_large, range(TRIALS))), "small trials need no CUDA"
        return SimpleNamespace(available=has_gpu)

    monkeypatch.setattr(pools, "WorkerProcess", Worker)
    monkeypatch.setattr(pools, "gpu_status", gpu_status)
    monkeypatch.setattr(pools, "free_memory", lambda: 1 << 40)
    monkeypatch.setattr(thread_pool, "thread_count", lambda: CORES)
    pool = pools.LocalPool(SweepSetup(None, None, device, 1), None, TRIALS)
    unstarted, ended = list(range(TRIALS)), []
    for _ in range(3 * TRIALS):
        while unstarted and pool.has_room:
            pool.start(TrialSpec(unstarted.pop(0), {}))
        ended += [report.number for report in pool.poll(0)]
    assert sorted(ended) == list(range(TRIALS))
    return places


@pytest.mark.parametrize(
    ("device", "is_large"),
    [("auto", lambda n: True), ("auto", lambda n: n % 3 == 0), ("cuda", lambda n: True)],
)
def test_large_trials_take_turns_in_one_process(device, is_large, monkeypatch):
    places = run_pool(monkeypatch, device, is_large)
    assert all((asked != "cpu") == is_large(n) for n, (_, asked) in places.items())
    assert len({worker for worker, asked in places.values() if asked != "cpu"}) == 1


@pytest.mark.parametrize("are_large", [False, True])
def test_trials_that_get_no_gpu_use_every_core(are_large, monkeypatch):
    places = run_pool(monkeypatch, "auto", lambda n: are_large, has_gpu=False)
    assert {asked for _, asked in places.values()} == {"cpu"}
    assert len({worker for worker, _ in places.values()}) == CORES


def test_a_worker_hands_a_large_trial_back_before_it_starts_cuda(monkeypatch):
    monkeypatch.setattr(processes, "send", lambda message: None)
    monkeypatch.setattr(devices.requirements, "has_extra", lambda: True)
    monkeypatch.setattr(devices, "is_worth_a_gpu", lambda work, runs: True)
    monkeypatch.setattr(devices, "_gpu_is_sound", pytest.fail)
    document, trial = marked("xor", {}), TrialSpec(1, {})
    worker = TrialWorker(SweepSetup(document, load_dataset(document), "auto", 1))
    assert worker.run_if_small(trial) == HandedBack(trial)
