"""A real cluster: a head that trains nothing, so that every trial is on the node that is killed."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

from gradloom.core.base.cache import cache_folder
from tests.core.sweeps.sweeping import events_of, finish, marked, results, survivors, sweep_of

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


class Host:
    def __init__(self):
        script = Path(__file__).with_name("cluster_host.py")
        self.process = subprocess.Popen(
            [sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.started = set()

    def answer(self):
        line = next(line for line in self.process.stdout if line.startswith("answer"))
        self.note_processes()
        return line.split()[1]

    def order(self, word):
        print(word, file=self.process.stdin, flush=True)
        return self.answer()

    def note_processes(self):
        self.started.update(psutil.Process(self.process.pid).children(recursive=True))


@pytest.fixture
def host(monkeypatch):
    # Not tmp_path, which is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Even with reporting off, Ray's head asks the clouds' metadata addresses where it is unless
        # this file exists, and sends word that reporting is off unless it has no URL for that.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for name, value in {
            "GRADLOOM_CACHE_DIR": str(cache_folder()),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # takes 127.0.0.1, with no look outside
            "RAY_health_check_period_ms": "1000",
        }.items():
            monkeypatch.setenv(name, value)
        host = Host()
        try:
            yield host
        finally:
            host.note_processes()
            host.process.communicate(timeout=60)
        assert not survivors(host.started)


def test_a_killed_node_loses_no_trial_and_changes_no_score(host):
    variations = {"epochs": "3000,20", "first.units": "0,16"}
    document = marked("spirals", variations)
    local = finish(sweep_of(document))
    address, victim = host.answer(), None
    assert address.startswith("127.0.0.1:")
    with sweep_of(document, ray=address) as remote:
        for event in events_of(remote):
            host.note_processes()
            if victim is None and event.kind == "epoch" and event.trial.values["epochs"] == 3000:
                victim = event.trial.number
                assert host.order("kill") == "1", "the node was killed with a trial at work"
                host.order("add")
    assert remote.ended[victim].trial.state == "complete"
    assert results(remote) == results(local)
    assert sorted(state for _, _, state, *_ in results(remote)) == ["complete"] * 2 + ["failed"] * 2
    assert remote.best.setup.values.keys() == local.best.setup.values.keys()
    for key, weights in local.best.setup.values.items():
        np.testing.assert_array_equal(remote.best.setup.values[key], weights)
