"""Makes a kernel for each distinct chain of formulas, whatever its shapes and strides."""

from functools import cache
from typing import Any

from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.engine import cache_files
from gradloom.core.engine.cuda import store
from gradloom.cuda_kernels.elementwise import chain_source
from gradloom.cuda_kernels.runtime import Formula, Kernel, cuda, device_function, kernel


@cache
def chain_kernel(
    operand_count: int,
    links: tuple[tuple[Formula, tuple[int, ...], str], ...],
    stored: tuple[int, ...],
    word: Any,
) -> Kernel:
    """A link is a formula, the numbers of the values that it takes, and its result's dtype."""
    names: dict[str, Any] = {"cuda": cuda, "word": word}
    legend = f"# word: {word.__name__}\n"
    for n, (formula, _, dtype) in enumerate(links):
        names[f"formula_{n}"] = device_function(formula)
        names[f"type_{n}"] = numpy_dtype(dtype).type
        legend += f"# {n}: {formula.__name__}, {numpy_dtype(dtype).name}\n"
    source = legend + chain_source(operand_count, [taken for _, taken, _ in links], stored)
    path = store.path_for(source, ".py")
    if cache_files.read(path) != source.encode():
        cache_files.write(path, source.encode())
    # The file is for tracebacks and readers. What runs is the text in hand.
    names["__name__"] = f"generated_{path.stem}"
    exec(compile(source, path, "exec"), names)
    return kernel(names["chain"], *(formula.__name__ for formula, _, _ in links))
