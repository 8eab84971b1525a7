"""The standard `onnx.backend` interface: runs ONNX models on Gradloom's engine.

A model is imported for the arrays that it is run on, so inputs that hold shapes, axes or a
layer's weights count as constants. What cannot be imported is refused by name.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from gradloom.core.base.dtypes import Array, as_array
from gradloom.core.base.errors import DataError, DeviceError, GradloomError, GraphError
from gradloom.core.exchange.onnx_import.importer import ImportAttempt, fed_inputs
from gradloom.core.exchange.onnx_import.model_file import opset_of
from gradloom.core.exchange.onnx_import.operation import CONVERTERS, qualified_name
from gradloom.core.training.inference.frozen_graph import Inference

__all__ = ["BackendRep", "is_compatible", "prepare", "run", "run_model", "run_node"]
__all__ += ["supports_device"]


class BackendRep(base.BackendRep):
    """A prepared model, as `onnx.backend` defines it."""

    def __init__(self, model: onnx.ModelProto, device: str) -> None:
        self._model, self._device = model, device

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Runs the model. `inputs` are arrays in the model's order, or by name."""
        given = _by_name([value.name for value in fed_inputs(self._model.graph)], inputs)
        translation = ImportAttempt(self._model, None, given=given)
        if refusals := translation.refusals():
            raise GraphError(f"Gradloom cannot run {refusals[0]}")
        assembly = translation.assembly
        wanted = [((assembly.ids[output],), "") for output in translation.outputs]
        inference = Inference(assembly.document, wanted, self._device)
        arrays = {assembly.names[wire]: given[name] for name, wire in translation.inputs.items()}
        names = [output.name for output in self._model.graph.output]
        return base.namedtupledict("Outputs", names)(*inference.run(inference.feeds(arrays)))


def _by_name(names: Sequence[str], inputs: Any) -> dict[str, Array]:
    if not isinstance(inputs, Mapping):
        listed = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
        if len(listed) != len(names):
            raise DataError(f"The model takes {len(names)} inputs, not {len(listed)}.")
        inputs = dict(zip(names, listed, strict=True))
    if missing := [name for name in names if name not in inputs]:
        raise DataError(f"The model's input '{missing[0]}' has no value.")
    return {name: as_array(inputs[name], f"the Input '{name}'") for name in names}


def supports_device(device: str) -> bool:
    return device.partition(":")[0].upper() == "CPU"


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    try:
        prepare(model, device)
    except GradloomError:
        return False
    return True


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
    if not supports_device(device):
        raise DeviceError(f"The ONNX backend runs on the device CPU, not {device!r:.80}.")
    opset_of(model)
    for node in model.graph.node:
        if qualified_name(node) not in CONVERTERS:
            raise GraphError(f"Gradloom cannot run the ONNX operator {node.op_type}.")
    return BackendRep(model, "cpu")


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)


run = run_model


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Run one operator, in the newest opset unless `opset_version` names another."""
    given = _by_name([name for name in node.input if name], inputs)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in given.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
    graph = helper.make_graph([node], "node", declared, results)
    return run_model(helper.make_model(graph, opset_imports=[opset]), given, device)
