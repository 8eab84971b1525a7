"""Times reading and preparing a large CSV file against polars' plain read, with peak memory.

python -m benchmarks.data_loading [ROWS]
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

ROWS = 1_000_000
ROUNDS = 5
FORMS = {"clean": False, "semicolons, decimal commas": True}


def write_table(path: Path, rows: int, is_european: bool) -> None:
    """20 columns: 13 of decimals, 3 of integers, 3 of labels and a class. Some cells are empty."""
    random = np.random.default_rng(0)
    columns = {f"x{n}": (random.normal(size=rows) * 10 ** (n % 3)).round(4) for n in range(13)}
    for name in ("x0", "x5", "x10"):
        columns[name][random.random(rows) < 0.02] = np.nan
    table = pl.DataFrame(columns, nan_to_null=True)
    table = table.with_columns(pl.Series(f"n{n}", random.integers(0, 500, rows)) for n in range(3))
    for name, labels in {
        "colour": ["red", "green", "blue", None],
        "size": ["small", "medium", "large"],
        "shift": ["day", "night"],
        "outcome": ["kept", "lost", "won"],
    }.items():
        cells = pl.Series(name, labels).gather(random.integers(0, len(labels), rows))
        table = table.with_columns(cells)
    table.write_csv(path, separator=";" if is_european else ",", decimal_comma=is_european)


def read_plainly(path: Path, is_european: bool) -> tuple[float, int]:
    start = time.perf_counter()
    pl.read_csv(path, separator=";" if is_european else ",", decimal_comma=is_european)
    return time.perf_counter() - start, peak_bytes()


def read_and_prepare(path: Path, _: bool) -> tuple[float, int]:
    from gradloom.core.data import load_source
    from gradloom.core.document.sources import ColumnUse, FileData
    from gradloom.core.document.state import TrainingSettings

    os.environ["GRADLOOM_DATA_CACHE_DIR"] = tempfile.mkdtemp(dir=path.parent)  # a first read
    start = time.perf_counter()
    load_source(FileData(path, (ColumnUse("outcome", "target"),)), TrainingSettings())
    return time.perf_counter() - start, peak_bytes()


def peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(most_rows: int) -> None:
    print(f"{'':28}{'rows':>10}{'polars':>18}{'Gradloom':>18}{'allowed':>10}")
    for form, is_european in FORMS.items():
        for rows in (most_rows, most_rows // 10):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "rows.csv"
                # A child's peak starts at its parent's size, so the parent holds no table.
                in_fresh_process(write_table, path, rows, is_european)
                plain, ours = (
                    min(in_fresh_process(reader, path, is_european) for _ in range(ROUNDS))
                    for reader in (read_plainly, read_and_prepare)
                )
            figures = "".join(f"{s:8.2f} s{peak / 1024**2:5.0f} MB" for s, peak in (plain, ours))
            print(f"{form:28}{rows:10,}{figures}{3 * plain[0] + 1:8.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else ROWS)
