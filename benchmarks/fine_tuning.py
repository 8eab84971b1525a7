"""Times `new --from` and `train` on a folder of pictures, beside one pass of onnxruntime.

Each seed starts with an empty data cache, and both commands are timed as whole processes.
onnxruntime runs the export of the fine-tuned model on as many threads, in batches of 32. Its pass
is timed alone, and again with making the session and reading the pictures with Pillow.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.tables import print_table
from gradloom.core.data import read_table
from gradloom.core.document.sources import FileData
from gradloom.core.engine.cpu.thread_pool import thread_count
from gradloom.core.formats.document_file import load_document

_BATCH_SIZE = 32


def gradloom(*arguments: object) -> tuple[dict, float]:
    """A command's JSON, and its seconds."""
    command = [sys.executable, "-m", "gradloom.app.cli", *map(str, arguments), "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - start


def peer_seconds(graph: Path) -> tuple[float, float]:
    """Of onnxruntime's pass alone, and of all that it needs."""
    exported, source = graph.with_name("model.onnx"), load_document(graph).data_source
    assert isinstance(source, FileData)
    gradloom("convert", graph, exported)
    os.environ["GRADLOOM_DATA_CACHE_DIR"] = str(graph.with_name("peer's cache"))
    start = time.perf_counter()
    pixels = read_table(source.origin, source.reading, {}).columns[0].values
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    running = 0.0
    for first in range(0, len(pixels), _BATCH_SIZE):
        batch = np.asarray(pixels[first : first + _BATCH_SIZE], np.float32)
        running -= time.perf_counter()
        session.run(None, {session.get_inputs()[0].name: batch})
        running += time.perf_counter()
    return running, time.perf_counter() - start


def measure(folder: Path, model: str, seed: int, options: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRADLOOM_DATA_CACHE_DIR"] = str(Path(scratch, "cache"))
        graph = Path(scratch, "model.json")
        _, new = gradloom("new", folder, "--from", model, "--seed", seed, "--out", graph, *options)
        result, train = gradloom("train", graph, "--out", graph, "--device", "cpu")
        accuracies = (result[part].get("accuracy", np.nan) for part in ("validation", "test"))
        return [*accuracies, new, train, *peer_seconds(graph)]


def _cells(validation: float, test: float, *seconds: float) -> list[str]:
    new, train, alone, whole = seconds
    ratios = f"{train / alone:.2f}", f"{(new + train) / whole:.2f}"
    return [f"{validation:.3f}", f"{test:.3f}", *(f"{x:.1f}" for x in seconds), *ratios]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="hf:timm/resnet18.a1_in1k")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments, options_of_new = parser.parse_known_args()
    rows = {
        str(seed): measure(arguments.folder, arguments.model, seed, options_of_new)
        for seed in arguments.seeds
    }
    rows["median"] = [statistics.median(column) for column in zip(*rows.values(), strict=True)]
    print_table(
        f"{arguments.model} on {arguments.folder.name}, on {thread_count()} threads. Times in s.",
        [
            "Seed",
            "Validation",
            "Test",
            "new",
            "train",
            "Pass",
            "Whole",
            "train / pass",
            "All / whole",
        ],
        [[seed, *_cells(*row)] for seed, row in rows.items()],
    )


if __name__ == "__main__":
    main()
