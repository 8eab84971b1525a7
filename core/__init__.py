"""Gradloom's public Python interface. What the manual shows of it keeps working."""

from importlib import import_module
from typing import TYPE_CHECKING

from gradloom.core.analysis import Analysis, Finding
from gradloom.core.api.compute_graph import ComputeGraph
from gradloom.core.api.doctor import doctor
from gradloom.core.api.editing import Subgraph
from gradloom.core.api.evaluating import choose_threshold, evaluate
from gradloom.core.api.functions import Run, analyze, fit, predict
from gradloom.core.api.generating import generate
from gradloom.core.api.node import Node
from gradloom.core.api.runner import Runner
from gradloom.core.base.errors import (
    DataError,
    DeviceError,
    FileError,
    GradloomError,
    GraphError,
    RunError,
)
from gradloom.core.base.optimizers import (
    SGD,
    AdaDelta,
    AdaGrad,
    Adam,
    AdamW,
    Momentum,
    NAdam,
    RMSprop,
)
from gradloom.core.base.schedules import CosineDecay, StepDecay
from gradloom.core.graph.records import Edge
from gradloom.core.nodes.own import node_type

if TYPE_CHECKING:
    from gradloom.core.exchange import onnx_backend

__all__ = [
    "SGD",
    "AdaDelta",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Analysis",
    "ComputeGraph",
    "CosineDecay",
    "DataError",
    "DeviceError",
    "Edge",
    "FileError",
    "Finding",
    "GradloomError",
    "GraphError",
    "Momentum",
    "NAdam",
    "Node",
    "RMSprop",
    "Run",
    "RunError",
    "Runner",
    "StepDecay",
    "Subgraph",
    "analyze",
    "choose_threshold",
    "doctor",
    "evaluate",
    "fit",
    "generate",
    "node_type",
    "onnx_backend",
    "predict",
]

if not TYPE_CHECKING:  # or a checker would accept any name

    def __getattr__(name):
        """Importing onnx takes long, so it waits until the backend is asked for."""
        if name == "onnx_backend":
            return import_module("gradloom.core.exchange.onnx_backend")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
