"""Runs the kernels in numba's simulator, which has to be chosen before numba is imported."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("numba_cuda")

WITHOUT_DESKTOP_PACKAGES = """
import sys
for name in ("PySide6", "pyqtgraph", "msgspec", "platformdirs", "polars", "charset_normalizer"):
    sys.modules[name] = None
"""

CLASSIFIER = """
import numpy as np
from gradloom.core import *

def classifier(units=3):
    g = ComputeGraph()
    x, y = g.add_input(("batch", 4), name="x"), g.add_input(("batch",), name="y", dtype="int64")
    hidden = g.add_node("Tanh", g.add_node("Dense", x, units=units, name="hidden"))
    g.add_node("CrossEntropy", g.add_node("Dense", hidden, units=3), y)
    return g

rng = np.random.default_rng(0)
data = {"x": rng.normal(size=(9, 4)), "y": rng.integers(0, 3, 9)}

def train(device, data=data):
    g = classifier()
    run = fit(g, data, optimizer=Adam(0.05), batch_size=3, epochs=2, device=device, validation=0.2)
    return run, g
"""


def simulate(source):
    done = subprocess.run(
        [sys.executable, "-c", source],
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_devices_verify_passes_without_the_desktop_packages():
    command = "from gradloom.app.cli import main; main(['devices', '--verify', '--json'])"
    done = simulate(WITHOUT_DESKTOP_PACKAGES + command)
    checks = json.loads(done.stdout)["checks"]
    assert [check for check in checks if not check["passed"]] == []
    assert len(checks) > 100
    assert done.returncode == 0


def test_training_gives_the_cpus_numbers():
    done = simulate(
        CLASSIFIER
        + """
(cpu, on_cpu), (gpu, on_gpu) = train("cpu"), train("cuda")
assert (cpu.device, gpu.device, len(gpu.losses)) == ("cpu", "cuda", 6)
np.testing.assert_allclose(gpu.losses, cpu.losses, rtol=1e-5)
np.testing.assert_allclose(gpu.validation["loss"], cpu.validation["loss"], rtol=1e-5)
np.testing.assert_allclose(on_gpu["hidden.weight"].value, on_cpu["hidden.weight"].value, atol=1e-5)

for device in ("cpu", "cuda"):
    try:
        train(device, data | {"y": data["y"] * 0 + 3})
    except GradloomError as error:
        print(error)
"""
    )
    on_cpu, on_gpu = done.stdout.splitlines()
    assert on_cpu == on_gpu
    assert "class label 3" in on_gpu


WRONG_KERNEL = """
from gradloom.core.engine.cuda import launches
launches.FORMULAS = {**launches.FORMULAS, "relu": lambda x: x}
"""
FAILING_DRIVER = """
from gradloom.core.engine.cuda import driver
def refuse(*arguments):
    raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS")
driver.zeroed_bytes = refuse
"""


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [(WRONG_KERNEL, "differs from the reference"), (FAILING_DRIVER, "CUDA_ERROR_ILLEGAL_ADDRESS")],
    ids=["mismatch", "driver fault"],
)
def test_a_faulty_gpu_makes_auto_use_the_cpu_and_cuda_fail(sabotage, cause):
    done = simulate(
        CLASSIFIER
        + sabotage
        + """
from gradloom.core.engine import devices
devices._WORTH_A_GPU = 0
print(train("auto")[0].device)
try:
    train("cuda")
except DeviceError as error:
    print(error)
"""
    )
    device, refusal = done.stdout.splitlines()
    assert device == "cpu"
    assert cause in refusal
    assert "Using the CPU" in done.stderr
    assert cause in done.stderr


def test_auto_takes_a_sound_gpu_only_for_enough_work():
    done = simulate(
        CLASSIFIER
        + """
from gradloom.core.engine import devices
print(train("auto")[0].device)
devices._WORTH_A_GPU = 10
print(train("auto")[0].device)
"""
    )
    assert done.stdout.split() == ["cpu", "cuda"]


def test_random_draws_loops_and_index_errors_are_the_cpus():
    done = simulate(
        """
import numpy as np
from gradloom.core import *
from tests.core.nodes import composed

def run(g, device):
    g = ComputeGraph._around(g._document.copy(), device)
    try:
        g.forward()
        g.backward()
    except RunError as error:
        return str(error)
    return g

cpu, gpu = (run(composed.noisy(seed=5, shape=(3, 7)), device) for device in ("cpu", "cuda"))
np.testing.assert_array_equal(gpu["dropout"].value, cpu["dropout"].value)
np.testing.assert_allclose(gpu["noise"].value, cpu["noise"].value, atol=1e-6)

cpu, gpu = (run(composed.nested_loops_that_fill_a_table(), device) for device in ("cpu", "cuda"))
np.testing.assert_allclose(gpu["row"].gradient, cpu["row"].gradient, rtol=1e-12)

g = ComputeGraph()
g.add_output(g.add_node("Embedding", g.add_input(np.array([1, 7, 12, 10])), count=10, size=2))
print(run(g, "cpu"), run(g, "cuda"), sep="\\n")
"""
    )
    on_cpu, on_gpu = done.stdout.splitlines()
    assert on_cpu == on_gpu
    assert "got the index 12" in on_gpu
