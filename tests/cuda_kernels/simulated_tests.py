"""Tests of the CUDA engine that need NUMBA_ENABLE_CUDASIM=1. test_simulator.py runs them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import tests.cuda_kernels.blocking_simulator  # noqa: F401
from gradloom.core import Adam, ComputeGraph, DeviceError, GradloomError, RunError, fit
from gradloom.core.engine import devices
from gradloom.core.engine.cuda import cublas, driver
from gradloom.core.engine.cuda.engine import trusted_cublas
from gradloom.core.engine.cuda.launches import elementwise
from gradloom.core.engine.devices import cpu_engine, cuda_engine
from gradloom.core.engine.verification import VerificationCase, all_cases, compare, comparison
from gradloom.core.training.steps import bound as bound_steps
from gradloom.cuda_kernels import gemm
from tests.core.nodes import composed
from tests.cuda_kernels.blas_stand_in import Library

DEVICES = ("cpu", "cuda")
CASES = {case.name: case for case in all_cases()}

_random = np.random.default_rng(0)
DATA = {"x": _random.normal(size=(9, 4)), "y": _random.integers(0, 3, 9)}


@pytest.fixture(autouse=True)
def untried_gpu():
    """Each test meets the GPU as a new process would."""
    for verdict in devices._first_use_fault, devices._gpu_is_sound, trusted_cublas:
        verdict.cache_clear()


def train(device, data=DATA):
    bound_steps._spares.clear()  # a kept engine would settle the device
    g = ComputeGraph()
    x, y = g.add_input(("batch", 4), name="x"), g.add_input(("batch",), name="y", dtype="int64")
    hidden = g.add_node("Tanh", g.add_node("Dense", x, units=3, name="hidden"))
    g.add_node("CrossEntropy", g.add_node("Dense", hidden, units=3), y)
    run = fit(g, data, optimizer=Adam(0.05), batch_size=3, epochs=2, device=device, validation=0.2)
    return run, g


def passes_on(g, device):
    g = ComputeGraph._around(g._document.copy(), device)
    g.forward()
    g.backward()
    return g


def message_on_both_devices(kind, action):
    messages = set()
    for device in DEVICES:
        with pytest.raises(kind) as raised:
            action(device)
        messages.add(str(raised.value))
    (message,) = messages
    return message


def check(case):
    result = compare(case, cpu_engine, cuda_engine, large=False)
    assert result.passed, result


def test_training_gives_the_cpus_numbers():
    (cpu, on_cpu), (gpu, on_gpu) = map(train, DEVICES)
    assert (cpu.device, gpu.device, len(gpu.losses)) == ("cpu", "cuda", 6)
    np.testing.assert_allclose(gpu.losses, cpu.losses, rtol=1e-5)
    np.testing.assert_allclose(gpu.validation["loss"], cpu.validation["loss"], rtol=1e-5)
    expected = on_cpu["hidden.weight"].value
    np.testing.assert_allclose(on_gpu["hidden.weight"].value, expected, atol=1e-5)


def test_bad_labels_and_indices_get_the_cpus_messages():
    bad = DATA | {"y": np.full(9, 3)}
    assert "class label 3" in message_on_both_devices(GradloomError, lambda d: train(d, bad))
    g = ComputeGraph()
    g.add_output(g.add_node("Embedding", g.add_input(np.array([1, 7, 12, 10])), count=10, size=2))
    assert "got the index 12" in message_on_both_devices(RunError, lambda d: passes_on(g, d))


def miscompute(monkeypatch):
    formulas = {**elementwise.FORMULAS, "divide": lambda left, right: left}
    monkeypatch.setattr(elementwise, "FORMULAS", formulas)
    return "differs from the reference"


def fail_in_the_driver(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS")

    monkeypatch.setattr(driver, "zeroed_bytes", refuse)
    return "CUDA_ERROR_ILLEGAL_ADDRESS"


@pytest.mark.parametrize("sabotage", [miscompute, fail_in_the_driver])
def test_a_faulty_gpu_makes_auto_use_the_cpu_and_cuda_fail(sabotage, monkeypatch, caplog):
    cause = sabotage(monkeypatch)
    monkeypatch.setattr(devices, "is_worth_a_gpu", lambda work, runs: True)
    assert train("auto")[0].device == "cpu"
    assert "Using the CPU" in caplog.text
    assert cause in caplog.text
    with pytest.raises(DeviceError, match=cause):
        train("cuda")


def test_auto_takes_a_sound_gpu_only_for_enough_work(monkeypatch):
    assert train("auto")[0].device == "cpu"
    monkeypatch.setattr(devices, "_MIN_GPU_WORK", 10)
    assert train("auto")[0].device == "cpu"
    monkeypatch.setattr(devices, "_MIN_GPU_JOB", 10)
    assert train("auto")[0].device == "cuda"


def test_the_drivers_own_shortage_names_gpu_memory_and_spoils_no_later_run(monkeypatch, caplog):
    def refuse(nbytes):
        raise RuntimeError("[2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY")

    monkeypatch.setattr(devices, "is_worth_a_gpu", lambda work, runs: True)
    with monkeypatch.context() as full:
        full.setattr(driver, "zeroed_bytes", refuse)
        assert train("auto")[0].device == "cpu"
        assert "GPU memory" in caplog.text
        with pytest.raises(RunError, match="GPU memory"):
            train("cuda")
    assert train("auto")[0].device == "cuda"


def test_random_draws_and_loops_are_the_cpus():
    cpu, gpu = (passes_on(composed.noisy(seed=5, shape=(3, 7)), device) for device in DEVICES)
    np.testing.assert_array_equal(gpu["dropout"].value, cpu["dropout"].value)
    np.testing.assert_allclose(gpu["noise"].value, cpu["noise"].value, atol=1e-6)
    cpu, gpu = (passes_on(composed.nested_loops_that_fill_a_table(), device) for device in DEVICES)
    np.testing.assert_allclose(gpu["row"].gradient, cpu["row"].gradient, rtol=1e-12)


@pytest.mark.parametrize("tile", gemm.GPU_TILES)
def test_the_tiles_of_a_real_gpu_cover_ragged_products(tile, monkeypatch):
    def ragged(b):
        left = b.random([tile.height - 1, tile.depth - 3], "float32")
        return [b.matmul(left, b.random([tile.depth - 3, tile.width - 4], "float32"))]

    monkeypatch.setattr(gemm, "TILES", gemm.Tiles(tile, tile, tile, tile))
    check(VerificationCase(str(tile), ragged))


def test_two_threads_take_turns_on_the_gpu():
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, [CASES["training step"], CASES["softmax float32"]] * 2))


@pytest.mark.parametrize("name", ["chains float32", "epilogues float32", "training step"])
def test_fused_and_unfused_plans_agree_bit_for_bit(name, monkeypatch):
    def unfused():
        engine = cuda_engine()
        engine.tuning = replace(engine.tuning, fuses=False)
        return engine

    monkeypatch.setattr(comparison, "_TOLERANCES", {"float32": 0, "float64": 0})
    assert compare(CASES[name], unfused, cuda_engine, large=False).passed


def test_cublas_is_called_rightly_and_dropped_if_it_is_wrong(monkeypatch, caplog):
    def trust(library):
        monkeypatch.setattr(cublas, "_find_library", lambda: library)
        trusted_cublas.cache_clear()
        return trusted_cublas() is not None

    monkeypatch.setattr(cublas, "MIN_WORK", 0)
    library = Library()
    assert trust(library)
    setting_up = "cublasCreate_v2 cublasSetStream_v2 cublasSetWorkspace_v2 cublasSetMathMode"
    assert library.calls[:4] == setting_up.split()
    for name in ("orientations", "deep products", "products float64", "epilogues float64"):
        library.calls.clear()
        check(CASES[name])
        assert library.calls, name
    check(CASES["convolution with gaps"])

    assert not trust(Library(error=1e-3))
    assert not trust(Library(status=13))
    check(CASES["training step"])
    monkeypatch.setenv("GRADLOOM_CUBLAS", "0")
    assert not trust(Library())
    assert caplog.text.count("Not using cuBLAS") == 2
    assert "status 13" in caplog.text
