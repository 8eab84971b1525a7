import json
import subprocess
import sys
from pathlib import Path

import pytest

from gradloom.core import ComputeGraph


def test_a_model_goes_out_and_comes_back_under_any_name(gradloom):
    result = json.loads(gradloom("convert", "example:xor", "xor.onnx", "--json").out)
    assert (result["format"], result["files"]) == ("onnx", ["xor.onnx"])
    assert result["difference"] < 1e-5
    Path("xor.onnx").rename("xor.csv")
    assert gradloom("check", "xor.csv").status == 0
    assert gradloom("convert", "xor.csv", "back.json").status == 0
    assert json.loads(Path("back.json").read_text())["layout"]
    assert "Dense" in [node.operation for node in ComputeGraph.load("back.json")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["in.safetensors", "in.safetensors"], "overwrite"),
        (["in.safetensors", "in.py"], "overwrite"),
        (["in.safetensors", "out.bin"], "--format"),
        (["in.safetensors", "out.json", "--format", "neuzephyr"], "cannot hold"),
        (["table.csv", "out.json"], "not a Gradloom graph file, an ONNX model"),
    ],
)
def test_a_refusal_changes_no_file(gradloom, arguments, said):
    ComputeGraph.load("example:xor").save("in.safetensors")
    Path("table.csv").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = gradloom("convert", *arguments)
    assert result.status == 2
    assert said in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_onnx_is_imported_only_for_the_backend():
    code = (
        "import sys, gradloom.core as core, gradloom.core.exchange.files as files\n"
        "assert files.detect_format(files.Path(sys.executable)) is None\n"
        "assert 'onnx' not in sys.modules\n"
        "assert core.onnx_backend.supports_device('CPU')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
