"""A broken or foreign file gets a message that names the file, the place and the cause."""

import json

import pytest

from gradloom.core.base.errors import FileError
from gradloom.core.formats.document_file import load_document

A, B = {"name": "a", "type": "ReLU"}, {"name": "b", "type": "ReLU"}
START = b'{"format": "gradloom", "version": 1,\n'


def file(**sections):
    return json.dumps({"format": "gradloom", "version": 1, "nodes": [A, B], **sections}).encode()


def wire(source, target, port=0):
    return {"source": source, "target": target, "port": port}


def tensor(dtype="float32", shape=(2,), copies=1, **elements):
    entry = {"node": "a", "tensor": {"dtype": dtype, "shape": shape, **elements}}
    return file(values=[entry] * copies)


def calling(name, callee):
    return {
        "name": name,
        "nodes": [A, {"name": "c", "type": "Call", "settings": {"subgraph": callee}}],
    }


def owned(**owner):
    entry = {**owner, "tensor": {"dtype": "bool", "shape": [], "numbers": [True]}}
    return file(subgraphs=[calling("block", "")], values=[entry])


def run(copies=1, **members):
    return file(runs=[{"id": 1, "name": "first", "nodes": [A], **members}] * copies)


def run_tensors(copies=1, **members):
    runs = [{"id": 1, "name": "first", "nodes": [A]}]
    return file(runs=runs, run_tensors=[{"run": 1, **members}] * copies)


def series(steps, values, name="loss"):
    lists = {"steps": steps, "values": values}
    tensors = {k: {"dtype": "float64", "shape": [len(v)], "numbers": v} for k, v in lists.items()}
    return run_tensors(curves={"step": 9, "series": {name: tensors}})


def nested(depth):
    lists = b"[" * depth + b"]" * depth
    return START + b'"nodes": [{"name": "a", "type": "Odd", "settings": {"s": %s}}]}' % lists


