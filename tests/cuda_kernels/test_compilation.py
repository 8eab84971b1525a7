"""Compiles and links every kernel for real GPUs, which needs no GPU."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

from benchmarks.cuda_inspection import ARCHITECTURES, compile_ptx, usage, verified_launches
from gradloom import cuda_kernels
from gradloom.core.engine.cuda.compiler import Variant
from gradloom.core.engine.cuda.engine import CudaEngine
from gradloom.core.engine.cuda.launches import launch_for, launches_for
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.control import Assert
from gradloom.core.engine.plan.instructions.elementwise import (
    MAX_CHAIN_STEPS,
    Chain,
    Copy,
    Link,
    Map,
)
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.views import Buffer, View
from gradloom.core.engine.verification import all_cases
from gradloom.cuda_kernels import attention, gemm
from tests.plans import kernel_instructions

# Formulas are compiled in every dtype. In the other kernels uint64 stands for all integers, since
# it is the one that numba turns into float64 when it meets a signed index.
OTHER_INTEGERS = (" int32", " int64", " uint32")
TILE_SHAPES = {
    "large": (4096, 1024),
    "medium": (1024, 512),
    "narrow": (50_176, 16),
    "small": (128, 256),
}


def dense(dtype, *shape):
    return View.dense(Buffer(dtype, int(np.prod(shape))), shape)


def chain(dtypes, links, size=8):
    """Every link's result is stored."""
    links = tuple(Link(*link, None) for link in links)
    outs, operands = [dense(link.dtype, size) for link in links], [dense(d, size) for d in dtypes]
    stored = range(len(dtypes), len(dtypes) + len(links))
    return Chain(tuple(outs), tuple(operands), links, tuple(stored))


def product(dtype, rows, depth, columns):
    views = dense(dtype, 1, rows, columns), dense(dtype, rows, depth), dense(dtype, depth, columns)
    return Gemm(*views, 0, 1, None)


