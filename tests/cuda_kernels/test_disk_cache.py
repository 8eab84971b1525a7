"""The engine's own way of compiling, saving and loading kernels, with no driver beneath it."""

import re
from types import SimpleNamespace

import pytest

pytest.importorskip("numba_cuda")

from gradloom.core.engine.cuda import compiler
from gradloom.core.engine.cuda.launches import launch_for
from gradloom.cuda_kernels.runtime import cuda
from tests.cuda_kernels.test_compilation import chain, product, variants


@pytest.fixture
def device(monkeypatch, tmp_path):
    """Loading a kernel onto it only links the kernel."""
    device = SimpleNamespace(compute_capability=(7, 5))
    monkeypatch.setenv("GRADLOOM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cuda, "get_current_device", lambda: device)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    context = SimpleNamespace(device=device)
    monkeypatch.setattr("numba.cuda.codegen.devices.get_context", lambda: context)
    monkeypatch.setattr("numba.cuda.dispatcher._Kernel.bind", lambda k: k.library.get_cubin())
    return device


@pytest.fixture
def restart(monkeypatch, device):
    """Readies a kernel as a new process would, and gives its code and whether it compiled."""
    compiles, original = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda v: compiles.append(original(v)))

    def start(instruction=None):
        compiles.clear()
        monkeypatch.setattr(compiler, "_compiled", {})
        compiler.chain_kernel.cache_clear()
        launch = launch_for(instruction or chain(["float32"] * 2, [("add", (0, 1), "float32")]))
        compiler.prepare([launch])
        (code,) = compiler.compiled(launch).overloads.values()
        return code, bool(compiles)

    return start


def test_a_saved_kernel_serves_until_it_is_damaged_or_the_gpu_changes(restart, device, tmp_path):
    (first, compiled), (second, compiled_again) = restart(), restart()
    assert (compiled, compiled_again) == (True, False)
    assert second.library.get_cubin().code == first.library.get_cubin().code
    assert "add.rn.f32" in second.inspect_asm(None)

    (source,), (saved,) = tmp_path.rglob("*.py"), tmp_path.rglob("*.bin")
    text, data = source.read_text(), bytearray(saved.read_bytes())
    data[len(data) // 2] ^= 1
    saved.write_bytes(data)
    source.write_text("raise SystemExit")
    assert [restart()[1], restart()[1]] == [True, False]
    assert source.read_text() == text

    device.compute_capability = (9, 0)
    assert restart()[1]


def test_a_cache_that_cannot_be_written_costs_only_time(restart, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert [restart()[1], restart()[1]] == [True, True]


def test_a_products_nested_arguments_match_its_parameters(restart):
    def words(kind):
        if hasattr(kind, "ndim"):
            return 5 + 2 * kind.ndim  # as numba passes an array
        return sum(map(words, kind)) if hasattr(kind, "types") else 1

    restart(product("float32", 2, 2, 2))
    code, compiled = restart(product("float32", 3, 4, 5))
    parameters = re.search(r"\.entry [^(]+\(([^)]*)\)", code.inspect_asm(None))[1]
    assert parameters.count(".param") == sum(map(words, code.argument_types))
    assert not compiled


def test_each_kernel_has_its_own_file_under_a_name_that_lasts(device):
    assert len({compiler._path(variant) for variant in variants()}) == len(variants())
    assert not [v for v in variants() if " at 0x" in compiler._describe(v.kernel)]
