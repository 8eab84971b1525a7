"""Runs the kernels in numba's simulator, which has to be chosen before numba is imported."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba_cuda")

VERIFY_WITHOUT_DESKTOP_PACKAGES = """
import sys
for name in "PySide6 pyqtgraph msgspec platformdirs polars charset_normalizer psutil".split():
    sys.modules[name] = None
import tests.cuda_kernels.blocking_simulator
from gradloom.app.cli import main
main(["devices", "--verify", "--json"])
"""


def simulate(*arguments):
    return subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )


def test_devices_verify_passes_without_the_desktop_packages():
    done = simulate("-c", VERIFY_WITHOUT_DESKTOP_PACKAGES)
    assert "Traceback" not in done.stderr, done.stderr
    checks = json.loads(done.stdout)["checks"]
    assert [check for check in checks if not check["passed"]] == []
    assert len(checks) > 100
    assert done.returncode == 0


def test_the_engine_on_a_simulated_gpu():
    """They share one process, since starting one takes longer than most of them do."""
    tests = Path(__file__).with_name("simulated_tests.py")
    done = simulate("-m", "pytest", "--noconftest", "--quiet", "-p", "no:cacheprovider", tests)
    assert done.returncode == 0, done.stdout + done.stderr