BROKEN = {
    "empty": (b" \n", ["empty"]),
    "binary": (b"\x89PNG\r\n\x1a\n", ["line 1, column 1", "not UTF-8"]),
    "array": (b"[1, 2]", ["not a Gradloom graph file"]),
    "foreign": (b'{"nodes": 5}', ["not a Gradloom graph file", '"format"']),
    "truncated": (START + b'"nodes": [', ["line 2, column 11", "truncated"]),
    "syntax": (START + '"é": 1 "seed": 2}'.encode(), ["line 2, column 8", "not valid JSON"]),
    "bare NaN": (START + b'"seed": NaN}', ["line 2, column 9", '"nan"']),
    "newer": (file(version=3, nodes="anything"), ["version 3", "newer"]),
    "no version": (b'{"format": "gradloom"}', ['"version"', "missing"]),
    "deep": (nested(40), ["$.nodes[0]", "'a'", "nested over 32"]),
    "misspelt key": (file(egdes=[]), ["egdes"]),
    "wrong type": (file(nodes=[A, {**B, "type": 3}]), ["$.nodes[1].type", "'b'", "`str`"]),
    "bad setting": (
        file(nodes=[{"name": "d", "type": "Dense", "settings": {"units": "many"}}]),
        ["$.nodes[0]", "'d'", "units", "whole number"],
    ),
    "same name": (file(nodes=[A, A]), ["$.nodes[1]", "already a node named 'a'"]),
    "same id": (file(nodes=[{**A, "id": 4}, {**B, "id": 4}]), ["$.nodes[1]", "id 4"]),
    "cycle": (file(edges=[wire("a", "b"), wire("b", "a")]), ["$.edges:", "cycle", "'a' -> 'b'"]),
    "dangling": (file(edges=[wire("a", "b"), wire("gone", "a")]), ["$.edges[1]", "'gone'"]),
    "no such port": (file(edges=[wire("a", "b", 3)]), ["$.edges[0]", "no port 3"]),
    "port taken": (file(edges=[wire("a", "b")] * 2), ["$.edges[1]", "two wires"]),
    "layout": (file(layout={"gone": [0, 0]}), ["$.layout", "'gone'"]),
    "recursion": (
        file(subgraphs=[calling("f", "g"), calling("g", "h"), calling("h", "f")]),
        ["$.subgraphs[2].nodes[1]", "'h' -> 'f' -> 'g' -> 'h'"],
    ),
    "self call": (file(subgraphs=[calling("f", "f")]), ["$.subgraphs[0].nodes[1]", "'f' -> 'f'"]),
    "same subgraph": (file(subgraphs=[{"name": "f"}] * 2), ["$.subgraphs[1]", "already", "'f'"]),
    "same id inside": (
        file(nodes=[{**A, "id": 4}], subgraphs=[{"name": "f", "nodes": [{**B, "id": 4}]}]),
        ["$.subgraphs[0].nodes[0]", "id 4"],
    ),
    "wrong type inside": (
        file(subgraphs=[{"name": "f", "nodes": [{**B, "type": 3}]}]),
        ["$.subgraphs[0].nodes[0].type", "'b'"],
    ),
    "wire across levels": (
        file(subgraphs=[{"name": "f", "nodes": [A], "edges": [wire("b", "a")]}]),
        ["$.subgraphs[0].edges[0]", "no node named 'b'"],
    ),
    "tensor's subgraph": (owned(subgraph="blok", node="a"), ["$.values[0]", "mean 'block'"]),
    "tensor's calls": (
        owned(subgraph="block", node="a", calls=[{"node": "b"}]),
        ["$.values[0]", "'b'", "runs no subgraph"],
    ),
    "schedule": (
        file(training={"schedule": {"type": "StepDecay", "epochs": 0}}),
        ["$.training", "epochs", "above 0"],
    ),
    "training": (file(training={"batch_size": 0}), ["$.training", "batch_size"]),
    "optimizer": (file(training={"optimizer": {"type": "Eve"}}), ["$.training.optimizer", "Eve"]),
    "progress": (file(progress={"step": -1}), ["$.progress.step"]),
    "two origins": (
        file(data={"type": "file", "path": "a", "download": "b"}),
        ["$.data", "one of"],
    ),
    "preprocessing": (
        file(preprocessing={"task": "regression", "features": []}),
        ["$.preprocessing", "regression"],
    ),
    "same run": (run(copies=2), ["$.runs[1]", "id 1"]),
    "run's name": (run(name="a\nb"), ["$.runs[0]", "visible text"]),
    "run's outcome": (run(outcome="won"), ["$.runs[0].outcome", "won"]),
    "run's wire": (run(edges=[wire("b", "a")]), ["$.runs[0].edges[0]", "no node named 'b'"]),
    "run's subgraph": (run(subgraphs=[calling("f", "f")]), ["$.runs[0].subgraphs[0].nodes[1]"]),
    "run's settings": (run(training={"batch_size": 0}), ["$.runs[0].training", "batch_size"]),
    "run's data": (run(data={"type": "file", "path": "//h/a"}), ["$.runs[0].data", "network"]),
    "run's tensor": (run_tensors(values=[{"node": "b"}]), ["$.run_tensors[0].values[0]", "'b'"]),
    "no such run": (run_tensors(run=2), ["$.run_tensors[0]", "no run with the id 2"]),
    "tensors twice": (run_tensors(copies=2), ["$.run_tensors[1]", "same run"]),
    "no such curves": (file(curves=4), ["$.curves", "no run with the id 4"]),
    "no such series": (series([1], [1], "los"), ["curves.series.los", "mean 'loss'"]),
    "uneven series": (series([1, 2], [1]), ["curves.series.loss", "one length"]),
    "series backwards": (series([2, 1], [1, 1]), ["series.loss", "ascend"]),
    "series too long": (series([1, 10], [1, 1]), ["series.loss", "to 9"]),
    "series with NaN": (series([1], ["nan"]), ["series.loss", "finite"]),
    "epochs": (series([1, 2], [2, -1], "epoch"), ["series.epoch", "ascend"]),
    "short tensor": (tensor(numbers=[1]), ["$.values[0]", "'a'", "2 elements, but 1"]),
    "huge and empty": (tensor(shape=[0, 2**62, 2**62], numbers=[]), ["too large"]),
    "dtype": (tensor("object", numbers=[1, 2]), ["dtype", "'object'"]),
    "no elements": (tensor(), ["'numbers' and 'base64'"]),
    "fraction": (tensor("int32", numbers=[1, 2.5]), ["Element 1", "int32"]),
    "integer overflow": (tensor("int32", numbers=[2**31, 0]), ["Element 0", "int32"]),
    "float overflow": (tensor(numbers=[0, 1e39]), ["Element 1", "float32"]),
    "bool": (tensor("bool", base64="AAI="), ["0 or 1"]),
    "odd bytes": (tensor(base64="AAAA"), ["3 bytes"]),
    "base64": (tensor(base64="!!"), ["$.values[0].tensor.base64", "'a'"]),
    "same tensor": (tensor(numbers=[1, 2], copies=2), ["$.values[1]", "same tensor"]),
}


@pytest.mark.parametrize("case", BROKEN)
def test_the_message_names_file_place_and_cause(tmp_path, case):
    contents, expected = BROKEN[case]
    path = tmp_path / "model.json"
    path.write_bytes(contents)
    with pytest.raises(FileError) as raised:
        load_document(path)
    start, _, explanation = str(raised.value).partition(str(path))
    assert start == "Cannot open '"
    for part in expected:
        assert part in explanation


def test_a_folder_and_an_absent_file_are_refused(tmp_path):
    with pytest.raises(FileError, match="is a folder"):
        load_document(tmp_path)
    with pytest.raises(FileError, match=r"absent\.json"):
        load_document(tmp_path / "absent.json")