def packed_chains(uses):
    """A few kernels that hold every use of a formula cost far less than one for each."""
    groups = defaultdict(list)
    for formula, taken, dtype in sorted(uses):
        # CUDA's own sine and cosine reduce huge arguments in float64.
        is_wide = dtype == "float64" or formula in ("sin", "cos")
        groups[taken[-1], is_wide and taken[-1] != "float64"].append((formula, taken, dtype))
    for (dtype, _), group in groups.items():
        for start in range(0, len(group), MAX_CHAIN_STEPS // 2):
            some = group[start : start + MAX_CHAIN_STEPS // 2]
            places = list(dict.fromkeys(p for _, taken, _ in some for p in enumerate(taken)))
            links = [(f, tuple(map(places.index, enumerate(taken))), d) for f, taken, d in some]
            name = " ".join([dtype, *dict.fromkeys(formula for formula, _, _ in some)])
            yield name, chain([dtype for _, dtype in places], links)


def instructions_to_compile():
    uses = set()
    for case in all_cases():
        plan = plan_program(case.program(False)[0], CudaEngine.tuning)
        for step in kernel_instructions(plan.instructions):
            step = Chain.of(step) if isinstance(step, Map) else step
            if not isinstance(step, Chain) or case.name.startswith("summing chains"):
                if not case.name.endswith(OTHER_INTEGERS) or isinstance(step, Assert):
                    yield case.name, step
                continue
            for link in step.links:
                uses.add((link.formula, tuple(step.dtypes[n] for n in link.operands), link.dtype))
    yield from packed_chains(uses)
    for name, (rows, columns) in TILE_SHAPES.items():
        yield name, product("float32", rows, 9, columns)
    longest = chain(["float32"] * 16, [("select", (n, n + 1, n + 2), "float32") for n in range(8)])
    yield "many operands", replace(longest, outs=longest.outs[-1:], stored=longest.stored[-1:])
    yield "64-bit offsets", chain(["float32"], [("negate", (0,), "float32")], size=1 << 32)
    for huge in product("float32", 2, 2, 2), product("float32", 32, 2, 32):
        spread = replace(huge.left, strides=(1 << 32, 1))
        yield "64-bit offsets", replace(huge, left=spread)
    yield "64-bit offsets", Copy(huge.left, spread)


@cache
def variants():
    """Each distinct kernel and signature, under the name of the first thing that launches it."""
    found = {}
    for name, instruction in instructions_to_compile():
        for launch in launches_for(instruction):
            found.setdefault(Variant.of(launch), f"{launch.kernel.py_func.__name__}: {name}")
    return found


@pytest.mark.parametrize("variant", variants(), ids=variants().values())
def test_kernel_compiles_without_spills_or_stray_float64(variant):
    ptx, name = compile_ptx(variant), variants()[variant]
    has_sine = not {"sin", "cos"}.isdisjoint(name.split())
    # Other dtypes are linked only for the oldest architecture, but for the register-heavy GEMM.
    is_float32 = "float32" in str(variant.signature)
    for architecture in ARCHITECTURES if is_float32 or "gemm" in name else ARCHITECTURES[:1]:
        used = usage(ptx, architecture)
        assert used.spilled_bytes == 0
        assert used.stack_bytes == 0 or has_sine, "an array has left the registers"
    if "float64" not in f"{variant.signature} {name}" and not has_sine:
        assert ".f64" not in ptx


def test_links_round_one_by_one_but_a_products_sums_do_not():
    links = [("multiply", (0, 1), "float32"), ("add", (3, 2), "float32")]
    both = chain(["float32"] * 3, links)
    ptx = compile_ptx(Variant.of(launch_for(replace(both, outs=both.outs[1:], stored=(4,)))))
    # Without ".rn", the assembler would still be free to merge them.
    assert ("mul.rn.f32" in ptx, "add.rn.f32" in ptx, "fma." in ptx) == (True, True, False)
    assert "fma.rn.f32" in compile_ptx(Variant.of(launch_for(product("float32", 2, 2, 2))))


def test_shapes_and_strides_make_no_new_chain_kernel():
    small = chain(["float32"] * 2, [("add", (0, 1), "float32")])
    row, matrix = dense("float32", 7).broadcast((5, 7)), dense("float32", 7, 5).transposed((1, 0))
    other = replace(small, outs=(dense("float32", 5, 7),), operands=(row, matrix))
    assert Variant.of(launch_for(small)) == Variant.of(launch_for(other))


def test_the_tile_suits_the_result():
    tiles = {name: gemm.tile_for(np.float32, 1, *shape) for name, shape in TILE_SHAPES.items()}
    assert tiles == gemm.TILES._asdict()
    for shape in (1, 512, 512), (512, 512, 1):
        assert launch_for(product("float32", *shape)).kernel.py_func.label == "thin_gemm"


def test_the_gemm_moves_vectors_and_is_mostly_multiply_adds():
    ptx = compile_ptx(Variant.of(launch_for(product("float32", 128, 9, 256))))
    assert all(f"{move}.v4.f32" in ptx for move in ("ld.global", "st.global", "st.shared"))
    assert ptx.count("fma.rn.f32") == 8 * ptx.count("ld.shared") == 8 * ptx.count("ld.shared.v4")


def test_only_aligned_operands_are_read_as_vectors():
    def is_aligned(left):
        return launch_for(replace(product("float32", 8, 8, 8), left=left)).arguments[1][-1]

    wide, ragged = dense("float32", 8, 16), dense("float32", 8, 9)
    assert is_aligned(wide.sliced(1, 4, 8))
    assert is_aligned(wide.sliced(1, 8, 8).transposed((1, 0)))
    assert not any(map(is_aligned, [wide.sliced(1, 2, 8), wide.sliced(1, 0, 8, 2)]))
    assert not is_aligned(ragged.sliced(1, 0, 8))


def test_verification_runs_every_kernel():
    sources = "".join(p.read_text() for p in Path(cuda_kernels.__file__).parent.glob("*.py"))
    defined = set(re.findall(r"(?:@kernel\ndef |return kernel\(\s*)(\w+)", sources))
    launched = {launch.kernel.py_func for launch in verified_launches()}
    assert {function.__name__ for function in launched} == defined | {"chain"}
    tiles = {f"gemm {tile.height}x{tile.width}" for tile in gemm.TILES}
    widths = {attention.SIDE * attention.slab_columns(size) for size in range(1, 257)}
    slabs = {f"{name} {width}" for name in ("attention", "attention_gradient") for width in widths}
    assert tiles | slabs <= {function.label for function in launched}
