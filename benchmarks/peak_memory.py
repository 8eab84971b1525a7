"""Measures the peak memory of a process that opens a model and predicts once, beside onnxruntime.

The models are transformers' own, with random weights, so nothing is downloaded. Each is saved as an
ONNX file, as a graph file, and as a folder like the hub's. A figure is the peak resident size of
a fresh process, so it counts the interpreter, the libraries and the pages of mapped files.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tables import print_table

_TOKENS = 128
_TOLERANCE = 1e-4
"""Of the output's scale."""
_START = "import sys, numpy as np; model, feed, out = sys.argv[1:]; x = dict(np.load(feed))\n"
_END = """
np.save(out, y)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
_PEER = """import onnxruntime
y = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, x)[0]"""
_OURS = """from gradloom.core import ComputeGraph, predict
graph = ComputeGraph.load(model)
y = predict(graph, {node.name: x[node.name] for node in graph if node.operation == "Input"})"""
_SAVE = "import sys, gradloom.core as gl; gl.ComputeGraph.load(sys.argv[1]).save(sys.argv[2])"


class Model(NamedTuple):
    """A class of transformers, and what its configuration changes of the default one."""

    kind: str
    settings: dict[str, Any]
    inputs: tuple[str, ...]


_SMALL_BERT = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
MODELS = {
    "ResNet-50": Model("ResNetForImageClassification", {"num_labels": 1000}, ("pixel_values",)),
    "MiniLM": Model("BertModel", _SMALL_BERT, ("input_ids", "attention_mask", "token_type_ids")),
    "ViT-B": Model("ViTForImageClassification", {"num_labels": 1000}, ("pixel_values",)),
    "GPT-2": Model("GPT2LMHeadModel", {"use_cache": False}, ("input_ids", "attention_mask")),
}


def write_files(model: Model, folder: Path) -> None:
    import torch
    import transformers

    class Wrapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            kind = getattr(transformers, model.kind)
            self.model = kind(kind.config_class(**model.settings, attn_implementation="eager"))

        def forward(self, *arrays: torch.Tensor) -> torch.Tensor:
            return self.model(**dict(zip(model.inputs, arrays, strict=True)))[0]

    torch.manual_seed(0)
    generator, wrapped = np.random.default_rng(0), Wrapped().eval()
    feeds = {
        "pixel_values": generator.normal(size=(1, 3, 224, 224)).astype(np.float32),
        "input_ids": generator.integers(0, 30_000, (1, _TOKENS)),
        "attention_mask": np.ones((1, _TOKENS), np.int64),
        "token_type_ids": np.zeros((1, _TOKENS), np.int64),
    }
    np.savez(folder / "all.npz", **feeds)
    np.savez(folder / "own.npz", **{name: feeds[name] for name in model.inputs})
    wrapped.model.save_pretrained(folder / "hub")
    given = tuple(torch.from_numpy(feeds[name]) for name in model.inputs)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            wrapped, given, folder / "model.onnx", input_names=model.inputs, dynamo=False
        )


def peak_of(code: str, model: Path, feeds: Path) -> tuple[float, np.ndarray]:
    """The peak in MB, and the prediction."""
    out = feeds.with_name("out.npy")
    command = [sys.executable, "-W", "ignore", "-c", _START + code + _END, model, feeds, out]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return int(printed) * 1024 / 1e6, np.load(out)


def measured(name: str, folder: Path) -> list[str]:
    model, onnx_file, graph_file = MODELS[name], folder / "model.onnx", folder / "model.json"
    if not onnx_file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_files(model, folder)
    if not graph_file.exists():
        subprocess.run([sys.executable, "-c", _SAVE, onnx_file, graph_file], check=True)
    theirs, expected = peak_of(_PEER, onnx_file, folder / "own.npz")
    cells = []
    for source in (onnx_file, graph_file, folder / "hub"):
        # The first process may compile kernels, which later ones load.
        ours, output = [peak_of(_OURS, source, folder / "all.npz") for _ in range(2)][-1]
        if not (error := np.abs(output - expected).max() / np.abs(expected).max()) < _TOLERANCE:
            raise SystemExit(f"The outputs of {source} differ by {error:.1e} of their scale.")
        cells.append(f"{ours:,.0f} MB ({ours / theirs:.2f}x)")
    size = f"{onnx_file.stat().st_size / 1e6:,.0f} MB"
    return [name, size, f"{theirs:,.0f} MB", *cells]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peak_memory", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(MODELS)}; by default all")
    parser.add_argument("--folder", type=Path, help="where to keep the models for the next run")
    options = parser.parse_args()
    if unknown := set(options.models) - MODELS.keys():
        parser.error(f"there is no model {min(unknown)!r}; there are {', '.join(MODELS)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        rows = [measured(name, folder / name) for name in options.models or MODELS]
    print_table(
        "Peak memory, and its ratio to that of onnxruntime",
        ["Model", "ONNX file", "onnxruntime", "From ONNX", "Graph file", "Folder"],
        rows,
    )


if __name__ == "__main__":
    main()
