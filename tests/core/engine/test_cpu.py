import _thread
import gc
import os
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core import ComputeGraph, DeviceError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.engine.cache_files import read_checked, write_checked
from gradloom.core.engine.devices import cpu_engine, gpu_status
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.storage import Assign

ADD_AND_COUNT_COMPILATIONS = """
import logging, numpy as np
from gradloom.core import ComputeGraph
reports = []
handler = logging.Handler()
handler.emit = lambda record: reports.append(record.progress)
logging.getLogger("gradloom").addHandler(handler)
logging.getLogger("gradloom").setLevel(logging.INFO)
g = ComputeGraph(device="cpu")
x = g.add_input(np.float32([[1, 0], [1, 4]]))
g.add_output(g.add_node("Sum", x, axes=[0]))
g.forward()
print(g.get_output().tolist(), reports)
"""


def add_with_cache(folder):
    environment = {**os.environ, "GRADLOOM_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", ADD_AND_COUNT_COMPILATIONS]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_kernels_compile_once_with_progress_and_survive_a_damaged_cache(tmp_path):
    assert add_with_cache(tmp_path) == "[2.0, 4.0] [(0, 2), (1, 2), (2, 2)]"
    assert add_with_cache(tmp_path) == "[2.0, 4.0] []"
    small, large = sorted(tmp_path.rglob("*.nbc"), key=lambda path: path.stat().st_size)
    code = large.read_bytes()
    start = code.index(b"\x7fELF") + 64 if b"\x7fELF" in code else len(code) // 2
    large.write_bytes(code[:start] + bytes(4096) + code[start + 4096 :])
    small.write_bytes(code)  # sound, but another kernel's
    assert add_with_cache(tmp_path) == "[2.0, 4.0] [(0, 2), (1, 2), (2, 2)]"
    assert all(map(read_checked, (small, large)))


@given(st.binary(min_size=1), st.data())
def test_a_cache_file_with_any_byte_changed_or_cut_off_is_not_read(tmp_path_factory, code, data):
    write_checked(path := tmp_path_factory.getbasetemp() / "kernel.nbc", code)
    assert read_checked(path) == code
    whole = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(whole) - 1))
    whole[place] ^= data.draw(st.integers(1, 255))
    for damaged in whole, whole[:place]:
        path.write_bytes(damaged)
        assert read_checked(path) is None


def test_an_unwritable_cache_is_not_replaced_by_one_beside_the_sources(tmp_path):
    (tmp_path / "file").touch()
    sources = Path(__file__).parents[3] / "core" / "engine"
    before = set(sources.rglob("*.nb?"))
    assert add_with_cache(tmp_path / "file" / "cache").startswith("[2.0, 4.0]")
    assert set(sources.rglob("*.nb?")) == before


TRAIN_AND_LIST_WHAT_COMPILED = """
from benchmarks.workloads import LEARNING_RATE, WORKLOADS
from gradloom.core import Adam, fit
from gradloom.core.engine.cpu.compiler import _compiled
for workload in WORKLOADS["cnn"], WORKLOADS["transformer"]:
    data = {name: array[:2] for name, array in workload.data().items()}
    fit(workload.graph(), data, optimizer=Adam(LEARNING_RATE), batch_size=2, epochs=1, device="cpu")
print(len(_compiled), *(kernel.name for kernel, f in _compiled.items() if not f.cache_hits))
"""


def test_a_second_process_compiles_nothing():
    command = [sys.executable, "-c", TRAIN_AND_LIST_WHAT_COMPILED]
    root = Path(__file__).parents[3]
    subprocess.check_output(command, cwd=root)
    loaded, *compiled = subprocess.check_output(command, cwd=root, text=True).split()
    assert int(loaded) > 10
    assert compiled == []


def test_importing_the_core_leaves_numba_alone():
    source = "import sys, gradloom.core; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True).strip() == "False"


@pytest.mark.parametrize("other", [(2500,), (3, 1), ()])
def test_broadcasts_wider_than_a_block(other):
    generator = np.random.default_rng(0)
    x, w = generator.normal(size=(3, 2500)), np.asarray(generator.normal(size=other))
    g = ComputeGraph(device="cpu")
    g.add_output(g.add_node("Mul", g.add_input(x), g.add_input(w, True, "w")))
    g.forward()
    g.backward()
    np.testing.assert_array_equal(g.get_output(), x * w)
    axis = {(2500,): 0, (3, 1): 1, (): None}[other]
    np.testing.assert_allclose(g["w"].gradient, x.sum(axis).reshape(other))


def test_empty_tensors_run():
    g = ComputeGraph(device="cpu")
    product = g.add_node("MatMul", g.add_input(np.ones((2, 0))), g.add_input(np.ones((0, 3)), True))
    g.add_output(g.add_node("Tanh", product))
    g.forward()
    g.backward()
    assert g.get_output().tolist() == [[0, 0, 0], [0, 0, 0]]
    assert g["Parameter_1"].gradient.shape == (0, 3)


def test_cuda_without_a_gpu_fails_clearly():
    if gpu_status().available:
        pytest.skip("this machine has a GPU")
    g = ComputeGraph(device="cuda")
    g.add_output(g.add_input(np.ones(2)))
    with pytest.raises(DeviceError, match="Cannot run on cuda"):
        g.forward()


def test_ctrl_c_ends_a_long_run_between_two_repeats():
    b, engine, repeats = CaseBuilder(large=False), cpu_engine(), 10**9
    counters = [b.holding(np.zeros((), np.int64)) for _ in range(2)]
    for counter in counters:
        b.emit_all(Assign(counter), b.read(counter) + 1)
    executable, ctrl_c = engine.load(b.finish({})), threading.Timer(0.1, _thread.interrupt_main)

    def run_until_stopped():
        ctrl_c.start()
        executable.run(repeats)

    with pytest.raises(KeyboardInterrupt):
        run_until_stopped()
    first, second = map(engine.read, counters)
    assert first == second < repeats
    executable.run(1000)
    assert engine.read(counters[0]) == first + 1000


def test_a_fault_in_an_interrupted_run_is_not_blamed_on_the_next():
    b, engine = CaseBuilder(large=False), cpu_engine()
    index = b.holding(np.array(0))
    executable = engine.load(b.finish({0: b.gather(b.constant([5, 6], "float32"), b.read(index))}))

    def interrupted(repeats):
        executable.launch(repeats)
        raise KeyboardInterrupt

    engine.write(index, np.array(7))
    with pytest.raises(KeyboardInterrupt):
        replace(executable, launch=interrupted).run()
    engine.write(index, np.array(1))
    executable.run()
    assert executable.outputs()[0] == 6


def test_rounding_to_float16_gives_numpys_bits():
    b, engine = CaseBuilder(large=False), cpu_engine()
    every_size = np.random.default_rng(0).integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    x = np.append(every_size[~np.isnan(every_size)], np.float32([0, -0.0, 65519, -65520]))
    executable = engine.load(b.finish({0: b.cast(b.constant(x, "float32"), "float16")}))
    executable.run()
    with np.errstate(over="ignore"):
        assert executable.outputs()[0].tobytes() == x.astype(np.float16).tobytes()


def test_the_collector_resumes_when_two_threads_pauses_overlap(monkeypatch):
    other = collection_paused()
    other.__enter__()

    def look_just_before_the_other_ends():
        other.__exit__(None, None, None)
        return False

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", look_just_before_the_other_ends)
        with collection_paused():
            pass
    assert gc.isenabled()
