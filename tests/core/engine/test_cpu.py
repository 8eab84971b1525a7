import _thread
import ast
import gc
import importlib
import os
import pkgutil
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
from gradloom.core.engine.cache_files import evict, mark_used, read_checked, write_checked
from gradloom.core.engine.cpu import compiler, kernels, tiles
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
    of_kernels = {*tmp_path.rglob("*.o")} - {*tmp_path.rglob("chain-*")}
    small, large = sorted(of_kernels, key=lambda path: path.stat().st_size)
    code = large.read_bytes()
    start = code.index(b"\x7fELF") + 64 if b"\x7fELF" in code else len(code) // 2
    large.write_bytes(code[:start] + bytes(4096) + code[start + 4096 :])
    small.write_bytes(code)  # sound, but another kernel's
    assert add_with_cache(tmp_path) == "[2.0, 4.0] [(0, 2), (1, 2), (2, 2)]"
    assert all(map(read_checked, (small, large)))


@given(st.binary(min_size=1), st.data())
def test_a_cache_file_with_any_byte_changed_or_cut_off_is_not_read(tmp_path_factory, code, data):
    write_checked(path := tmp_path_factory.getbasetemp() / "kernel.o", code)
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
    before = set(sources.rglob("*.o"))
    assert add_with_cache(tmp_path / "file" / "cache").startswith("[2.0, 4.0]")
    assert set(sources.rglob("*.o")) == before


def test_a_full_cache_loses_the_files_that_were_used_longest_ago(tmp_path):
    paths = [tmp_path / ("old" if n in (1, 2) else "new") / f"{n}.o" for n in range(6)]
    for n, path in enumerate(paths):
        write_checked(path, b"code")
        os.utime(path, (n, n))
    mark_used(paths[0])
    evict(tmp_path.iterdir(), 6)
    assert all(map(Path.exists, paths))
    evict(tmp_path.iterdir(), 5)
    assert set(tmp_path.rglob("*")) == {tmp_path / "new", paths[0], paths[5]}
    evict([tmp_path / "absent"], 0)


def imported_modules(node):
    """Every module that this code imports, anywhere and in whatever form."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0
        yield node.module
        yield from {f"{node.module}.{alias.name}" for alias in node.names} & sys.modules.keys()
    for child in ast.iter_child_nodes(node):
        yield from imported_modules(child)


def test_a_kernels_cache_entry_depends_on_all_the_code_that_it_imports():
    roots = [
        module.name
        for package in (kernels, tiles)
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    sources = set()
    for root in *roots, "gradloom.core.engine.cpu.chains.loops":
        importlib.import_module(root)
        sources.update(followed := compiler.source_modules(root))
        assert "gradloom.core.engine.cpu.jit.machine_code" in followed
    for module in sources:
        tree = ast.parse(Path(sys.modules[module].__file__).read_text("utf-8"))
        own = {name for name in imported_modules(tree) if name.startswith("gradloom")}
        assert own <= set(compiler.source_modules(module)), module


def test_an_edit_to_an_imported_module_gives_a_kernel_another_cache_entry(tmp_path, monkeypatch):
    def path_of_the_gemm():
        compiler._read_source.cache_clear()
        compiler._source_digest.cache_clear()
        return compiler.object_path("gemm", "gradloom.core.engine.cpu.kernels.gemm", ())

    cpu_engine()
    before, module = path_of_the_gemm(), sys.modules["gradloom.core.engine.cpu.jit.llvm"]
    (edited := tmp_path / "llvm.py").write_bytes(Path(module.__file__).read_bytes() + b"\n")
    with monkeypatch.context() as patch:
        patch.setattr(module, "__file__", str(edited))
        after = path_of_the_gemm()
    assert path_of_the_gemm() == before != after


TRAIN_AND_LIST_WHAT_COMPILED = """
from benchmarks.workloads import LEARNING_RATE, WORKLOADS
from gradloom.core import Adam, fit
from gradloom.core.engine.cpu import compiler
compiled, compile_one = [], compiler._compile
compiler._compile = lambda kernel: compiled.append(kernel.name) or compile_one(kernel)
for workload in WORKLOADS["cnn"], WORKLOADS["transformer"]:
    data = {name: array[:2] for name, array in workload.data().items()}
    fit(workload.graph(), data, optimizer=Adam(LEARNING_RATE), batch_size=2, epochs=1, device="cpu")
print(len(compiler._loaded), *compiled)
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
