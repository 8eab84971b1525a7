"""Small ONNX models, and ways to open and run them."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from gradloom.core import ComputeGraph, analyze
from gradloom.core.exchange.onnx_import.importer import import_model
from gradloom.core.exchange.onnx_import.model_file import parse_model


def read_onnx(data, folder):
    return import_model(parse_model(data), folder)


def opened(data, folder=Path()):
    imported = read_onnx(data, folder)
    return ComputeGraph._around(imported.document, "cpu"), imported.notes


def types_in(graph):
    return [node.type for node in graph._document.graph.by_age()]


def error_messages(graph):
    found = analyze(graph, inference=True).findings
    return [f.message for f in found if f.severity != "info"]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def model_of(nodes, shape, weights=(), opset=19):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("y")], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def by_onnxruntime(data, feeds):
    return onnxruntime.InferenceSession(data).run(None, feeds)[0]
