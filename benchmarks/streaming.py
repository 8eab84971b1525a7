"""Measures training on data that streams from the data cache: its memory, speed and numbers.

python -m benchmarks.streaming memory [npz|folder|csv] [ROWS]
python -m benchmarks.streaming speed [ROWS]

`memory` runs the commands on 64 × 64 colour pictures, or on a table of 100 columns. `speed` trains
on the same pictures streamed and in memory, in turns. 100,000 pictures take 1.2 GB.
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

SIDE, CLASSES, COLUMNS = 64, 4, 100
ROWS = {"npz": 100_000, "folder": 100_000, "csv": 3_000_000}
TURNS, SECONDS_A_TURN = 15, 0.5
MB = 10**6


def pictures(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise, with a brighter band whose place is the class."""
    random = np.random.default_rng(0)
    pixels = random.integers(0, 200, (rows, SIDE, SIDE, 3), np.uint8)
    labels, band = np.arange(rows) % CLASSES, SIDE // CLASSES
    for label in range(CLASSES):
        pixels[label::CLASSES, label * band : (label + 1) * band] += 8
    return pixels, labels


def write_data(path: Path, kind: str, rows: int) -> None:
    if kind == "npz":
        pixels, labels = pictures(rows)
        with path.open("wb") as file:
            np.savez(file, x=pixels, y=labels)
    elif kind == "folder":
        from PIL import Image

        for row, (picture, label) in enumerate(zip(*pictures(rows), strict=True)):
            (folder := path / f"class {label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / f"{row}.bmp")
    else:
        import polars as pl

        random, names = np.random.default_rng(0), [f"x{n}" for n in range(COLUMNS)]
        with path.open("wb") as file:
            for start in range(0, rows, 100_000):
                numbers = random.normal(size=(min(rows - start, 100_000), COLUMNS)).round(2)
                label = pl.Series("label", np.where(numbers[:, :3].sum(1) > 0, "yes", "no"))
                part = pl.DataFrame(numbers, names, orient="row").with_columns(label)
                part.write_csv(file, include_header=not start)


def written(folder: Path, kind: str, rows: int) -> Path:
    """The data, from a process of its own, so that this one stays small."""
    path = folder / f"data.{kind}"
    writer = multiprocessing.get_context("spawn").Process(
        target=write_data, args=(path, kind, rows)
    )
    writer.start()
    writer.join()
    return path


def run_command(*arguments: object) -> str:
    """Its seconds, and the peaks of its private memory and of all its resident pages."""
    command = [sys.executable, "-m", "gradloom.app.cli", *map(str, arguments)]
    started, private, resident = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            used = process.memory_info()
            private, resident = max(private, used.rss - used.shared), max(resident, used.rss)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"{arguments[0]} failed.")
    seconds = time.perf_counter() - started
    return f"{seconds:8.1f} s{private / MB:8.0f} MB{resident / MB:8.0f} MB"


def memory(folder: Path, kind: str, rows: int) -> None:
    data, graph = written(folder, kind, rows), folder / "model.gradloom.json"
    print(f"{'':10}{'time':>10}{'private':>11}{'resident':>11}{'cache':>11}")
    for arguments in (
        ("new", data, "--out", graph),
        ("train", graph, "--epochs", 1, "--device", "cpu", "--out", graph),
        ("evaluate", graph),
        ("predict", graph, data, "--out", folder / "answers.csv"),
    ):
        figures = run_command(*arguments)
        kept = sum(file.stat().st_size for file in (folder / "cache").glob("*"))
        print(f"{arguments[0]:10}{figures}{kept / MB:8.0f} MB", flush=True)


def speed(folder: Path, rows: int) -> None:
    from gradloom.core.base.lazy_arrays import as_lazy
    from gradloom.core.data import prepare, propose, read_table
    from gradloom.core.data.starter import starter_document
    from gradloom.core.document.document import Document
    from gradloom.core.document.sources import FileData
    from gradloom.core.document.state import TrainingSettings
    from gradloom.core.training.trainer import Trainer

    table = read_table(path := written(folder, "npz", rows))
    source = propose(table, FileData(path)).source
    streamed = prepare(table, source, TrainingSettings(validation=0.01))
    if as_lazy(streamed.features) is None:
        sys.exit("So few pictures are held in memory.")
    held = replace(streamed, named_arrays={n: a[:] for n, a in streamed.named_arrays.items()})

    def dense(*widths: int) -> Document:
        document = Document()
        graph = document.graph
        images = {"shape": ("batch", 3, SIDE, SIDE), "feed": "features"}
        classes = {"shape": ("batch",), "dtype": "int64", "feed": "target"}
        last = graph.add_node("Input", None, images)
        layers: list[tuple[str, dict[str, object]]] = [("Flatten", {})]
        for width in widths:
            layers += [("Dense", {"units": width}), ("ReLU", {})]
        for kind, settings in [*layers, ("Dense", {"units": CLASSES}), ("CrossEntropy", {})]:
            before, last = last, graph.add_node(kind, None, settings)
            graph.connect(before.id, last.id, 0)
        graph.connect(graph.add_node("Input", None, classes).id, last.id, 1)
        return document

    def turns(trainer: Trainer, steps: int) -> Iterator[tuple[float, list[float]]]:
        for _ in range(TURNS):
            started, losses = time.perf_counter(), list[float]()
            while len(losses) < steps:
                losses += trainer.advance(steps - len(losses)).losses.tolist()
            yield time.perf_counter() - started, losses

    starter = starter_document(source, streamed.summary, TrainingSettings())
    settings = replace(starter.training, epochs=10_000, patience=None, device="cpu")
    print(f"{'':22}{'in memory':>18}{'streamed':>18}{'ratio':>8}  same losses")
    for name, document in {
        "starter": starter,
        "one layer of 128": dense(128),
        "linear": dense(),
    }.items():
        ours, theirs = (Trainer(document, data, settings) for data in (streamed, held))
        _, (warm, _) = (list(turns(trainer, 3))[-1] for trainer in (ours, theirs))
        steps = max(round(3 * SECONDS_A_TURN / warm), 1)
        pairs = list(zip(turns(theirs, steps), turns(ours, steps), strict=True))
        rates = [
            steps * settings.batch_size / statistics.median(p[n][0] for p in pairs) for n in (0, 1)
        ]
        ratio = statistics.median(first[0] / second[0] for first, second in pairs)
        is_same = all(first[1] == second[1] for first, second in pairs)
        print(f"{name:22}{rates[0]:11,.0f} rows/s{rates[1]:11,.0f} rows/s{ratio:8.2f}  {is_same}")


def main(what: str = "memory", *options: str) -> None:
    kind = next((option for option in options if option in ROWS), "npz")
    rows = next((int(option) for option in options if option.isdigit()), ROWS[kind])
    with tempfile.TemporaryDirectory() as name:
        os.environ["GRADLOOM_DATA_CACHE_DIR"] = str(Path(name, "cache"))
        if what == "speed":
            speed(Path(name), rows)
        else:
            memory(Path(name), kind, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
