"""Times inference on the zoo's models, at batches of 1 and 32, beside onnxruntime.

onnxruntime runs PyTorch's export of each model, with all of its optimisations. Once the outputs
agree they take turns, and each figure is the median over the rounds of whole calls.
"""

import argparse
import io
import statistics
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import onnxruntime
import torch

from benchmarks.contenders import wait_until_idle
from benchmarks.networks import OUTPUT
from benchmarks.tables import print_table
from benchmarks.torch_learner import Predictor
from benchmarks.workloads import ODD_ZOO, ZOO, Workload
from gradloom.core import predict
from gradloom.core.engine.cpu.thread_pool import thread_count

BATCH_SIZES = 1, 32
_TOLERANCE = 1e-4
"""Of the output's scale."""

Call = Callable[[], np.ndarray]


def peer_session(workload: Workload, x: np.ndarray) -> onnxruntime.InferenceSession:
    exported, predictor = io.BytesIO(), Predictor(workload, workload.weights())
    with warnings.catch_warnings(action="ignore"):  # it advises an exporter that needs onnxscript
        torch.onnx.export(
            predictor, (torch.from_numpy(x),), exported, input_names=["x"], dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    return onnxruntime.InferenceSession(exported.getvalue(), options, ["CPUExecutionProvider"])


def calls_of(workload: Workload, batch_size: int) -> list[Call]:
    """A Runner's, `predict`'s and onnxruntime's, which have each run once and agree."""
    feeds, graph = {"x": workload.data(batch_size)["x"]}, workload.graph()
    runner, session = graph.compile([OUTPUT], device="cpu"), peer_session(workload, feeds["x"])
    calls = [
        lambda: runner.run(feeds)[0][0],
        lambda: predict(graph, feeds),
        lambda: session.run(None, feeds)[0],
    ]
    *ours, theirs = (call() for call in calls)
    error = max(np.abs(output - theirs).max() for output in ours) / np.abs(theirs).max()
    if not error < _TOLERANCE:
        raise SystemExit(f"The outputs of {workload.name} differ by {error:.1e} of their scale.")
    return calls


def seconds_a_call(call: Call, seconds: float) -> float:
    wait_until_idle()
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        call()
        count += 1
    return elapsed / count


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.inference", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(ZOO)}; by default all")
    parser.add_argument("--odd", action="store_true", help="sizes that fill no vector and no tile")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="how long a sample should last")
    options = parser.parse_args()
    if unknown := set(options.models) - ZOO.keys():
        parser.error(f"there is no model {min(unknown)!r}; there are {', '.join(ZOO)}")
    rows, ratios = [], []
    for name in options.models or ZOO:
        print(f"Timing {name}", file=sys.stderr)
        for batch_size in BATCH_SIZES:
            calls = calls_of((ODD_ZOO if options.odd else ZOO)[name], batch_size)
            rounds = [
                [seconds_a_call(call, options.seconds) for call in calls]
                for _ in range(options.rounds)
            ]
            *ours, theirs = times = [statistics.median(s) for s in zip(*rounds, strict=True)]
            ratios.append([theirs / seconds for seconds in ours])
            cells = [f"{seconds * 1e3:,.4g}" for seconds in times]
            rows.append([name, str(batch_size), *cells, *(f"{r:.2f}x" for r in ratios[-1])])
    ways = "Runner", "predict"
    titles = "Model", "Batch", *ways, "onnxruntime", *(f"{way} is ahead by" for way in ways)
    print_table("Milliseconds a call.", titles, rows)
    for way, each in zip(ways, zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(each)
        print(f"\n{way}: geometric mean {mean:.2f}x, worst {min(each):.2f}x")


if __name__ == "__main__":
    main()
