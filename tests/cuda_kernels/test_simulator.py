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
        # At each barrier the simulator's threads wait for a turn, which is 5 ms by default.
        [sys.executable, "-c", f"import sys; sys.setswitchinterval(2e-5)\n{source}"],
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
launches.FORMULAS = {**launches.FORMULAS, "divide": lambda left, right: left}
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
devices._MIN_GPU_WORK = 0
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
devices._MIN_GPU_WORK = 10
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


CASES = """
from gradloom.core.engine.devices import cpu_engine, cuda_engine
from gradloom.core.engine.verification import VerificationCase, all_cases, compare

cases = {case.name: case for case in all_cases()}

def check(case):
    result = compare(case, cpu_engine, cuda_engine, large=False)
    assert result.passed, result
"""


def test_the_tiles_of_a_real_gpu_cover_ragged_products():
    simulate(
        CASES
        + """
from gradloom.cuda_kernels import gemm

def ragged(b):
    return [b.matmul(b.random([rows, 13], "float32"), b.swap_last_axes(right(b)))]

def right(b):
    return b.random([columns, 13], "float32")

for tile, (rows, columns) in zip(gemm.GPU_TILES, [(63, 61), (127, 15), (33, 31)]):
    gemm.TILES = gemm.Tiles(tile, tile, tile)
    check(VerificationCase(str(tile), ragged))
"""
    )


def test_two_threads_take_turns_on_the_gpu():
    simulate(
        CASES
        + """
from concurrent.futures import ThreadPoolExecutor

check(cases["training step"])
with ThreadPoolExecutor(2) as pool:
    list(pool.map(check, [cases["training step"], cases["softmax float32"]] * 2))
"""
    )


def test_fused_and_unfused_plans_agree_bit_for_bit():
    simulate(
        CASES
        + """
from dataclasses import replace
from gradloom.core.engine.verification import comparison

def unfused():
    engine = cuda_engine()
    engine.tuning = replace(engine.tuning, fuses=False)
    return engine

comparison._TOLERANCES.update(float32=0, float64=0)
for name in ("chains float32", "epilogues float32", "training step"):
    assert compare(cases[name], unfused, cuda_engine, large=False).passed, name
"""
    )


def test_cublas_is_called_rightly_and_dropped_if_it_is_wrong():
    done = simulate(
        CASES
        + """
import os
from gradloom.core.engine.cuda import cublas, engine
from tests.cuda_kernels.blas_stand_in import Library

def trust(library):
    cublas._find_library = lambda: library
    engine.trusted_cublas.cache_clear()
    return engine.trusted_cublas() is not None

cublas.MIN_WORK, library = 0, Library()
assert trust(library)
print(*library.calls[:4])
for name in ("orientations", "deep products", "products float64", "epilogues float64"):
    library.calls.clear()
    check(cases[name])
    assert library.calls, name
check(cases["convolution with gaps"])

assert not trust(Library(error=1e-3))
assert not trust(Library(status=13))
check(cases["training step"])
os.environ["GRADLOOM_CUBLAS"] = "0"
assert not trust(Library())
"""
    )
    setting_up = "cublasCreate_v2 cublasSetStream_v2 cublasSetWorkspace_v2 cublasSetMathMode"
    assert done.stdout.strip() == setting_up
    assert done.stderr.count("Not using cuBLAS") == 2
    assert "status 13" in done.stderr
